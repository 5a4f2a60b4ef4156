package kinds

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	batchv1 "k8s.io/api/batch/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation/field"
	jobset "sigs.k8s.io/jobset/api/jobset/v1alpha2"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/tree"
	"github.com/jobferry/jobferry/pkg/kinds/internal/jobrules"
)

const (
	// maxJobBytes leaves room in etcd's 1.5 MiB for an Assignment, which holds the job twice.
	maxJobBytes = 512 << 10
	// maxPodSets is what a Workload takes.
	maxPodSets = 18
	// maxDependencies bounds the objects that one job makes the hub and a syncer copy and follow.
	maxDependencies = 256
	// maxAnnotationBytes leaves room, within Kubernetes' 256 KiB, for the annotations of the hub and the syncer.
	maxAnnotationBytes = 248 << 10

	// Errors end up in conditions and events, which must stay small whatever the job holds.
	maxErrors      = 32
	maxQuotedBytes = 256
)

func (k jobKind) Validate(job *unstructured.Unstructured) field.ErrorList {
	return digest(k.check(job))
}

func (k jobSetKind) Validate(job *unstructured.Unstructured) field.ErrorList {
	return digest(k.check(job))
}

func (jobKind) check(job *unstructured.Unstructured) field.ErrorList {
	typed, unknown, errs := readJob[batchv1.Job](job)
	if len(errs) > 0 {
		return errs
	}
	parts := []typedPart{{meta: &typed.ObjectMeta, spec: &typed.Spec, pods: Job().Parts(job)[0].Pods()}}
	return slices.Concat(unknown.excuse(jobrules.Job(typed, nil)), refusals(&typed.ObjectMeta, parts))
}

func (jobSetKind) check(job *unstructured.Unstructured) field.ErrorList {
	set, _, errs := readJob[jobset.JobSet](job)
	if len(errs) > 0 {
		return errs
	}
	path := field.NewPath("spec", "replicatedJobs")
	if len(set.Spec.ReplicatedJobs) > maxPodSets {
		err := field.TooMany(path, len(set.Spec.ReplicatedJobs), maxPodSets)
		err.Detail += ", as a Workload has; merge those that are alike by raising `replicas`"
		return field.ErrorList{err}
	}

	// A cluster looks at a JobSet's Jobs only when it creates them, so most of their errors are
	// warnings. A negative request cannot wait: it would lower what the other Jobs cost in quota.
	errs = slices.Concat(
		jobrules.JobSet(set),
		refusals(&set.ObjectMeta, typedParts(job, set)),
		refuseManager(set.Spec.ManagedBy, jobset.JobSetControllerName, field.NewPath("spec")),
	)
	for _, part := range typedParts(job, set) {
		for _, err := range jobrules.Job(&batchv1.Job{Spec: *part.spec}, part.path) {
			if err.Origin == jobrules.OriginNegativeQuantity {
				errs = append(errs, err)
			}
		}
	}
	return errs
}

// readJob decodes what the user wrote, unless there is too much of it.
func readJob[T any](job *unstructured.Unstructured) (*T, novelties, field.ErrorList) {
	written := writtenByUser(job)
	// What cannot be JSON is not of the right type either, and read says so.
	if text, _ := json.Marshal(written); len(text) > maxJobBytes {
		return nil, nil, field.ErrorList{field.Forbidden(field.NewPath("spec"), fmt.Sprintf(
			"with its labels and annotations the job takes %d KiB as JSON, and the limit is %d KiB; move scripts and data to a ConfigMap",
			(len(text)+1023)>>10, maxJobBytes>>10))}
	}
	return read[T](written, nil)
}

// writtenByUser returns a view of the job without what kcp and the hub set, so that their writes
// cannot change a verdict.
func writtenByUser(job *unstructured.Unstructured) map[string]any {
	metadata := tree.Object(job.Object, "metadata")
	annotations := metadata["annotations"]
	if all, ok := annotations.(map[string]any); ok || annotations == nil {
		own := map[string]any{}
		maps.Copy(own, all)
		for _, key := range append(HubAnnotations(), "kcp.io/cluster") {
			delete(own, key)
		}
		annotations = own
	}
	spec := job.Object["spec"]
	if _, ok := tree.Object(job.Object, "spec")["suspend"].(bool); ok {
		own := maps.Clone(tree.Object(job.Object, "spec"))
		delete(own, "suspend")
		spec = own
	}
	return map[string]any{
		"metadata": map[string]any{"name": nameOf(job), "labels": metadata["labels"], "annotations": annotations},
		"spec":     spec,
	}
}

// nameOf returns a name like the one that the job will get, if that is yet to be generated.
func nameOf(job *unstructured.Unstructured) any {
	metadata := tree.Object(job.Object, "metadata")
	name := metadata["name"]
	if prefix, _ := metadata["generateName"].(string); prefix != "" && (name == nil || name == "") {
		const maxPrefix = 58
		return prefix[:min(len(prefix), maxPrefix)] + "xxxxx"
	}
	return name
}

// HubAnnotations returns the keys of the annotations that only the hub sets on a job.
func HubAnnotations() []string {
	return []string{
		workload.QueuedAnnotation, workload.TargetAnnotation, workload.AttemptAnnotation, workload.LastFailureAnnotation, workload.LastStopAnnotation,
		workload.StateAnnotation, workload.ReasonAnnotation, workload.EndedAnnotation,
	}
}

// ClearHubAnnotations removes the annotations that only the hub may set, which a new job may have
// from the job that it was copied from.
func ClearHubAnnotations(job *unstructured.Unstructured) {
	for _, key := range HubAnnotations() {
		delete(tree.Object(job.Object, "metadata", "annotations"), key)
	}
}

// digest puts errors in a stable order and bounds their size.
func digest(errs field.ErrorList) field.ErrorList {
	for _, err := range errs {
		err.Field, err.Detail = shorten(err.Field, 2*maxQuotedBytes), shorten(err.Detail, 4*maxQuotedBytes)
		if text := fmt.Sprint(err.BadValue); len(text) > maxQuotedBytes {
			err.BadValue = shorten(text, maxQuotedBytes)
		}
	}
	slices.SortFunc(errs, func(a, b *field.Error) int {
		if a.Field != b.Field {
			return cmp.Compare(a.Field, b.Field)
		}
		return cmp.Compare(a.ErrorBody(), b.ErrorBody())
	})
	if len(errs) == 0 {
		return nil
	}
	return errs[:min(len(errs), maxErrors)]
}

func shorten(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	return fmt.Sprintf("%.*s...", limit, text)
}
