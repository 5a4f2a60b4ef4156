// Package jobkinds follows the JobKinds of a compute workspace, for the hub and for the syncers.
package jobkinds

import (
	"cmp"
	"maps"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/client-go/rest"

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

// Watch caches the JobKinds. It holds none while its program has the rights of an earlier release.
type Watch struct {
	*controller.OptionalWatch

	mu          sync.Mutex
	byName      map[string]*Described
	subscribers []func(name string, current *Described)
}

// NewWatch makes no request.
func NewWatch(compute *rest.Config, scheme *runtime.Scheme) (w *Watch, err error) {
	w = &Watch{byName: map[string]*Described{}}
	w.OptionalWatch, err = controller.NewOptionalWatch(compute, scheme, &workload.JobKind{}, &workload.JobKindList{}, controller.ChangeHandler(w.changed))
	return w, err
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
