package kinds

import (
	"fmt"
	"reflect"
	"slices"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"
	jobset "sigs.k8s.io/jobset/api/jobset/v1alpha2"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/tree"
	"github.com/jobferry/jobferry/pkg/kinds/internal/jobrules"
)

func (k jobKind) ValidateUpdate(job, old *unstructured.Unstructured) field.ErrorList {
	return validateUpdate(k, job, old, k.check, jobChanges)
}

func (k jobSetKind) ValidateUpdate(job, old *unstructured.Unstructured) field.ErrorList {
	return validateUpdate(k, job, old, k.check, jobSetChanges)
}

// change is an update of a job, read into Go types, by which zero and absent are the same exactly
// where they are on a cluster.
type change[T any] struct {
	job, old                *unstructured.Unstructured
	after, before           *T
	novelAfter, novelBefore novelties
}

// newErrors returns the errors that an update brings in. What was wrong already blocks nothing: the job may have
// been stored while the webhook was down.
func newErrors(kind Kind, job, old *unstructured.Unstructured, check func(*unstructured.Unstructured) field.ErrorList) (errs field.ErrorList, specChanged bool) {
	sameSpec := reflect.DeepEqual(kind.WrittenSpec(job), kind.WrittenSpec(old))
	if sameSpec && reflect.DeepEqual(writtenByUser(job)["metadata"], writtenByUser(old)["metadata"]) {
		return nil, false
	}
	errs = append(check(job), refuseQueueChange(kind, job, old)...)
	if len(errs) == 0 {
		return nil, !sameSpec
	}
	known := sets.New[string]()
	for _, err := range check(old) {
		known.Insert(err.Error())
	}
	if sameSpec && len(known) > 0 {
		return nil, false
	}
	return slices.DeleteFunc(errs, func(err *field.Error) bool { return known.Has(err.Error()) }), !sameSpec
}

// validateUpdate adds to those the update's forbidden changes.
func validateUpdate[T any](kind Kind, job, old *unstructured.Unstructured,
	check func(*unstructured.Unstructured) field.ErrorList, forbidden func(change[T]) field.ErrorList,
) field.ErrorList {
	errs, specChanged := newErrors(kind, job, old, check)
	if !specChanged {
		return digest(errs)
	}

	c := change[T]{job: job, old: old}
	var malformed field.ErrorList
	if c.after, c.novelAfter, malformed = readJob[T](job); len(malformed) > 0 {
		return digest(malformed)
	}
	// A job that cannot be read has never run, and may be repaired in any way.
	if c.before, c.novelBefore, malformed = readJob[T](old); len(malformed) == 0 {
		errs = append(errs, forbidden(c)...)
	}
	return digest(errs)
}

func refuseQueueChange(kind Kind, job, old *unstructured.Unstructured) field.ErrorList {
	target, placed := old.GetAnnotations()[workload.TargetAnnotation]
	if !placed || kind.Suspended(old) || QueueName(job) == QueueName(old) {
		return nil
	}
	where := "annotations"
	if job.GetLabels()[QueueNameLabel] != old.GetLabels()[QueueNameLabel] {
		where = "labels"
	}
	return field.ErrorList{field.Invalid(field.NewPath("metadata", where).Key(QueueNameLabel), QueueName(job), fmt.Sprintf(
		"%s while the job is admitted, and it is on %s; set spec.active to false on its Workload first, or recreate the job",
		apivalidation.FieldImmutableErrorMsg, target))}
}

func jobChanges(c change[batchv1.Job]) field.ErrorList {
	path, spec, old := field.NewPath("spec"), &c.after.Spec, &c.before.Spec

	if Suspended(c.old) && tree.Object(c.old.Object, "status")["startTime"] == nil {
		c.allowSchedulingChanges(&spec.Template, &old.Template, path.Child("template"))
		old.Template.Spec.Affinity = withNodeAffinityOf(spec.Template.Spec.Affinity, old.Template.Spec.Affinity)
		spec.Template.Spec.Affinity = withNodeAffinityOf(spec.Template.Spec.Affinity, spec.Template.Spec.Affinity)
		c.allowNovelties(path.Child("template", "spec", "affinity", "nodeAffinity"))
	}
	errs := c.immutable(path.Child("template"), spec.Template, old.Template)
	if len(errs) > 0 && lostContent(&spec.Template.Spec, &old.Template.Spec) {
		errs[0].Detail += ". If you removed nothing, the patch did: some kcp releases replace lists in a strategic merge patch, " +
			"which is what kubectl apply and kubectl patch send. Use kubectl apply --server-side"
	}

	switch {
	case !jobrules.IsIndexed(spec):
		errs = append(errs, c.immutable(path.Child("completions"), spec.Completions, old.Completions)...)
	case spec.Completions != nil && !ptr.Equal(spec.Completions, old.Completions) && !ptr.Equal(spec.Completions, spec.Parallelism):
		errs = append(errs, field.Invalid(path.Child("completions"), *spec.Completions, "can only be modified in tandem with spec.parallelism"))
	}
	return slices.Concat(errs,
		c.immutable(path.Child("selector"), spec.Selector, old.Selector),
		c.immutable(path.Child("completionMode"), spec.CompletionMode, old.CompletionMode),
		c.immutable(path.Child("podFailurePolicy"), spec.PodFailurePolicy, old.PodFailurePolicy),
		c.immutable(path.Child("successPolicy"), spec.SuccessPolicy, old.SuccessPolicy),
		c.immutable(path.Child("backoffLimitPerIndex"), spec.BackoffLimitPerIndex, old.BackoffLimitPerIndex),
		c.immutable(path.Child("managedBy"), spec.ManagedBy, old.ManagedBy),
	)
}

