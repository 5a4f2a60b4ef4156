package dashboard

import (
	"cmp"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/jobferry/jobferry/internal/history"
	"github.com/jobferry/jobferry/internal/protocol"
	"github.com/jobferry/jobferry/pkg/cli/internal/fleetlist"
)

const (
	jobsPerPage = 50
	// descending starts a key to turn its order round.
	descending  = "-"
	newestFirst = descending + "age"
)

// jobsQuery is the address of the jobs page.
type jobsQuery struct {
	IsPast bool
	// Name is any part of one. Filter.Workspace is a path.
	Name, State, Sort string
	history.Filter
	askedPeriod
	Page int

	order fleetlist.Order
	// shown is the rows that the browser has, if it asks only to refresh them.
	shown []types.UID
}

func parseJobsQuery(values url.Values, viewer Viewer, now time.Time) (q jobsQuery, err error) {
	get := func(name string) string { return strings.TrimSpace(values.Get(name)) }
	q = jobsQuery{
		IsPast: get("show") == "past", Name: strings.ToLower(get("name")), State: get("state"), Sort: cmp.Or(get("sort"), newestFirst),
		Filter:      history.Filter{Workspace: get("workspace"), Submitter: get("submitter"), Queue: get("queue"), Cluster: get("cluster")},
		askedPeriod: askedPeriod{get("since"), get("until")},
	}
	if q.Namespace, err = parseNamespace(values, viewer.OnlyNamespace); err != nil {
		return q, err
	}
	if q.Page, err = strconv.Atoi(cmp.Or(get("page"), "1")); err != nil || q.Page < 1 {
		return q, fmt.Errorf("the page is %q; pages count from 1", get("page"))
	}
	if q.State != "" && !slices.Contains(q.states(), q.State) {
		return q, fmt.Errorf("the state is %q; choose from %s", q.State, strings.Join(q.states(), ", "))
	}
	if _, err := q.at(now); err != nil {
		return q, err
	}
	for uid := range strings.FieldsSeq(values.Get("rows")) {
		if len(q.shown) < jobsPerPage {
			q.shown = append(q.shown, types.UID(uid))
		}
	}
	q.order, err = fleetlist.ParseOrder([]string{strings.TrimPrefix(q.Sort, descending)})
	return q, err
}

func parseNamespace(values url.Values, otherwise string) (string, error) {
	namespace := cmp.Or(strings.TrimSpace(values.Get("namespace")), otherwise)
	if namespace != "" && len(validation.IsDNS1123Label(namespace)) > 0 {
		return "", fmt.Errorf("%q cannot name a namespace: use lowercase letters, digits and dashes", namespace)
	}
	return namespace, nil
}

func (q jobsQuery) states() []string {
	if q.IsPast {
		return history.States()
	}
	return append([]string{protocol.JobPending}, fleetlist.States()...)
}

// pastQuestion is the part of a query that the history's store answers.
type pastQuestion struct {
	history.Filter
	askedPeriod
	state string
}

func (q pastQuestion) query(now time.Time) history.JobsQuery {
	// It was checked with the address.
	period, _ := q.at(now)
	return history.JobsQuery{Filter: q.Filter, State: q.state, Submitted: period, Limit: history.MaxJobs}
}

// takes goes by all but the state. Past jobs have been through the store's filter already.
func (q jobsQuery) takes(job *listed, now time.Time) bool {
	if q.IsPast {
		return strings.Contains(job.Name, q.Name)
	}
	isInWorkspace := slices.Contains([]string{"", job.WorkspacePath, job.Workspace}, q.Workspace)
	filter := fleetlist.Filter{Submitter: q.Submitter, Queue: q.Queue, Cluster: q.Cluster}
	return isInWorkspace && strings.Contains(job.Name, q.Name) && filter.Takes(*job.Job, now)
}

// listed is a row of the list.
type listed struct {
	*fleetlist.Job
	// Past is nil for a live job.
	Past *history.Summary
}

// Link leads to the job's page.
func (l listed) Link() string { return linkTo(l.Job) }

// selection is one page of the jobs that match a query.
type selection struct {
	Rows []listed
	// Total counts the jobs of all pages. First and Last are the page's among them, from 1.
	Total, First, Last, Page, Pages int
	// InState counts the jobs that match in all but the state.
	InState map[string]int
	// IsOutOfOrder means that the rows are those that the browser had, and that a new page would have others or another order.
	IsOutOfOrder bool
}

// choose leaves its argument as it is.
func (q jobsQuery) choose(jobs []listed, now time.Time) selection {
	s := selection{InState: map[string]int{}}
	var matching []listed
	for _, job := range jobs {
		if !q.takes(&job, now) {
			continue
		}
		s.InState[job.State]++
		if q.State == "" || q.State == job.State {
			matching = append(matching, job)
		}
	}
	slices.SortFunc(matching, func(a, b listed) int { return q.order(*a.Job, *b.Job) })
	if strings.HasPrefix(q.Sort, descending) {
		slices.Reverse(matching)
	}

	s.Total, s.Pages = len(matching), max(1, (len(matching)+jobsPerPage-1)/jobsPerPage)
	s.Page = min(q.Page, s.Pages)
	s.First, s.Last = (s.Page-1)*jobsPerPage+1, min(s.Page*jobsPerPage, s.Total)
	s.Rows = matching[s.First-1 : s.Last]
	if len(q.shown) > 0 {
		s.IsOutOfOrder = !slices.EqualFunc(s.Rows, q.shown, func(row listed, uid types.UID) bool { return row.UID == uid })
		s.Rows = withUIDs(jobs, q.shown)
	}
	return s
}

// withUIDs returns those of some jobs that still exist, in the order of their UIDs.
func withUIDs(jobs []listed, uids []types.UID) (found []listed) {
	byUID := make(map[types.UID]listed, len(jobs))
	for _, job := range jobs {
		byUID[job.UID] = job
	}
	for _, uid := range uids {
		if job, exists := byUID[uid]; exists {
			found = append(found, job)
		}
	}
	return found
}
