package store

import (
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/jobferry/jobferry/internal/history"
)

var provider history.Scope

func TestStore(t *testing.T) {
	onBoth(t, func(t *testing.T, newAddress func(*testing.T) Address) {
		for name, test := range map[string]func(*testing.T, Address){
			"tells who preempted whom, and what each used":     tellsOfAPreemption,
			"shows a tenant only its own":                      showsATenantItsOwn,
			"filters and pages":                                filtersAndPages,
			"counts a run that goes on":                        countsAnOpenRun,
			"counts nothing twice":                             countsNothingTwice,
			"takes a submitter who comes late, with any name":  takesALateSubmitter,
			"recovers from a crash, and reports the gap":       recoversFromACrash,
			"has no gap after a handover":                      hasNoGapAfterAHandover,
			"forgets after the retention, and for good":        forgetsAfterTheRetention,
			"stays within its size":                            staysWithinItsSize,
			"passes over a damaged story":                      passesOverADamagedStory,
			"keeps the logs of each run":                       keepsTheLogsOfEachRun,
			"keeps logs within their limits":                   keepsLogsWithinTheirLimits,
			"records sessions":                                 recordsSessions,
			"adds up waits":                                    addsUpWaits,
			"opens a database of format 3":                     opensFormat3,
			"opens a database of format 2":                     opensFormat2,
			"opens a database of format 1":                     opensFormat1,
			"refuses another installation, and a later format": refusesWhatIsNotItsOwn,
		} {
			t.Run(name, func(t *testing.T) { test(t, newAddress(t)) })
		}
	})
}

func tellsOfAPreemption(t *testing.T, address Address) {
	s := open(t, address)
	must(t, s.Write(t.Context(), preemption(), after(240)))
	checkPreemption(t, s)
}

func checkPreemption(t *testing.T, s *Store) {
	t.Helper()
	now := after(300)
	expect(t, "the jobs", listing(t, s, provider, history.JobsQuery{}), "owner Complete, victim Complete")
	expect(t, "the victim", timeline(t, s, provider, "victim"),
		"0 Submitted, 0 Admitted, 0 Started, 60 Preempted owner, 60 Stopped, 61 Waiting, 90 Admitted, 90 Started, 210 Stopped, 210 Complete, 240 Deleted")
	expect(t, "the preemptor", timeline(t, s, provider, "owner"), "59 Submitted, 59 Preempting victim, 60 Admitted, 60 Started, 90 Stopped, 90 Complete")
	for dimension, want := range map[history.Dimension]string{
		history.ByQueue:     "queue-a gpu 8/2/4, queue-b gpu 2/0/0",
		history.ByWorkspace: "a gpu 8/2/4, b gpu 2/0/0",
		history.ByNamespace: "default gpu 10/2/4",
		history.ByUser:      "maria gpu 8/2/4, unknown gpu 2/0/0",
		history.ByCluster:   "east gpu 10/2/4",
		history.ByFlavor:    "a100 gpu 10/2/4",
	} {
		expect(t, "by "+string(dimension), usage(t, s, provider, by(dimension), now), want)
	}
	hour := history.UsageQuery{Period: history.Period{Since: after(70), Until: after(80)}}
	expect(t, "the hour around ten minutes", usage(t, s, provider, hour, now), "gpu 3/0/4")
}

func showsATenantItsOwn(t *testing.T, address Address) {
	s := open(t, address)
	must(t, s.Write(t.Context(), preemption(), after(240)))
	tenant, others := history.Scope{Workspace: "a", Namespace: "default"}, history.Filter{Workspace: "b"}
	expect(t, "asking for another's jobs", listing(t, s, tenant, history.JobsQuery{Filter: others}), "victim Complete")
	expect(t, "another's timeline", timeline(t, s, tenant, "owner"), "")
	expect(t, "another namespace", listing(t, s, history.Scope{Workspace: "a", Namespace: "other"}, history.JobsQuery{}), "")
	expect(t, "asking for another's usage", usage(t, s, tenant, history.UsageQuery{Filter: others, By: []history.Dimension{history.ByWorkspace}}, after(300)), "a gpu 8/2/4")

	answer, err := s.Jobs(t.Context(), tenant, history.JobsQuery{Name: "victim", Limit: 1}, after(300))
	must(t, err)
	sent, err := json.Marshal(answer)
	must(t, err)
	for _, secret := range []string{"owner", "queue-b", newJob("b", "owner").ID()} {
		if strings.Contains(string(sent), secret) {
			t.Errorf("the tenant learns of %s: %s", secret, sent)
		}
	}
}

