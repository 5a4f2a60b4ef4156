package dispatch

import (
	"context"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/jobferry/jobferry/pkg/dispatch/internal/mirror"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/tenant"
	"github.com/jobferry/jobferry/pkg/kcp"
)

// Jobs that have ended can far outnumber the others, and the engine need not know of them. So a new leader reads them
// only once it is dispatching.

const (
	// batchSize is how many of them may be ahead of a job that is to start.
	batchSize = 50
	// batchPatience keeps a job controller that is never idle from putting them off for ever.
	batchPatience = 100 * time.Millisecond
)

// catchUp returns once the jobs that have ended are read. It asks for a batch whenever the job controller is idle.
func (l *leader) catchUp(ctx context.Context) {
	isIdle := func(context.Context) (bool, error) { return l.jobs.Queue.Idle(), nil }
	l.StartOnEnded(func() bool {
		_ = wait.PollUntilContextTimeout(ctx, 5*time.Millisecond, batchPatience, false, isIdle)
		return ctx.Err() == nil
	})
	// A job that has only just come is not waited for.
	unread := slices.DeleteFunc(l.jobsWithoutStanding(), func(key tenant.JobKey) bool { return !l.seemsEnded(key) })
	if len(unread) > 0 {
		l.intake(unread).await(ctx)
	}
}

// StartOnEnded asks for the reconciles that StartOnCached has left out. It pauses after each batch, and stops if that
// returns false.
func (h *hub) StartOnEnded(pause func() bool) {
	// A job that seemed to have ended then may not seem so now.
	for batch := range slices.Chunk(h.jobsWithoutStanding(), batchSize) {
		h.jobs.Queue.Add(batch...)
		if !pause() {
			return
		}
	}
	for _, key := range h.orphanedWorkloads().Find() {
		h.orphans.AddAfter(key, mirror.CollectorsTurn)
	}
}

// jobsWithoutStanding returns, in order, those that are cached, and those that are gone and have left a Finished Assignment.
func (h *hub) jobsWithoutStanding() []tenant.JobKey {
	jobs := h.cachedJobs(kcp.Key{})
	for _, source := range h.ledger.FinishedJobs() {
		jobs = append(jobs, tenant.JobKey(source))
	}
	slices.SortFunc(jobs, func(a, b tenant.JobKey) int { return tenant.CompareSources(a.Source(), b.Source()) })
	return slices.DeleteFunc(slices.Compact(jobs), h.standings.Has)
}

func (h *hub) seemsEnded(key tenant.JobKey) bool {
	return h.Tenants.SeemsEnded(h.catalog.Get(nil, key.Resource).Kind.Resource(), key.Key)
}
