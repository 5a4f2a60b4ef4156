package ledger

import (
	"context"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
)

// Watch keeps the ledger current until the context ends. It returns once it has a live list, and so every run that a
// syncer can still start. An informer would keep a second copy of each Assignment, and never pack it.
func (l *Ledger) Watch(ctx context.Context, assignments *toolscache.ListWatch) error {
	live := &toolscache.ListWatch{
		// A reflector would settle for a stale list. One that it has streamed to it instead is live already.
		ListWithContextFunc: func(ctx context.Context, _ metav1.ListOptions) (runtime.Object, error) {
			return assignments.ListWithContext(ctx, metav1.ListOptions{})
		},
		WatchFuncWithContext: assignments.WatchWithContext,
	}
	listed := make(chan struct{})
	store := feed{l, sync.OnceFunc(func() { close(listed) })}
	go toolscache.NewNamedReflector("assignments", live, &workload.Assignment{}, store, 0).RunWithContext(ctx)
	select {
	case <-listed:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// feed lets a reflector fill the ledger.
type feed struct {
	ledger *Ledger
	listed func()
}

func (f feed) Add(object any) error { return f.Update(object) }

func (f feed) Update(object any) error {
	l, a := f.ledger, object.(*workload.Assignment)
	a.ManagedFields = nil
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.put(a) {
		l.byName[client.ObjectKeyFromObject(a)].isWatched = true
	}
	return nil
}

func (f feed) Delete(object any) error {
	f.ledger.Drop(object.(*workload.Assignment))
	return nil
}

// Replace drops only what the watch has shown before. The hub may have written the rest after the list was made.
func (f feed) Replace(objects []any, _ string) error {
	names := sets.New[client.ObjectKey]()
	for _, object := range objects {
		// A copy, so that one Assignment does not keep the whole list in memory.
		a := object.(*workload.Assignment).DeepCopy()
		names.Insert(client.ObjectKeyFromObject(a))
		// It never fails.
		_ = f.Update(a)
	}
	l := f.ledger
	l.mu.Lock()
	defer l.mu.Unlock()
	for name, known := range l.byName {
		if known.isWatched && !names.Has(name) {
			l.drop(known.assignment())
		}
	}
	f.listed()
	return nil
}

func (feed) Resync() error { return nil }
