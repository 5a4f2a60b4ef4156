package dispatch

import (
	"cmp"
	"errors"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/attempt"
	"github.com/jobferry/jobferry/internal/names"
	"github.com/jobferry/jobferry/pkg/kcp"
	"github.com/jobferry/jobferry/pkg/kinds"
)

// finalizer keeps an Assignment until its job has left the cluster, and a SyncTarget until its
// Assignments are gone.
const finalizer = workload.KeyPrefix + "hub"

// jobKey locates a job. Jobs that take the same name in turn share it.
type jobKey struct {
	kind kinds.Kind
	kcp.Key
}

func (k jobKey) String() string {
	return k.kind.Name() + " " + k.Key.String()
}

// id names one job to the engine, which breaks ties by it.
func (k jobKey) id(uid types.UID) string {
	return k.Key.String() + "/" + string(uid)
}

func (k jobKey) source() sourceKey {
	return sourceKey{k.kind.Resource().GroupResource(), k.Key}
}

// sourceKey locates any object that can have Assignments.
type sourceKey struct {
	resource schema.GroupResource
	kcp.Key
}

func (k sourceKey) String() string {
	return k.resource.String() + " " + k.Key.String()
}

func sourceOf(a *workload.Assignment) sourceKey {
	source := a.Spec.Source
	return sourceKey{
		schema.GroupResource{Group: source.Group, Resource: source.Resource},
		kcp.Key{Workspace: source.Workspace, Namespace: source.Namespace, Name: source.Name},
	}
}

func jobKeyOf(a *workload.Assignment) (jobKey, bool) {
	source := sourceOf(a)
	kind, isJob := kinds.For(source.resource)
	return jobKey{kind, source.Key}, isJob
}

// newAssignment returns an attempt of a tenant's object on a target, with nothing to run yet.
func (d *dispatcher) newAssignment(resource schema.GroupVersionResource, object *unstructured.Unstructured, t *target, number int32) (*workload.Assignment, error) {
	key := kcp.KeyOf(object)
	shard := d.tenants.ShardOf(key.Workspace)
	if shard == "" {
		return nil, errors.New("the workspace's binding is gone")
	}
	return &workload.Assignment{
		ObjectMeta: metav1.ObjectMeta{
			Namespace:   t.namespace,
			Name:        names.Assignment(key.Workspace, key.Name, object.GetUID(), number),
			Labels:      map[string]string{workload.WorkspaceLabel: key.Workspace, workload.NamespaceLabel: key.Namespace},
			Annotations: map[string]string{workload.ShardAnnotation: shard},
			Finalizers:  []string{finalizer},
		},
		Spec: workload.AssignmentSpec{
			Source: workload.Source{
				Workspace: key.Workspace, Namespace: key.Namespace, Name: key.Name, UID: object.GetUID(),
				Group: resource.Group, Version: resource.Version, Resource: resource.Resource, Kind: object.GetKind(),
			},
			Target:  t.Name,
			Attempt: number,
		},
	}, nil
}

// recordedShard returns the shard that the Assignments of one source record, or "".
func recordedShard(assignments []*workload.Assignment) string {
	for _, a := range assignments {
		if url := a.Annotations[workload.ShardAnnotation]; url != "" {
			return url
		}
	}
	return ""
}

// currentOf picks the Assignment that speaks for a job, or nil. There are several while an earlier
// attempt is cleaned up, or when a deposed leader wrote one late.
func currentOf(assignments []*workload.Assignment, uid types.UID, term string) *workload.Assignment {
	own := slices.DeleteFunc(slices.Clone(assignments), func(a *workload.Assignment) bool { return a.Spec.Source.UID != uid })
	if len(own) == 0 {
		return nil
	}
	rank := func(a *workload.Assignment) int {
		switch {
		case attempt.Ended(a):
			return 4
		case attempt.Holds(a) && attempt.Started(a):
			return 3
		case attempt.Holds(a) && a.Spec.Term == term:
			return 2
		case !attempt.Retired(a):
			return 1
		}
		return 0
	}
	return slices.MaxFunc(own, func(a, b *workload.Assignment) int {
		return cmp.Or(cmp.Compare(rank(a), rank(b)), cmp.Compare(a.Spec.Attempt, b.Spec.Attempt), cmp.Compare(a.Namespace, b.Namespace))
	})
}

// heldPods returns how many of a pod set's pods hold quota and room.
func heldPods(a *workload.Assignment, podSet string, granted int32) int32 {
	if needed, reported := a.Status.NeededPods[podSet]; reported && attempt.Started(a) {
		return max(0, min(granted, needed))
	}
	return granted
}

// heldAdmission returns the part of the admission that has not been returned yet.
func heldAdmission(a *workload.Assignment) *workload.Admission {
	if a.Spec.Admission == nil {
		return nil
	}
	held := *a.Spec.Admission
	held.PodSets = slices.Clone(held.PodSets)
	for i, podSet := range held.PodSets {
		held.PodSets[i].Count = heldPods(a, podSet.Name, podSet.Count)
	}
	return &held
}
