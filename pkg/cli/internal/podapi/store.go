package podapi

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/relay"
)

var (
	podResource   = corev1.Resource("pods")
	eventResource = corev1.Resource("events")
)

// maxChanges is how far a watch may fall behind before it must list again.
const maxChanges = 20_000

// key names a pod or an event.
type key struct{ resource, namespace, name string }

// entry is an object as one cluster has it. It does not change.
type entry struct {
	object  client.Object
	cluster string
	// job and assignment are a pod's.
	job        workload.JobReference
	assignment string
}

// change takes an object from one version to the next. Either may be nil.
type change struct {
	key
	version    uint64
	old, later client.Object
}

// store merges what the clusters have into one collection, with resourceVersions of its own.
type store struct {
	ctx      context.Context
	openNews func(ctx context.Context, namespace string) (*relay.Stream, error)

	mu sync.Mutex
	// copies holds each object by cluster, since a job that has moved can have a pod of one name on two. shown has the newest.
	copies map[key]map[string]*entry
	shown  map[key]*entry
	feeds  map[string]*feed

	// version is that of the last of the changes, which have consecutive versions.
	version uint64
	changes []change
	// changed is closed, and replaced, whenever anything here has changed.
	changed chan struct{}
}

func newStore(ctx context.Context, openNews func(context.Context, string) (*relay.Stream, error)) *store {
	return &store{
		ctx: ctx, openNews: openNews, copies: map[key]map[string]*entry{}, shown: map[key]*entry{}, feeds: map[string]*feed{}, changed: make(chan struct{}),
		// A version of an earlier proxy's is then too old, and its client lists again.
		version: uint64(time.Now().UnixMicro()),
	}
}

// edit changes the store, and wakes whoever waits for that.
func (s *store) edit(do func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	do()
	close(s.changed)
	s.changed = make(chan struct{})
}

// await calls done, with the store locked, after each change until that reports true.
func (s *store) await(ctx context.Context, done func() bool) error {
	for {
		s.mu.Lock()
		isDone, changed := done(), s.changed
		s.mu.Unlock()
		if isDone {
			return nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// The methods below need the store locked.

// put takes nil for an object that a cluster has no longer.
func (s *store) put(k key, cluster string, e *entry) {
	if s.copies[k] == nil {
		s.copies[k] = map[string]*entry{}
	}
	before := newest(s.copies[k])
	if s.copies[k][cluster] = e; e == nil {
		delete(s.copies[k], cluster)
	}
	after := newest(s.copies[k])
	switch {
	case after == nil:
		delete(s.copies, k)
	case before == nil:
	case equality.Semantic.DeepEqual(before.object, after.object):
		return
	case before.object.GetUID() != after.object.GetUID():
		s.show(k, nil)
	}
	s.show(k, after)
}

func newest(copies map[string]*entry) (found *entry) {
	for _, cluster := range slices.Sorted(maps.Keys(copies)) {
		if e := copies[cluster]; found == nil || e.object.GetCreationTimestamp().After(found.object.GetCreationTimestamp().Time) {
			found = e
		}
	}
	return found
}

func (s *store) show(k key, e *entry) {
	old := s.shown[k]
	if old == nil && e == nil {
		return
	}
	s.version++
	c := change{key: k, version: s.version}
	if delete(s.shown, k); old != nil {
		c.old = old.object
	}
	if e != nil {
		shown := *e
		shown.object = atVersion(e.object, s.version)
		s.shown[k], c.later = &shown, shown.object
	}
	s.changes = append(s.changes, c)
	s.changes = s.changes[max(0, len(s.changes)-maxChanges):]
}

func atVersion(object client.Object, version uint64) client.Object {
	object = object.DeepCopyObject().(client.Object)
	object.SetResourceVersion(strconv.FormatUint(version, 10))
	return object
}

// changesAfter fails for a version that is forgotten, or that was never this store's.
func (s *store) changesAfter(version uint64) ([]change, error) {
	if version > s.version || s.version-version > uint64(len(s.changes)) {
		return nil, apierrors.NewResourceExpired(fmt.Sprintf("too old resource version: %d (%d)", version, s.version-uint64(len(s.changes))))
	}
	return s.changes[uint64(len(s.changes))-(s.version-version):], nil
}

// keysOf returns what a cluster has in a namespace.
func (s *store) keysOf(namespace, cluster string) (keys []key) {
	for k, copies := range s.copies {
		if k.namespace == namespace && copies[cluster] != nil {
			keys = append(keys, k)
		}
	}
	return keys
}

// clustersOf returns those that have anything in a namespace, some of them more than once.
func (s *store) clustersOf(namespace string) (clusters []string) {
	for k, copies := range s.copies {
		if k.namespace == namespace {
			clusters = slices.AppendSeq(clusters, maps.Keys(copies))
		}
	}
	return clusters
}
