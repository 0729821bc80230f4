// Package draft holds the text that a compiler reads, and the edits that make a candidate of it.
package draft

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
)

// Text is what a compiler reads. It can run to many megabytes, so candidates share it.
type Text struct {
	Bytes []byte
	sum   [sha256.Size]byte
}

// NewText takes b, which must not change afterwards.
func NewText(b []byte) *Text { return &Text{b, sha256.Sum256(b)} }

// Hash digests the text with the settings that it is compiled under. Stored studies are found by this
// value, so neither its encoding nor a compiler's list of settings may ever change.
func (t *Text) Hash(settings ...string) string {
	quoted := make([]string, len(settings))
	for i, s := range settings {
		quoted[i] = strconv.Quote(s)
	}
	sum := sha256.Sum256(fmt.Appendf(nil, "1 %x [%s] []compile.edit(nil)", t.sum, strings.Join(quoted, " ")))
	return hex.EncodeToString(sum[:])
}

// With gives the text with edits that do not overlap.
func (t *Text) With(edits ...Edit) Draft { return Draft{t, edits} }

// Span is the bytes from Start up to End.
type Span struct{ Start, End int }

// Edit puts With in the place of a span.
type Edit struct {
	Span
	With string
}

// Replace puts with in the place of the bytes from start up to end.
func Replace(start, end int, with string) Edit { return Edit{Span{start, end}, with} }

// Draft is a text with edits that do not overlap.
type Draft struct {
	Text  *Text
	Edits []Edit
}

// Key digests the draft with all else that decides its code. It names an entry of the build cache.
func (d Draft) Key(settings ...string) string {
	h := sha256.New()
	fmt.Fprintf(h, "%x %q", d.Text.sum, settings)
	for _, e := range d.Edits {
		fmt.Fprintf(h, " %d %d %q", e.Start, e.End, e.With)
	}
	return hex.EncodeToString(h.Sum(nil))
}

// Write saves the edited text.
func (d Draft) Write(path string) error { return os.WriteFile(path, d.Bytes(), 0o666) }

// Bytes gives the edited text.
func (d Draft) Bytes() []byte {
	var pieces [][]byte
	at := 0
	inOrder := func(a, b Edit) int { return cmp.Or(a.Start-b.Start, a.End-b.End) }
	for _, e := range slices.SortedStableFunc(slices.Values(d.Edits), inOrder) {
		pieces = append(pieces, d.Text.Bytes[at:e.Start], []byte(e.With))
		at = e.End
	}
	return slices.Concat(append(pieces, d.Text.Bytes[at:])...)
}
