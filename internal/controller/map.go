package controller

import (
	"maps"
	"sync"
)

// Map holds what a controller remembers of each key. Its workers may use it at once, and its zero value is ready to use.
type Map[K comparable, V any] struct {
	mu    sync.Mutex
	byKey map[K]V
}

// Get returns the zero value for an unknown key.
func (m *Map[K, V]) Get(key K) V {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.byKey[key]
}

// Set replaces a key's value.
func (m *Map[K, V]) Set(key K, value V) {
	m.Update(key, func(V) V { return value })
}

// Update replaces a key's value by what change makes of it, and returns that. Change must not use the Map.
func (m *Map[K, V]) Update(key K, change func(V) V) V {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.byKey == nil {
		m.byKey = map[K]V{}
	}
	m.byKey[key] = change(m.byKey[key])
	return m.byKey[key]
}

// Delete returns the value that the key had.
func (m *Map[K, V]) Delete(key K) V {
	m.mu.Lock()
	defer m.mu.Unlock()
	value := m.byKey[key]
	delete(m.byKey, key)
	return value
}

// Clone returns all keys and values.
func (m *Map[K, V]) Clone() map[K]V {
	m.mu.Lock()
	defer m.mu.Unlock()
	return maps.Clone(m.byKey)
}

// Ensure returns a key's value, which create makes if there is none.
func Ensure[K comparable, V any](m *Map[K, *V], key K, create func() *V) *V {
	return m.Update(key, func(known *V) *V {
		if known == nil {
			return create()
		}
		return known
	})
}
