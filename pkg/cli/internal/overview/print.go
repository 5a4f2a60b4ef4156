package overview

import (
	"cmp"
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/cli-runtime/pkg/printers"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
)

const (
	barWidth = 16
	none     = "<none>"
)

// Style says how much Print shows.
type Style struct {
	Wide bool
	// Bars draws usage, which suits a terminal.
	Bars bool
}

// Print writes a table of clusters and one of queues. It leaves out a table with no rows.
func (r Report) Print(out io.Writer, style Style) error {
	var clusters, queues []entry
	for _, cluster := range r.Clusters {
		clusters = append(clusters, style.clusterEntry(cluster))
	}
	for _, queue := range r.Queues {
		queues = append(queues, style.queueEntry(queue))
	}
	if err := style.printTable(out, clusterHeader, clusters); err != nil {
		return err
	}
	if len(clusters) > 0 && len(queues) > 0 {
		fmt.Fprintln(out)
	}
	return style.printTable(out, queueHeader, queues)
}

// entry is an object's part of a table. It takes a line for each resource, and its other cells
// are on the first.
type entry struct {
	summary   []string
	resources [][]string
	wide      []string
}

var (
	clusterHeader = entry{
		summary:   []string{"CLUSTER", "STATUS", "VERSION", "NODES", "APIS"},
		resources: [][]string{{"RESOURCE", "FREE", "TOTAL", "USAGE"}},
		wide:      []string{"LABELS", "MESSAGE"},
	}
	queueHeader = entry{
		summary:   []string{"QUEUE", "STATUS", "PENDING", "ADMITTED"},
		resources: [][]string{{"FLAVOR", "RESOURCE", "USED", "QUOTA", "USAGE"}},
		wide:      []string{"COHORT", "MESSAGE"},
	}
)

func (s Style) clusterEntry(cluster Cluster) entry {
	state := "NotReady"
	if cluster.Ready {
		state = "Ready"
	}
	e := entry{
		summary: []string{
			cluster.Name, strings.Join(append([]string{state}, cluster.Restrictions...), ","), cmp.Or(cluster.Version, none),
			strconv.FormatInt(cluster.Nodes, 10), s.apis(cluster.APIs),
		},
		wide: []string{cmp.Or(labels.Set(cluster.Labels).String(), none), cluster.Message},
	}
	for _, room := range cluster.Resources {
		if s.Wide || !IsSeldomScarce(room.Name) {
			used := room.Allocatable.DeepCopy()
			used.Sub(room.Free)
			e.resources = append(e.resources, []string{
				string(room.Name), Amount(room.Name, room.Free), Amount(room.Name, room.Allocatable), s.usage(used, room.Allocatable),
			})
		}
	}
	return e
}

// IsSeldomScarce reports whether a resource is worth showing only on request.
func IsSeldomScarce(name corev1.ResourceName) bool {
	return name == corev1.ResourcePods || name == corev1.ResourceEphemeralStorage ||
		strings.HasPrefix(string(name), corev1.ResourceHugePagesPrefix)
}

// apis lists the accepted resources or, in the wide style, all of them.
func (s Style) apis(synced []workload.SyncedResource) string {
	var names []string
	for _, api := range synced {
		name := api.Resource
		if s.Wide {
			name = schema.GroupResource{Group: api.Group, Resource: api.Resource}.String()
		}
		if api.State == workload.ResourceAccepted {
			names = append(names, name)
		} else if s.Wide {
			names = append(names, fmt.Sprintf("%s(%s)", name, api.State))
		}
	}
	return cmp.Or(strings.Join(names, ","), none)
}

func (s Style) queueEntry(queue Queue) entry {
	e := entry{
		summary: []string{queue.Name, queue.State, fmt.Sprint(queue.Pending), fmt.Sprint(queue.Admitted)},
		wide:    []string{cmp.Or(queue.Cohort, none), queue.Message},
	}
	for _, u := range queue.Resources {
		e.resources = append(e.resources, []string{
			u.Flavor, string(u.Name), Amount(u.Name, u.Used), Amount(u.Name, u.NominalQuota), s.usage(u.Used, u.NominalQuota),
		})
	}
	return e
}

// usage shows a part of a whole. Its bar is empty only if nothing is used, and full only if all is.
func (s Style) usage(used, whole resource.Quantity) string {
	share, figure := 0.0, "0%"
	switch {
	case used.Sign() <= 0:
	case whole.Sign() <= 0:
		share, figure = 1, "borrowed"
	default:
		share = used.AsApproximateFloat64() / whole.AsApproximateFloat64()
		figure = fmt.Sprintf("%.0f%%", 100*share)
	}
	if !s.Bars {
		return figure
	}
	filled := 0
	if share >= 1 {
		filled = barWidth
	} else if share > 0 {
		filled = min(max(int(math.Round(share*barWidth)), 1), barWidth-1)
	}
	return strings.Repeat("█", filled) + strings.Repeat("░", barWidth-filled) + " " + figure
}

// Amount rounds a quantity for reading: sums over nodes have many digits.
func Amount(name corev1.ResourceName, quantity resource.Quantity) string {
	value, unit := quantity.AsApproximateFloat64(), ""
	if name == corev1.ResourceMemory || name == corev1.ResourceEphemeralStorage || quantity.Format == resource.BinarySI {
		for _, larger := range []string{"Ki", "Mi", "Gi", "Ti", "Pi", "Ei"} {
			if value >= 1024 {
				value, unit = value/1024, larger
			}
		}
	}
	if value < 1 {
		return quantity.String()
	}
	return strings.TrimSuffix(strconv.FormatFloat(value, 'f', 1, 64), ".0") + unit
}

func (s Style) printTable(out io.Writer, header entry, entries []entry) error {
	if len(entries) == 0 {
		return nil
	}
	var text strings.Builder
	table := printers.GetNewTabWriter(&text)
	for _, e := range slices.Concat([]entry{header}, entries) {
		if len(e.resources) == 0 {
			e.resources = [][]string{make([]string, len(header.resources[0]))}
		}
		for _, cells := range e.resources {
			cells = slices.Concat(e.summary, cells)
			if s.Wide {
				cells = append(cells, e.wide...)
			}
			fmt.Fprintln(table, row(cells))
			e.summary, e.wide = make([]string, len(e.summary)), make([]string, len(e.wide))
		}
	}
	if err := table.Flush(); err != nil {
		return err
	}
	for line := range strings.Lines(text.String()) {
		if _, err := fmt.Fprintln(out, strings.TrimRight(line, " \n")); err != nil {
			return err
		}
	}
	return nil
}

// row keeps each cell, which a cluster may have written, on its line and in its column.
func row(cells []string) string {
	for i, cell := range cells {
		cells[i] = strings.Map(func(r rune) rune {
			if unicode.IsPrint(r) {
				return r
			}
			return ' '
		}, cell)
	}
	return strings.Join(cells, "\t")
}
