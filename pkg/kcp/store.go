package kcp

import (
	"bytes"
	"maps"
	"slices"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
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
	entries map[string]map[Key]slot
	// children holds the names of objects, in order, by the key of their controller.
	children map[Key][]string
	listing  listing
}

func newStore(resource schema.GroupVersionResource, notify func(Change)) *store {
	return &store{resource: resource, notify: notify, entries: map[string]map[Key]slot{}, children: map[Key][]string{}}
}

func (s *store) get(key Key) *entry {
	s.mu.RLock()
	kept := s.entries[key.Workspace][key]
	s.mu.RUnlock()
	return kept.open()
}

func (s *store) isPacked(key Key) bool {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.entries[key.Workspace][key].packed != ""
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
		workspaces = map[string]map[Key]slot{within.Workspace: s.entries[within.Workspace]}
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
	return slices.Clone(s.children[controller])
}

func (s *store) put(e *entry) {
	s.apply(func() []Change { return s.set(KeyOf(&e.meta), e) })
}

// refresh is put for the result of a write, which may arrive after the watch reported the object gone.
func (s *store) refresh(e *entry) {
	s.apply(func() []Change {
		key := KeyOf(&e.meta)
		if old := s.entries[key.Workspace][key].open(); old == nil || old.meta.UID != e.meta.UID {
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
	old := s.entries[key.Workspace][key].open()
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
		s.entries[key.Workspace] = map[Key]slot{}
	}
	s.entries[key.Workspace][key] = slotOf(e)
	if owner := metav1.GetControllerOfNoCopy(&e.meta); owner != nil {
		controller := key.Sibling(owner.Name)
		place, _ := slices.BinarySearch(s.children[controller], key.Name)
		s.children[controller] = slices.Insert(s.children[controller], place, key.Name)
	}
}

func (s *store) unlink(key Key, e *entry) {
	if delete(s.entries[key.Workspace], key); len(s.entries[key.Workspace]) == 0 {
		delete(s.entries, key.Workspace)
	}
	if owner := metav1.GetControllerOfNoCopy(&e.meta); owner != nil {
		controller := key.Sibling(owner.Name)
		s.children[controller] = slices.DeleteFunc(s.children[controller], func(name string) bool { return name == key.Name })
		if len(s.children[controller]) == 0 {
			delete(s.children, controller)
		}
	}
}
