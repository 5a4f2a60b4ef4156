package job

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/protocol"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/assign"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/fleet"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/ledger"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/scheduler"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/settings"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/standing"
	"github.com/jobferry/jobferry/pkg/queue"
)

// plan is all that follows from a snapshot.
type plan struct {
	wishes scheduler.Wishes
	// writes are new versions of existing Assignments.
	writes []*workload.Assignment
	erase  []*workload.Assignment
	start  *start
	// deactivate is the Workloads of a job whose time is up.
	deactivate []*kueue.Workload
	discard    *fleet.Discard

	// standing is nil if the last one is to stay.
	standing *standing.Standing
	// isGone withdraws the standing, and forget drops the job's record and its subscriptions.
	isGone, forget bool

	memory memory
	// startedAfter is how long the cluster took, if the start of a run has just been reported.
	startedAfter *time.Duration
	// wakeAt is the next time at which the same snapshot would give another plan, or zero.
	wakeAt time.Time
}

// decision builds a plan from a snapshot, which it does not change.
type decision struct {
	in *snapshot
	plan
	// staysHome is true once it is settled that the job waits for the cluster that has its progress.
	staysHome bool
}

func decide(s *snapshot) plan {
	d := &decision{in: s, plan: plan{memory: s.memory}}
	d.memory.assigned = d.memory.assigned || len(s.attempts) > 0
	d.wishes.Hold = holdings(s.key, s.assignments(), s.options.Term, s.request)

	if s.sight == unreadable {
		for _, a := range s.attempts {
			d.superviseUnseen(a)
		}
		return d.plan
	}
	for _, a := range s.attempts {
		if a != s.current {
			d.retire(a)
		}
	}
	d.memory.forgetAt = time.Time{}
	switch s.sight {
	case gone:
		d.isGone = true
		if len(s.attempts) == 0 {
			d.forgetInTime()
		}
	case loading:
		d.superviseUnseen(s.current)
	default:
		d.decideSeen()
		d.forget = d.mayRest()
	}
	return d.plan
}

// mayRest reports whether the job has finished, and nothing is left to do or to remember.
func (d *decision) mayRest() bool {
	s := d.in
	isFenced := s.now.Before(d.memory.fencedUntil)
	return d.standing.IsAtRest() && len(s.attempts) == 1 && !s.current.isSpent() && !isFenced
}

// forgetInTime remembers for a while that a deleted job has had an Assignment. A cache that is refilled from a lagging
// replica can show the job again, and it must not pass for a new one.
func (d *decision) forgetInTime() {
	s := d.in
	d.memory.forgetAt = cmp.Or(s.memory.forgetAt, s.now.Add(lateWriteLimit))
	d.forget = !d.memory.assigned || s.hasCome(d.memory.forgetAt)
	if !d.forget {
		d.wakeBy(d.memory.forgetAt)
	}
}

func (s *snapshot) assignments() []*workload.Assignment {
	assignments := make([]*workload.Assignment, len(s.attempts))
	for i, a := range s.attempts {
		assignments[i] = a.Assignment
	}
	return assignments
}

// decideSeen works out the job's standing, looks after its current attempt, and queues it if it has no run.
func (d *decision) decideSeen() {
	s := d.in
	d.memory = d.memory.about(s.request.metadata.UID)
	if quietUntil := s.request.metadata.CreationTimestamp.Add(recordingTime); s.isUnrecorded() && s.current == nil && s.stop == nil && !s.hasCome(quietUntil) {
		d.wakeBy(quietUntil)
		return
	}
	d.standing = &standing.Standing{UID: s.request.metadata.UID, Created: s.request.metadata.CreationTimestamp.Time, Kind: s.kind, Assignment: s.current.assignment()}
	if s.current == nil && s.hasEnded() {
		d.standing.ShownOutcome = cmp.Or(s.trace.outcome, workload.OutcomeFailed)
		d.standing.Requests = d.requests()
		return
	}
	obstacle := d.intake()
	if s.current != nil {
		d.supervise(obstacle)
	}
	switch {
	case s.current.isPlaced():
	case s.isEndedByProvider():
		d.standing.Stopped = assign.Waitf(standing.ReasonStopped, "%s", describeOrder(s.stop))
	case s.fault() == "" && !d.changes(s.current):
		d.await()
	}
	d.standing.Requests = d.requests()
}

