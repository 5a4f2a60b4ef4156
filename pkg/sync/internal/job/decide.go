package job

import (
	"cmp"
	"encoding/json"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/protocol"
	"github.com/jobferry/jobferry/internal/tree"
	"github.com/jobferry/jobferry/pkg/kinds"
	"github.com/jobferry/jobferry/pkg/sync/internal/assignment"
	"github.com/jobferry/jobferry/pkg/sync/internal/cluster"
)

// step is one request, or a few that belong together.
type step uint32

const (
	// nothing ends the reconcile, by reporting the status.
	nothing step = 0

	awaitTerm step = 1 << iota
	provide
	create
	tryChildren
	handOver
	recordStart
	readChildren
	reset
	resume
	suspend
	deleteJob
	readRemains
	tryDue
	deleteRemains
	deleteStrays
	// fail ends the reconcile with the plan's error.
	fail
)

// steps is a set of steps.
type steps step

func (done steps) has(s step) bool { return step(done)&s != 0 }

// plan is the next step, and what follows from the snapshot so far.
type plan struct {
	step step
	// job is what create, resume and suspend write.
	job      *unstructured.Unstructured
	resets   []kinds.Reset
	due      []kinds.Creation
	handover *kinds.Handover
	err      error

	status workload.AssignmentStatus
	memory memory
	// wakeIn is zero if a watch will report what the job waits for.
	wakeIn time.Duration
}

// decision builds a plan from a snapshot, which it does not change.
type decision struct {
	in *snapshot
	plan
}

func decide(s *snapshot) plan {
	d := &decision{in: s, plan: plan{status: s.status, memory: s.memory}}
	switch {
	case s.status.Phase == workload.PhaseRemoved:
		d.removeLateJob()
	case protocol.Retired(s.assignment):
		d.remove()
	default:
		d.follow()
	}
	if d.step == nothing && len(s.notes.strays) > 0 && !s.done.has(deleteStrays) {
		d.step = deleteStrays
	}
	return d.plan
}

// follow makes the job do what the Assignment says.
func (d *decision) follow() {
	if err := d.observe(); err != nil {
		d.failWith(err)
		return
	}
	spec := &d.in.assignment.Spec
	refused := d.status.Refusal != nil && d.status.Refusal.Run == spec.Run
	switch {
	case d.status.Outcome != "" || spec.State != workload.StateRunning || refused:
		d.stop()
	case d.status.StartedRun < spec.Run:
		d.start()
	default:
		d.keepRunning()
	}
}

func (d *decision) failWith(err error) {
	d.step = fail
	d.err = err
}

// obstructed waits for an obstacle that will pass, and refuses the run for one that will not.
func (d *decision) obstructed(obstacle *cluster.Obstacle) {
	message := protocol.Shorten(obstacle.Message)
	if obstacle.Refusal {
		d.status.Refusal = &workload.Refusal{Run: d.in.assignment.Spec.Run, Message: message, DiscardedFields: obstacle.Discarded}
		d.stop()
		return
	}
	if d.memory.waitingSince.IsZero() {
		d.memory.waitingSince = d.in.now
	}
	d.status.Message = message
	d.wakeIn = cluster.RecheckAfter(d.in.now.Sub(d.memory.waitingSince))
}

// observe copies into the status what the job's own says.
func (d *decision) observe() error {
	job := d.in.job
	if d.status.UID == "" || !d.in.jobIsNews {
		return nil
	}
	if latest := cmp.Or(job, d.in.lastVersion); latest != nil {
		if err := d.observeProgress(latest); err != nil {
			return err
		}
	}
	deleted := job == nil || job.GetDeletionTimestamp() != nil
	if deleted && d.status.Outcome == "" {
		d.status.Outcome = workload.OutcomeLost
	}
	return nil
}

func (d *decision) observeProgress(job *unstructured.Unstructured) error {
	progress, err := d.in.kind.Progress(job)
	if err != nil {
		return err
	}
	// Neither a cache that lags, such as a deposed syncer's, nor an operator may take back a result that has been reported.
	if d.status.Outcome != "" && progress.Outcome != d.status.Outcome {
		return nil
	}
	if progress.Problem != "" {
		d.status.Message = protocol.Shorten(progress.Problem)
	}
	if d.in.admitted != nil {
		// The job on the cluster could be shrunk to give quota back, and then grown again.
		admitted, _ := d.in.kind.Progress(d.in.admitted)
		progress.NeededPods = admitted.NeededPods
	}
	// Once the job has ended, only live reads lower what it needs.
	running := !d.in.kind.Suspended(job) && d.status.Outcome == ""
	d.status.Outcome = cmp.Or(d.status.Outcome, progress.Outcome)
	if running {
		d.observePods(progress)
	}
	if !running || progress.Outcome != "" {
		d.status.PendingPod = nil
		d.status.PodsUnreadySince = nil
	}
	// A job that has yet to follow the Assignment may be about to grow.
	if running && !d.in.isBehind() {
		unfinished := countUnfinished(d.in.cachedPods)
		for podSet, needed := range progress.NeededPods {
			progress.NeededPods[podSet] = max(needed, unfinished[podSet])
		}
		d.status.NeededPods = progress.NeededPods
	}
	if status := tree.Object(job.Object, "status"); len(status) > 0 {
		// What was decoded from JSON encodes.
		encoded, _ := json.Marshal(status)
		d.status.ObjectStatus = &runtime.RawExtension{Raw: encoded}
	}
	return nil
}

// keepRunning brings a job whose start is recorded up to the Assignment's generation, which unsuspends it.
func (d *decision) keepRunning() {
	s := d.in
	d.status.Phase = workload.PhaseRunning
	d.memory.haltedAt = time.Time{}
	d.memory.endingSince = time.Time{}
	// A job that has yet to follow its Assignment is judged as it will be.
	if !s.isBehind() && d.stopIfDeparted(s.job) {
		return
	}
	switch {
	case s.obstacle != nil && s.kind.Suspended(s.job):
		d.obstructed(s.obstacle)
	case s.obstacle != nil:
		d.status.Message = protocol.Shorten("the job runs on without its latest change: " + s.obstacle.Message)
		d.checkCreations()
	case s.isBehind() && !s.done.has(resume):
		d.update()
	case s.kind.Suspended(s.job):
		d.status.Refusal = &workload.Refusal{Run: s.assignment.Spec.Run, Reason: workload.RefusalSuspended, Message: "someone has suspended the job on the cluster"}
		d.stop()
	default:
		d.status.Message = cmp.Or(d.status.Message, protocol.Shorten(s.undelivered))
		d.checkCreations()
	}
}

func (d *decision) update() {
	s := d.in
	job := s.job.DeepCopy()
	rescheduled := applyChanges(s.kind, job, s.manifest.DeepCopy())
	if d.stopIfDeparted(job) {
		return
	}
	mayHaveRun := s.assignment.Spec.Run > 1
	needsReset := (rescheduled || mayHaveRun) && s.kind.Suspended(s.job) && !s.done.has(reset)
	switch {
	case needsReset && !s.done.has(readChildren):
		d.step = readChildren
	case needsReset:
		d.step = reset
		d.resets = s.kind.Resets(s.job, s.children)
	default:
		d.step = resume
		d.job = d.following(job, false)
	}
}

// following marks a copy of the job as having followed the Assignment.
func (d *decision) following(job *unstructured.Unstructured, suspended bool) *unstructured.Unstructured {
	d.in.kind.SetSuspended(job, suspended)
	assignment.Follow(job, max(d.in.assignment.Generation, assignment.FollowedGeneration(job)))
	return job
}
