package dispatch

import (
	"context"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"
	ctrl "sigs.k8s.io/controller-runtime"

	"github.com/jobferry/jobferry/pkg/dispatch/internal/tenant"
)

const (
	// listingPatience keeps a shard that is down from stalling the others, and listingLimit one whose lists never end.
	listingPatience = 10 * time.Second
	listingLimit    = 5 * time.Minute
	// intakePatience keeps a stream of new jobs, or a job that cannot be read, from doing so.
	intakePatience = 20 * time.Second
)

// stage is something that a new leader waits for.
type stage struct {
	name   string
	isDone func() bool
	// isAdvancing is asked whenever the patience has run out, and renews it. A large backlog takes minutes.
	isAdvancing func() bool
	patience    time.Duration
}

// warmUp waits until the scheduler knows every waiting job. Otherwise a new leader would give free quota
// to whichever job it happened to read first.
func (l *leader) warmUp(ctx context.Context) {
	l.listing().await(ctx)
	// The last list may still be waking the jobs that waited for it, and an idle queue would not show those.
	unread := l.unreadJobs()
	l.jobs.Queue.Add(unread...)
	l.intake(unread).await(ctx)
}

func (l *leader) listing() stage {
	tenants, began := l.options.Tenants, time.Now()
	resources := func() []schema.GroupVersionResource {
		return append(tenant.Published(l.catalog.Resources()...), tenant.Claimed()...)
	}
	return stage{
		name:        "every shard to list its tenants' objects",
		isDone:      func() bool { return tenants.Listed(resources()...) },
		isAdvancing: func() bool { return tenants.IsListing(resources()...) && time.Since(began) < listingLimit },
		patience:    listingPatience,
	}
}

// intake advances only by the jobs that are unread now, so that it ends however many more arrive.
func (h *hub) intake(unread []tenant.JobKey) stage {
	isAdvancing := func() bool {
		before := len(unread)
		unread = slices.DeleteFunc(unread, h.standings.Has)
		return 0 < len(unread) && len(unread) < before
	}
	return stage{name: "every job to be read", isDone: h.jobs.Queue.Idle, isAdvancing: isAdvancing, patience: intakePatience}
}

func (s stage) await(ctx context.Context) {
	began := time.Now()
	isDone := func(context.Context) (bool, error) { return s.isDone(), nil }
	for wait.PollUntilContextTimeout(ctx, 50*time.Millisecond, s.patience, false, isDone) != nil && ctx.Err() == nil {
		waited := time.Since(began).Round(time.Second)
		if !s.isAdvancing() {
			ctrl.LoggerFrom(ctx).Info("Going on without waiting longer", "for", s.name, "after", waited)
			return
		}
		ctrl.LoggerFrom(ctx).Info("Still waiting", "for", s.name, "after", waited)
	}
}
