// Package once keeps values that are slow to make. Unlike sync.OnceValues it keeps no error, which may be only one caller's
// cancelled context. The zero values are ready to use, and safe for concurrent use.
package once

import "sync"

// Value keeps the first value that was made without an error.
type Value[T any] struct {
	mu    sync.Mutex
	made  bool
	value T
}

// Get calls build unless the value is there. Other callers wait for it.
func (v *Value[T]) Get(build func() (T, error)) (_ T, err error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if !v.made {
		v.value, err = build()
		v.made = err == nil
	}
	return v.value, err
}

// Map has a Value for each key.
type Map[K comparable, T any] struct{ values sync.Map }

// Get is that of the key's Value.
func (m *Map[K, T]) Get(key K, build func() (T, error)) (T, error) {
	v, _ := m.values.LoadOrStore(key, &Value[T]{})
	return v.(*Value[T]).Get(build)
}
