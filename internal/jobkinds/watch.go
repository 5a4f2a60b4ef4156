// Package jobkinds follows the JobKinds of a compute workspace, for the hub and for the syncers.
package jobkinds

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/controller"
	"github.com/jobferry/jobferry/pkg/kinds"
)

// Described is a JobKind and what it compiles to. It is never changed.
type Described struct {
	*workload.JobKind
	// Compiled is nil if there are errors.
	Compiled *kinds.Declared
	Errors   field.ErrorList
}

// Describe compiles a JobKind.
func Describe(object *workload.JobKind) *Described {
	compiled, errs := kinds.Declare(object)
	return &Described{object, compiled, errs}
}

// Watch caches the JobKinds. A manager's cache would never fill, and so stop its whole program, while that has the
// rights of an earlier release. This one then holds none, and goes on trying.
type Watch struct {
	informer cache.SharedInformer
	handler  cache.ResourceEventHandlerRegistration

	mu          sync.Mutex
	isDenied    bool
	byName      map[string]*Described
	subscribers []func(name string, current *Described)
}

// NewWatch makes no request.
func NewWatch(compute *rest.Config, scheme *runtime.Scheme) (*Watch, error) {
	mapper := meta.NewDefaultRESTMapper(nil)
	mapper.Add(workload.GroupVersion.WithKind("JobKind"), meta.RESTScopeRoot)
	c, err := client.NewWithWatch(compute, client.Options{Scheme: scheme, Mapper: mapper})
	if err != nil {
		return nil, err
	}
	w := &Watch{byName: map[string]*Described{}}
	w.informer = cache.NewSharedInformer(&cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			list := &workload.JobKindList{}
			return list, c.List(ctx, list, &client.ListOptions{Raw: &options})
		},
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			return c.Watch(ctx, &workload.JobKindList{}, &client.ListOptions{Raw: &options})
		},
	}, &workload.JobKind{}, 0)
	if err := w.informer.SetWatchErrorHandlerWithContext(w.failed); err != nil {
		return nil, err
	}
	w.handler, err = w.informer.AddEventHandler(controller.ChangeHandler(w.changed))
	return w, err
}

// NeedLeaderElection implements manager.LeaderElectionRunnable.
func (*Watch) NeedLeaderElection() bool { return false }

// Start implements manager.Runnable.
func (w *Watch) Start(ctx context.Context) error {
	w.informer.RunWithContext(ctx)
	return nil
}

func (w *Watch) failed(ctx context.Context, reflector *cache.Reflector, err error) {
	if !apierrors.IsForbidden(err) && !apierrors.IsNotFound(err) {
		cache.DefaultWatchErrorHandler(ctx, reflector, err)
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.isDenied {
		ctrl.LoggerFrom(ctx).Info("Cannot read the JobKinds. After an upgrade, `kubectl kcp workload init` gives the hub that right, and `sync` a syncer", "error", err)
	}
	w.isDenied = true
}

func (w *Watch) changed(old, current *workload.JobKind) {
	w.mu.Lock()
	defer w.mu.Unlock()
	name := cmp.Or(current, old).Name
	switch known := w.byName[name]; {
	case current == nil:
		delete(w.byName, name)
	case known != nil && known.UID == current.UID && known.Generation == current.Generation:
		w.byName[name] = &Described{current, known.Compiled, known.Errors}
	default:
		w.byName[name] = Describe(current)
	}
	for _, notify := range w.subscribers {
		notify(name, w.byName[name])
	}
}

// AwaitListing returns once the JobKinds have been listed, or kcp has denied that.
func (w *Watch) AwaitListing(ctx context.Context) error {
	return wait.PollUntilContextCancel(ctx, 20*time.Millisecond, true, func(context.Context) (bool, error) {
		isListed := w.handler.HasSynced()
		w.mu.Lock()
		defer w.mu.Unlock()
		return isListed || w.isDenied, nil
	})
}

// Subscribe calls notify for each JobKind that is known, and for every later change, with nil for a deletion.
// Notify must not block, or use the Watch.
func (w *Watch) Subscribe(notify func(name string, current *Described)) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.subscribers = append(w.subscribers, notify)
	for name, known := range w.byName {
		notify(name, known)
	}
}

// Get returns nil for an unknown name.
func (w *Watch) Get(name string) *Described {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.byName[name]
}

// All returns them by name.
func (w *Watch) All() []*Described {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.SortedFunc(maps.Values(w.byName), func(a, b *Described) int { return cmp.Compare(a.Name, b.Name) })
}
