// Package queue decides which jobs run, on which flavors and on which cluster, and which must make
// way. It follows Kueue's rules for quota, order and preemption, and admits a job only together with
// a cluster that has room for every pod.
//
// The package is pure: it has no client and reads no clock, and the same calls give the same
// decisions. An [Engine] keeps the maps and slices that it is given, so callers must not change them
// afterwards.
package queue

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/jobferry/jobferry/apis/workload/v1alpha1"
)

// Options are the settings that last as long as an Engine.
type Options struct {
	// FairSharing orders admissions and chooses victims by each queue's weighted share of its cohort.
	FairSharing bool
}

// Config is the whole of the provider's queue configuration.
type Config struct {
	ClusterQueues []kueue.ClusterQueue
	Cohorts       []kueue.Cohort
	Flavors       []kueue.ResourceFlavor
	Topologies    []kueue.Topology `json:",omitempty"`
}

// Target is a cluster that jobs can be placed on.
type Target struct {
	Name string
	// Unavailable says why the target takes no jobs, worded to follow its name: "is cordoned". It is
	// empty if the target takes jobs.
	Unavailable string
	// Silent means that the target does not answer, so its jobs cannot be stopped. They are not
	// preempted, and no preemptor counts on them.
	Silent bool
	// Capacity is the syncer's latest report, or nil if there is none yet.
	Capacity *v1alpha1.Capacity
	Declared []v1alpha1.DeclaredNodes
	// Classes may be nil. A class that is not among them changes nothing about a pod.
	Classes *v1alpha1.Classes
	// Preference ranks the targets that have room, the highest first.
	Preference int32
	// EvictAfter is zero unless the target is to be drained. It takes only the jobs that end by then.
	EvictAfter time.Time
}

// Job is a set of pods that is admitted whole, on one target.
type Job struct {
	ID string
	// ClusterQueue is empty for an unqueued job, which needs only room.
	ClusterQueue string
	Priority     int32
	// QueuedAt orders jobs of equal priority. Ties go by ID.
	QueuedAt        time.Time
	NamespaceLabels map[string]string
	PodSets         []PodSet
	// Spread applies across all the pod sets.
	Spread Spread
	// Candidates lists the targets to consider; no other is used. Jobs may share the slice.
	Candidates []Candidate
	// Prefer names the target to use if it fits, and Avoid one to use only if no other does.
	Prefer, Avoid string
	// RunTime is the longest that the job may be held, from its admission. With 0 it is taken never to end.
	RunTime time.Duration
}

// Candidate is the caller's own verdict on a target.
type Candidate struct {
	Target string
	// Objection rules the target out, worded to follow its name: "does not know spec.successPolicy".
	Objection string
}

// PodSet is a number of identical pods.
type PodSet struct {
	Name  string
	Count int32
	// Requests is what each pod requests.
	Requests corev1.ResourceList
	// Charged is what each pod costs in quota. If it is nil, that is its requests.
	Charged      corev1.ResourceList
	NodeSelector map[string]string
	// NodeAffinity holds the required terms.
	NodeAffinity *corev1.NodeSelector
	Tolerations  []corev1.Toleration
	Spread       Spread
	Exclusion    Exclusion
	// RuntimeClass and PriorityClass mean on each target what its Classes say. Requests must include the overhead.
	RuntimeClass, PriorityClass string
	Topology                    Topology
	// Steering is what an admission gave the pods, or nil.
	Steering *v1alpha1.Steering
}

// Topology is what pods ask of their flavor's topology, as in Kueue's annotations.
type Topology struct {
	// Level is the key of a node label, or empty. The pods take one of its domains or, unless IsRequired, as few as they can.
	Level      string
	IsRequired bool
	// IsUnconstrained asks for no level, and lets the pods fill any gaps.
	IsUnconstrained bool
	// Group is empty, or the same for the pod sets that share their domain.
	Group string
}

func (s *PodSet) charged() corev1.ResourceList {
	if s.Charged != nil {
		return s.Charged
	}
	return s.Requests
}

// Exclusion is how pods stand to JobSet's exclusive placement, by which some of them get a domain of the topology
// that no other such pod of the same priority may share.
type Exclusion struct {
	// Applies is false for pods that may go anywhere, and keep nobody away.
	Applies bool
	// TopologyKey is empty unless the pods need domains to themselves, each for PodsPerDomain of them.
	TopologyKey   string
	PodsPerDomain int32
}

