package compile

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/gob"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"time"

	"lbtune/internal/cachedir"
)

// cacheFormat is part of every key. Raise it when Module or the way it is read changes.
const cacheFormat = 1

// cached gives the module stored under key, or builds and stores it. Failures are not stored, since a
// full disk or a killed compiler must not be remembered.
func (p *Pool) cached(ctx context.Context, key string, build func(*workspace) (*Module, error)) (*Module, error) {
	path := filepath.Join(p.cacheDir, key)
	if m := readEntry(path); m != nil {
		_ = os.Chtimes(path, time.Time{}, time.Now()) // the least recently used entries are trimmed first
		return m, nil
	}
	var m *Module
	err := p.work(ctx, func(w *workspace) (err error) {
		m, err = build(w)
		return err
	})
	if err != nil {
		return nil, err
	}
	m.Key = key
	if err := writeEntry(path, m); err != nil {
		return nil, fmt.Errorf("store compiled code: %w; free some space, or run `tune cache --clear`", err)
	}
	p.trimNowAndThen(len(m.Image))
	return m, nil
}

// trimNowAndThen keeps the cache near its limit. Listing it is slow, so that is left to chance: it happens
// about once for each sixteenth of the limit that is written, however short each run is.
func (p *Pool) trimNowAndThen(written int) {
	if rand.Uint64N(p.cacheLimit/16+1) <= uint64(written) {
		_ = cachedir.Trim(p.cacheDir, p.cacheLimit) // the next trim tries again
	}
}

// An entry is a module and then its checksum. A torn or damaged one reads as absent, so entries need
// neither a lock nor an fsync, which would cost as much as a small compile.
func writeEntry(path string, m *Module) error {
	var b bytes.Buffer
	if err := gob.NewEncoder(&b).Encode(m); err != nil {
		return err
	}
	sum := sha256.Sum256(b.Bytes())
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil { // the cache may be cleared during a run
		return err
	}
	return os.WriteFile(path, append(b.Bytes(), sum[:]...), 0o644)
}

func readEntry(path string) *Module {
	data, err := os.ReadFile(path)
	body := len(data) - sha256.Size
	if err != nil || body < 0 || sha256.Sum256(data[:body]) != [sha256.Size]byte(data[body:]) {
		return nil
	}
	var m Module
	if gob.NewDecoder(bytes.NewReader(data[:body])).Decode(&m) != nil {
		return nil
	}
	return &m
}
