package cron

import (
	"fmt"
	"slices"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/cronjob"
	"github.com/jobferry/jobferry/internal/protocol"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/tenant"
	"github.com/jobferry/jobferry/pkg/kinds"
)

// manyMissedTimes is the number above which Kubernetes warns.
const manyMissedTimes = 100

const reasonDeleted = "SuccessfulDelete"

// plan is carried out in the order of its fields.
type plan struct {
	// status is nil if the CronJob's is to stay.
	status          *batchv1.CronJobStatus
	release, remove []job
	create          *unstructured.Unstructured
	// events have the reasons and messages that they have on a cluster.
	events []tenant.Event
	// problem says why the CronJob never fires.
	problem string
	wakeAt  time.Time
}

// decision builds a plan from a snapshot, which it does not change.
type decision struct {
	in *snapshot
	plan
	next batchv1.CronJobStatus
}

func decide(s *snapshot) plan {
	d := &decision{in: s, next: *s.status.DeepCopy()}
	d.retireActive()
	if len(s.invalid) > 0 {
		d.problem = protocol.Shorten(fmt.Sprintf("It creates no Jobs until this is corrected: %v", s.invalid.ToAggregate()))
		d.warn("InvalidCronJob", d.problem, "%s", d.problem)
	} else {
		d.fire()
		d.trimHistory(workload.OutcomeSucceeded, *s.spec.SuccessfulJobsHistoryLimit)
		d.trimHistory(workload.OutcomeFailed, *s.spec.FailedJobsHistoryLimit)
		d.awaitNextTime()
	}
	d.settleJobs()
	if !equality.Semantic.DeepEqual(d.next, s.status) {
		d.status = &d.next
	}
	return d.plan
}

func (d *decision) tell(reason, occasion, format string, args ...any) {
	d.events = append(d.events, tenant.NewEvent(corev1.EventTypeNormal, reason, occasion, d.in.now, fmt.Sprintf(format, args...)))
}

func (d *decision) warn(reason, occasion, format string, args ...any) {
	d.events = append(d.events, tenant.NewEvent(corev1.EventTypeWarning, reason, occasion, d.in.now, fmt.Sprintf(format, args...)))
}

func (d *decision) isActive(j job) bool {
	return slices.ContainsFunc(d.next.Active, func(active corev1.ObjectReference) bool { return active.UID == j.uid })
}

// retireActive keeps in the status only the Jobs that exist and have not ended.
func (d *decision) retireActive() {
	d.next.Active = nil
	for _, active := range d.in.status.Active {
		switch j, exists := d.in.jobs[active.Name]; {
		case !exists || j.uid != active.UID || j.isDeleting:
			d.tell("MissingJob", string(active.UID), "Active job went missing: %s", active.Name)
		case j.outcome == workload.OutcomeSucceeded:
			d.tell("SawCompletedJob", string(j.uid), "Saw completed job: %s, condition: %s", j.name, batchv1.JobComplete)
		case j.outcome != "":
			d.tell("SawCompletedJob", string(j.uid), "Saw completed job: %s, condition: %s", j.name, batchv1.JobFailed)
		default:
			d.next.Active = append(d.next.Active, active)
		}
	}
}

// fire creates the Job that is due or, once that exists, records it.
func (d *decision) fire() {
	s := d.in
	if s.due.IsZero() {
		return
	}
	name := s.dueName()
	if s.spec.Times.HasMoreThan(manyMissedTimes, s.since, s.now) && s.spec.StartingDeadlineSeconds == nil {
		d.warn("TooManyMissedTimes", s.since.String(), "too many missed start times. Set or decrease .spec.startingDeadlineSeconds or check clock skew")
	}
	existing, exists := s.jobs[name]
	switch policy := s.spec.ConcurrencyPolicy; {
	case s.isTooLate():
		d.warn("MissSchedule", name, "Missed scheduled time to start a job: %s", s.due.UTC().Format(time.RFC1123Z))
	case exists && d.isActive(existing):
		// The status has lost the time, or the schedule has changed within the minute.
		d.next.LastScheduleTime = new(metav1.NewTime(s.due))
	case policy == batchv1.ForbidConcurrent && len(d.next.Active) > 0:
		d.tell("JobAlreadyActive", name, "Not starting job because prior execution is running and concurrency policy is Forbid")
	case exists && (!existing.isOwn || existing.isDeleting):
		d.warn("FailedCreate", name, "Error creating job: another Job has the name %s", name)
	case !exists:
		d.create = cronjob.NewJob(s.cronJob, s.due)
	case policy == batchv1.ReplaceConcurrent && len(d.next.Active) > 0:
		d.replaceActive()
	default:
		d.record(existing)
	}
}

