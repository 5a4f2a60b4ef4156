package simulation

import (
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/pkg/kcp"
	"github.com/jobferry/jobferry/pkg/kinds"
)

// highPriority is the one WorkloadPriorityClass.
const highPriority = "high"

// Job describes a tenant's job. Each of its pods requests one CPU.
type Job struct {
	Kind kinds.Kind
	Key  kcp.Key
	Pods int64
	// RunFor is how long each pod runs.
	RunFor                         time.Duration
	Fails, HighPriority, FailsOver bool
	// ExpiresAtOnce gives it a TTL of 0.
	ExpiresAtOnce bool
	// IsScheduled is true if a hub has created it for the CronJob.
	IsScheduled bool
}

// Submit creates a job, in place of any other of that name.
func (w *World) Submit(job Job) {
	w.note(func() string { return fmt.Sprintf("%s is submitted: %+v", job.Kind.Name(), job) })
	id := "job-" + w.KCP.next()
	uid := w.KCP.Put(job.Kind.Resource(), job.Key, job.Manifest(id))
	w.checker.submitted(id, uid, job)
}

// Manifest returns the job as its owner writes it. Its pods get the id in an annotation.
func (j Job) Manifest(id string) map[string]any {
	podAnnotations := map[string]any{jobAnnotation: id, runForAnnotation: j.RunFor.String()}
	if j.Fails {
		podAnnotations[failsAnnotation] = "true"
	}
	container := map[string]any{"name": "main", "image": "busybox", "resources": map[string]any{"requests": map[string]any{"cpu": "1"}}}
	jobSpec := func(pods int64) map[string]any {
		return map[string]any{"parallelism": pods, "completions": pods, "template": map[string]any{
			"metadata": map[string]any{"annotations": podAnnotations},
			"spec":     map[string]any{"restartPolicy": "Never", "containers": []any{container}},
		}}
	}
	spec := jobSpec(j.Pods)
	if j.Kind.Child() != nil {
		replicated := map[string]any{"name": "workers", "replicas": j.Pods, "template": map[string]any{"spec": jobSpec(1)}}
		spec = map[string]any{"replicatedJobs": []any{replicated}}
	}
	if j.ExpiresAtOnce {
		spec["ttlSecondsAfterFinished"] = int64(0)
	}

	job := &unstructured.Unstructured{Object: map[string]any{"spec": spec}}
	j.Kind.SetSuspended(job, true)
	job.SetGroupVersionKind(j.Kind.Resource().GroupVersion().WithKind(j.Kind.Name()))
	if j.HighPriority {
		job.SetLabels(map[string]string{kinds.PriorityClassLabel: highPriority})
	}
	if j.FailsOver {
		job.SetAnnotations(map[string]string{workload.FailoverAfterAnnotation: "1s"})
	}
	return job.Object
}
