// Package accounts turns the hub's answers about the history into what history and usage print. It is pure.
package accounts

import (
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/cli-runtime/pkg/printers"

	"github.com/jobferry/jobferry/internal/history"
)

// Bound is one end of a period. Name is what an error calls it, and Text what ParseTime takes.
type Bound struct{ Name, Text string }

// ParsePeriod leaves an end open whose text is empty.
func ParsePeriod(since, until Bound, now time.Time) (period history.Period, err error) {
	if period.Since, err = ParseTime(since.Text, now); err != nil {
		return period, fmt.Errorf("%s: %w", since.Name, err)
	}
	if period.Until, err = ParseTime(until.Text, now); err != nil {
		return period, fmt.Errorf("%s: %w", until.Name, err)
	}
	if !period.Until.IsZero() && !period.Since.Before(period.Until) {
		return period, fmt.Errorf("%s must be later than %s", until.Name, since.Name)
	}
	return period, nil
}

// ParseTime takes a duration before now, a date in UTC or a time with its zone. It returns the zero time for "".
func ParseTime(text string, now time.Time) (time.Time, error) {
	text = strings.TrimSpace(text)
	var ago history.Duration
	if text == "" {
		return time.Time{}, nil
	}
	if ago.Set(text) == nil {
		return now.Add(-time.Duration(ago)), nil
	}
	for _, layout := range []string{time.DateOnly, time.RFC3339} {
		if at, err := time.Parse(layout, text); err == nil && at.Unix() >= 0 {
			return at, nil
		}
	}
	return time.Time{}, errors.New("write a duration such as 7d or 1d12h, a date since 1970 such as 2030-01-31, or a time such as 2030-01-31T08:00:00Z")
}

// Time words a time for a table, in UTC. It is empty for the zero time.
func Time(at time.Time) string {
	if at.IsZero() {
		return ""
	}
	return at.UTC().Format(time.RFC3339)
}

// Usage is what usage prints. Scripts read its JSON, so fields are only ever added.
type Usage struct {
	history.Period
	By    []history.Dimension `json:"by"`
	Items []UsageItem         `json:"items"`
	history.Coverage
}

// Grouping says whose sum an item is.
type Grouping struct {
	// Group has a value for each dimension. A workspace is given by its path, if that is known.
	Group map[history.Dimension]string `json:"group"`
	// LogicalCluster is set if the workspace is one of the dimensions.
	LogicalCluster string `json:"logicalCluster,omitempty"`
}

func newGrouping(by []history.Dimension, values []string, pathOf func(string) string) Grouping {
	g := Grouping{Group: map[history.Dimension]string{}}
	for i, dimension := range by {
		g.Group[dimension] = values[i]
		if dimension == history.ByWorkspace {
			g.LogicalCluster, g.Group[dimension] = values[i], pathOf(values[i])
		}
	}
	return g
}

func (g Grouping) values(by []history.Dimension) (values []string) {
	for _, dimension := range by {
		values = append(values, g.Group[dimension])
	}
	return values
}

func namesOf(by []history.Dimension) (names []string) {
	for _, dimension := range by {
		names = append(names, string(dimension))
	}
	return names
}

// UsageItem is one resource's sum for one group.
type UsageItem struct {
	Grouping
	Resource string `json:"resource"`
	// Unit is what is counted in hours: a core, a GiB or, for a device or a pod, one of them.
	Unit          string  `json:"unit"`
	Hours         float64 `json:"hours"`
	BorrowedHours float64 `json:"borrowedHours"`
	LostHours     float64 `json:"lostHours"`
}

// MergeUsage adds up the answers for several namespaces. There must be one at least.
func MergeUsage(answers []history.Usage) history.Usage {
	merged := answers[0]
	for _, answer := range answers[1:] {
		merged.Items = slices.Concat(merged.Items, answer.Items)
	}
	merged.Items = history.AddUp(merged.Items)
	return merged
}

// UsingWorkspaces returns the logical clusters that an answer names.
func UsingWorkspaces(usage history.Usage, by []history.Dimension) (clusters []string) {
	if i := slices.Index(by, history.ByWorkspace); i >= 0 {
		for _, row := range usage.Items {
			clusters = append(clusters, row.Group[i])
		}
	}
	return clusters
}

// NewUsage takes a function from a logical cluster to its path.
func NewUsage(usage history.Usage, by []history.Dimension, pathOf func(string) string) Usage {
	report := Usage{Period: usage.Period, By: by, Items: []UsageItem{}, Coverage: usage.Coverage}
	for _, row := range usage.Items {
		unit, secondsPerHour := unitOf(row.Resource)
		item := UsageItem{
			Grouping: newGrouping(by, row.Group, pathOf), Resource: row.Resource, Unit: unit,
			Hours: row.Held / secondsPerHour, BorrowedHours: row.Borrowed / secondsPerHour, LostHours: row.Lost / secondsPerHour,
		}
		report.Items = append(report.Items, item)
	}
	slices.SortStableFunc(report.Items, func(a, b UsageItem) int { return slices.Compare(a.values(by), b.values(by)) })
	return report
}

// unitOf also returns how many resource-seconds are one of the unit for an hour.
func unitOf(resource string) (unit string, secondsPerHour float64) {
	const hour = 3600
	switch name := corev1.ResourceName(resource); {
	case name == corev1.ResourceCPU:
		return "core", hour
	case name == corev1.ResourceMemory || name == corev1.ResourceEphemeralStorage || strings.HasPrefix(resource, corev1.ResourceHugePagesPrefix):
		return "GiB", hour << 30
	case name == corev1.ResourcePods:
		return "pod", hour
	default:
		return "device", hour
	}
}

// Rows returns a table with its header. One for a spreadsheet has more digits.
func (u Usage) Rows(isForSpreadsheet bool) [][]string {
	header := namesOf(u.By)
	format := func(hours float64) string { return strconv.FormatFloat(hours, 'f', 6, 64) }
	if isForSpreadsheet {
		header = append(header, "resource", "unit", "hours", "borrowed_hours", "lost_hours")
	} else {
		header = strings.Fields(strings.ToUpper(strings.Join(header, " ")) + " RESOURCE UNIT HOURS BORROWED LOST")
		format = FormatHours
	}
	rows := [][]string{header}
	for _, item := range u.Items {
		rows = append(rows, append(item.values(u.By), item.Resource, item.Unit, format(item.Hours), format(item.BorrowedHours), format(item.LostHours)))
	}
	return rows
}

// FormatHours does not let a little pass for nothing.
func FormatHours(hours float64) string {
	switch {
	case hours == 0:
		return "0"
	case hours < 0.005:
		return "<0.01"
	}
	return strconv.FormatFloat(hours, 'f', 2, 64)
}

// WriteCSV keeps every cell's text from being run, by a spreadsheet as a formula or by a terminal as a command.
func WriteCSV(out io.Writer, rows [][]string) error {
	writer := csv.NewWriter(out)
	for _, row := range rows {
		cells := make([]string, len(row))
		for i, cell := range row {
			cells[i] = printers.EscapeTerminal(cell)
			if strings.IndexAny(strings.TrimSpace(cells[i]), "=+-@＝＋－＠") == 0 || strings.HasPrefix(cell, "\t") {
				cells[i] = "'" + cells[i]
			}
		}
		if err := writer.Write(cells); err != nil {
			return err
		}
	}
	writer.Flush()
	return writer.Error()
}
