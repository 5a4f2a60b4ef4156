package dispatch

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/notify"
)

// ledger holds every Assignment, in its latest known version. Unlike a cache it never lags behind
// the hub's own writes. What it returns must not be changed.
type ledger struct {
	writer client.Writer
	live   client.Reader

	mu          sync.RWMutex
	assignments map[client.ObjectKey]*workload.Assignment
	bySource    map[sourceKey]map[client.ObjectKey]*workload.Assignment
	// envelopeUsers counts the Assignments that need each envelope.
	envelopeUsers map[envelopeKey]int
}

func newLedger(writer client.Writer, live client.Reader) *ledger {
	return &ledger{
		writer:        writer,
		live:          live,
		assignments:   map[client.ObjectKey]*workload.Assignment{},
		bySource:      map[sourceKey]map[client.ObjectKey]*workload.Assignment{},
		envelopeUsers: map[envelopeKey]int{},
	}
}

// load adds what a live list shows. Any run that a syncer can still start is among it.
func (l *ledger) load(ctx context.Context) error {
	var list workload.AssignmentList
	if err := l.live.List(ctx, &list); err != nil {
		return fmt.Errorf("listing Assignments: %w", err)
	}
	for i := range list.Items {
		l.put(list.Items[i].DeepCopy())
	}
	return nil
}

// of returns the Assignments of all objects that have had a key.
func (l *ledger) of(key sourceKey) []*workload.Assignment {
	l.mu.RLock()
	defer l.mu.RUnlock()
	return slices.Collect(maps.Values(l.bySource[key]))
}

// on returns the Assignments of a target, or with "" of all.
func (l *ledger) on(target string) []*workload.Assignment {
	l.mu.RLock()
	defer l.mu.RUnlock()
	var found []*workload.Assignment
	for _, a := range l.assignments {
		if target == "" || a.Spec.Target == target {
			found = append(found, a)
		}
	}
	return found
}

func (l *ledger) needs(key envelopeKey) bool {
	l.mu.RLock()
	defer l.mu.RUnlock()
	return l.envelopeUsers[key] > 0
}

// put records a version, unless a later one is known.
func (l *ledger) put(a *workload.Assignment) {
	l.mu.Lock()
	defer l.mu.Unlock()
	name := client.ObjectKeyFromObject(a)
	if known := l.assignments[name]; known != nil {
		if notify.Older(a.ResourceVersion, known.ResourceVersion) {
			return
		}
		l.unlink(known)
	}

	l.assignments[name] = a
	source := sourceOf(a)
	if l.bySource[source] == nil {
		l.bySource[source] = map[client.ObjectKey]*workload.Assignment{}
	}
	l.bySource[source][name] = a
	for _, key := range envelopeKeys(a) {
		l.envelopeUsers[key]++
	}
}

// drop forgets an Assignment that no longer exists.
func (l *ledger) drop(a *workload.Assignment) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if known := l.assignments[client.ObjectKeyFromObject(a)]; known != nil && known.UID == a.UID {
		l.unlink(known)
	}
}

func (l *ledger) unlink(a *workload.Assignment) {
	name := client.ObjectKeyFromObject(a)
	delete(l.assignments, name)
	key := sourceOf(a)
	if delete(l.bySource[key], name); len(l.bySource[key]) == 0 {
		delete(l.bySource, key)
	}
	for _, key := range envelopeKeys(a) {
		if l.envelopeUsers[key]--; l.envelopeUsers[key] == 0 {
			delete(l.envelopeUsers, key)
		}
	}
}

// write creates an Assignment or, if it has a resourceVersion, updates that version. When someone
// else got there first, the ledger learns what they wrote and the error is a conflict.
func (l *ledger) write(ctx context.Context, a *workload.Assignment) (*workload.Assignment, error) {
	written := a.DeepCopy()
	var err error
	if a.ResourceVersion == "" {
		err = l.writer.Create(ctx, written)
	} else {
		err = l.writer.Update(ctx, written)
	}
	if err == nil {
		written.ManagedFields = nil
		l.put(written)
		return written, nil
	}
	if !apierrors.IsConflict(err) && !apierrors.IsAlreadyExists(err) && (!apierrors.IsNotFound(err) || a.ResourceVersion == "") {
		return nil, err
	}

	stored := &workload.Assignment{}
	switch err := l.live.Get(ctx, client.ObjectKeyFromObject(a), stored); {
	case apierrors.IsNotFound(err) && !apierrors.IsUnexpectedServerError(err):
		l.drop(a)
	case err != nil:
		// Not wrapped: this error does not tell how the write ended.
		return nil, errors.New(err.Error())
	default:
		l.put(stored)
	}
	return nil, apierrors.NewConflict(workload.GroupVersion.WithResource("assignments").GroupResource(), a.Name, err)
}

func (l *ledger) setState(ctx context.Context, a *workload.Assignment, state workload.DesiredState) error {
	changed := a.DeepCopy()
	changed.Spec.State = state
	_, err := l.write(ctx, changed)
	return err
}

// erase deletes an Assignment for good. It stays in the ledger until the watch agrees.
func (l *ledger) erase(ctx context.Context, a *workload.Assignment) error {
	if slices.Contains(a.Finalizers, finalizer) {
		released := a.DeepCopy()
		released.Finalizers = slices.DeleteFunc(released.Finalizers, func(f string) bool { return f == finalizer })
		if err := l.writer.Update(ctx, released); err != nil {
			return l.ignoreGone(a, err)
		}
	}
	return l.ignoreGone(a, l.writer.Delete(ctx, a.DeepCopy(), client.Preconditions{UID: &a.UID}))
}

func (l *ledger) ignoreGone(a *workload.Assignment, err error) error {
	if apierrors.IsNotFound(err) && !apierrors.IsUnexpectedServerError(err) {
		l.drop(a)
		return nil
	}
	return err
}

// rejected reports whether kcp answered that a write did not happen. After any other error it may have.
func rejected(err error) bool {
	var status apierrors.APIStatus
	if !errors.As(err, &status) {
		return false
	}
	code := status.Status().Code
	return code >= http.StatusBadRequest && code < http.StatusInternalServerError && code != http.StatusRequestTimeout
}
