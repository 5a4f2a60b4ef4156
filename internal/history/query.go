package history

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
)

// The types in this file travel between the plugin and the hub, so fields are only ever added.

// Unknown stands for a submitter of whom there is no record.
const Unknown = "unknown"

// Scope is what an asker may see, as kcp's RBAC has shown. The provider's is zero.
type Scope struct{ Workspace, Namespace string }

// Includes reports whether the asker may know of a job.
func (s Scope) Includes(job Job) bool {
	return s == Scope{} || s == Scope{job.Workspace, job.Namespace}
}

// Filter narrows a question. Each field is empty for any.
type Filter struct {
	Workspace string `json:"workspace,omitempty"`
	Namespace string `json:"namespace,omitempty"`
	Submitter string `json:"submitter,omitempty"`
	Queue     string `json:"queue,omitempty"`
	Cluster   string `json:"cluster,omitempty"`
}

// Within confines a filter to a scope, whatever it names.
func (f Filter) Within(scope Scope) Filter {
	if scope != (Scope{}) {
		f.Workspace, f.Namespace = scope.Workspace, scope.Namespace
	}
	return f
}

// Takes reports whether the filter lets an account through.
func (f Filter) Takes(a Account) bool {
	for _, pair := range [][2]string{
		{f.Workspace, a.Workspace}, {f.Namespace, a.Namespace}, {f.Submitter, cmp.Or(a.Submitter, Unknown)}, {f.Queue, a.Queue}, {f.Cluster, a.Cluster},
	} {
		if wanted, actual := pair[0], pair[1]; wanted != "" && wanted != actual {
			return false
		}
	}
	return true
}

// MaxJobs is the most that one answer has. MaxTimelines is the same for a question with a name.
const (
	MaxJobs      = 5000
	MaxTimelines = 20
)

// JobsQuery asks for stories, the latest submission first.
type JobsQuery struct {
	Filter
	// Name asks for the timelines of the jobs that have had it. Kind is in lower case, and may have a plural's s.
	Name  string `json:"name,omitempty"`
	Kind  string `json:"kind,omitempty"`
	State string `json:"state,omitempty"`
	// Submitted may be open at either end.
	Submitted Period `json:"submitted,omitzero"`
	Offset    int    `json:"offset,omitempty"`
	Limit     int    `json:"limit"`
}

// Validate says what is wrong with a query.
func (q JobsQuery) Validate() error {
	switch {
	case q.Limit < 1 || q.Limit > MaxJobs || q.Offset < 0:
		return fmt.Errorf("an answer has from 1 to %d jobs; ask for fewer, or narrow the question", MaxJobs)
	case q.State != "" && !slices.Contains(States(), q.State):
		return fmt.Errorf("%q is no state in the history; choose from %s", q.State, strings.Join(States(), ", "))
	}
	return nil
}

// Summary is a story as it is listed.
type Summary struct {
	Job
	Submitter string    `json:"submitter"`
	Queue     string    `json:"queue,omitempty"`
	Priority  int32     `json:"priority"`
	Cluster   string    `json:"cluster,omitempty"`
	State     string    `json:"state"`
	Reason    string    `json:"reason,omitempty"`
	Created   time.Time `json:"created"`
	Started   time.Time `json:"started,omitzero"`
	Ended     time.Time `json:"ended,omitzero"`
	Deleted   bool      `json:"deleted,omitempty"`
	RunCount  int       `json:"runCount"`
	// RunSeconds is how long the runs that are remembered have lasted.
	RunSeconds float64 `json:"runSeconds"`

	// These are given for a query with a name.
	Runs     []Run    `json:"runs,omitempty"`
	Timeline []Moment `json:"timeline,omitempty"`
}