func filtersAndPages(t *testing.T, address Address) {
	s := open(t, address)
	must(t, s.Write(t.Context(), preemption(), after(240)))
	write(t, s, newJob("a", "waiting").seen(after(100)))
	for want, query := range map[string]history.JobsQuery{
		"waiting Waiting, more":           {Limit: 1},
		"owner Complete, more":            {Limit: 1, Offset: 1},
		"victim Complete":                 {Filter: history.Filter{Submitter: "maria"}},
		"waiting Waiting, owner Complete": {Filter: history.Filter{Submitter: history.Unknown}},
		"waiting Waiting":                 {State: "Waiting", Filter: history.Filter{Queue: "queue-a"}},
		"owner Complete":                  {Submitted: history.Period{Since: after(1), Until: after(100)}, Filter: history.Filter{Cluster: "east"}},
		"":                                {Filter: history.Filter{Queue: "' OR 1=1 --\x00?$1"}},
	} {
		expect(t, fmt.Sprintf("%+v", query), listing(t, s, provider, query), want)
	}
}

func countsAnOpenRun(t *testing.T, address Address) {
	s := open(t, address)
	run := newJob("a", "long").runs(1, noon, gpus(8, 0))
	write(t, s, run, later(run, after(60), func(r *history.RunState) { r.Holding = gpus(2, 1) }))
	expect(t, "after three hours", usage(t, s, provider, by(), after(180)), "gpu 12/2/0")
	expect(t, "the last", usage(t, s, provider, history.UsageQuery{Period: history.Period{Since: after(120)}}, after(180)), "gpu 2/1/0")
	expect(t, "another tenant", usage(t, s, history.Scope{Workspace: "b", Namespace: "default"}, by(), after(180)), "")
}

// Three hubs share the store, and each tells all of the same runs, in batches of its own.
func countsNothingTwice(t *testing.T, address Address) {
	random := rand.New(rand.NewPCG(1, 1))
	type run struct {
		history.Period
		held float64
	}
	var runs []run
	var entries []history.Entry
	now := after(30 * 24 * 60)
	for i := range 60 {
		start := noon.Add(time.Duration(random.Int64N(int64(25 * 24 * time.Hour))))
		r := run{history.Period{Since: start, Until: start.Add(time.Duration(random.Int64N(int64(100 * time.Hour))))}, float64(1 + random.IntN(8))}
		started := newJob("a", fmt.Sprint("job-", i)).runs(1, r.Since, gpus(r.held, 0))
		runs, entries = append(runs, r), append(entries, started, succeeds(started, r.Until))
	}
	var hubs errgroup.Group
	for hub := range 3 {
		s := open(t, address)
		hubs.Go(func() error {
			for batch := range slices.Chunk(entries, 7+hub*10) {
				if err := s.Write(t.Context(), Batch{Entries: batch}, now); err != nil {
					return err
				}
			}
			return nil
		})
	}
	must(t, hubs.Wait())

	s := open(t, address)
	must(t, s.Prune(t.Context(), Limits{Retention: 90 * 24 * time.Hour, Bytes: 1 << 30}, now))
	for range 40 {
		asked := history.Period{Since: now.Add(-time.Duration(random.Int64N(int64(31 * 24 * time.Hour))))}
		if random.IntN(2) == 0 {
			asked.Until = asked.Since.Add(time.Duration(random.Int64N(int64(20 * 24 * time.Hour))))
		}
		answer, err := s.Usage(t.Context(), provider, history.UsageQuery{Period: asked}, now)
		must(t, err)
		var got, want float64
		for _, row := range answer.Items {
			got += row.Held
		}
		for _, r := range runs {
			overlap := min(r.Until.UnixNano(), answer.Until.UnixNano()) - max(r.Since.UnixNano(), answer.Since.UnixNano())
			want += r.held * max(0, time.Duration(overlap).Seconds())
		}
		if math.Abs(got-want) > 0.01 || answer.Since.After(asked.Since) || asked.Since.Sub(answer.Since) >= 24*time.Hour {
			t.Errorf("asked for %v, got %.2f for %v, want %.2f", asked, got, answer.Period, want)
		}
	}
}

