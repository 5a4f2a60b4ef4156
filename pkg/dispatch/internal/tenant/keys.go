// Package tenant reads and writes the objects of tenant workspaces for the hub's controllers.
package tenant

import (
	"cmp"
	"maps"
	"path"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/protocol"
	"github.com/jobferry/jobferry/internal/tree"
	"github.com/jobferry/jobferry/pkg/kcp"
	"github.com/jobferry/jobferry/pkg/kinds"
)

// Resources of tenant workspaces, besides the jobs.
var (
	Workloads       = kueue.SchemeGroupVersion.WithResource("workloads")
	LocalQueues     = kueue.SchemeGroupVersion.WithResource("localqueues")
	Namespaces      = corev1.SchemeGroupVersion.WithResource("namespaces")
	ConfigMaps      = corev1.SchemeGroupVersion.WithResource("configmaps")
	Secrets         = corev1.SchemeGroupVersion.WithResource("secrets")
	ServiceAccounts = corev1.SchemeGroupVersion.WithResource("serviceaccounts")
)

// Claimed returns the resources of Kubernetes itself that a job's reconcile reads.
func Claimed() []schema.GroupVersionResource {
	return []schema.GroupVersionResource{Namespaces, ConfigMaps, Secrets, ServiceAccounts}
}

// Published returns the resources of the export that the reconciles of these resources' jobs read.
func Published(jobs ...schema.GroupVersionResource) []schema.GroupVersionResource {
	return append([]schema.GroupVersionResource{Workloads, LocalQueues}, jobs...)
}

// JobKey locates a job. Jobs that take the same name in turn share it.
type JobKey SourceKey

func (k JobKey) String() string { return k.Source().String() }

// ID names one job to the engine, which breaks ties by it.
func (k JobKey) ID(uid types.UID) string {
	return k.Key.String() + "/" + string(uid)
}

// HistoryID turns what ID has returned into the job's protocol.JobID.
func HistoryID(id string) string {
	workspace, _, _ := strings.Cut(id, "|")
	return protocol.JobID(workspace, types.UID(path.Base(id)))
}

// Source returns the key under which the job's Assignments are found.
func (k JobKey) Source() SourceKey {
	return SourceKey(k)
}

// SourceKey locates any object that can have Assignments.
type SourceKey struct {
	Resource schema.GroupResource
	kcp.Key
}

func (k SourceKey) String() string {
	return k.Resource.String() + " " + k.Key.String()
}

// CompareSources orders keys by resource, workspace, namespace and name.
func CompareSources(a, b SourceKey) int {
	return cmp.Or(
		cmp.Compare(a.Resource.Group, b.Resource.Group), cmp.Compare(a.Resource.Resource, b.Resource.Resource),
		cmp.Compare(a.Workspace, b.Workspace), cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name),
	)
}

// SourceOf returns the key of the object that an Assignment is of.
func SourceOf(a *workload.Assignment) SourceKey {
	source := a.Spec.Source
	return SourceKey{
		schema.GroupResource{Group: source.Group, Resource: source.Resource},
		kcp.Key{Workspace: source.Workspace, Namespace: source.Namespace, Name: source.Name},
	}
}

// SuspendedByUser is false for a suspension that the queue made. The two share a field, and an annotation tells them apart.
func SuspendedByUser(kind kinds.Kind, job *unstructured.Unstructured) bool {
	return kind.Suspended(job) && tree.Object(job.Object, "metadata", "annotations")[workload.QueuedAnnotation] == nil
}

// ShowsEnd reports whether a job in its workspace says that it has ended.
func ShowsEnd(kind kinds.Kind, job *unstructured.Unstructured) bool {
	if progress, _ := kind.Progress(job); progress.Outcome != "" || kind.Declared() == nil {
		return progress.Outcome != ""
	}
	// Its status may have no way to say so, and the description may have changed since.
	_, hasEnded := protocol.EndedAt(job)
	return hasEnded
}

// Edited reports whether an object has come, gone, or changed in more than its status and the annotations that
// only report. Either may be nil.
func Edited(old, current *metav1.ObjectMeta) bool {
	if old == nil || current == nil {
		return true
	}
	sameSpec := old.UID == current.UID && old.Generation == current.Generation
	sameMetadata := maps.Equal(old.Labels, current.Labels) && old.DeletionTimestamp.Equal(current.DeletionTimestamp)
	sameAnnotations := hasSettings(old.Annotations, current.Annotations) && hasSettings(current.Annotations, old.Annotations)
	return !sameSpec || !sameMetadata || !sameAnnotations
}

// hasSettings reports whether some annotations have all those of others that a decision can depend on.
func hasSettings(some, others map[string]string) bool {
	for key, value := range others {
		switch key {
		case workload.TargetAnnotation, workload.AttemptAnnotation, workload.LastFailureAnnotation, workload.LastStopAnnotation,
			workload.StateAnnotation, workload.ReasonAnnotation, workload.EndedAnnotation, workload.ProblemAnnotation, corev1.LastAppliedConfigAnnotation:
			continue
		}
		if have, present := some[key]; !present || have != value {
			return false
		}
	}
	return true
}
