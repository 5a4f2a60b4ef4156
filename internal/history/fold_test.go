package history

import (
	"fmt"
	"math"
	"math/rand/v2"
	"testing"
	"time"
)

var noon = time.Date(2030, time.January, 15, 12, 0, 0, 0, time.UTC)

func at(seconds int) time.Time { return noon.Add(time.Duration(seconds) * time.Second) }

// told is the hub's word, at one time, on a run of one GPU that it admitted at noon.
func told(seconds int, changes ...func(*RunState)) Entry {
	run := &RunState{RunID: RunID{Attempt: 1, Number: 1}, Admitted: noon, Holding: []Amount{{Held: 1}}}
	for _, change := range changes {
		change(run)
	}
	return Entry{At: at(seconds), Run: run}
}

func started(seconds int) func(*RunState) { return func(r *RunState) { r.Started = at(seconds) } }

func ended(seconds int) func(*RunState) {
	return func(r *RunState) { r.IsOver, r.Ended = true, at(seconds) }
}

func over(r *RunState) { r.IsOver = true }

func preempted(r *RunState) { r.Order = &Event{Action: ActionPreempted, Cause: "InClusterQueue"} }

func total(story *Story, entries ...Entry) (sum Seconds) {
	for _, entry := range entries {
		for _, charge := range story.Fold(entry, time.Time{}) {
			sum = sum.Plus(charge.Seconds)
		}
	}
	return sum
}

func TestWhatARunIsCharged(t *testing.T) {
	const hour = 3600
	holds := func(held float64) func(*RunState) { return func(r *RunState) { r.Holding = []Amount{{Held: held}} } }
	for name, c := range map[string]struct {
		entries []Entry
		want    Seconds
	}{
		"it runs for a minute":                 {[]Entry{told(0), told(2, started(1)), told(62, started(1), ended(61))}, Seconds{Held: 60}},
		"it is withdrawn":                      {[]Entry{told(0), told(30, ended(30))}, Seconds{}},
		"the hub hears of its end late":        {[]Entry{told(2, started(1)), told(hour, started(1), ended(61))}, Seconds{Held: 60}},
		"the hub hears only of its end":        {[]Entry{told(hour, started(1), ended(61))}, Seconds{Held: 60}},
		"the cluster's clock is ahead":         {[]Entry{told(1, started(hour)), told(61, started(hour), ended(hour+60))}, Seconds{Held: 60}},
		"ahead, and the start went unheard":    {[]Entry{told(61, started(hour), ended(hour+60))}, Seconds{Held: 60}},
		"the cluster's clock is behind":        {[]Entry{told(1, started(-hour)), told(61, started(-hour), ended(60-hour))}, Seconds{Held: 60}},
		"the cluster claims a year":            {[]Entry{told(0, started(0)), told(60, started(0), ended(365*24*hour))}, Seconds{Held: 60}},
		"an old syncer says no time":           {[]Entry{told(1, started(0)), told(60, started(0), over)}, Seconds{Held: 60}},
		"and nobody saw the end":               {[]Entry{told(1, started(0)), told(hour, started(0), over, func(r *RunState) { r.IsUntimed = true })}, Seconds{}},
		"it gives pods back":                   {[]Entry{told(0, started(0), holds(4)), told(10, started(0), holds(1)), told(60, started(0), ended(60))}, Seconds{Held: 90}},
		"a deposed hub tells an old state":     {[]Entry{told(0, started(0), holds(4)), told(10, started(0)), told(5, started(0), holds(4)), told(60, started(0), ended(60))}, Seconds{Held: 90}},
		"a pod appears after the end":          {[]Entry{told(60, started(0), ended(60)), told(70, started(0)), told(80, started(0), ended(80))}, Seconds{Held: 60}},
		"it is preempted":                      {[]Entry{told(50, started(0), preempted), told(60, started(0), ended(60))}, Seconds{Held: 60, Lost: 60}},
		"it succeeds as it is being preempted": {[]Entry{told(60, started(0), ended(60), preempted, func(r *RunState) { r.Cause = "Succeeded" })}, Seconds{Held: 60}},
	} {
		if got := total(&Story{}, c.entries...); got != c.want {
			t.Errorf("%s: got %+v, want %+v", name, got, c.want)
		}
	}
}

