package fleet

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/policy"
	"github.com/jobferry/jobferry/internal/protocol"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/ledger"
)

// The reasons of a SyncTarget's Ready condition.
const (
	ReasonHeartbeat   = "HeartbeatReceived"
	ReasonNoHeartbeat = "NoHeartbeat"
	ReasonUnreachable = "Unreachable"
)

// Offer is the part of a target that says which jobs it could take. It seldom changes.
type Offer struct {
	Name string
	// Namespace holds the target's Assignments. A target that is recreated has another.
	Namespace         string
	Labels            map[string]string
	KubernetesVersion string
	PodRules          policy.PodRules
	// Volumes is nil if nothing is limited, and Classes if the syncer reports none.
	Volumes  *workload.VolumePolicy
	Classes  *workload.Classes
	Storage  []workload.StorageOffer
	JobKinds []workload.JobKindSupport
	// TakesResults is false if its syncer would run a Job that moves there afresh.
	TakesResults bool
}

// Target is what the hub knows about a SyncTarget, apart from its capacity and claims. It is never changed.
type Target struct {
	Offer
	Health
	// Silence is how long no heartbeat has come. Like a clock, it grows without waking anyone.
	Silence time.Duration
}

// Health is whether a target takes and keeps jobs.
type Health struct {
	// EverHeard is false until the syncer's first heartbeat.
	EverHeard, Ready bool
	// Joined means that the SyncTarget has the hub's finalizer.
	Joined                   bool
	Cordoned, Dead, Deleting bool
	// EvictAfter is zero unless the target is to be drained.
	EvictAfter time.Time
}

// priority is nil if the target, which may be nil, has no such PriorityClass.
func (t *Target) priority(class string) *int32 {
	if t == nil || t.Classes.PriorityClass(class) == nil {
		return nil
	}
	return &t.Classes.PriorityClass(class).Value
}

// Evicting reports whether the target's jobs must leave.
func (t *Target) Evicting(now time.Time) bool {
	drainIsDue := !t.EvictAfter.IsZero() && !now.Before(t.EvictAfter)
	return t.Deleting || t.Dead || drainIsDue
}

// Unavailable says why the target takes no jobs, worded to follow its name. It is empty if it takes them.
func (t *Target) Unavailable(now time.Time) string {
	switch {
	case t.Deleting:
		return "is being removed"
	case t.Dead:
		return "was declared dead"
	case t.Evicting(now):
		return "is being drained"
	case t.Cordoned:
		return "is cordoned"
	case !t.EverHeard:
		return "has no syncer running yet"
	case !t.Ready:
		return "is unreachable"
	case !t.Joined:
		return "is still joining"
	default:
		return ""
	}
}

// MayErase reports whether a retired Assignment on a target, which is nil if it is gone, has served its purpose.
// Until its object has left the cluster, it is how a cluster that returns learns what to remove. But none returns
// to a silent target that is being deleted.
func MayErase(a *workload.Assignment, t *Target) bool {
	if t == nil || a.Status.Phase == workload.PhaseRemoved {
		return true
	}
	return t.Deleting && (!t.Ready || t.Dead)
}

// newTarget carries on with what was heard of the target. A new leader goes on from the last leader's verdict.
func newTarget(object *workload.SyncTarget, known *Target) *Target {
	t := &Target{Offer: Offer{
		Name:              object.Name,
		Namespace:         protocol.TargetNamespace(object.Name, object.UID),
		Labels:            object.Labels,
		KubernetesVersion: object.Status.KubernetesVersion,
		PodRules:          policy.RulesOfTarget(&object.Spec),
		Volumes:           object.Spec.Volumes,
		Classes:           object.Status.Classes,
		Storage:           object.Spec.Storage,
		JobKinds:          object.Status.JobKinds,
		TakesResults:      object.Status.TakesResults,
	}}
	t.Joined = slices.Contains(object.Finalizers, ledger.Finalizer)
	t.Cordoned = object.Spec.Unschedulable
	t.Dead = object.Spec.Dead
	t.Deleting = object.DeletionTimestamp != nil
	if at := object.Spec.EvictAfter; at != nil {
		t.EvictAfter = at.UTC()
	}

	if known != nil && known.Namespace == t.Namespace {
		t.EverHeard, t.Ready, t.Silence = known.EverHeard, known.Ready, known.Silence
	} else if ready := meta.FindStatusCondition(object.Status.Conditions, workload.SyncTargetReady); ready != nil {
		t.EverHeard = ready.Reason != ReasonNoHeartbeat
		t.Ready = ready.Reason == ReasonHeartbeat
	}
	return t
}
