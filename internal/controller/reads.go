package controller

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
)

// A controller does not list the changes that should wake it. Every getter of shared state takes the
// Reader of the key that is being reconciled, and subscribes it to the Topic that covers the answer. So
// whatever a decision read wakes it when it changes, and nothing else does.

// Reader stands for one key of one controller. Only that key's reconcile may use it. A nil Reader
// subscribes to nothing.
type Reader struct {
	// wake takes the least delay.
	wake func(time.Duration)
	// age orders readers, so that those which are woken together are reconciled oldest first.
	age           int64
	subscriptions []subscription
}

type subscription interface{ cancel(*Reader) }

var readerCount atomic.Int64

// NewReader returns a Reader that calls wake, which must not block, when something that it read changes.
func NewReader(wake func(time.Duration)) *Reader {
	return &Reader{wake: wake, age: readerCount.Add(1)}
}

// Poll is for a live read of something that the cache lacks. No watch would report its deletion, so it is read again.
func (r *Reader) Poll() {
	const interval = 15 * time.Second
	if r != nil {
		r.wake(interval)
	}
}

// Reset cancels all subscriptions. A reconcile starts with it, so only what it reads this time counts.
func (r *Reader) Reset() {
	for _, s := range r.subscriptions {
		s.cancel(r)
	}
	clear(r.subscriptions)
	r.subscriptions = r.subscriptions[:0]
}

// Readers holds a Reader for each key of a controller. Its zero value is ready to use.
type Readers[K comparable] struct{ byKey Map[K, *Reader] }

// Begin returns the key's Reader, reset.
func (rs *Readers[K]) Begin(key K, queue *Queue[K]) *Reader {
	return rs.BeginDelayed(key, queue, 0)
}

// BeginDelayed is Begin for a controller that gathers the changes of some time into one reconcile.
func (rs *Readers[K]) BeginDelayed(key K, queue *Queue[K], delay time.Duration) *Reader {
	reader := Ensure(&rs.byKey, key, func() *Reader {
		return NewReader(func(least time.Duration) { queue.AddAfter(key, max(least, delay)) })
	})
	reader.Reset()
	return reader
}

// Forget drops the Reader of a key whose object is gone.
func (rs *Readers[K]) Forget(key K) {
	if reader := rs.byKey.Delete(key); reader != nil {
		reader.Reset()
	}
}

// Topics knows who has read each of some facts, which are told apart by K. Its zero value is ready to use.
type Topics[K comparable] struct {
	mu    sync.Mutex
	byKey map[K]*topic[K]
}

type topic[K comparable] struct {
	of  *Topics[K]
	key K
	// Most facts have one reader, and a map would double what each costs. First may be nil while there are others.
	first  *Reader
	others sets.Set[*Reader]
}

func (t *topic[K]) appendReaders(readers []*Reader) []*Reader {
	if t.first != nil {
		readers = append(readers, t.first)
	}
	return slices.AppendSeq(readers, maps.Keys(t.others))
}

// Subscribe must come before the fact is read, or a change in between would be missed.
func (ts *Topics[K]) Subscribe(reader *Reader, key K) {
	if reader == nil {
		return
	}
	ts.mu.Lock()
	defer ts.mu.Unlock()
	if ts.byKey == nil {
		ts.byKey = map[K]*topic[K]{}
	}
	t := ts.byKey[key]
	if t == nil {
		t = &topic[K]{of: ts, key: key}
		ts.byKey[key] = t
	}
	switch {
	case t.first == reader || t.others.Has(reader):
		return
	case t.first == nil:
		t.first = reader
	case t.others == nil:
		t.others = sets.New(reader)
	default:
		t.others.Insert(reader)
	}
	reader.subscriptions = append(reader.subscriptions, t)
}

func (t *topic[K]) cancel(reader *Reader) {
	t.of.mu.Lock()
	defer t.of.mu.Unlock()
	if t.first == reader {
		t.first = nil
	}
	t.others.Delete(reader)
	if t.first == nil && len(t.others) == 0 {
		delete(t.of.byKey, t.key)
	}
}

// Changed wakes the readers of a fact. It must come after the change can be read.
func (ts *Topics[K]) Changed(key K) {
	ts.mu.Lock()
	var readers []*Reader
	if t := ts.byKey[key]; t != nil {
		readers = t.appendReaders(nil)
	}
	ts.mu.Unlock()
	wake(readers)
}

// ChangedWhere asks about each fact that has readers, and wakes those of the facts that changed.
func (ts *Topics[K]) ChangedWhere(changed func(K) bool) {
	ts.mu.Lock()
	var readers []*Reader
	for key, t := range ts.byKey {
		if changed(key) {
			readers = t.appendReaders(readers)
		}
	}
	ts.mu.Unlock()
	wake(readers)
}

func wake(readers []*Reader) {
	slices.SortFunc(readers, func(a, b *Reader) int { return cmp.Compare(a.age, b.age) })
	for _, reader := range readers {
		reader.wake(0)
	}
}

// Topic is Topics for a single fact.
type Topic struct{ topics Topics[struct{}] }

// Subscribe must come before the fact is read.
func (t *Topic) Subscribe(reader *Reader) { t.topics.Subscribe(reader, struct{}{}) }

// Changed wakes the fact's readers.
func (t *Topic) Changed() { t.topics.Changed(struct{}{}) }
