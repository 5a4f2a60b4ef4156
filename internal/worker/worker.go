// Package worker runs a reconcile function over a work queue that is fair between tenants.
package worker

import (
	"context"
	"fmt"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/util/workqueue"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/metrics"
)

const (
	// passTimeout keeps a request that hangs from holding a worker for ever.
	passTimeout = time.Minute
	minRetry    = 10 * time.Millisecond
	maxRetry    = 15 * time.Second
)

var failures = promauto.With(metrics.Registry).NewCounterVec(prometheus.CounterOpts{
	Name: "jobferry_reconcile_errors_total",
	Help: "Passes that failed and are tried again, conflicts aside.",
}, []string{"controller"})

// Pool reconciles keys, each by one worker at a time, and retries failures with backoff.
type Pool[K comparable] struct {
	options Options[K]
	queue   workqueue.TypedRateLimitingInterface[K]
	busy    atomic.Int32

	mu sync.Mutex
	// deadlines holds the requests of AddWithin that no pass has met yet.
	deadlines map[K]*time.Timer
}

// Options describe a Pool.
type Options[K comparable] struct {
	// Name labels the pool's logs and work queue metrics.
	Name      string
	Workers   int
	Reconcile func(context.Context, K) error
	// Group, if set, makes groups of keys take turns, so that a long backlog in one delays no other.
	Group func(K) string
}

// New returns a pool that accepts keys at once, and works on them when it is run.
func New[K comparable](options Options[K]) *Pool[K] {
	// The series starts at zero, so that its first rise shows.
	failures.WithLabelValues(options.Name)
	config := workqueue.TypedQueueConfig[K]{Name: options.Name}
	if options.Group != nil {
		config.Queue = newRoundRobin(options.Group)
	}
	return &Pool[K]{options: options, deadlines: map[K]*time.Timer{}, queue: workqueue.NewTypedRateLimitingQueueWithConfig(
		workqueue.NewTypedItemExponentialFailureRateLimiter[K](minRetry, maxRetry),
		workqueue.TypedRateLimitingQueueConfig[K]{DelayingQueue: workqueue.NewTypedDelayingQueueWithConfig(
			workqueue.TypedDelayingQueueConfig[K]{Name: options.Name, Queue: workqueue.NewTypedWithConfig(config)},
		)},
	)}
}

// Add asks for a pass over each key.
func (p *Pool[K]) Add(keys ...K) {
	for _, key := range keys {
		p.queue.Add(key)
	}
}

// AddAfter asks for a pass after a delay. Of several delays for one key, only the shortest counts.
func (p *Pool[K]) AddAfter(key K, delay time.Duration) {
	p.queue.AddAfter(key, delay)
}

// AddWithin is AddAfter, except that any pass which begins sooner will do.
func (p *Pool[K]) AddWithin(key K, delay time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.deadlines[key] == nil {
		p.deadlines[key] = time.AfterFunc(delay, func() { p.queue.Add(key) })
	}
}

func (p *Pool[K]) meetDeadline(key K) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if deadline := p.deadlines[key]; deadline != nil {
		deadline.Stop()
		delete(p.deadlines, key)
	}
}

// Idle reports whether no key is due or being worked on.
func (p *Pool[K]) Idle() bool {
	return p.queue.Len() == 0 && p.busy.Load() == 0
}

// Run works until the context ends.
func (p *Pool[K]) Run(ctx context.Context) {
	context.AfterFunc(ctx, p.queue.ShutDown)
	var workers sync.WaitGroup
	for range p.options.Workers {
		workers.Go(func() {
			for {
				key, shutdown := p.queue.Get()
				if shutdown || ctx.Err() != nil {
					return
				}
				p.process(ctx, key)
			}
		})
	}
	workers.Wait()
}

func (p *Pool[K]) process(ctx context.Context, key K) {
	p.busy.Add(1)
	defer p.busy.Add(-1)
	defer p.queue.Done(key)
	p.meetDeadline(key)

	log := ctrl.LoggerFrom(ctx).WithValues("controller", p.options.Name, "key", fmt.Sprint(key))
	switch err := p.reconcile(ctrl.LoggerInto(ctx, log), key); {
	case err == nil || ctx.Err() != nil:
		p.queue.Forget(key)
	case apierrors.IsConflict(err):
		log.V(2).Info("Retrying after a conflict", "error", err)
		p.queue.AddRateLimited(key)
	default:
		log.Error(err, "Retrying after an error")
		failures.WithLabelValues(p.options.Name).Inc()
		p.queue.AddRateLimited(key)
	}
}

// reconcile turns a panic into an error, so that one malformed object fails alone.
func (p *Pool[K]) reconcile(ctx context.Context, key K) (err error) {
	ctx, cancel := context.WithTimeout(ctx, passTimeout)
	defer cancel()
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("panic: %v\n%s", cause, debug.Stack())
		}
	}()
	return p.options.Reconcile(ctx, key)
}