func TestARepeatedEntryChargesNothing(t *testing.T) {
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 0))
		var entries []Entry
		var want float64
		now := 0
		for number := range int32(1 + random.IntN(2*maxRuns)) {
			start, held := now, float64(1+random.IntN(8))
			this := func(r *RunState) { r.Number, r.Admitted, r.Holding = number, at(start), []Amount{{Held: held}} }
			entries = append(entries, told(now, this, started(start)))
			now += 1 + random.IntN(1000)
			entries = append(entries, told(now, this, started(start), ended(now)))
			want += held * float64(now-start)
			// A batch is written again, or a new leader tells what the last one has.
			entries = append(entries, entries[random.IntN(len(entries))])
		}
		story := &Story{}
		got := total(story, entries...).Held + total(story, entries...).Held
		if math.Abs(got-want) > 1e-6 || len(story.Runs) > maxRuns || story.HasOpenRun() {
			t.Fatalf("seed %d: charged %v for %v, and %d runs are kept", seed, got, want, len(story.Runs))
		}
	}
}

func TestAStoryKeepsEachWaitOnce(t *testing.T) {
	waits := func(seconds int, cause string) Entry {
		return Entry{Note: &Event{Time: at(seconds), Action: ActionWaiting, Cause: cause}}
	}
	story := &Story{}
	total(story, waits(-9, "Quota"), waits(-8, "Room"), waits(-7, "Quota"), told(5, ended(5)), waits(6, "Quota"), waits(7, "Quota"))
	var got []string
	for _, note := range story.Notes {
		got = append(got, fmt.Sprint(note.Time.Sub(noon), " ", note.Cause))
	}
	if want := "[-9s Quota -8s Room 6s Quota]"; fmt.Sprint(got) != want {
		t.Errorf("got %v, want %s", got, want)
	}
	for i := range 3 * maxNotes {
		total(story, waits(10+i, fmt.Sprint(i)))
	}
	if len(story.Notes) != maxNotes {
		t.Errorf("it keeps %d notes", len(story.Notes))
	}
}

func TestAResultThatTheOwnerForgedGivesWayToARun(t *testing.T) {
	story := &Story{}
	total(story, Entry{End: &Event{Time: at(-10), Action: "Complete"}}, told(1, started(1)))
	if state := story.State(); state != "Running" {
		t.Errorf("it is %s", state)
	}
}

func TestTheBlocksOfAPeriodFillItExactly(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	for range 2000 {
		now := at(random.IntN(1e7))
		horizons := Horizons{Usage: now.Add(-90 * day), Hours: WholeDay(now.Add(-HoursKept))}
		asked := Period{Since: now.Add(-time.Duration(random.Int64N(int64(100 * day))))}
		asked.Until = asked.Since.Add(time.Duration(random.Int64N(int64(50 * day))))
		period := asked.Widen(horizons, now)
		reached, blocks := period.Since.Unix(), int64(0)
		for _, r := range period.Ranges(now) {
			isKept := r.From >= horizons.Usage.Unix() && (r.Span > 3600 || r.From >= horizons.Hours.Unix())
			if r.From != reached || r.From%r.Span != 0 || !isKept {
				t.Fatalf("%v has the range %+v after %d", period, r, reached)
			}
			reached, blocks = r.Before, blocks+(r.Before-r.From)/r.Span
		}
		if isExact := reached == period.Until.Unix() || period.Until.Equal(now) && reached > now.Unix(); !isExact || blocks > 70 {
			t.Fatalf("%v is filled up to %d, with %d blocks", period, reached, blocks)
		}
	}
}
