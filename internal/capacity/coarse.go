package capacity

import (
	"encoding/json"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/jobferry/jobferry/apis/workload/v1alpha1"
)

// MaxBytes is the most that a report takes as JSON. etcd takes 1.5 MiB in a request, and keeps every version for minutes.
const MaxBytes = 512 << 10

// detail is how much a report says. Each step down can only make the hub see less room than there is.
type detail int

const (
	exact detail = iota
	rounded
	unnamed
	truncated
)

// losses says what a report of each detail lacks, to follow "so".
var losses = map[detail]string{
	rounded:   "each node's free room is rounded down to a sixteenth of the node",
	unnamed:   "each node's free room is rounded down to a sixteenth of the node, and host names and other per-node labels are left out",
	truncated: "free room is rounded down, per-node labels are left out, and so are some pods or nodes",
}

// Report is the most exact summary that takes at most some bytes. Loss is empty if it is the exact one.
func (c Cluster) Report(limit int) (report v1alpha1.Capacity, size int, loss string) {
	for d := exact; d < truncated; d++ {
		report = c.summarize(d)
		if size = sizeOf(report); size <= limit {
			return report, size, losses[d]
		}
	}
	// The hub charges a pod that is not listed a second time, and takes one on a node beyond the last for one still to come.
	for ; size > limit && len(report.Placements)+len(report.NodeGroups) > 0; size = sizeOf(report) {
		if sizeOf(v1alpha1.Capacity{Placements: report.Placements}) > size/2 || len(report.NodeGroups) == 0 {
			report.Placements = report.Placements[:len(report.Placements)*3/4]
		} else {
			report.NodeGroups = halved(report.NodeGroups)
		}
	}
	return report, size, losses[truncated]
}

func sizeOf(report v1alpha1.Capacity) int {
	// The type always encodes.
	encoded, _ := json.Marshal(report)
	return len(encoded)
}

// halved drops nodes from the end, so that the others keep their numbers.
func halved(groups []v1alpha1.NodeGroup) []v1alpha1.NodeGroup {
	last := &groups[len(groups)-1]
	if last.Nodes = last.Nodes[:len(last.Nodes)/2]; len(last.Nodes) == 0 {
		return groups[:len(groups)*3/4]
	}
	return groups
}

// roundDown makes nodes with about the same room left look alike, so that they share an entry.
func roundDown(room, allocatable corev1.ResourceList) {
	const steps = 16
	for name, quantity := range room {
		whole := allocatable[name]
		if name == corev1.ResourceCPU {
			step := max(1, whole.MilliValue()/steps)
			room[name] = *resource.NewMilliQuantity(quantity.MilliValue()/step*step, quantity.Format)
		} else {
			step := max(1, whole.Value()/steps)
			room[name] = *resource.NewQuantity(quantity.Value()/step*step, quantity.Format)
		}
	}
}
