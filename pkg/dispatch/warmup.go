package dispatch

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	ctrl "sigs.k8s.io/controller-runtime"
)

const (
	// listingLimit keeps a shard that is down from stalling the others.
	listingLimit = 10 * time.Second
	// intakeLimit keeps a stream of new jobs from doing so.
	intakeLimit = 20 * time.Second
)

// warmUp waits until the engine knows every waiting job. Otherwise a new leader would give free quota
// to whichever job it happened to read first.
func (d *dispatcher) warmUp(ctx context.Context) {
	waitFor := func(what string, limit time.Duration, done func() bool) {
		err := wait.PollUntilContextTimeout(ctx, 50*time.Millisecond, limit, false, func(context.Context) (bool, error) { return done(), nil })
		if err != nil && ctx.Err() == nil {
			ctrl.LoggerFrom(ctx).Info("Going on without waiting longer", "for", what, "after", limit)
		}
	}
	waitFor("every shard to list its tenants' objects", listingLimit, func() bool {
		return d.tenants.Listed(append(publishedResources(), claimedResources()...)...)
	})
	// A job that was read before the last list came is waiting to be tried again, and Idle does not count it.
	for _, key := range d.cachedJobs() {
		if _, standing := d.records.find(key); standing == nil {
			d.jobs.Add(key)
		}
	}
	waitFor("every job to be read", intakeLimit, d.jobs.Idle)
}