func takesALateSubmitter(t *testing.T, address Address) {
	s, j := open(t, address), newJob("a", "job")
	run := j.runs(1, noon, gpus(1, 0))
	write(t, s, j.seen(noon), run)
	unseen := history.Submission{ID: "unseen", User: strings.Repeat("é", 5000), At: noon}
	must(t, s.Write(t.Context(), Batch{Submissions: []history.Submission{{ID: j.ID(), User: "o'brien\x00\xff", At: noon}, unseen}}, noon))
	write(t, s, succeeds(run, after(60)))
	expect(t, "usage", usage(t, s, provider, by(history.ByUser), after(61)), "o'brien\uFFFD\uFFFD gpu 1/0/0")
	known, err := s.Submitters(t.Context(), []string{j.ID(), "unseen", "other"})
	must(t, err)
	if len(known) != 2 || known["unseen"] != strings.Repeat("é", maxText/2) {
		t.Errorf("the submitters are %q", known)
	}
}

func gaps(t *testing.T, s *Store) string {
	t.Helper()
	coverage, err := s.Coverage(t.Context(), after(1000))
	must(t, err)
	var periods []string
	for _, gap := range coverage.Gaps {
		periods = append(periods, fmt.Sprintf("%.0f-%.0f", gap.Since.Sub(noon).Minutes(), gap.Until.Sub(noon).Minutes()))
	}
	return strings.Join(periods, ", ")
}

// The hub is last heard of at minute 60, and its successor comes at 180.
func recoversFromACrash(t *testing.T, address Address) {
	s := open(t, address)
	_, err := s.Lead(t.Context(), "1/first", noon)
	must(t, err)
	goesOn, ended, erased := newJob("goes-on", "a").runs(1, noon, gpus(1, 0)), newJob("ended", "b").runs(1, noon, gpus(1, 0)), newJob("erased", "c").runs(1, noon, gpus(1, 0))
	slow := newJob("slow-shard", "d")
	must(t, s.Write(t.Context(), Batch{Entries: []history.Entry{goesOn, ended, erased, slow.seen(noon)}, CompleteUntil: after(60)}, after(60)))

	lastSeen, err := s.Lead(t.Context(), "2/second", after(180))
	must(t, err)
	census := history.Census{At: after(180), Entries: []history.Entry{goesOn, succeeds(ended, after(90)), succeeds(newJob("unrecorded", "e").runs(1, after(61), gpus(1, 0)), after(76))}}
	for i := range census.Entries {
		census.Entries[i].At = census.At
	}
	write(t, s, census.Entries...)
	must(t, s.Settle(t.Context(), census, lastSeen))

	expect(t, "usage", usage(t, s, provider, by(history.ByWorkspace), after(240)), "ended gpu 1.5/0/0, erased gpu 1/0/0, goes-on gpu 4/0/0, unrecorded gpu 0.25/0/0")
	expect(t, "gaps", gaps(t, s), "60-180")
	expect(t, "the erased job", timeline(t, s, provider, "c"), "0 Submitted, 0 Admitted, 0 Started, 60 Stopped, 60 Deleted")
	write(t, s, slow.seen(noon))
	expect(t, "a job that turns up", listing(t, s, provider, history.JobsQuery{Name: "d"}), "d Waiting")
}

