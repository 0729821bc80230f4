package compile

import (
	"bufio"
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
)

// text is what a compiler reads. It can run to many megabytes, so candidates share it.
type text struct {
	bytes []byte
	sum   [sha256.Size]byte
}

func newText(b []byte) *text { return &text{b, sha256.Sum256(b)} }

// edit puts with in the place of the bytes from start up to end.
type edit struct {
	start, end int
	with       string
}

// draft is a text with edits that do not overlap.
type draft struct {
	text  *text
	edits []edit
}

// key digests the draft together with whatever else decides its code.
func (d draft) key(settings ...string) string {
	h := sha256.New()
	fmt.Fprintf(h, "%d %x %q %#v", cacheFormat, d.text.sum, settings, d.edits)
	return hex.EncodeToString(h.Sum(nil))
}

func (d draft) write(path string) error {
	f, err := os.Create(path)
	if err != nil {
		return err
	}
	w := bufio.NewWriter(f)
	d.print(w)
	return errors.Join(w.Flush(), f.Close())
}

func (d draft) bytes() []byte {
	var b bytes.Buffer
	d.print(&b)
	return b.Bytes()
}

// print leaves errors to the writer, which must keep them.
func (d draft) print(w io.Writer) {
	at := 0
	inOrder := func(a, b edit) int { return cmp.Or(a.start-b.start, a.end-b.end) }
	for _, e := range slices.SortedStableFunc(slices.Values(d.edits), inOrder) {
		_, _ = w.Write(d.text.bytes[at:e.start])
		fmt.Fprint(w, e.with)
		at = e.end
	}
	_, _ = w.Write(d.text.bytes[at:])
}