// isTooLate goes by when the Job was created, if it has been: recording it can take longer than the deadline.
func (s *snapshot) isTooLate() bool {
	created := s.now
	if j := s.jobs[s.dueName()]; j.isOwn && j.created.Before(created) {
		created = j.created
	}
	deadline := s.spec.StartingDeadlineSeconds
	return deadline != nil && created.Sub(s.due).Seconds() > float64(*deadline)
}

// replaceActive runs only once the successor exists, so a Job that the workspace refuses replaces nothing. The
// successor is recorded when they have gone.
func (d *decision) replaceActive() {
	for _, active := range d.next.Active {
		d.delete(d.in.jobs[active.Name])
	}
}

func (d *decision) delete(j job) {
	d.remove = append(d.remove, j)
	d.tell(reasonDeleted, string(j.uid), "Deleted job %s", j.name)
}

func (d *decision) record(j job) {
	d.next.LastScheduleTime = new(metav1.NewTime(d.in.due))
	if j.outcome != "" {
		return
	}
	d.next.Active = append(d.next.Active, corev1.ObjectReference{
		APIVersion: batchv1.SchemeGroupVersion.String(), Kind: kinds.Job().Name(),
		Namespace: d.in.cronJob.GetNamespace(), Name: j.name, UID: j.uid, ResourceVersion: j.version,
	})
}

// settleJobs releases the Jobs that the status records, and deletes those that it never will.
func (d *decision) settleJobs() {
	s := d.in
	for _, j := range s.ownJobs() {
		isRemoved := j.isDeleting || slices.ContainsFunc(d.remove, func(removed job) bool { return removed.uid == j.uid })
		mayYetBeRecorded := !s.due.IsZero() && j.name == s.dueName() && !s.isTooLate()
		switch {
		case j.outcome == workload.OutcomeSucceeded:
			if last := d.next.LastSuccessfulTime; j.completed != nil && (last == nil || last.Before(j.completed)) {
				d.next.LastSuccessfulTime = j.completed
			}
		case j.outcome != "" || isRemoved:
		case j.isUnrecorded && d.isActive(j):
			d.release = append(d.release, j)
			d.tell("SuccessfulCreate", string(j.uid), "Created job %s", j.name)
		case j.isUnrecorded && !mayYetBeRecorded:
			d.remove = append(d.remove, j)
		case !j.isUnrecorded && !d.isActive(j):
			d.warn("UnexpectedJob", string(j.uid), "Saw a job that the controller did not create or forgot: %s", j.name)
		}
	}
}

func (d *decision) trimHistory(outcome workload.Outcome, limit int32) {
	ended := slices.DeleteFunc(d.in.ownJobs(), func(j job) bool { return j.outcome != outcome || j.isDeleting })
	for _, j := range ended[:max(0, len(ended)-int(limit))] {
		d.delete(j)
	}
}

func (d *decision) awaitNextTime() {
	s := d.in
	if *s.spec.Suspend {
		return
	}
	from := s.since
	if !s.due.IsZero() {
		from = s.due
	}
	if d.wakeAt = s.spec.Times.Next(from); d.wakeAt.IsZero() {
		d.problem = fmt.Sprintf("The schedule %q has no time in five years. Check its day and month.", protocol.Shorten(s.spec.Schedule))
		d.warn("InvalidSchedule", d.problem, "%s", d.problem)
	}
}