func hasNoGapAfterAHandover(t *testing.T, address Address) {
	s := open(t, address)
	for i, term := range []string{"1/a", "1/a", "2/b", "4/after one without history"} {
		_, err := s.Lead(t.Context(), term, after(10*i))
		must(t, err)
		must(t, s.Write(t.Context(), Batch{CompleteUntil: after(10*i + 5), IsLast: true, Term: term}, after(10*i+5)))
	}
	expect(t, "gaps", gaps(t, s), "25-30")

	untimed := later(newJob("a", "old").runs(1, after(100), gpus(1, 0)), after(200), func(r *history.RunState) { r.IsOver, r.IsUntimed = true, true })
	write(t, s, untimed)
	expect(t, "with a run that an old syncer ended", gaps(t, s), "25-30, 100-200")

	write(t, s, newJob("a", "erased").runs(1, after(210), gpus(1, 0)))
	must(t, s.Settle(t.Context(), history.Census{At: after(230)}, after(220)))
	expect(t, "with a run that vanished", gaps(t, s), "25-30, 100-200, 220-230")

	_, err := s.Lead(t.Context(), "5/crashes", after(230))
	must(t, err)
	must(t, s.Write(t.Context(), Batch{CompleteUntil: after(240), IsLast: true, Term: "4/deposed"}, after(240)))
	_, err = s.Lead(t.Context(), "6/next", after(250))
	must(t, err)
	expect(t, "with a crash, after a deposed leader's last word", gaps(t, s), "25-30, 100-200, 220-230, 240-250")
}

func forgetsAfterTheRetention(t *testing.T, address Address) {
	const day = 24 * 60
	s, limits := open(t, address), Limits{Retention: 10 * 24 * time.Hour, Bytes: 1 << 30}
	must(t, s.Write(t.Context(), preemption(), after(240)))
	write(t, s, newJob("a", "waiting").seen(after(1)), newJob("c", "endless").runs(1, noon, gpus(1, 0)))
	must(t, s.Prune(t.Context(), limits, after(10*day)))
	expect(t, "within it", listing(t, s, provider, history.JobsQuery{}), "owner Complete, waiting Waiting, victim Complete, endless Running")

	now := after(11 * day)
	must(t, s.Prune(t.Context(), limits, now))
	// A new leader finds the jobs that have ended, and are still in their workspaces.
	for _, entry := range preemption().Entries {
		if entry.End != nil {
			entry.At = now
			write(t, s, entry)
		}
	}
	expect(t, "past it", listing(t, s, provider, history.JobsQuery{}), "waiting Waiting, endless Running")
	expect(t, "usage", usage(t, s, provider, by(history.ByWorkspace), now), "c gpu 252/0/0")
}

func staysWithinItsSize(t *testing.T, address Address) {
	s, limits := open(t, address), Limits{Retention: 90 * 24 * time.Hour, Bytes: 512 << 10}
	const rounds, perRound = 8, 250
	var now time.Time
	for round := range rounds {
		var entries []history.Entry
		for i := round * perRound; i < (round+1)*perRound; i++ {
			run := newJob(fmt.Sprint("team-", i%3), fmt.Sprint("job-", i)).runs(1, after(i), gpus(60, 0))
			entries, now = append(entries, succeeds(run, after(i+1))), after(i+1)
		}
		write(t, s, entries...)
		must(t, s.Prune(t.Context(), limits, now))
	}
	answer, err := s.Jobs(t.Context(), provider, history.JobsQuery{Limit: history.MaxJobs}, now)
	must(t, err)
	if kept := len(answer.Items); kept < 200 || kept > 400 || answer.Items[0].Name != "job-1999" || !answer.Began.After(after(1500)) {
		t.Errorf("it keeps %d jobs from %s on, the latest of which is %s", kept, answer.Began, answer.Items[0].Name)
	}
	expect(t, "the usage of the jobs that were deleted too", usage(t, s, provider, by(), now), "gpu 2000/0/0")
	if address.Kind() == SQLite {
		_, err := s.db.ExecContext(t.Context(), "PRAGMA wal_checkpoint(TRUNCATE)")
		must(t, err)
		file, err := os.Stat(address.path)
		must(t, err)
		// One round's jobs come on top before each pruning.
		if file.Size() > 2*limits.Bytes || file.Mode() != 0o600 {
			t.Errorf("the file has %d bytes and the mode %s", file.Size(), file.Mode())
		}
	}
}

func passesOverADamagedStory(t *testing.T, address Address) {
	s := open(t, address)
	must(t, s.Write(t.Context(), preemption(), after(240)))
	_, err := s.db.ExecContext(t.Context(), "UPDATE jobs SET story = '{' WHERE name = 'owner'")
	must(t, err)
	must(t, s.Write(t.Context(), preemption(), after(240)))
	expect(t, "the other", listing(t, s, provider, history.JobsQuery{Name: "victim"}), "victim Complete")
	expect(t, "usage", usage(t, s, provider, by(), after(300)), "gpu 10/2/4")
}
