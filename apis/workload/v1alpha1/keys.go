package v1alpha1

// KeyPrefix starts every label and annotation of jobferry's.
const KeyPrefix = "workload.kcp.io/"

// Annotations that users set.
const (
	// TargetSelectorAnnotation, on a job, a namespace or a ClusterQueue, is a label selector over
	// SyncTargets. A target must satisfy all three.
	TargetSelectorAnnotation = KeyPrefix + "target-selector"
	// OnePodPerAnnotation, on a job or a replicated job's template, is a topology key. No two of the
	// pods share a domain.
	OnePodPerAnnotation = KeyPrefix + "one-pod-per"
	// ColocateOnAnnotation, on a job or a replicated job's template, is a topology key. All of the
	// pods share one domain.
	ColocateOnAnnotation = KeyPrefix + "colocate-on"
	// FailoverAfterAnnotation, on a job or a ClusterQueue, is a duration. Once the job's target has
	// been silent this long the job runs elsewhere, although the old run may still be alive.
	FailoverAfterAnnotation = KeyPrefix + "failover-after"
	// PodsReadyTimeoutAnnotation, on a ClusterQueue, is a duration. A run whose pods are not all ready
	// by then is stopped and queued again. With 0 it never is.
	PodsReadyTimeoutAnnotation = KeyPrefix + "pods-ready-timeout"
	// PodsRecoveryTimeoutAnnotation is the same for a run whose pods were all ready, and no longer are.
	PodsRecoveryTimeoutAnnotation = KeyPrefix + "pods-recovery-timeout"
	// ReserveAfterAnnotation, on a ClusterQueue, is a duration. Once the queue's first job has waited
	// that long, quota and nodes are reserved for it.
	ReserveAfterAnnotation = KeyPrefix + "reserve-after"
	// MinRunTimeAnnotation, on a ClusterQueue, is a duration. Its jobs are not preempted sooner.
	MinRunTimeAnnotation = KeyPrefix + "min-run-time"
	// OnMoveAnnotation, on a job or a ClusterQueue, is an OnMove.
	OnMoveAnnotation = KeyPrefix + "on-move"
	// CreatesPodsAnnotation, "true" on a NegotiatedAPIResource, says that its objects create pods
	// although they hold no pod template.
	CreatesPodsAnnotation = KeyPrefix + "creates-pods"
	// GrantedWorkspacesAnnotation, on a ClusterQueue, lists the paths or logical cluster names that may
	// use it, separated by commas, or is AllWorkspaces.
	GrantedWorkspacesAnnotation = KeyPrefix + "granted-workspaces"
)

// OnMove says what a stopped job does about the progress that it has on its cluster.
type OnMove string

const (
	// OnMoveResume carries a Job's results to another cluster.
	OnMoveResume OnMove = "Resume"
	// OnMoveStay waits for the job's own cluster, unless that is drained or dead.
	OnMoveStay OnMove = "Stay"
	// OnMoveRestart starts afresh on another cluster.
	OnMoveRestart OnMove = "Restart"
)

// IsValid reports whether the value is one of the three.
func (m OnMove) IsValid() bool {
	return m == OnMoveResume || m == OnMoveStay || m == OnMoveRestart
}

// AllWorkspaces stands for every workspace in a list of workspaces.
const AllWorkspaces = "*"

// Annotations that the hub sets.
const (
	// TargetAnnotation names the SyncTarget of a placed job, a synced object or a pinned namespace.
	TargetAnnotation = KeyPrefix + "target"
	// AttemptAnnotation, on a placed job and on its pods, counts the job's attempts from 1.
	AttemptAnnotation = KeyPrefix + "attempt"
	// QueuedAnnotation is "true" on a job whose spec.suspend belongs to the queue. It tells the
	// queue's suspension from the user's when queueing is turned on or off.
	QueuedAnnotation = KeyPrefix + "queued"
	// ProblemAnnotation says what is wrong with an object that has no conditions for the hub to
	// set: a Cohort, a ResourceFlavor, a WorkspacePolicy, a SyncTarget's offers, or a synced object that is not a job.
	ProblemAnnotation = KeyPrefix + "problem"
	// LastFailureAnnotation describes a job's most recent failed pod, which may be gone.
	LastFailureAnnotation = KeyPrefix + "last-failure"
	// LastStopAnnotation says why the job's latest run was stopped, as "Reason: message".
	LastStopAnnotation = KeyPrefix + "last-stop"
	// StateAnnotation is on a job of a declared kind, whose status is its operator's. It holds the state that list shows.
	StateAnnotation = KeyPrefix + "state"
	// ReasonAnnotation says why such a job is in that state, as "Reason: message".
	ReasonAnnotation = KeyPrefix + "reason"
	// EndedAnnotation holds the time at which such a job ended and, so that it does not hold for a copy, the job's UID.
	EndedAnnotation = KeyPrefix + "ended"
	// IndexLabelAnnotation, on a pod of such a job, names the label in which its operator numbers it.
	IndexLabelAnnotation = KeyPrefix + "index-label"
	// UnrecordedAnnotation keeps a CronJob's Job from starting until the CronJob's status records it.
	UnrecordedAnnotation = KeyPrefix + "unrecorded"
	// ShardAnnotation, on an Assignment, is the export's endpoint on the shard of its workspace. No
	// other shard can prove that the workspace was deleted.
	ShardAnnotation = KeyPrefix + "shard"
)

// AccountAnnotation names, on a SyncTarget or on the hub's namespace, the ServiceAccount that has the
// syncer's or the hub's rights. The plugin sets it when it revokes the tokens of an earlier one.
const AccountAnnotation = KeyPrefix + "service-account"

// Labels on what the syncer creates.
const (
	// OwnerLabel holds the UID of the SyncTarget whose syncer created the object. The syncer touches
	// nothing without it.
	OwnerLabel = KeyPrefix + "owner"
	// AssignmentLabel, on a job and its pods, names their Assignment.
	AssignmentLabel = KeyPrefix + "assignment"
	// PodSetLabel, on a pod, names its pod set.
	PodSetLabel = KeyPrefix + "pod-set"
	// WorkspaceLabel, on a namespace, is the logical cluster that it serves.
	WorkspaceLabel = KeyPrefix + "workspace"
	// NamespaceLabel, on a namespace, is its name in the workspace.
	NamespaceLabel = KeyPrefix + "namespace"
)

// StartingCondition is on a job that is placed, while it is held up by pods that have not started. Its reason is the
// scheduler's or the kubelet's.
const StartingCondition = "Starting"