// requests returns what the job's pods hold now or, if nothing, what they ask for.
func (d *decision) requests() corev1.ResourceList {
	podSets := d.in.request.podSets
	if job := d.wishes.Wait; job != nil {
		podSets = job.PodSets
	}
	for _, holding := range d.wishes.Hold {
		if holding.Job.ID == d.in.key.ID(d.standing.UID) {
			podSets = holding.Job.PodSets
		}
	}
	return totalRequests(podSets)
}

// changes reports whether the plan writes an attempt, which may be nil.
func (d *decision) changes(a *attempt) bool {
	return a != nil && slices.ContainsFunc(d.writes, func(written *workload.Assignment) bool {
		return ledger.CompareNames(written, a.Assignment) == 0
	})
}

// wakeBy asks for another decision at a time, if that is still to come.
func (d *decision) wakeBy(at time.Time) {
	if at.After(d.in.now) && (d.wakeAt.IsZero() || at.Before(d.wakeAt)) {
		d.wakeAt = at
	}
}

// hasCome is false for the zero time, which stands for never.
func (s *snapshot) hasCome(at time.Time) bool {
	return !at.IsZero() && !s.now.Before(at)
}

// supervise looks after the job's current attempt.
func (d *decision) supervise(queueObstacle *queue.Wait) {
	s, a := d.in, d.in.current
	if protocol.Started(a.Assignment) && !d.memory.admittedAt.IsZero() {
		d.startedAfter = new(s.now.Sub(d.memory.admittedAt))
		d.memory.admittedAt = time.Time{}
	}
	if a.isSpent() {
		d.memory.lastAttempt = a.Assignment
		d.retire(a)
		return
	}
	if d.abandon(a) {
		return
	}
	d.standing.Notice = cmp.Or(a.notice(), s.undeliveredNotice(), d.standing.Notice)
	if !protocol.Running(a.Assignment) || a.target == nil {
		return
	}

	d.memory.watch = d.memory.watch.after(a, s.now)
	r := run{snapshot: s, attempt: a, standing: d.standing, watch: d.memory.watch}
	if d.stopIf(r, providersRules) || d.stopIf(r, tenantsRules) {
		return
	}
	if s.hasCome(r.executionDeadline()) {
		// As in Kueue, the Workload is deactivated. The stop follows from that, so the job cannot be admitted again in between.
		d.deactivate = s.queues.workloads
	}
	if s.fault() == "" && a.holds() {
		d.carryChanges(queueObstacle)
	}
}

// superviseUnseen does what can be done while the job's workspace cannot be read, so that other
// tenants do not wait for it: quota comes back as pods stop, and preemptions and drains go ahead.
func (d *decision) superviseUnseen(a *attempt) {
	if a.holds() && protocol.Running(a.Assignment) && a.target != nil {
		d.stopIf(run{snapshot: d.in, attempt: a, standing: &standing.Standing{}}, providersRules)
	}
}

// isSpent reports whether an attempt will have no further run, and is not needed as the record of a result either.
func (a *attempt) isSpent() bool {
	deletedByProvider := a.DeletionTimestamp != nil && !a.ended()
	return protocol.Retired(a.Assignment) || !a.holds() && (a.leaving || deletedByProvider)
}

// notice says why the job's view may differ from what runs, or returns nil.
func (a *attempt) notice() *queue.Wait {
	switch {
	case !a.holds():
		return nil
	case a.target != nil && !a.target.Ready:
		remedy := fmt.Sprintf("To run it elsewhere, although it may still be running there, set the annotation %s.", workload.FailoverAfterAnnotation)
		if a.pin.By != "" {
			remedy = fmt.Sprintf("Its namespace is pinned there by %s, so it does not fail over.", a.pin.By)
		}
		return assign.Waitf("ClusterUnreachable", "Cluster %s is unreachable, so this status may be old. The job keeps its place and its quota. %s", a.Spec.Target, remedy)
	case a.Status.Message != "" && protocol.Started(a.Assignment):
		return assign.Waitf("ClusterError", "Cluster %s: %s", a.Spec.Target, a.Status.Message)
	default:
		return nil
	}
}

func (s *snapshot) undeliveredNotice() *queue.Wait {
	if s.undelivered == "" {
		return nil
	}
	return assign.Waitf(reasonChangeRefused, "The job's pods do not get a change: %s. Correct it in the workspace.", s.undelivered)
}

