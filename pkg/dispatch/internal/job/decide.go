package job

import (
	"slices"
	"time"

	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/fleet"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/ledger"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/scheduler"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/standing"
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
	// isGone withdraws the standing, and forget drops all that is known of the job.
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
	switch s.sight {
	case gone:
		d.isGone = true
		d.forget = len(s.attempts) == 0
	case loading:
		d.superviseUnseen(s.current)
	default:
		d.decideSeen()
	}
	return d.plan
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
	d.standing = &standing.Standing{UID: s.request.metadata.UID, Assignment: s.current.assignment()}
	if s.current == nil && s.hasEnded() {
		return
	}
	obstacle := d.intake()
	if s.current != nil {
		d.supervise(obstacle)
	}
	if d.standing.Invalid == "" && !s.current.isPlaced() && !d.changes(s.current) {
		d.await()
	}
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
