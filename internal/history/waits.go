package history

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"
)

// Waiting is how long some jobs waited, from their submission until their first start. It travels between the plugin and
// the hub, so fields are only ever added.
type Waiting struct {
	Jobs           int64   `json:"jobs"`
	TotalSeconds   float64 `json:"totalSeconds"`
	LongestSeconds float64 `json:"longestSeconds"`
}

// With returns the waiting of both groups of jobs.
func (w Waiting) With(other Waiting) Waiting {
	return Waiting{w.Jobs + other.Jobs, w.TotalSeconds + other.TotalSeconds, max(w.LongestSeconds, other.LongestSeconds)}
}

// MeanSeconds is 0 for no jobs.
func (w Waiting) MeanSeconds() float64 { return w.TotalSeconds / float64(max(w.Jobs, 1)) }

// FirstStart returns the first remembered run that has started, or nil.
func (s *Story) FirstStart() *Run {
	for i := range s.Runs {
		if !s.Runs[i].Started.IsZero() {
			return &s.Runs[i]
		}
	}
	return nil
}

// WaitSums is waiting by block and account. The accounts have no resource.
type WaitSums map[Bucket]Waiting

// Add books the wait of a job that has just had its first start, in the blocks of every length that this start is in.
func (w WaitSums) Add(story *Story, first *Run) {
	seconds := max(0, first.Started.Sub(story.Created).Seconds())
	for _, span := range spans {
		block := Block{int64(span / time.Second), floor(first.Started, span).Unix()}
		bucket := Bucket{block, story.account(first, Resource{})}
		w[bucket] = w[bucket].With(Waiting{1, seconds, seconds})
	}
}

// WaitsQuery asks about the jobs that had their first start in a period.
type WaitsQuery struct{ UsageQuery }

// Validate says what is wrong with a query.
func (q WaitsQuery) Validate() error {
	var noFlavor error
	if slices.Contains(q.By, ByFlavor) {
		noFlavor = errors.New("waits cannot be added up by flavor, since one job may have several; choose from queue, workspace, namespace, user and cluster")
	}
	return cmp.Or(q.UsageQuery.Validate(), noFlavor)
}

// Waits answers a WaitsQuery.
type Waits struct {
	// Period is the one that was added up, as for Usage.
	Period
	Items []WaitRow `json:"items"`
	Coverage
}

// WaitRow is the waiting for one value of each dimension.
type WaitRow struct {
	Group []string `json:"group"`
	Waiting
}

// AddUpWaits merges the rows that have the same group, and sorts them.
func AddUpWaits(rows []WaitRow) []WaitRow {
	sums := map[string]WaitRow{}
	for _, row := range rows {
		key := strings.Join(row.Group, "\x00")
		row.Waiting = row.With(sums[key].Waiting)
		sums[key] = row
	}
	merged := []WaitRow{}
	for _, key := range slices.Sorted(maps.Keys(sums)) {
		merged = append(merged, sums[key])
	}
	return merged
}
