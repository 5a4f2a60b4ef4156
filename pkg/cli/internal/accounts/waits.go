package accounts

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/jobferry/jobferry/internal/history"
)

// Waits is what usage --waits prints. Scripts read its JSON, so fields are only ever added.
type Waits struct {
	history.Period
	By    []history.Dimension `json:"by"`
	Items []WaitItem          `json:"items"`
	history.Coverage
}

// WaitItem is one group's waiting.
type WaitItem struct {
	Grouping
	history.Waiting
}

// MergeWaits adds up the answers for several namespaces. There must be one at least.
func MergeWaits(answers []history.Waits) history.Waits {
	merged := answers[0]
	for _, answer := range answers[1:] {
		merged.Items = slices.Concat(merged.Items, answer.Items)
	}
	merged.Items = history.AddUpWaits(merged.Items)
	return merged
}

// WaitingWorkspaces returns the logical clusters that an answer names.
func WaitingWorkspaces(waits history.Waits, by []history.Dimension) (clusters []string) {
	if i := slices.Index(by, history.ByWorkspace); i >= 0 {
		for _, row := range waits.Items {
			clusters = append(clusters, row.Group[i])
		}
	}
	return clusters
}

// NewWaits takes a function from a logical cluster to its path.
func NewWaits(waits history.Waits, by []history.Dimension, pathOf func(string) string) Waits {
	report := Waits{Period: waits.Period, By: by, Items: []WaitItem{}, Coverage: waits.Coverage}
	for _, row := range waits.Items {
		report.Items = append(report.Items, WaitItem{newGrouping(by, row.Group, pathOf), row.Waiting})
	}
	slices.SortStableFunc(report.Items, func(a, b WaitItem) int { return slices.Compare(a.values(by), b.values(by)) })
	return report
}

// Rows returns a table with its header. One for a spreadsheet has seconds.
func (w Waits) Rows(isForSpreadsheet bool) [][]string {
	header := append(namesOf(w.By), "jobs", "mean_seconds", "longest_seconds", "total_seconds")
	format := func(seconds float64) string { return strconv.FormatFloat(seconds, 'f', 3, 64) }
	if !isForSpreadsheet {
		header = strings.Fields(strings.ToUpper(strings.Join(namesOf(w.By), " ")) + " JOBS MEAN LONGEST TOTAL")
		format = FormatSeconds
	}
	rows := [][]string{header}
	for _, item := range w.Items {
		figures := []string{strconv.FormatInt(item.Jobs, 10), format(item.MeanSeconds()), format(item.LongestSeconds), format(item.TotalSeconds)}
		rows = append(rows, append(item.values(w.By), figures...))
	}
	return rows
}

// longestShown keeps a sum of many waits within what a time.Duration holds, which is 292 years.
const longestShown = 200 * 365 * 24 * time.Hour

// FormatSeconds words a length of time as kubectl does an age.
func FormatSeconds(seconds float64) string {
	if seconds > longestShown.Seconds() {
		return ">" + duration.HumanDuration(longestShown)
	}
	return duration.HumanDuration(time.Duration(seconds * float64(time.Second)))
}
