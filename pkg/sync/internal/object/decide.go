package object

import (
	"cmp"
	"encoding/json"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/protocol"
	"github.com/jobferry/jobferry/internal/tree"
	kschema "github.com/jobferry/jobferry/pkg/schema"
	"github.com/jobferry/jobferry/pkg/sync/internal/assignment"
	"github.com/jobferry/jobferry/pkg/sync/internal/cluster"
)

// refusedInterval is how often an object that the cluster refused is tried again.
const refusedInterval = 30 * time.Second

type snapshot struct {
	now        time.Time
	owner      cluster.Owner
	assignment *workload.Assignment
	namespace  string
	// object is whatever has the name on the cluster, or nil.
	object *unstructured.Unstructured
	// obstacle is what kept the plan from being carried out.
	obstacle *cluster.Obstacle
}

func (s snapshot) isOurs() bool {
	return s.owner.Created(s.object, s.assignment.Name)
}

func (s snapshot) isCurrent() bool {
	return s.isOurs() && assignment.FollowedGeneration(s.object) >= s.assignment.Generation
}

// mustGo is false for an abandoned claim. The tenant still has that, so its data stays where it is.
func (s snapshot) mustGo() bool {
	abandonedClaim := assignment.ResourceOf(s.assignment) == cluster.Claims && s.assignment.Spec.State == workload.StateAbandoned
	return s.isOurs() && !abandonedClaim
}

// plan has at most one of its fields set.
type plan struct {
	manifest *unstructured.Unstructured
	delete   bool
	obstacle *cluster.Obstacle
}

func decide(s snapshot) plan {
	a := s.assignment
	if !protocol.Running(a) {
		return plan{delete: s.mustGo()}
	}
	if s.isCurrent() {
		return plan{}
	}
	// An object with this Assignment's name and another owner was left by the cluster's earlier syncer, and is taken over.
	if s.object != nil && (cluster.AssignmentOf(s.object) != a.Name || s.object.GetDeletionTimestamp() != nil) {
		return plan{obstacle: s.owner.NameTaken(a.Spec.Source.Kind, s.object)}
	}
	manifest, obstacle := assignment.Manifest(a, s.namespace, s.owner)
	if obstacle != nil {
		return plan{obstacle: obstacle}
	}
	assignment.Follow(manifest, a.Generation)
	if s.object != nil {
		manifest.SetUID(s.object.GetUID())
	}
	return plan{manifest: manifest}
}

// judgeTrial looks at the result of a dry run.
func judgeTrial(s snapshot, manifest, trial *unstructured.Unstructured) *cluster.Obstacle {
	appearedMeanwhile := s.object == nil && trial.GetResourceVersion() != ""
	if appearedMeanwhile {
		return s.owner.NameTaken(s.assignment.Spec.Source.Kind, nil)
	}
	if discarded := kschema.Discarded(manifest.Object, trial.Object, nil); len(discarded) > 0 {
		return cluster.Discards(discarded)
	}
	return nil
}

// describe returns the status after a plan was applied, or failed with an error, and how soon to look again.
func describe(s snapshot, err error) (status workload.AssignmentStatus, wakeIn time.Duration) {
	a := s.assignment
	status = a.Status
	if err != nil {
		// The phase answers no newer generation than before, but the object's owner learns of the error.
		status.Message = protocol.Shorten(err.Error())
		return status, 0
	}
	status.ObservedGeneration = a.Generation
	status.Message = ""
	status.Refusal = nil
	if !protocol.Running(a) {
		// The watch reports when the object has gone.
		return describeRemoval(s, status), 0
	}

	if obstacle := s.obstacle; obstacle != nil {
		status.Message = protocol.Shorten(obstacle.Message)
		wakeIn = cluster.RecheckAfter(s.now.Sub(a.Spec.RunSince.Time))
		if obstacle.Refusal {
			status.Refusal = &workload.Refusal{Run: a.Spec.Run, Message: status.Message}
			wakeIn = refusedInterval
		}
	}
	if !s.isOurs() {
		status.Phase = workload.PhasePending
		return status, wakeIn
	}
	protocol.RecordStart(&status, a.Spec.Run, s.object)
	status.ObjectStatus = cmp.Or(objectStatus(s), status.ObjectStatus)
	return status, wakeIn
}

func describeRemoval(s snapshot, status workload.AssignmentStatus) workload.AssignmentStatus {
	if !s.mustGo() {
		status.Phase = workload.PhaseRemoved
		return status
	}
	status.Phase = workload.PhaseStopping
	if s.object.GetDeletionTimestamp() != nil {
		status.Message = fmt.Sprintf("its finalizers %v hold it on the cluster", s.object.GetFinalizers())
	}
	return status
}

// objectStatus has observedGeneration in the workspace's numbering, which is what `kubectl rollout status`
// and `kubectl wait` compare. It is nil if the object has no status.
func objectStatus(s snapshot) *runtime.RawExtension {
	status := tree.Object(s.object.DeepCopy().Object, "status")
	if len(status) == 0 {
		return nil
	}
	for _, fields := range append(tree.Objects(status, "conditions"), status) {
		observed, ok := fields["observedGeneration"].(int64)
		if !ok {
			continue
		}
		generation := s.assignment.Spec.SourceGeneration
		if observed < s.object.GetGeneration() || !s.isCurrent() {
			generation--
		}
		fields["observedGeneration"] = generation
	}
	// What was decoded from JSON encodes.
	encoded, _ := json.Marshal(status)
	return &runtime.RawExtension{Raw: encoded}
}