func jobSetChanges(c change[jobset.JobSet]) field.ErrorList {
	path, spec, old := field.NewPath("spec"), &c.after.Spec, &c.before.Spec

	if Suspended(c.old) || Suspended(c.job) {
		for i := range min(len(spec.ReplicatedJobs), len(old.ReplicatedJobs)) {
			c.allowSchedulingChanges(&spec.ReplicatedJobs[i].Template.Spec.Template, &old.ReplicatedJobs[i].Template.Spec.Template,
				path.Child("replicatedJobs").Index(i).Child("template", "spec", "template"))
		}
	}
	errs := slices.Concat(
		c.immutable(path.Child("replicatedJobs"), spec.ReplicatedJobs, old.ReplicatedJobs),
		c.immutable(path.Child("managedBy"), spec.ManagedBy, old.ManagedBy),
		c.immutable(path.Child("network"), spec.Network, old.Network),
		c.immutable(path.Child("successPolicy"), spec.SuccessPolicy, old.SuccessPolicy),
		c.immutable(path.Child("startupPolicy"), spec.StartupPolicy, old.StartupPolicy),
	)
	// JobSet's schema compares these only if both sides have them.
	if spec.FailurePolicy != nil && old.FailurePolicy != nil {
		errs = append(errs, c.immutable(path.Child("failurePolicy"), spec.FailurePolicy, old.FailurePolicy)...)
	}
	if spec.VolumeClaimPolicies != nil && old.VolumeClaimPolicies != nil {
		errs = append(errs, c.immutable(path.Child("volumeClaimPolicies"), spec.VolumeClaimPolicies, old.VolumeClaimPolicies)...)
	}
	return errs
}

// allowSchedulingChanges gives the old template the new one's values of what a queue may change.
func (c change[T]) allowSchedulingChanges(template, old *corev1.PodTemplateSpec, path *field.Path) {
	old.Labels, old.Annotations = template.Labels, template.Annotations
	old.Spec.NodeSelector = template.Spec.NodeSelector
	old.Spec.Tolerations = template.Spec.Tolerations
	old.Spec.SchedulingGates = template.Spec.SchedulingGates
	c.allowNovelties(path.Child("spec", "tolerations"))
	c.allowNovelties(path.Child("spec", "schedulingGates"))
}

func (c change[T]) allowNovelties(within *field.Path) {
	c.novelAfter.forget(within)
	c.novelBefore.forget(within)
}

// withNodeAffinityOf returns the node affinity of one affinity with the pod affinities of another.
func withNodeAffinityOf(node, pods *corev1.Affinity) *corev1.Affinity {
	combined := orZero(pods)
	combined.NodeAffinity = orZero(node).NodeAffinity
	return &combined
}

// immutable names the first difference instead of quoting the value, which may be a whole template.
func (c change[T]) immutable(path *field.Path, value, old any) field.ErrorList {
	changed := c.novelAfter.firstChange(c.novelBefore, path)
	if !equality.Semantic.DeepEqual(value, old) {
		changed = path.String()
		if inner := firstDifference(asJSON(value), asJSON(old), path); inner != nil {
			changed = inner.String()
		}
	}
	if changed == "" {
		return nil
	}
	return field.ErrorList{field.Invalid(path, field.OmitValueType{},
		fmt.Sprintf("%s: to change %s, delete the job and create it again", apivalidation.FieldImmutableErrorMsg, changed))}
}

func asJSON(value any) any {
	// The values come from JSON, so they convert back.
	wrapped, _ := runtime.DefaultUnstructuredConverter.ToUnstructured(&map[string]any{"value": value})
	return wrapped["value"]
}

// firstDifference returns the path of a difference between two unstructured values, or nil.
func firstDifference(a, b any, path *field.Path) *field.Path {
	objectA, okA := a.(map[string]any)
	objectB, okB := b.(map[string]any)
	if okA && okB {
		for _, name := range sets.List(sets.KeySet(objectA).Union(sets.KeySet(objectB))) {
			if found := firstDifference(objectA[name], objectB[name], path.Child(name)); found != nil {
				return found
			}
		}
		return nil
	}
	listA, okA := a.([]any)
	listB, okB := b.([]any)
	if okA && okB && len(listA) == len(listB) {
		for i := range listA {
			if found := firstDifference(listA[i], listB[i], path.Index(i)); found != nil {
				return found
			}
		}
		return nil
	}
	if reflect.DeepEqual(a, b) {
		return nil
	}
	return path
}

// lostContent reports whether a pod looks as if a patch's lists had replaced its own, when they
// should have been merged into them.
func lostContent(pod, old *corev1.PodSpec) bool {
	containers, oldContainers := slices.Concat(pod.InitContainers, pod.Containers), slices.Concat(old.InitContainers, old.Containers)
	if len(containers) < len(oldContainers) || len(pod.Volumes) < len(old.Volumes) {
		return true
	}
	for i, was := range oldContainers {
		is := containers[i]
		if is.Image == "" || len(is.Command)+len(is.Args) == 0 && len(was.Command)+len(was.Args) > 0 ||
			len(is.Env) < len(was.Env) || len(is.VolumeMounts) < len(was.VolumeMounts) || len(is.Ports) < len(was.Ports) {
			return true
		}
	}
	return false
}
