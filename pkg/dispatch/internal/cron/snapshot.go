package cron

import (
	"cmp"
	"maps"
	"slices"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation/field"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/cronjob"
	"github.com/jobferry/jobferry/internal/tree"
	"github.com/jobferry/jobferry/pkg/kinds"
)

// snapshot is all that decide looks at.
type snapshot struct {
	now      time.Time
	resource schema.GroupVersionResource
	cronJob  *unstructured.Unstructured
	status   batchv1.CronJobStatus
	// spec is of no use if the CronJob is invalid.
	spec    cronjob.Spec
	invalid field.ErrorList
	// since is when it last fired, or else was created. due is the latest time since then, or zero.
	since, due time.Time
	// jobs holds, by name, its own Jobs and any other that has the name of the one which is due.
	jobs map[string]job
}

// job is what matters of a Job.
type job struct {
	name                            string
	uid                             types.UID
	version                         string
	isOwn, isUnrecorded, isDeleting bool
	outcome                         workload.Outcome
	created, started                time.Time
	completed                       *metav1.Time
}

func newSnapshot(cronJob *unstructured.Unstructured, now time.Time) *snapshot {
	s := &snapshot{now: now, cronJob: cronJob, since: cronJob.GetCreationTimestamp().Time, jobs: map[string]job{}}
	// kcp has checked the status against its schema.
	_ = runtime.DefaultUnstructuredConverter.FromUnstructured(tree.Object(cronJob.Object, "status"), &s.status)
	if last := s.status.LastScheduleTime; last != nil {
		s.since = last.Time
	}
	s.spec, s.invalid = cronjob.Read(cronJob)
	if len(s.invalid) == 0 && !*s.spec.Suspend {
		s.due = s.spec.Times.Latest(s.since, now)
	}
	return s
}

func (s *snapshot) dueName() string { return cronjob.JobName(s.cronJob.GetName(), s.due) }

// addJob takes nil for a Job that does not exist.
func (s *snapshot) addJob(object *unstructured.Unstructured) {
	if object == nil {
		return
	}
	// A status that is malformed shows no outcome and no times.
	progress, _ := kinds.Job().Progress(object)
	var status batchv1.JobStatus
	_ = runtime.DefaultUnstructuredConverter.FromUnstructured(tree.Object(object.Object, "status"), &status)
	s.jobs[object.GetName()] = job{
		name:         object.GetName(),
		uid:          object.GetUID(),
		version:      object.GetResourceVersion(),
		isOwn:        metav1.IsControlledBy(object, s.cronJob),
		isUnrecorded: object.GetAnnotations()[workload.UnrecordedAnnotation] != "",
		isDeleting:   object.GetDeletionTimestamp() != nil,
		outcome:      progress.Outcome,
		created:      object.GetCreationTimestamp().Time,
		started:      cmp.Or(status.StartTime, new(object.GetCreationTimestamp())).Time,
		completed:    status.CompletionTime,
	}
}

// ownJobs returns them oldest first.
func (s *snapshot) ownJobs() []job {
	all := slices.SortedFunc(maps.Values(s.jobs), func(a, b job) int {
		return cmp.Or(a.started.Compare(b.started), cmp.Compare(a.name, b.name))
	})
	return slices.DeleteFunc(all, func(j job) bool { return !j.isOwn })
}
