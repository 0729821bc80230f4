// Package jsonout holds the conventions that the commands' JSON shares.
package jsonout

import (
	"encoding/json"
	"io"
)

// Write prints a document indented, and leaves the angle brackets of template names as they are.
func Write(w io.Writer, document any) error {
	e := json.NewEncoder(w)
	e.SetIndent("", "  ")
	e.SetEscapeHTML(false)
	return e.Encode(document)
}

// OrNull is null for the zero value.
func OrNull[T comparable](v T) *T {
	var zero T
	if v == zero {
		return nil
	}
	return &v
}
