package job

import (
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/protocol"
	"github.com/jobferry/jobferry/pkg/kinds"
	"github.com/jobferry/jobferry/pkg/sync/internal/assignment"
	"github.com/jobferry/jobferry/pkg/sync/internal/cluster"
)

// How long the cluster may fail to create a job's children before that counts as a refusal. A new
// namespace fails briefly for want of its ServiceAccount, and a job that has been running is worth
// more patience.
const (
	blockedAtStart = 10 * time.Second
	blockedLater   = 5 * time.Minute
)

// keepRunning brings a job whose start is recorded up to the Assignment's generation, which unsuspends it.
func (d *decision) keepRunning() {
	s := d.in
	d.status.Phase = workload.PhaseRunning
	d.memory.haltedAt = time.Time{}
	switch {
	case s.obstacle != nil && kinds.Suspended(s.job):
		d.obstructed(s.obstacle)
	case s.obstacle != nil:
		d.status.Message = protocol.Shorten("the job runs on without its latest change: " + s.obstacle.Message)
		d.checkChildren()
	case s.isBehind() && !s.done.has(resume):
		d.update()
	default:
		d.checkChildren()
	}
}

func (d *decision) update() {
	s := d.in
	job := s.job.DeepCopy()
	rescheduled := applyChanges(s.kind, job, s.manifest.DeepCopy())
	needsReset := rescheduled && kinds.Suspended(s.job) && !s.done.has(reset)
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
	kinds.SetSuspended(job, suspended)
	assignment.Follow(job, max(d.in.assignment.Generation, assignment.FollowedGeneration(job)))
	return job
}

// checkChildren refuses the run if the cluster keeps failing to create pods or children that the job lacks.
func (d *decision) checkChildren() {
	blocked := d.in.notes.blocked
	if blocked.message == "" {
		return
	}
	patience := blockedAtStart
	if d.status.PodsReadyRun == d.status.StartedRun {
		patience = blockedLater
	}
	if left := patience - d.in.now.Sub(blocked.since); left > 0 {
		d.wakeIn = left
		return
	}
	unfinished := countUnfinished(d.in.cachedPods)
	for podSet, needed := range d.status.NeededPods {
		if unfinished[podSet] < needed {
			d.obstructed(cluster.Refusef("%s", blocked.message))
			return
		}
	}
	d.unblocked = true
}
