package job

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	quota "k8s.io/apiserver/pkg/quota/v1"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/protocol"
	"github.com/jobferry/jobferry/pkg/kinds"
	"github.com/jobferry/jobferry/pkg/sync/internal/cluster"
)

const (
	// lingerTime spares a job whose pods all stop promptly the reads and writes of returning its quota piece by piece.
	lingerTime = 5 * time.Second
	// overdueTime is how long after the end of its grace period a pod counts as stuck.
	overdueTime = 10 * time.Second
	// stallTime tells pods that do not start from a stream of pods too brief to be seen running.
	stallTime = time.Minute
)

// observePods copies into the status what the pods of a job that runs show.
func (d *decision) observePods(progress kinds.Progress) {
	pods := d.in.cachedPods
	unfinished := unfinishedOf(pods)
	d.status.PodRequests = largestRequests(d.status.PodRequests, pods)

	if progress.PodsReady {
		d.status.PodsReadyRun = d.status.StartedRun
	}
	wasReady := d.status.PodsReadyRun == d.status.StartedRun
	// A job's status can count against it a pod that has ended for good, so the pods themselves have a say.
	isWell := areAllReady(unfinished) || progress.PodsReady && !d.isStalled(unfinished)
	switch {
	case !wasReady || isWell:
		d.status.PodsUnreadySince = nil
	case d.status.PodsUnreadySince == nil:
		d.status.PodsUnreadySince = new(metav1.NewTime(d.in.now).Rfc3339Copy())
	}

	d.status.PendingPod = nil
	if !wasReady || !slices.ContainsFunc(unfinished, hasStarted) {
		d.status.PendingPod = cluster.WhyPending(unfinished)
	}
}

// isStalled reports whether pods have long waited to start, and none runs. A job's status does not show that once
// enough pods have succeeded, since those count as ready.
func (d *decision) isStalled(unfinished []corev1.Pod) bool {
	if len(unfinished) == 0 || slices.ContainsFunc(unfinished, hasStarted) {
		return false
	}
	newest := slices.MaxFunc(unfinished, func(a, b corev1.Pod) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) })
	if left := stallTime - d.in.now.Sub(newest.CreationTimestamp.Time); left > 0 {
		d.wakeWithin(left)
		return false
	}
	return true
}

// noteNothingIsDue counts the run as ready if its pods are. The job's own status may never say so, once a container
// or an index has ended for good.
func (d *decision) noteNothingIsDue() {
	if areAllReady(unfinishedOf(d.in.cachedPods)) {
		d.status.PodsReadyRun = d.status.StartedRun
	}
}

// largestRequests returns, by pod set, the most that a pod has been seen to request. It does not change the map.
func largestRequests(known map[string]corev1.ResourceList, pods []corev1.Pod) map[string]corev1.ResourceList {
	largest := maps.Clone(known)
	for i := range pods {
		podSet, requests := pods[i].Labels[workload.PodSetLabel], cluster.Reserved(&pods[i])
		if len(requests) == 0 {
			continue
		}
		if largest == nil {
			largest = map[string]corev1.ResourceList{}
		}
		largest[podSet] = quota.Max(largest[podSet], requests)
	}
	return largest
}

// awaitLastPods gives back the quota of the pods that have gone, and names one that will not. The watch reports the rest.
func (d *decision) awaitLastPods(halted time.Duration) {
	s := d.in
	d.nameStuckPod()
	cached, holdsTooMuch := countUnfinished(s.cachedPods), false
	d.status.NeededPods = maps.Clone(d.status.NeededPods)
	for podSet, held := range d.status.NeededPods {
		d.status.NeededPods[podSet] = max(held, cached[podSet])
		holdsTooMuch = holdsTooMuch || held > cached[podSet]
	}
	switch {
	case !holdsTooMuch:
	case halted < lingerTime:
		d.wakeWithin(lingerTime - halted)
	case !s.done.has(readRemains):
		d.step = readRemains
	case d.createsNoMore():
		live := countUnfinished(s.livePods)
		for podSet := range d.status.NeededPods {
			d.status.NeededPods[podSet] = max(live[podSet], cached[podSet])
		}
	default:
		d.wakeWithin(cluster.RecheckAfter(halted))
	}
}

func (d *decision) nameStuckPod() {
	terminating := slices.DeleteFunc(unfinishedOf(d.in.cachedPods), func(pod corev1.Pod) bool { return pod.DeletionTimestamp == nil })
	if len(terminating) == 0 {
		return
	}
	pod := slices.MinFunc(terminating, func(a, b corev1.Pod) int {
		return cmp.Or(a.DeletionTimestamp.Compare(b.DeletionTimestamp.Time), cmp.Compare(a.Name, b.Name))
	})
	if left := overdueTime - d.in.now.Sub(pod.DeletionTimestamp.Time); left > 0 {
		d.wakeWithin(left)
		return
	}
	d.status.Message = protocol.Shorten(fmt.Sprintf(
		"pod %s on node %s should have stopped at %s, and keeps its quota until it has. If the node is gone for good, the provider can run on the cluster: "+
			"kubectl delete pod %[1]s --namespace %[4]s --force",
		pod.Name, pod.Spec.NodeName, pod.DeletionTimestamp.UTC().Format(time.RFC3339), pod.Namespace))
}

func (d *decision) wakeWithin(delay time.Duration) {
	d.wakeIn = min(cmp.Or(d.wakeIn, delay), delay)
}

// countUnfinished counts pods by pod set.
func countUnfinished(pods []corev1.Pod) map[string]int32 {
	counts := map[string]int32{}
	for i := range pods {
		if !cluster.Finished(&pods[i]) {
			counts[pods[i].Labels[workload.PodSetLabel]]++
		}
	}
	return counts
}

func unfinishedOf(pods []corev1.Pod) []corev1.Pod {
	return slices.DeleteFunc(slices.Clone(pods), func(pod corev1.Pod) bool { return !isUnfinished(pod) })
}

func isUnfinished(pod corev1.Pod) bool {
	return !cluster.Finished(&pod)
}

func isLeftRunning(pod corev1.Pod) bool {
	return isUnfinished(pod) && pod.DeletionTimestamp == nil
}

func hasStarted(pod corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodRunning
}

func areAllReady(pods []corev1.Pod) bool {
	return len(pods) > 0 && !slices.ContainsFunc(pods, func(pod corev1.Pod) bool { return !cluster.Ready(&pod) })
}
