// Package controller holds what the hub's and the syncer's controllers are built from: work queues,
// a record of what each reconcile has read, and locks.
package controller

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/util/workqueue"
	ctrl "sigs.k8s.io/controller-runtime"
	crcontroller "sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/metrics"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

const (
	// reconcileTimeout keeps a request that hangs from holding a worker for ever.
	reconcileTimeout = time.Minute
	minRetry         = 10 * time.Millisecond
	maxRetry         = 15 * time.Second
)

var failures = promauto.With(metrics.Registry).NewCounterVec(prometheus.CounterOpts{
	Name: "jobferry_reconcile_errors_total",
	Help: "Passes that failed and are tried again, conflicts aside.",
}, []string{"controller"})

// ReportFailure logs and counts a failed pass of a controller that polls, as a Queue does for the others.
func ReportFailure(ctx context.Context, name string, err error) {
	failures.WithLabelValues(name).Inc()
	ctrl.LoggerFrom(ctx).Error(err, "Reconciler error")
}

// Options describe a controller.
type Options[K comparable] struct {
	// Name labels the controller's logs and metrics.
	Name      string
	Workers   int
	Reconcile func(context.Context, K) error
	// Group, if set, makes groups of keys take turns, so that a long backlog in one delays no other.
	Group func(K) string
	// Pool, if set beside Group, gives each pool of keys that many Workers of its own, so that one whose requests
	// hang delays no other. It must not use the Queue.
	Pool func(K) string
	// Driver, if set, does the reconciling in place of Run.
	Driver Driver
}

// Driver lets a test choose when each reconcile runs.
type Driver interface {
	// Enqueue asks for a reconcile of a key after a delay.
	Enqueue(controller string, key any, delay time.Duration, reconcile func(context.Context) error)
}

// Queue feeds a controller of controller-runtime's. It adds what that lacks: it accepts keys before the
// controller runs, is fair between tenants, and does not count a conflict as a failure.
type Queue[K comparable] struct {
	options   Options[K]
	keys      workqueue.TypedRateLimitingInterface[K]
	conflicts workqueue.TypedRateLimiter[K]
	busy      atomic.Int32
}

// New returns a queue that accepts keys at once, and works on them when it is run.
func New[K comparable](options Options[K]) *Queue[K] {
	q := &Queue[K]{options: options}
	if options.Driver != nil {
		return q
	}
	// The series starts at zero, so that its first rise shows.
	failures.WithLabelValues(options.Name)
	delaying := workqueue.NewTypedDelayingQueueWithConfig(workqueue.TypedDelayingQueueConfig[K]{Name: options.Name, Queue: newWorkQueue(options)})
	q.keys = workqueue.NewTypedRateLimitingQueueWithConfig(newBackoff[K](), workqueue.TypedRateLimitingQueueConfig[K]{DelayingQueue: delaying})
	q.conflicts = newBackoff[K]()
	return q
}

func newWorkQueue[K comparable](options Options[K]) workqueue.TypedInterface[K] {
	inOrder := func(order workqueue.Queue[K]) workqueue.TypedInterface[K] {
		return workqueue.NewTypedWithConfig(workqueue.TypedQueueConfig[K]{Name: options.Name, Queue: order})
	}
	switch {
	case options.Pool != nil:
		pools := newPools(options)
		return pooledQueue[K]{inOrder(pools), pools}
	case options.Group != nil:
		return inOrder(newRoundRobin(options.Group))
	default:
		return inOrder(workqueue.DefaultQueue[K]())
	}
}

func newBackoff[K comparable]() workqueue.TypedRateLimiter[K] {
	return workqueue.NewTypedItemExponentialFailureRateLimiter[K](minRetry, maxRetry)
}

// Add asks for a reconcile of each key.
func (q *Queue[K]) Add(keys ...K) {
	for _, key := range keys {
		q.AddAfter(key, 0)
	}
}

// AddAfter asks for a reconcile after a delay. Of several delays for one key, only the shortest counts.
func (q *Queue[K]) AddAfter(key K, delay time.Duration) {
	if driver := q.options.Driver; driver != nil {
		driver.Enqueue(q.options.Name, key, delay, func(ctx context.Context) error { return q.options.Reconcile(ctx, key) })
		return
	}
	q.keys.AddAfter(key, delay)
}

// Idle reports whether no key is due or being worked on.
func (q *Queue[K]) Idle() bool {
	return q.keys.Len() == 0 && q.busy.Load() == 0
}

// Run works until the context ends. A panic fails only its own key, so one malformed object stops no other.
func (q *Queue[K]) Run(ctx context.Context) {
	log := ctrl.LoggerFrom(ctx).WithValues("controller", q.options.Name)
	workers := q.options.Workers
	if q.options.Pool != nil {
		workers *= fullPools
	}
	c, err := crcontroller.NewTypedUnmanaged(q.options.Name, crcontroller.TypedOptions[K]{
		Reconciler:              reconcile.TypedFunc[K](q.reconcile),
		MaxConcurrentReconciles: workers,
		ReconciliationTimeout:   reconcileTimeout,
		SkipNameValidation:      new(true),
		NewQueue:                func(string, workqueue.TypedRateLimiter[K]) workqueue.TypedRateLimitingInterface[K] { return q.keys },
		LogConstructor: func(key *K) logr.Logger {
			if key == nil {
				return log.V(1)
			}
			return log.WithValues("key", fmt.Sprint(*key))
		},
	})
	if err == nil {
		err = c.Start(ctx)
	}
	if err != nil {
		log.Error(err, "Cannot run a controller")
	}
}

func (q *Queue[K]) reconcile(ctx context.Context, key K) (reconcile.Result, error) {
	q.busy.Add(1)
	defer q.busy.Add(-1)
	if q.keys.ShuttingDown() {
		return reconcile.Result{}, nil
	}
	// It stays true through a panic, which controller-runtime recovers from.
	failed := true
	defer func() {
		if failed {
			failures.WithLabelValues(q.options.Name).Inc()
		}
	}()
	err := q.options.Reconcile(ctx, key)
	failed = false
	switch {
	case err == nil || errors.Is(ctx.Err(), context.Canceled):
		q.conflicts.Forget(key)
		return reconcile.Result{}, nil
	case apierrors.IsConflict(err):
		ctrl.LoggerFrom(ctx).V(2).Info("Retrying after a conflict", "error", err)
		return reconcile.Result{RequeueAfter: q.conflicts.When(key)}, nil
	default:
		failed = true
		return reconcile.Result{}, err
	}
}