// Summarize leaves out the runs and the timeline.
func (s *Story) Summarize(now time.Time) Summary {
	summary := Summary{
		Job: s.Job, Submitter: cmp.Or(s.Submitter, Unknown), Queue: s.Queue, Priority: s.Priority, Cluster: s.Cluster(),
		State: s.State(), Created: s.Created, Ended: s.Closed(), Deleted: s.Deletion != nil, RunCount: s.EarlierRuns + len(s.Runs),
	}
	if s.End != nil {
		summary.Reason = s.End.Cause
	}
	for _, run := range s.Runs {
		if run.Started.IsZero() {
			continue
		}
		if summary.Started.IsZero() {
			summary.Started = run.Started
		}
		end := run.Ended
		if end.IsZero() {
			end = latest(now, run.Started)
		}
		summary.RunSeconds += end.Sub(run.Started).Seconds()
	}
	return summary
}

// Gap is a period of which the history may lack something.
type Gap struct {
	Period
	Reason string `json:"reason"`
}

// Coverage says how complete an answer is.
type Coverage struct {
	// Began is when the store was made, or from when on nothing has been deleted. Earlier runs may be missing.
	Began time.Time `json:"began"`
	Gaps  []Gap     `json:"gaps,omitempty"`
}

// Jobs answers a JobsQuery.
type Jobs struct {
	Items []Summary `json:"items"`
	// More is true if the limit has left some out.
	More bool `json:"more,omitempty"`
	Coverage
}

// Dimension is something to add usage up by.
type Dimension string

// The dimensions.
const (
	ByQueue     Dimension = "queue"
	ByWorkspace Dimension = "workspace"
	ByNamespace Dimension = "namespace"
	ByUser      Dimension = "user"
	ByCluster   Dimension = "cluster"
	ByFlavor    Dimension = "flavor"
)

// Dimensions lists them all.
func Dimensions() []Dimension {
	return []Dimension{ByQueue, ByWorkspace, ByNamespace, ByUser, ByCluster, ByFlavor}
}

// Of returns an account's value.
func (d Dimension) Of(a Account) string {
	return map[Dimension]string{
		ByQueue: a.Queue, ByWorkspace: a.Workspace, ByNamespace: a.Namespace, ByUser: cmp.Or(a.Submitter, Unknown), ByCluster: a.Cluster, ByFlavor: a.Flavor,
	}[d]
}

// UsageQuery asks for resource-seconds. A period without an end ends now.
type UsageQuery struct {
	Filter
	Period
	By []Dimension `json:"by"`
}

// Validate says what is wrong with a query.
func (q UsageQuery) Validate() error {
	for i, by := range q.By {
		if !slices.Contains(Dimensions(), by) {
			return fmt.Errorf("usage cannot be added up by %q; choose from queue, workspace, namespace, user, cluster and flavor", by)
		}
		if slices.Index(q.By, by) < i {
			return fmt.Errorf("%s is named twice; name it once", by)
		}
	}
	return nil
}

// Usage answers a UsageQuery.
type Usage struct {
	// Period is the one that was added up, which may be wider than the one that was asked for.
	Period
	Items []UsageRow `json:"items"`
	Coverage
}

// UsageRow is one resource's sum for one value of each dimension.
type UsageRow struct {
	// Group has the values in the order of the query's dimensions.
	Group    []string `json:"group"`
	Resource string   `json:"resource"`
	Seconds
}

// AddUp merges the rows that have the same group and resource, and sorts them.
func AddUp(rows []UsageRow) []UsageRow {
	sums := map[string]UsageRow{}
	for _, row := range rows {
		key := strings.Join(append(slices.Clone(row.Group), row.Resource), "\x00")
		row.Seconds = row.Plus(sums[key].Seconds)
		sums[key] = row
	}
	merged := []UsageRow{}
	for _, key := range slices.Sorted(maps.Keys(sums)) {
		merged = append(merged, sums[key])
	}
	return merged
}

// Status is the health of a hub's history.
type Status struct {
	// Store is SQLite or PostgreSQL. It is empty if the history is turned off.
	Store string `json:"store,omitempty"`
	// Problem says why nothing is being recorded.
	Problem string `json:"problem,omitempty"`
	// IsTemporary means that the store goes with the hub's pod.
	IsTemporary bool `json:"isTemporary,omitempty"`
	KeepsLogs   bool `json:"keepsLogs,omitempty"`
	Coverage
}
