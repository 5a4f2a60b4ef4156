package capacity

import (
	"cmp"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	resourcev1 "k8s.io/api/resource/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/capacity"
	"github.com/jobferry/jobferry/pkg/kinds"
	"github.com/jobferry/jobferry/pkg/sync/internal/cluster"
)

const (
	// highestPriority is the most that a class which is not the system's own can have.
	highestPriority = 1_000_000_000
	// maxPriorities is how many of them the hub tells apart when it counts room.
	maxPriorities = 8
)

type snapshot struct {
	version    string
	nodes      corev1.NodeList
	pods       corev1.PodList
	claims     corev1.PersistentVolumeClaimList
	namespaces corev1.NamespaceList
	// assignments are those of this target that the pods name.
	assignments sets.Set[string]

	// knowsClasses is false if the syncer may not read them.
	knowsClasses    bool
	runtimeClasses  []*nodev1.RuntimeClass
	priorityClasses []*schedulingv1.PriorityClass
	deviceClasses   []*resourcev1.DeviceClass
	devices         map[string]capacity.Devices
	jobKinds        []workload.JobKindSupport
}

type plan struct {
	status workload.SyncTargetStatus
	// size is that of the capacity, in bytes. loss says what was left out to keep it small.
	size int
	loss string
}

func decide(s snapshot) plan {
	classes := classesOf(s)
	summed := capacity.Cluster{Devices: s.devices, Priorities: preemptingPriorities(classes)}
	for i := range s.nodes.Items {
		summed.Nodes = append(summed.Nodes, &s.nodes.Items[i])
	}
	for i := range s.pods.Items {
		if pod := &s.pods.Items[i]; !cluster.Finished(pod) {
			summed.Pods = append(summed.Pods, s.count(pod))
		}
	}
	report, size, loss := summed.Report(capacity.MaxBytes)
	sources := sourcesOf(s)
	return plan{size: size, loss: loss, status: workload.SyncTargetStatus{
		KubernetesVersion: s.version, Capacity: &report, Classes: classes, OtherPods: otherPods(s, sources), Claims: claimsOf(s, sources),
		JobKinds: s.jobKinds, TakesResults: true,
	}}
}

func (s snapshot) count(pod *corev1.Pod) capacity.Pod {
	counted := capacity.Pod{Node: pod.Spec.NodeName, Requests: cluster.Reserved(pod)}
	name := cluster.AssignmentOf(pod)
	if s.assignments.Has(name) {
		counted.Assignment = name
		counted.PodSet = pod.Labels[workload.PodSetLabel]
		return counted
	}
	counted.Priority = ptr.Deref(pod.Spec.Priority, 0)
	counted.Evictable = name == ""
	if exclusion := kinds.ExclusionOfPod(pod); exclusion.Applies {
		counted.JobSet = &workload.JobSetPods{Priority: counted.Priority, ExclusiveTopology: exclusion.TopologyKey}
	}
	return counted
}

// classesOf leaves out the system's priority classes, which no job may name.
func classesOf(s snapshot) *workload.Classes {
	if !s.knowsClasses {
		return nil
	}
	classes := &workload.Classes{}
	for _, class := range s.runtimeClasses {
		scheduling := ptr.Deref(class.Scheduling, nodev1.Scheduling{})
		classes.Runtime = append(classes.Runtime, workload.RuntimeClass{
			Name: class.Name, NodeSelector: scheduling.NodeSelector, Tolerations: scheduling.Tolerations, Overhead: ptr.Deref(class.Overhead, nodev1.Overhead{}).PodFixed,
		})
	}
	for _, class := range s.priorityClasses {
		if class.Value <= highestPriority {
			classes.Priority = append(classes.Priority, workload.PriorityClass{
				Name: class.Name, Value: class.Value, GlobalDefault: class.GlobalDefault, NeverPreempts: ptr.Deref(class.PreemptionPolicy, "") == corev1.PreemptNever,
			})
		}
	}
	for _, class := range s.deviceClasses {
		classes.Device = append(classes.Device, class.Name)
	}
	slices.SortFunc(classes.Runtime, func(a, b workload.RuntimeClass) int { return cmp.Compare(a.Name, b.Name) })
	slices.SortFunc(classes.Priority, func(a, b workload.PriorityClass) int { return cmp.Compare(a.Name, b.Name) })
	slices.Sort(classes.Device)
	return classes
}

// preemptingPriorities returns the lowest of those with which a pod may evict others. A pod with no class has 0.
func preemptingPriorities(classes *workload.Classes) []int32 {
	priorities := sets.New[int32](0)
	for _, class := range ptr.Deref(classes, workload.Classes{}).Priority {
		if !class.NeverPreempts {
			priorities.Insert(class.Value)
		}
	}
	return sets.List(priorities)[:min(len(priorities), maxPriorities)]
}

// source is a namespace of a workspace.
type source struct{ workspace, namespace string }

// sourcesOf is keyed by the name on the cluster.
func sourcesOf(s snapshot) map[string]source {
	sources := map[string]source{}
	for _, namespace := range s.namespaces.Items {
		sources[namespace.Name] = source{namespace.Labels[workload.WorkspaceLabel], namespace.Labels[workload.NamespaceLabel]}
	}
	return sources
}

func (a source) compare(b source) int {
	return cmp.Or(cmp.Compare(a.workspace, b.workspace), cmp.Compare(a.namespace, b.namespace))
}

func otherPods(s snapshot, sources map[string]source) []workload.NamespacePods {
	counts := map[source]int32{}
	for i := range s.pods.Items {
		pod := &s.pods.Items[i]
		if from, isSynced := sources[pod.Namespace]; isSynced && cluster.AssignmentOf(pod) == "" && !cluster.Finished(pod) {
			counts[from]++
		}
	}
	var listed []workload.NamespacePods
	for _, from := range slices.SortedFunc(maps.Keys(counts), source.compare) {
		listed = append(listed, workload.NamespacePods{Workspace: from.workspace, Namespace: from.namespace, Count: counts[from]})
	}
	return listed
}

// claimsOf lists what jobs can find in their namespaces. Offered claims are left out, so that
// withdrawing an offer keeps new jobs from them.
func claimsOf(s snapshot, sources map[string]source) []workload.Claim {
	var claims []workload.Claim
	for _, claim := range s.claims.Items {
		from, isSynced := sources[claim.Namespace]
		if isSynced && claim.DeletionTimestamp == nil && claim.Labels[cluster.OfferedLabel] == "" {
			claims = append(claims, workload.Claim{Workspace: from.workspace, Namespace: from.namespace, Name: claim.Name})
		}
	}
	slices.SortFunc(claims, func(a, b workload.Claim) int {
		return cmp.Or(cmp.Compare(a.Workspace, b.Workspace), cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
	return claims
}
