package store

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/jobferry/jobferry/internal/history"
	"github.com/jobferry/jobferry/internal/protocol"
	"github.com/jobferry/jobferry/test/postgres"
)

// noon is when the fixtures' jobs are submitted.
var noon = time.Date(2030, time.January, 15, 12, 0, 0, 0, time.UTC)

func after(minutes int) time.Time { return noon.Add(time.Duration(minutes) * time.Minute) }

// onBoth runs a test for each kind of store. The function that it passes returns the address of a new, empty one.
func onBoth(t *testing.T, test func(t *testing.T, newAddress func(*testing.T) Address)) {
	t.Run(SQLite, func(t *testing.T) {
		test(t, func(t *testing.T) Address {
			return parse(t, "sqlite:"+filepath.Join(t.TempDir(), "a dir?#%", "history.db"))
		})
	})
	t.Run(PostgreSQL, func(t *testing.T) {
		server := postgres.Start(t)
		test(t, func(t *testing.T) Address { return parse(t, server.NewDatabase(t)) })
	})
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func parse(t testing.TB, text string) Address {
	t.Helper()
	address, err := ParseAddress(text)
	must(t, err)
	return address
}

func open(t testing.TB, address Address) *Store {
	t.Helper()
	s, err := Open(t.Context(), address, "compute", noon.AddDate(-1, 0, 0))
	must(t, err)
	t.Cleanup(func() { must(t, s.Close()) })
	return s
}

func write(t testing.TB, s *Store, entries ...history.Entry) {
	t.Helper()
	must(t, s.Write(t.Context(), Batch{Entries: entries}, entries[len(entries)-1].At))
}

// job builds the entries of a Job whose UID is its name.
type job struct{ history.Job }

func newJob(workspace, name string) job {
	return job{history.Job{Workspace: workspace, Namespace: "default", Kind: "Job", Name: name, UID: types.UID(name)}}
}

func (j job) seen(at time.Time) history.Entry {
	return history.Entry{ID: j.ID(), At: at, Job: &j.Job, Created: at, Queue: "queue-" + j.Workspace}
}

func gpus(held, borrowed float64) []history.Amount {
	return []history.Amount{{Resource: history.Resource{Flavor: "a100", Name: "gpu"}, Held: held, Borrowed: borrowed}}
}

// runs is a run that has been admitted, and has started, at one time.
func (j job) runs(number int32, at time.Time, holding []history.Amount) history.Entry {
	return history.Entry{ID: j.ID(), At: at, Job: &j.Job, Run: &history.RunState{
		RunID: history.RunID{Attempt: 1, Number: number, Cluster: "east"}, Queue: "queue-" + j.Workspace, Admitted: at, Started: at, Holding: holding,
	}}
}

func later(run history.Entry, at time.Time, change func(*history.RunState)) history.Entry {
	run.At, run.Run = at, new(*run.Run)
	change(run.Run)
	return run
}

func succeeds(run history.Entry, at time.Time) history.Entry {
	run = later(run, at, func(r *history.RunState) { r.IsOver, r.Ended, r.Cause = true, at, "Succeeded" })
	run.End = &history.Event{Time: at, Action: protocol.JobComplete}
	return run
}

func isPreempted(run history.Entry, at time.Time, by job) history.Entry {
	return later(run, at, func(r *history.RunState) {
		r.IsOver, r.Ended = true, at
		r.Order = &history.Event{Time: at, Action: history.ActionPreempted, Cause: "InCohortReclamation", Other: by.ID()}
	})
}

// preemption has team a's job hold 4 GPUs for an hour, half of them borrowed, until team b's takes them for half an
// hour. It then runs for two more with 2, and is deleted.
func preemption() Batch {
	victim, owner := newJob("a", "victim"), newJob("b", "owner")
	first, second, owners := victim.runs(1, after(0), gpus(4, 2)), victim.runs(2, after(90), gpus(2, 0)), owner.runs(1, after(60), gpus(4, 0))
	return Batch{
		Submissions: []history.Submission{{ID: victim.ID(), User: "maria", At: noon}},
		Entries: []history.Entry{
			victim.seen(noon), first, owner.seen(after(59)), isPreempted(first, after(60), owner), owners,
			{ID: owner.ID(), At: after(60), Note: &history.Event{Time: after(59), Action: history.ActionPreempting, Other: victim.ID()}},
			{ID: victim.ID(), At: after(61), Note: &history.Event{Time: after(61), Action: history.ActionWaiting, Cause: "InsufficientQuota"}},
			succeeds(owners, after(90)), second, succeeds(second, after(210)),
			{ID: victim.ID(), At: after(240), Deletion: &history.Event{Time: after(240), Action: history.ActionDeleted}},
		},
	}
}

// usage words an answer as "group resource hours/borrowed/lost".
func usage(t testing.TB, s *Store, scope history.Scope, query history.UsageQuery, now time.Time) string {
	t.Helper()
	answer, err := s.Usage(t.Context(), scope, query, now)
	must(t, err)
	var rows []string
	for _, row := range answer.Items {
		rows = append(rows, fmt.Sprintf("%s %.4g/%.4g/%.4g", strings.Join(append(row.Group, row.Resource), " "), row.Held/3600, row.Borrowed/3600, row.Lost/3600))
	}
	return strings.Join(rows, ", ")
}

func by(dimensions ...history.Dimension) history.UsageQuery {
	return history.UsageQuery{By: dimensions}
}

// listing words an answer as "name state".
func listing(t testing.TB, s *Store, scope history.Scope, query history.JobsQuery) string {
	t.Helper()
	if query.Limit == 0 {
		query.Limit = 50
	}
	answer, err := s.Jobs(t.Context(), scope, query, after(300))
	must(t, err)
	var rows []string
	for _, item := range answer.Items {
		rows = append(rows, item.Name+" "+item.State)
	}
	if answer.More {
		rows = append(rows, "more")
	}
	return strings.Join(rows, ", ")
}

// timeline words one as "minute action other".
func timeline(t testing.TB, s *Store, scope history.Scope, name string) string {
	t.Helper()
	answer, err := s.Jobs(t.Context(), scope, history.JobsQuery{Name: name, Kind: "jobs", Limit: 1}, after(300))
	must(t, err)
	var moments []string
	for _, item := range answer.Items {
		for _, moment := range item.Timeline {
			text := fmt.Sprint(moment.Time.Sub(noon).Minutes(), " ", moment.Action)
			if moment.OtherJob != nil {
				text += " " + moment.OtherJob.Name
			}
			moments = append(moments, text)
		}
	}
	return strings.Join(moments, ", ")
}

func expect(t testing.TB, what, got, want string) {
	t.Helper()
	if got != want {
		t.Errorf("%s:\ngot  %s\nwant %s", what, got, want)
	}
}
