package kcp

import (
	"context"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"
	apiwatch "k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/dynamic"
	toolscache "k8s.io/client-go/tools/cache"
)

const (
	servingDelay = time.Minute
	servingPoll  = 500 * time.Millisecond
)

// relistBackoff is shorter than client-go's, because jobs wait for the list.
var relistBackoff = wait.Backoff{Duration: 100 * time.Millisecond, Factor: 2, Jitter: 0.5, Steps: 10, Cap: 3 * time.Second}

// feed keeps a store filled from a wildcard watch. The watch can be replaced without emptying it.
// Only the goroutine of Tenants.run starts and stops a feed.
type feed struct {
	*store

	schemas string
	cancel  context.CancelFunc
	done    chan struct{}
}

func newFeed(resource schema.GroupVersionResource, notify func(Change)) *feed {
	return &feed{store: newStore(resource, notify)}
}

// ensureRunning starts a watch, unless one that began under the same schemas is running.
func (f *feed) ensureRunning(ctx context.Context, everywhere dynamic.Interface, watch Watch, schemas string) {
	if f.cancel != nil && f.schemas == schemas {
		return
	}
	f.endWatch()

	resource := everywhere.Resource(f.resource)
	reflector := toolscache.NewReflectorWithOptions(
		listThenWatch{&toolscache.ListWatch{
			ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
				options.LabelSelector = watch.selector
				return listOnceServed(ctx, resource, options)
			},
			WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (apiwatch.Interface, error) {
				options.LabelSelector = watch.selector
				return resource.Watch(ctx, options)
			},
		}},
		&unstructured.Unstructured{},
		&filler{store: f.store, metadataOnly: watch.MetadataOnly, schemas: schemas},
		toolscache.ReflectorOptions{Name: f.resource.String(), Backoff: new(relistBackoff)},
	)
	ctx, f.cancel = context.WithCancel(ctx)
	f.schemas, f.done = schemas, make(chan struct{})
	go func(done chan struct{}) {
		defer close(done)
		reflector.RunWithContext(ctx)
	}(f.done)
}

// listOnceServed waits without complaint for the few seconds that kcp takes to serve a new export or schema.
func listOnceServed(ctx context.Context, resource dynamic.ResourceInterface, options metav1.ListOptions) (*unstructured.UnstructuredList, error) {
	giveUp := time.After(servingDelay)
	for {
		list, err := resource.List(ctx, options)
		if !apierrors.IsNotFound(err) {
			return list, err
		}
		select {
		case <-time.After(servingPoll):
		case <-giveUp:
			return nil, err
		}
	}
}

// stop ends the watch and empties the store.
func (f *feed) stop() {
	if f.cancel != nil {
		f.endWatch()
		f.replace(nil, listing{})
	}
}

func (f *feed) endWatch() {
	if f.cancel != nil {
		f.cancel()
		<-f.done
		f.cancel = nil
	}
}

// listThenWatch opts out of streaming lists, which kcp's virtual workspaces do not all serve.
type listThenWatch struct{ *toolscache.ListWatch }

func (listThenWatch) IsWatchListSemanticsUnSupported() bool { return true }

// filler adapts a store to a reflector.
type filler struct {
	store        *store
	metadataOnly bool
	schemas      string
}

func (f *filler) entry(object any) (*entry, error) {
	return newEntry(object.(*unstructured.Unstructured), f.metadataOnly)
}

func (f *filler) Add(object any) error { return f.Update(object) }

func (f *filler) Update(object any) error {
	entry, err := f.entry(object)
	if err == nil {
		f.store.put(entry)
	}
	return err
}

func (f *filler) Delete(object any) error {
	f.store.remove(KeyOf(object.(*unstructured.Unstructured)))
	return nil
}

func (f *filler) Replace(objects []any, _ string) error {
	entries := make([]*entry, len(objects))
	for i, object := range objects {
		var err error
		if entries[i], err = f.entry(object); err != nil {
			return err
		}
	}
	f.store.replace(entries, listing{done: true, schemas: f.schemas})
	return nil
}

func (f *filler) Resync() error { return nil }
