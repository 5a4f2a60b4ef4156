package store

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/jobferry/jobferry/internal/history"
)

var runsFlag = flag.Int("history.runs", 0, "How many runs TestAMillionRuns records. With 0 it is skipped.")

// The fleet whose 90 days are recorded.
const (
	scaleWorkspaces   = 100
	usersPerWorkspace = 5
	scaleClusters     = 10
	openRuns          = 2000
	scalePeriod       = 90 * 24 * time.Hour
)

// TestAMillionRuns writes them as the hub does, and then times the questions.
func TestAMillionRuns(t *testing.T) {
	if *runsFlag == 0 {
		t.Skip("make bench-history runs this")
	}
	onBoth(t, func(t *testing.T, newAddress func(*testing.T) Address) {
		address, now := newAddress(t), noon.Add(scalePeriod)
		s, began := open(t, address), time.Now()
		fill(t, s, *runsFlag)
		t.Logf("%d runs written in %s, and take %d MiB", *runsFlag, time.Since(began).Round(time.Second), sizeOf(t, s, address)>>20)

		tenant := history.Scope{Workspace: workspaceName(7), Namespace: "default"}
		list := func(scope history.Scope, query history.JobsQuery) func() (int, error) {
			query.Limit = 50
			return func() (int, error) {
				answer, err := s.Jobs(t.Context(), scope, query, now)
				return len(answer.Items), err
			}
		}
		sum := func(scope history.Scope, days int, by history.Dimension) func() (int, error) {
			query := history.UsageQuery{Period: history.Period{Since: now.AddDate(0, 0, -days)}, By: []history.Dimension{by}}
			return func() (int, error) {
				answer, err := s.Usage(t.Context(), scope, query, now)
				return len(answer.Items), err
			}
		}
		timeQuestion(t, "history", list(provider, history.JobsQuery{}))
		timeQuestion(t, "history, as a tenant", list(tenant, history.JobsQuery{}))
		timeQuestion(t, "history --workspace", list(provider, history.JobsQuery{Filter: history.Filter{Workspace: tenant.Workspace}}))
		timeQuestion(t, "history job/NAME", list(provider, history.JobsQuery{Name: "job-12345", Kind: "job"}))
		timeQuestion(t, "history --submitter", list(provider, history.JobsQuery{Filter: history.Filter{Submitter: "user-7-1@example.com"}}))
		timeQuestion(t, "history --submitter, who has no job", list(provider, history.JobsQuery{Filter: history.Filter{Submitter: "nobody"}}))
		timeQuestion(t, "history --page 1000", list(provider, history.JobsQuery{Offset: 49_950}))
		timeQuestion(t, "usage --since 90d, as a tenant", sum(tenant, 90, history.ByUser))
		timeQuestion(t, "usage --waits --since 90d --by user", func() (int, error) {
			answer, err := s.Waits(t.Context(), provider, history.WaitsQuery{UsageQuery: by(history.ByUser)}, now)
			return len(answer.Items), err
		})
		for _, days := range []int{7, 90} {
			for _, by := range []history.Dimension{history.ByQueue, history.ByWorkspace, history.ByUser, history.ByCluster, history.ByFlavor} {
				timeQuestion(t, fmt.Sprintf("usage --since %dd --by %s", days, by), sum(provider, days, by))
			}
		}
	})
}

func workspaceName(n int) string { return fmt.Sprintf("%016d", n) }

// fill gives each job one run, of a random user on a random cluster, with three resources, for up to two hours.
func fill(t *testing.T, s *Store, runs int) {
	random := rand.New(rand.NewPCG(1, 1))
	var batch Batch
	for i := range runs {
		team, at := random.IntN(scaleWorkspaces), noon.Add(scalePeriod/time.Duration(runs)*time.Duration(i))
		j := newJob(workspaceName(team), fmt.Sprint("job-", i))
		j.UID = types.UID(fmt.Sprintf("%036x", random.Uint64()))
		var holding []history.Amount
		for name, held := range map[string]float64{"cpu": 8, "memory": 64 << 30, "nvidia.com/gpu": 1} {
			holding = append(holding, history.Amount{Resource: history.Resource{Flavor: "on-demand", Name: name}, Held: held})
		}
		run := j.runs(1, at, holding)
		run.Run.Cluster = fmt.Sprint("cluster-", random.IntN(scaleClusters))
		batch.Submissions = append(batch.Submissions, history.Submission{ID: j.ID(), User: fmt.Sprintf("user-%d-%d@example.com", team, random.IntN(usersPerWorkspace)), At: at})
		batch.Entries = append(batch.Entries, j.seen(at), run)
		if i < runs-openRuns {
			batch.Entries = append(batch.Entries, succeeds(run, at.Add(time.Duration(random.Int64N(int64(2*time.Hour))))))
		}
		if len(batch.Submissions) == 10_000 || i == runs-1 {
			must(t, s.Write(t.Context(), batch, at))
			must(t, s.Prune(t.Context(), Limits{Retention: scalePeriod, Bytes: 4 << 30}, at))
			batch = Batch{}
		}
	}
}

func sizeOf(t *testing.T, s *Store, address Address) (size int64) {
	if address.Kind() == PostgreSQL {
		must(t, s.db.QueryRowContext(t.Context(), "SELECT pg_database_size(current_database())").Scan(&size))
		return size
	}
	file, err := os.Stat(address.path)
	must(t, err)
	return file.Size()
}

func timeQuestion(t *testing.T, name string, ask func() (rows int, err error)) {
	var times []time.Duration
	var rows int
	for range 3 {
		began := time.Now()
		var err error
		rows, err = ask()
		must(t, err)
		times = append(times, time.Since(began))
	}
	slices.Sort(times)
	t.Logf("%-40s %5d rows in %4d ms, at worst %4d", name, rows, times[1].Milliseconds(), times[2].Milliseconds())
	if times[1] >= time.Second {
		t.Errorf("%s takes a second or more", name)
	}
}
