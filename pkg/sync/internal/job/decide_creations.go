package job

import (
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/jobferry/jobferry/internal/protocol"
	"github.com/jobferry/jobferry/pkg/kinds"
	"github.com/jobferry/jobferry/pkg/sync/internal/cluster"
)

// A controller's warnings prove nothing: it can race its own cache, a webhook may only be asking it to wait, and
// events are dropped and repeated late. So when a job lacks pods, the syncer itself tries to create what is due,
// in a dry run. It gives the run up only if the cluster denies that now, and has denied it each time for long enough.

const (
	// firstLook is how long a job may lack pods, and gain none, before the syncer looks into it.
	firstLook   = 5 * time.Second
	rarestLooks = 2 * time.Minute

	// A new namespace denies pods briefly for want of its ServiceAccount. A run that has been whole is worth more
	// patience, and so is a cluster that reports a fault of its own.
	shortPatience = 10 * time.Second
	longPatience  = 5 * time.Minute
)

// shortage is a time in which a job lacks pods, and none has come or gone.
type shortage struct {
	pods, unfinished int
	since, nextLook  time.Time
	// deniedSince is zero unless each dry run since then was denied. denial is what the latest said.
	deniedSince time.Time
	denial      string
}

// denial is a cluster's answer to a dry run. It is zero if that succeeded, or if nothing was due.
type denial struct {
	message string
	// isFault is true if the cluster could not judge, as when a webhook is down.
	isFault bool
}

func (d *decision) checkCreations() {
	s, known := d.in, &d.memory.shortage
	if !lacksPods(d.status.NeededPods, s.cachedPods) {
		*known = shortage{}
		d.noteNothingIsDue()
		return
	}
	pods, unfinished := len(s.cachedPods), len(unfinishedOf(s.cachedPods))
	if known.since.IsZero() || known.pods != pods || known.unfinished != unfinished {
		*known = shortage{pods: pods, unfinished: unfinished, since: s.now, nextLook: s.now.Add(firstLook)}
	}
	// For a job with no children, the cache can spare the live reads.
	nothingIsDue := s.kind.Child() == nil && s.kind.Due(s.job, nil, s.cachedPods) == nil
	switch {
	case s.now.Before(known.nextLook):
		d.awaitNextLook()
	case nothingIsDue:
		d.checkDue(nil)
	case !s.done.has(readRemains):
		d.step = readRemains
	default:
		d.checkDue(s.kind.Due(s.job, s.children, s.livePods))
	}
}

// checkDue has what is due tried in a dry run, and then judges the answer.
func (d *decision) checkDue(due []kinds.Creation) {
	switch {
	case len(due) == 0:
		d.noteNothingIsDue()
		d.judge(denial{})
	case !d.in.done.has(tryDue):
		d.step = tryDue
		d.due = due
	default:
		d.judge(d.in.denial)
	}
}

func lacksPods(needed map[string]int32, pods []corev1.Pod) bool {
	unfinished := countUnfinished(pods)
	for podSet, count := range needed {
		if unfinished[podSet] < count {
			return true
		}
	}
	return false
}

// judge takes in the latest dry run.
func (d *decision) judge(latest denial) {
	now, known := d.in.now, &d.memory.shortage
	known.denial = latest.message
	if latest.message == "" {
		known.deniedSince = time.Time{}
		known.nextLook = now.Add(min(now.Sub(known.since), rarestLooks))
		d.awaitNextLook()
		return
	}
	if known.deniedSince.IsZero() {
		known.deniedSince = now
	}
	patience := shortPatience
	if latest.isFault || d.status.PodsReadyRun == d.status.StartedRun {
		patience = longPatience
	}
	if now.Sub(known.deniedSince) >= patience {
		d.obstructed(cluster.Refusef("%s", latest.message))
		return
	}
	known.nextLook = now.Add(firstLook)
	d.awaitNextLook()
}

func (d *decision) awaitNextLook() {
	known := d.memory.shortage
	d.wakeWithin(known.nextLook.Sub(d.in.now))
	if known.denial != "" {
		d.status.Message = protocol.Shorten("the job lacks pods: " + known.denial)
	}
}
