package dispatch

import (
	"fmt"
	"maps"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/utils/ptr"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/attempt"
	"github.com/jobferry/jobferry/internal/text"
	"github.com/jobferry/jobferry/pkg/kinds"
)

// acceptedJob returns the job as of the last change that was allowed to travel. It has a spec, which
// is empty after an error, and of its metadata only the annotations that shape its pods.
func acceptedJob(a *workload.Assignment) (*unstructured.Unstructured, error) {
	spec := map[string]any{}
	err := json.Unmarshal(ptr.Deref(a.Spec.SourceSpec, runtime.RawExtension{}).Raw, &spec)
	job := &unstructured.Unstructured{Object: map[string]any{"spec": spec}}
	job.SetAnnotations(a.Spec.SourceAnnotations)
	return job, err
}

func spreadAnnotations(job *unstructured.Unstructured) map[string]string {
	annotations := job.GetAnnotations()
	maps.DeleteFunc(annotations, func(key, _ string) bool { return !isSpreadAnnotation(key) })
	return annotations
}

func isSpreadAnnotation(key string) bool {
	return key == workload.OnePodPerAnnotation || key == workload.ColocateOnAnnotation
}

// screenChange judges the job against its last accepted form. A forbidden change is reported, and
// the job goes on as it was.
func (p *pass) screenChange(r *request) error {
	kind, a := p.key.kind, p.current
	last, err := acceptedJob(a)
	if err != nil {
		return fmt.Errorf("Assignment %s has lost the job's spec: %w", a.Name, err)
	}
	accepted, proposed := r.job.DeepCopy(), r.job.DeepCopy()
	accepted.Object["spec"] = last.Object["spec"]
	annotations := accepted.GetAnnotations()
	maps.DeleteFunc(annotations, func(key, _ string) bool { return isSpreadAnnotation(key) })
	accepted.SetAnnotations(labels.Merge(annotations, a.Spec.SourceAnnotations))
	kind.Default(accepted)
	// Whether scheduling fields may change depends on what runs, not on what the tenant's copy shows.
	kinds.SetSuspended(accepted, !attempt.Holds(a))
	kinds.SetSuspended(proposed, !attempt.Holds(a))

	var problem string
	if problems := kind.ValidateUpdate(proposed, accepted); len(problems) > 0 {
		problem = text.Shorten(problems.ToAggregate().Error())
	} else if kinds.JobSpread(proposed) != kinds.JobSpread(accepted) && (attempt.Holds(a) || a.Status.UID != "") {
		problem = "one-pod-per and colocate-on set the pods' affinity, which cannot change once the job is on a cluster"
	} else {
		return nil
	}
	p.standing.notice = waitf(reasonChangeRefused, "A change was not applied, and the job goes on as it was: %s. Undo the change, or delete the job and create it anew.", problem)
	kinds.SetSuspended(accepted, kinds.Suspended(r.job))
	r.job = accepted
	return nil
}

const reasonChangeRefused = "ChangeRefused"
