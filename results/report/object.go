package report

import (
	"encoding/json"
	"fmt"
)

// object is a JSON object that keeps the order of its keys. A nil one is null.
type object []field

type field struct {
	key   string
	value any
}

func (o object) MarshalJSON() ([]byte, error) {
	if o == nil {
		return []byte("null"), nil
	}
	text := []byte{'{'}
	for i, f := range o {
		value, err := json.Marshal(f.value)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", f.key, err)
		}
		text = append(append(text, comma(i)+`"`+f.key+`":`...), value...)
	}
	return append(text, '}'), nil
}

func comma(index int) string {
	if index == 0 {
		return ""
	}
	return ","
}

// get gives nil for a key that the object lacks.
func (o object) get(key string) any {
	for _, f := range o {
		if f.key == key {
			return f.value
		}
	}
	return nil
}

// nullUnless keeps the keys of facts that may be absent together.
func (o object) nullUnless(present bool) object {
	for i := 0; i < len(o) && !present; i++ {
		o[i].value = nil
	}
	return o
}

// objectOf is null for a nil pointer.
func objectOf[T any](p *T, convert func(T) object) object {
	if p == nil {
		return nil
	}
	return convert(*p)
}

func orNull[T comparable](v T) any {
	var zero T
	if v == zero {
		return nil
	}
	return v
}

func orEmpty[T any](list []T) []T {
	if list == nil {
		return []T{}
	}
	return list
}
