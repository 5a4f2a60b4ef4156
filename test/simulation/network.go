package simulation

import (
	"errors"
	"iter"
	"slices"
	"strconv"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// maxLateness is how long a write can be on its way. The promises allow two minutes.
const maxLateness = 100 * time.Second

var errNoAnswer = errors.New("no answer")

// link is the way from a process to one server.
type link struct {
	*process
	toKCP bool
}

func (l link) isBroken() bool {
	now := l.world.now
	return l.toKCP && (now.Before(l.cutOff) || now.Before(l.world.KCP.down))
}

// read sends a request that changes nothing. Serve runs at the server.
func (l link) read(serve func() error) error {
	w := l.world
	w.sleep(w.latency())
	if l.dead || l.isBroken() {
		w.sleep(w.upTo(5 * time.Second))
		return errNoAnswer
	}
	err := serve()
	w.sleep(w.latency())
	return err
}

// write is read for a request that, while the process's writes are flaky, can be lost, go unanswered, arrive late or
// arrive twice. So serve must not change anything of the caller's.
func write[T any](l link, serve func() (T, error)) (result T, err error) {
	w := l.world
	arriveLate := func() {
		w.after(w.upTo(pick(w, 2*time.Second, 20*time.Second, maxLateness)), func() {
			w.note(func() string { return "a late write of " + l.name + " arrives" })
			_, _ = serve()
		})
	}
	err = l.read(func() (err error) {
		const lost, unanswered, late, repeated, ordinary = 0, 1, 2, 3, 4
		fate := ordinary
		if w.now.Before(l.flaky) {
			fate = w.random.IntN(8)
		}
		switch fate {
		case lost:
			return errNoAnswer
		case unanswered:
			_, _ = serve()
			return errNoAnswer
		case late:
			arriveLate()
			return errNoAnswer
		case repeated:
			// A client sends a request again only if it has had no answer.
			_, _ = serve()
			arriveLate()
			return errNoAnswer
		}
		result, err = serve()
		return err
	})
	return result, err
}

// watch delivers one resource's changes to a process, in order. It can fall behind.
type watch struct {
	link
	// stalled lasts until the time that it holds.
	stalled time.Time
	pending []func()
}

func (s *watch) send(deliver func()) {
	if s.dead {
		return
	}
	s.pending = append(s.pending, deliver)
	if len(s.pending) == 1 {
		s.do(s.world.latency(), s.deliverNext)
	}
}

func (s *watch) deliverNext() {
	w := s.world
	until := s.stalled
	if s.toKCP {
		until = later(until, later(s.cutOff, w.KCP.down))
	}
	if w.now.Before(until) {
		s.do(until.Sub(w.now), s.deliverNext)
		return
	}
	s.pending[0]()
	s.pending = s.pending[1:]
	if len(s.pending) > 0 {
		s.do(w.upTo(20*time.Millisecond), s.deliverNext)
	}
}

// versions gives out resourceVersions and UIDs.
type versions struct{ last int }

func (v *versions) next() string {
	v.last++
	return strconv.Itoa(v.last)
}

func conflict(name string) error {
	return apierrors.NewConflict(schema.GroupResource{}, name, errors.New("the object has been modified"))
}

func notFound(name string) error {
	return apierrors.NewNotFound(schema.GroupResource{}, name)
}

func alreadyExists(name string) error {
	return apierrors.NewAlreadyExists(schema.GroupResource{}, name)
}

// store holds versions of objects, which are never changed, in the order in which the objects were created.
type store[K comparable, V any] struct {
	order  []K
	values map[K]*V
}

func (s *store[K, V]) get(key K) *V { return s.values[key] }

// set takes nil for an object that is gone, and returns the version before.
func (s *store[K, V]) set(key K, value *V) *V {
	old := s.values[key]
	switch {
	case value == nil:
		delete(s.values, key)
		s.order = slices.DeleteFunc(slices.Clone(s.order), func(other K) bool { return other == key })
		return old
	case s.values == nil:
		s.values = map[K]*V{}
	}
	if old == nil {
		s.order = append(s.order, key)
	}
	s.values[key] = value
	return old
}

// all may be used while objects are set.
func (s *store[K, V]) all() iter.Seq2[K, *V] {
	return func(yield func(K, *V) bool) {
		for _, key := range s.order {
			if value := s.values[key]; value != nil && !yield(key, value) {
				return
			}
		}
	}
}