// Spread constrains where pods run relative to each other. Each field is a node label's key, or empty.
type Spread struct {
	// OnePodPer allows one of the pods for each value of the label.
	OnePodPer string
	// ColocateOn puts all the pods on nodes with the same value of the label.
	ColocateOn string
}

// Reservation is what an admitted job holds.
type Reservation struct {
	Target string
	// Assignment is the job's name in the target's Capacity.Placements.
	Assignment string
	// Admission is nil for an unqueued job. Its counts are the pods that hold quota now, and its
	// queue and priority take the place of the Job's.
	Admission *v1alpha1.Admission
	// Since is when the job was admitted. Of two equal victims, the later one is preempted.
	Since time.Time
	// Stopping means that the pods are on their way out. The job is not preempted again, and a
	// preemptor may count on what it holds.
	Stopping bool
}

// Result is what one call of Schedule decided.
type Result struct {
	Admitted  []Admitted
	Preempted []Preempted
	// Explained lists the waiting jobs whose Why changed.
	Explained []string
	// Queues lists the ClusterQueues whose jobs or configuration, and so whose QueueStatus, changed.
	Queues []string
	// Unfinished means that the budget ran out, and that another call may decide more.
	Unfinished bool
}

// Admitted is a job that may start. The engine already holds its quota and room.
type Admitted struct {
	ID     string
	Target string
	// Admission is nil for an unqueued job. The caller may set its fields, but shares its maps of
	// requests and node labels with the engine.
	Admission *v1alpha1.Admission
	// Steering is nil if the pods may run on any nodes that suit them and their flavors.
	Steering *Steering
}

// Steering is what the caller must add to a job's pods, and to the pod sets that it passes to Hold.
type Steering struct {
	PodSets map[string]*v1alpha1.Steering
}

// Of returns nil for a pod set that needs none. The Steering may be nil.
func (s *Steering) Of(podSet string) *v1alpha1.Steering {
	if s == nil {
		return nil
	}
	return s.PodSets[podSet]
}

// Preempted is a job that must stop. It holds its quota and room until it is submitted again or removed.
type Preempted struct {
	ID string
	// Reason is one of Kueue's reasons for the Preempted condition, such as InClusterQueue.
	Reason  string
	Message string
	// By is the ID of the job that it makes way for.
	By string
}

// Wait says why a job is not admitted.
type Wait struct {
	Reason  string
	Message string
}

// The reasons of a Wait.
const (
	// ReasonQueueInactive means that the ClusterQueue is missing, stopped or invalid.
	ReasonQueueInactive = "ClusterQueueInactive"
	// ReasonInadmissible means that the ClusterQueue cannot admit the job even when it is empty.
	ReasonInadmissible = "Inadmissible"
	// ReasonQuota means that other jobs use the quota.
	ReasonQuota = "InsufficientQuota"
	// ReasonRoom means that a target could run the job, but other pods use the room.
	ReasonRoom = "InsufficientRoom"
	// ReasonNoTarget means that no target could run the job even if it were empty.
	ReasonNoTarget = "NoClusterFits"
	// ReasonBehind means that the job waits its turn: in a StrictFIFO queue, or far back in any.
	ReasonBehind = "BehindOtherJobs"
	// ReasonPreempting means that the job waits for other jobs' pods to stop.
	ReasonPreempting = "WaitingForPreemption"
	// ReasonReserved means that the quota or room is free, and reserved for another job.
	ReasonReserved = "ReservedForAnotherJob"
)

// QueueStatus is the state of a ClusterQueue.
type QueueStatus struct {
	// Active, Reason and Message make up the Active condition.
	Active  bool
	Reason  string
	Message string
	// Unsupported has the paths of the Kueue fields that are set on it and not implemented.
	Unsupported []string
	// AdmitsNobody is true if it has no namespaceSelector.
	AdmitsNobody bool

	Pending  int32
	Admitted int32
	Usage    []kueue.FlavorUsage
	// WeightedShare is Kueue's status.fairSharing.weightedShare. It is 0 without fair sharing.
	WeightedShare int64
}

// Findings is what is wrong with a Cohort, ResourceFlavor or LocalQueue.
type Findings struct {
	// Invalid says why the object cannot be used. It is empty if it can.
	Invalid string
	// Unsupported has the paths of the Kueue fields that are set on it and not implemented.
	Unsupported []string
}
