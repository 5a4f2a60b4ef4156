package kcp

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
	toolscache "k8s.io/client-go/tools/cache"
)

// relistBackoff is shorter than client-go's, because jobs wait for the list.
var relistBackoff = wait.Backoff{Duration: 100 * time.Millisecond, Factor: 2, Jitter: 0.5, Steps: 10, Cap: 3 * time.Second}

// feed keeps a store filled from a wildcard watch. The watch can be replaced without emptying it.
// Only the goroutine of Tenants.run starts and stops a feed.
type feed struct {
	*store
	// listed is called after each list has filled the store.
	listed func()

	// schemas changes only while no watch is running.
	schemas  string
	cancel   context.CancelFunc
	watching sync.WaitGroup

	// failingSince is nil unless every list since then has failed.
	failingSince atomic.Pointer[time.Time]
	// listingSince is set from the request for a list until that fails, or has filled the store.
	listingSince atomic.Pointer[time.Time]
}

const (
	// unwatchedAfter is well above the time that kcp takes to serve a new schema.
	unwatchedAfter = 20 * time.Second
	// refusalTime is well above the time that kcp takes to refuse a list.
	refusalTime = 2 * time.Second
)

func (f *feed) noteRequest() { f.listingSince.Store(new(time.Now())) }

func (f *feed) noteList(err error) {
	if err == nil {
		f.failingSince.Store(nil)
	} else {
		f.failingSince.CompareAndSwap(nil, new(time.Now()))
		f.listingSince.Store(nil)
	}
}

// isListing is false for a list that is refused again and again.
func (f *feed) isListing(now time.Time) bool {
	since := f.listingSince.Load()
	return since != nil && now.Sub(*since) > refusalTime
}

func (f *feed) isUnwatched(now time.Time) bool {
	since := f.failingSince.Load()
	return since != nil && now.Sub(*since) > unwatchedAfter
}

// ensureRunning starts a watch, unless one that began under the same schemas is running.
func (f *feed) ensureRunning(ctx context.Context, everywhere rest.Interface, watch Watch, schemas string) {
	if f.cancel != nil && f.schemas == schemas {
		return
	}
	f.endWatch()

	source := source{everywhere, watch, f.noteRequest, f.noteList}
	reflector := toolscache.NewReflectorWithOptions(
		listThenWatch{&toolscache.ListWatch{ListWithContextFunc: source.list, WatchFuncWithContext: source.follow}},
		&entry{},
		f,
		toolscache.ReflectorOptions{Name: f.resource.String(), Backoff: new(relistBackoff)},
	)
	ctx, f.cancel = context.WithCancel(ctx)
	f.schemas = schemas
	f.watching.Go(func() { reflector.RunWithContext(ctx) })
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
		f.watching.Wait()
		f.cancel = nil
		f.failingSince.Store(nil)
		f.listingSince.Store(nil)
	}
}

// listThenWatch opts out of streaming lists, which kcp's virtual workspaces do not all serve.
type listThenWatch struct{ *toolscache.ListWatch }

func (listThenWatch) IsWatchListSemanticsUnSupported() bool { return true }

// These let a reflector fill the store.

func (f *feed) Add(object any) error { return f.Update(object) }

func (f *feed) Update(object any) error {
	f.put(object.(*entry))
	return nil
}

func (f *feed) Delete(object any) error {
	f.remove(KeyOf(&object.(*entry).meta))
	return nil
}

func (f *feed) Replace(objects []any, _ string) error {
	entries := make([]*entry, len(objects))
	for i, object := range objects {
		entries[i] = object.(*entry)
	}
	f.replace(entries, listing{done: true, schemas: f.schemas})
	f.listingSince.Store(nil)
	f.listed()
	return nil
}

func (f *feed) Resync() error { return nil }
