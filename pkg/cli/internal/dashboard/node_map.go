package dashboard

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/capacity"
)

const (
	// maxTiles bounds one cluster's map. Past it a tile stands for several nodes.
	maxTiles = 500
	// maxLabelledTiles is the most that are drawn large enough for a figure.
	maxLabelledTiles = 64
)

// nodeMap shows how one resource's free room is spread over the nodes that have the resource.
type nodeMap struct {
	Resource corev1.ResourceName
	// Tiles has the emptiest node first.
	Tiles        []tile
	NodesPerTile int
	// Empty nodes have all of a device free, or nine tenths of another resource, of which daemons take a little.
	Nodes, Empty, Full int
	// Scattered is the part of Free that is on nodes in use, where a pod that needs a whole node cannot have it.
	Free, Scattered, MostOnOneNode resource.Quantity
}

// tile is a node. Name is empty if the report leaves it out.
type tile struct {
	Name              string
	Free, Allocatable resource.Quantity
	isOfDevice        bool
}

func (t tile) freeShare() float64 {
	return t.Free.AsApproximateFloat64() / t.Allocatable.AsApproximateFloat64()
}

// Load is the tile's class.
func (t tile) Load() string {
	switch share := t.freeShare(); {
	case share >= 1, share >= 0.9 && !t.isOfDevice:
		return "empty"
	case share <= 0:
		return "full"
	}
	return "partial"
}

// UsedEnd is how much of the tile is filled.
func (t tile) UsedEnd() string { return percent(1-t.freeShare(), 1) }

// IsLabelled reports whether the tiles are large.
func (m nodeMap) IsLabelled() bool { return m.Nodes <= maxLabelledTiles }

// Partial counts the nodes that are neither empty nor full.
func (m nodeMap) Partial() int { return m.Nodes - m.Empty - m.Full }

// mapOf takes nil for a cluster that has not reported.
func mapOf(report *workload.Capacity, name corev1.ResourceName) nodeMap {
	m := nodeMap{Resource: name}
	runs := runsOf(report, name)
	slices.SortStableFunc(runs, func(a, b nodeRun) int { return cmp.Compare(b.freeShare(), a.freeShare()) })
	free, scattered := corev1.ResourceList{}, corev1.ResourceList{}
	for _, run := range runs {
		each := corev1.ResourceList{name: run.Free}
		capacity.AddTimes(free, each, int32(run.count))
		m.Nodes += run.count
		switch run.Load() {
		case "empty":
			m.Empty += run.count
		case "full":
			m.Full += run.count
		default:
			capacity.AddTimes(scattered, each, int32(run.count))
		}
		if most := run.Free.DeepCopy(); most.Cmp(m.MostOnOneNode) > 0 {
			m.MostOnOneNode = most
		}
	}
	m.Free, m.Scattered = free[name], scattered[name]

	m.NodesPerTile = max(1, (m.Nodes+maxTiles-1)/maxTiles)
	next := 0
	for _, run := range runs {
		for ; next < run.count; next += m.NodesPerTile {
			drawn := run.tile
			if next < len(run.names) {
				drawn.Name = run.names[next]
			}
			m.Tiles = append(m.Tiles, drawn)
		}
		next -= run.count
	}
	return m
}

// nodeRun is some nodes with the same room. It may have fewer names than nodes.
type nodeRun struct {
	tile
	count int
	names []string
}

func runsOf(report *workload.Capacity, name corev1.ResourceName) (runs []nodeRun) {
	if report == nil {
		return nil
	}
	for _, group := range report.NodeGroups {
		allocatable := group.Allocatable[name]
		if allocatable.Sign() <= 0 {
			continue
		}
		names := strings.Split(cmp.Or(group.PerNodeLabels[corev1.LabelHostname], group.Labels[corev1.LabelHostname]), ",")
		for _, alike := range group.Nodes {
			named := min(len(names), int(alike.Count))
			each := tile{Free: alike.Free[name], Allocatable: allocatable, isOfDevice: strings.Contains(string(name), "/")}
			runs = append(runs, nodeRun{each, int(alike.Count), names[:named]})
			names = names[named:]
		}
	}
	return runs
}