// carryChanges brings the allowed changes to a running job, and charges it for the pods that it really has.
func (d *decision) carryChanges(queueObstacle *queue.Wait) {
	s, a := d.in, d.in.current
	updated := a.DeepCopy()
	if q := d.standing.Queueing; q != nil && queueObstacle == nil {
		updated.Spec.Admission.Priority = q.Priority
	}
	if admission := updated.Spec.Admission; admission != nil && !admission.Backfilled {
		admission.RunSeconds = int32(d.runTime().Seconds())
	}
	s.chargeObserved(updated, a.clusterQueue)
	if objection := s.fill(updated, &a.target.Offer, s.schema); objection != "" {
		d.wakeBy(s.schema.Expires)
		// With no change to the job, the cluster's schema is only being negotiated again.
		if !s.request.isAcceptedBy(a.Assignment) {
			d.standing.Notice = assign.Waitf(reasonChangeRefused, "A change was not applied, and the job goes on as it was: %s %s.", a.Spec.Target, objection)
		}
	}
	if !protocol.SameSpec(updated.Spec, a.Spec) {
		d.writes = append(d.writes, updated)
	}
}

// retire has an attempt's job removed from its cluster, and then erases the Assignment.
func (d *decision) retire(a *attempt) {
	s := d.in
	// Until the tenant's job shows that it has ended, the Assignment is the only proof.
	isOnlyProof := a.ended() && s.isOwn(a) && !s.trace.ended
	// A deposed hub cannot know whether its successor's creation went unanswered.
	if !d.memory.sawSuccessor && protocol.SeemsLater(a.Spec.Term, s.options.Term) {
		d.memory.sawSuccessor = true
		d.memory.fencedUntil = s.now.Add(lateWriteLimit)
	}
	switch {
	case d.abandon(a):
	case !protocol.Retired(a.Assignment):
		d.writes = append(d.writes, protocol.OrderRemoval(a.Assignment))
	case a.holds() || isOnlyProof:
	case s.now.Before(d.memory.fencedUntil):
		d.wakeBy(d.memory.fencedUntil)
	case fleet.MayErase(a.Assignment, a.target):
		d.erase = append(d.erase, a.Assignment)
	}
}

// isOwn reports whether an attempt is of the job that now has the name.
func (s *snapshot) isOwn(a *attempt) bool {
	return s.request != nil && s.request.metadata.UID == a.Spec.Source.UID
}

// abandon gives up an attempt whose cluster is dead, gone, or silent for longer than the job's owner or
// queue will wait. It reports whether it did.
func (d *decision) abandon(a *attempt) bool {
	why := d.whyAbandon(a)
	if why == "" {
		return false
	}
	d.writes = append(d.writes, protocol.Abandon(a.Assignment, &workload.Stop{
		Reason:  standing.ReasonAbandoned,
		Message: fmt.Sprintf("Cluster %s %s. The attempt there was abandoned, and may still be running.", a.Spec.Target, why),
		Time:    metav1.NewTime(d.in.now),
	}))
	return true
}

func (d *decision) whyAbandon(a *attempt) string {
	switch {
	case !a.holds():
		return ""
	case a.targetIsGone:
		return "was removed by force"
	case a.target == nil:
		return ""
	case a.target.Dead:
		return "was declared dead"
	}
	patience, failsOver := d.in.failoverAfter(a)
	if a.target.Ready || !failsOver || a.pin.By != "" {
		return ""
	}
	if left := patience - a.target.Silence; left > 0 {
		d.wakeBy(d.in.now.Add(max(left, time.Second)))
		return ""
	}
	return fmt.Sprintf("has been silent for longer than %s %s", workload.FailoverAfterAnnotation, patience)
}

// failoverAfter returns the job's own setting or, failing that, its ClusterQueue's.
func (s *snapshot) failoverAfter(a *attempt) (time.Duration, bool) {
	var written []string
	if s.isOwn(a) {
		written = append(written, s.request.metadata.Annotations[workload.FailoverAfterAnnotation])
	}
	if a.clusterQueue != nil {
		written = append(written, a.clusterQueue.FailoverAfter)
	}
	for _, text := range written {
		if patience, isSet := settings.Duration(text); isSet {
			return patience, true
		}
	}
	return 0, false
}
