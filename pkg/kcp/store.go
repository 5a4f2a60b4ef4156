package kcp

import (
	"bytes"
	"encoding/json"
	"maps"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	kubejson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/jobferry/jobferry/internal/controller"
)

// listing describes the list that last filled a store.
type listing struct {
	done bool
	// schemas names the schemas that were bound when the list began.
	schemas string
}

// store holds one resource's objects from one shard.
type store struct {
	resource schema.GroupVersionResource
	notify   func(Change)

	mu sync.RWMutex
	// entries is keyed by workspace first.
	entries map[string]map[Key]*entry
	// children holds the names of objects, by the key of their controller.
	children map[Key]sets.Set[string]
	listing  listing
}

func newStore(resource schema.GroupVersionResource, notify func(Change)) *store {
	return &store{resource: resource, notify: notify, entries: map[string]map[Key]*entry{}, children: map[Key]sets.Set[string]{}}
}

func (s *store) get(key Key) *entry {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.entries[key.Workspace][key]
}

func (s *store) hasWorkspace(workspace string) bool {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return len(s.entries[workspace]) > 0
}

func (s *store) workspaces() []string {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return slices.Collect(maps.Keys(s.entries))
}

func (s *store) lastListing() listing {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.listing
}

// keys returns the keys within a workspace and namespace, either of which may be empty.
func (s *store) keys(within Key) []Key {
	s.mu.RLock()
	defer s.mu.RUnlock()
	workspaces := s.entries
	if within.Workspace != "" {
		workspaces = map[string]map[Key]*entry{within.Workspace: s.entries[within.Workspace]}
	}
	var keys []Key
	for _, entries := range workspaces {
		for key := range entries {
			if within.Namespace == "" || within.Namespace == key.Namespace {
				keys = append(keys, key)
			}
		}
	}
	return keys
}

func (s *store) childrenOf(controller Key) []string {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return sets.List(s.children[controller])
}

func (s *store) put(e *entry) {
	s.apply(func() []Change { return s.set(KeyOf(&e.meta), e) })
}

// refresh is put for the result of a write, which may arrive after the watch reported the object gone.
func (s *store) refresh(e *entry) {
	s.apply(func() []Change {
		key := KeyOf(&e.meta)
		if old := s.entries[key.Workspace][key]; old == nil || old.meta.UID != e.meta.UID {
			return nil
		}
		return s.set(key, e)
	})
}

func (s *store) remove(key Key) {
	s.apply(func() []Change { return s.set(key, nil) })
}

func (s *store) replace(entries []*entry, listing listing) {
	s.apply(func() []Change {
		s.listing = listing
		var changes []Change
		listed := sets.New[Key]()
		for _, e := range entries {
			key := KeyOf(&e.meta)
			listed.Insert(key)
			changes = append(changes, s.set(key, e)...)
		}
		for _, workspace := range s.entries {
			for key := range workspace {
				if !listed.Has(key) {
					changes = append(changes, s.set(key, nil)...)
				}
			}
		}
		return changes
	})
}

// apply notifies after unlocking, so that subscribers can read the store.
func (s *store) apply(change func() []Change) {
	s.mu.Lock()
	changes := change()
	s.mu.Unlock()
	for _, change := range changes {
		s.notify(change)
	}
}

// set stores an entry, or removes one if e is nil, and returns the change if there was one.
func (s *store) set(key Key, e *entry) []Change {
	old := s.entries[key.Workspace][key]
	switch {
	case old == nil && e == nil:
		return nil
	case old != nil && e != nil && old.meta.UID == e.meta.UID:
		// The same version can come again with more fields, once a wider schema is bound.
		if e.olderThan(old) || e.meta.ResourceVersion == old.meta.ResourceVersion && bytes.Equal(e.json, old.json) {
			return nil
		}
	}

	if old != nil {
		s.unlink(key, old)
	}
	if e != nil {
		s.link(key, e)
	}
	return []Change{{Resource: s.resource, Key: key, Old: old.metadata(), New: e.metadata()}}
}

func (s *store) link(key Key, e *entry) {
	if s.entries[key.Workspace] == nil {
		s.entries[key.Workspace] = map[Key]*entry{}
	}
	s.entries[key.Workspace][key] = e
	if owner := metav1.GetControllerOfNoCopy(&e.meta); owner != nil {
		controller := key.Sibling(owner.Name)
		if s.children[controller] == nil {
			s.children[controller] = sets.New[string]()
		}
		s.children[controller].Insert(key.Name)
	}
}

func (s *store) unlink(key Key, e *entry) {
	if delete(s.entries[key.Workspace], key); len(s.entries[key.Workspace]) == 0 {
		delete(s.entries, key.Workspace)
	}
	if owner := metav1.GetControllerOfNoCopy(&e.meta); owner != nil {
		if controller := key.Sibling(owner.Name); s.children[controller].Delete(key.Name).Len() == 0 {
			delete(s.children, controller)
		}
	}
}

// entry is a cached object, which is never changed. It is kept as JSON, which takes a fraction of the
// memory of maps and gives every reader a copy of its own.
type entry struct {
	meta metav1.ObjectMeta
	json []byte
}

// fields is an object whose fields are still encoded.
type fields map[string]json.RawMessage

func newEntry(object fields, metadataOnly bool) (*entry, error) {
	e := &entry{}
	if err := json.Unmarshal(object["metadata"], &e.meta); err != nil {
		return nil, err
	}
	e.meta.ManagedFields = nil
	// This annotation repeats the whole object, a Secret's data included.
	delete(e.meta.Annotations, corev1.LastAppliedConfigAnnotation)
	if metadataOnly {
		return e, nil
	}
	var err error
	if object["metadata"], err = json.Marshal(&e.meta); err != nil {
		return nil, err
	}
	e.json, err = json.Marshal(object)
	return e, err
}

// decodeInto reports whether there is an entry and it fits the value.
func (e *entry) decodeInto(value any) bool {
	return e != nil && kubejson.Unmarshal(e.json, value) == nil
}

func (e *entry) olderThan(other *entry) bool {
	return controller.Older(e.meta.ResourceVersion, other.meta.ResourceVersion)
}

func (e *entry) metadata() *metav1.ObjectMeta {
	if e == nil {
		return nil
	}
	return &e.meta
}

// These let a reflector take an entry for an object.

func (e *entry) GetObjectMeta() metav1.Object     { return &e.meta }
func (e *entry) GetObjectKind() schema.ObjectKind { return schema.EmptyObjectKind }
func (e *entry) DeepCopyObject() runtime.Object   { return e }
