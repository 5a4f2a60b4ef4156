package harness

import (
	"fmt"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	jobset "sigs.k8s.io/jobset/api/jobset/v1alpha2"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/test/sandbox"
)

// Option changes a job that is being built. On a JobSet it gets the set's metadata, and the spec of
// each replicated job in turn.
type Option func(*metav1.ObjectMeta, *batchv1.JobSpec)

// Job builds a Job of one pod that asks for 100m CPU, runs for 100ms and is not retried.
func Job(name string, options ...Option) *batchv1.Job {
	job := &batchv1.Job{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: baseSpec()}
	for _, option := range options {
		option(&job.ObjectMeta, &job.Spec)
	}
	return job
}

// CronJob builds a CronJob whose Jobs are like Job's.
func CronJob(name, schedule string, options ...Option) *batchv1.CronJob {
	job := Job("", options...)
	template := batchv1.JobTemplateSpec{ObjectMeta: job.ObjectMeta, Spec: job.Spec}
	return &batchv1.CronJob{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: batchv1.CronJobSpec{Schedule: schedule, JobTemplate: template}}
}

// JobSet builds a JobSet of three pods like Job's: the replicated job "leader" has one replica, and
// "workers" has two.
func JobSet(name string, options ...Option) *jobset.JobSet {
	set := &jobset.JobSet{ObjectMeta: metav1.ObjectMeta{Name: name}}
	for i, part := range []string{"leader", "workers"} {
		spec := baseSpec()
		for _, option := range options {
			option(&set.ObjectMeta, &spec)
		}
		set.Spec.ReplicatedJobs = append(set.Spec.ReplicatedJobs, jobset.ReplicatedJob{
			Name:     part,
			Replicas: int32(i + 1),
			Template: batchv1.JobTemplateSpec{Spec: spec},
		})
	}
	return set
}

func baseSpec() batchv1.JobSpec {
	return batchv1.JobSpec{
		BackoffLimit: new(int32(0)),
		Template: corev1.PodTemplateSpec{
			ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{sandbox.RunForAnnotation: "100ms"}},
			Spec: corev1.PodSpec{
				RestartPolicy: corev1.RestartPolicyNever,
				Containers: []corev1.Container{{
					Name:      "main",
					Image:     "busybox",
					Resources: corev1.ResourceRequirements{Requests: Resources("cpu=100m")},
				}},
			},
		},
	}
}

// Resources parses a list such as "cpu=2,nvidia.com/gpu=1". It panics on a malformed one.
func Resources(list string) corev1.ResourceList {
	resources := corev1.ResourceList{}
	for item := range strings.SplitSeq(list, ",") {
		name, amount, _ := strings.Cut(strings.TrimSpace(item), "=")
		resources[corev1.ResourceName(name)] = resource.MustParse(amount)
	}
	return resources
}

// Spec changes the JobSpec in any way.
func Spec(change func(*batchv1.JobSpec)) Option {
	return func(_ *metav1.ObjectMeta, spec *batchv1.JobSpec) { change(spec) }
}

// PodSpec changes the pod template's spec in any way.
func PodSpec(change func(*corev1.PodSpec)) Option {
	return Spec(func(spec *batchv1.JobSpec) { change(&spec.Template.Spec) })
}

// Pods sets parallelism and completions.
func Pods(count int32) Option {
	return Spec(func(spec *batchv1.JobSpec) { spec.Parallelism, spec.Completions = new(count), new(count) })
}

// Indexed gives each pod a completion index. It goes with Pods.
func Indexed(_ *metav1.ObjectMeta, spec *batchv1.JobSpec) {
	spec.CompletionMode = new(batchv1.IndexedCompletion)
}

// Requests sets what each pod asks for, such as "cpu=1,nvidia.com/gpu=8".
func Requests(list string) Option {
	return PodSpec(func(pod *corev1.PodSpec) {
		requirements := corev1.ResourceRequirements{Requests: Resources(list), Limits: corev1.ResourceList{}}
		for name, amount := range requirements.Requests {
			// An extended resource must have a limit.
			if strings.Contains(string(name), "/") {
				requirements.Limits[name] = amount
			}
		}
		pod.Containers[0].Resources = requirements
	})
}

// Label sets a label on the job.
func Label(key, value string) Option {
	return func(object *metav1.ObjectMeta, _ *batchv1.JobSpec) { metav1.SetMetaDataLabel(object, key, value) }
}

// Annotation sets an annotation on the job.
func Annotation(key, value string) Option {
	return func(object *metav1.ObjectMeta, _ *batchv1.JobSpec) { metav1.SetMetaDataAnnotation(object, key, value) }
}

// Queue names the job's LocalQueue.
func Queue(name string) Option { return Label("kueue.x-k8s.io/queue-name", name) }

// Priority names the job's WorkloadPriorityClass.
func Priority(class string) Option { return Label("kueue.x-k8s.io/priority-class", class) }

// TargetSelector limits the job to the targets that match, such as "region=east".
func TargetSelector(selector string) Option {
	return Annotation(workload.TargetSelectorAnnotation, selector)
}

// PodAnnotation sets an annotation on the pods, such as one of the sandbox's.
func PodAnnotation(key, value string) Option {
	return Spec(func(spec *batchv1.JobSpec) { metav1.SetMetaDataAnnotation(&spec.Template.ObjectMeta, key, value) })
}

// RunFor sets how long each pod runs: "5s", or "0s,1h" by completion index.
func RunFor(durations string) Option { return PodAnnotation(sandbox.RunForAnnotation, durations) }

// UntilFinished keeps the pods running until Tenant.Finish, so that a test does not depend on speed.
func UntilFinished(object *metav1.ObjectMeta, spec *batchv1.JobSpec) { RunFor("1h")(object, spec) }

// SlowToStop keeps deleted pods terminating until Tenant.Finish.
func SlowToStop(object *metav1.ObjectMeta, spec *batchv1.JobSpec) {
	PodAnnotation(sandbox.TerminateForAnnotation, "1h")(object, spec)
}

// ExitCode sets what the pods exit with.
func ExitCode(code int) Option { return PodAnnotation(sandbox.ExitCodeAnnotation, fmt.Sprint(code)) }

// Stuck keeps the pods Pending for a reason such as ImagePullBackOff.
func Stuck(reason string) Option { return PodAnnotation(sandbox.StuckAnnotation, reason) }
