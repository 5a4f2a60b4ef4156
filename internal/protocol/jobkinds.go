package protocol

import (
	"fmt"
	"slices"
	"strings"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
)

// The states that list shows of a job, and that a job of a declared kind has in an annotation.
const (
	// JobPending is a job that shows nothing of the hub's yet.
	JobPending   = "Pending"
	JobWaiting   = "Waiting"
	JobSuspended = "Suspended"
	JobStarting  = "Starting"
	JobRunning   = "Running"
	JobStopping  = "Stopping"
	JobComplete  = "Complete"
	JobFailed    = "Failed"
)

// Ending returns the value of the annotation which says that a job has ended.
func Ending(job types.UID, at time.Time) string {
	return at.UTC().Format(time.RFC3339) + " " + string(job)
}

// EndedAt reads that annotation. It reports false for one that came with a copy of another job.
func EndedAt(job metav1.Object) (at time.Time, hasEnded bool) {
	text, uid, _ := strings.Cut(job.GetAnnotations()[workload.EndedAnnotation], " ")
	at, err := time.Parse(time.RFC3339, text)
	return at, err == nil && types.UID(uid) == job.GetUID()
}

// PodIndex returns a pod's completion index, or its number within its role, or "".
func PodIndex(pod *corev1.Pod) string {
	if label := pod.Annotations[workload.IndexLabelAnnotation]; label != "" {
		return pod.Labels[label]
	}
	return pod.Annotations[batchv1.JobCompletionIndexAnnotation]
}

// ResourcesOf returns those that a syncer reads and writes for the jobs of a JobKind.
func ResourcesOf(kind *workload.JobKind) []schema.GroupVersionResource {
	resources := []schema.GroupVersionResource{kind.Resource()}
	// The name goes into a ClusterRole, where * would be every resource.
	if autoscaling := kind.Spec.Autoscaling; autoscaling != nil && autoscaling.Child != nil && len(validation.IsDNS1035Label(autoscaling.Child.Resource)) == 0 {
		resources = append(resources, kind.Resource().GroupVersion().WithResource(autoscaling.Child.Resource))
	}
	return resources
}

// ObjectionToKind says why a syncer cannot be given the jobs of a JobKind, worded to follow its cluster's name, or
// returns "". One of an earlier release would take such a job for any other object, and never stop it.
func ObjectionToKind(reported []workload.JobKindSupport, name string) string {
	i := slices.IndexFunc(reported, func(support workload.JobKindSupport) bool { return support.Name == name })
	switch {
	case i < 0:
		return fmt.Sprintf("has a syncer that has not read the JobKind %s (if this lasts, the provider must upgrade it with `sync`)", name)
	case reported[i].MissingRights != "":
		return fmt.Sprintf("has a syncer that may not %s (the provider must run `sync` again, and apply its manifest)", reported[i].MissingRights)
	default:
		return ""
	}
}

// WhyKindWaits tells a tenant why no job of a resource starts: its JobKind is invalid, or else disabled or gone.
func WhyKindWaits(resource schema.GroupResource, isInvalid bool) (reason, message string) {
	if isInvalid {
		return "KindInvalid", fmt.Sprintf("The provider's JobKind %s has an error, and the job waits until that is mended. Tell the provider.", resource)
	}
	return "KindDisabled", fmt.Sprintf("The provider has disabled %s, so the job waits. Ask the provider to run: kubectl kcp workload kinds enable %[1]s", resource)
}
