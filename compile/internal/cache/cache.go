// Package cache keeps what compilers made, between runs and within a limit on its size. Any number of
// processes may share a folder.
package cache

import (
	"bytes"
	"crypto/sha256"
	"encoding/gob"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"time"

	"lbtune/internal/cachedir"
)

// format is part of every entry's name. Raise it when what is stored, or the way it is read, changes.
const format = 8

// Cache is a folder of entries.
type Cache struct {
	dir   string
	limit uint64
}

// Open makes the folder. Empty means the user's.
func Open(dir string) (*Cache, error) {
	if dir == "" {
		root, err := cachedir.Root()
		if err != nil {
			return nil, err
		}
		dir = filepath.Join(root, cachedir.Builds)
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return nil, fmt.Errorf("make the cache folder: %w; set %s to a writable one", err, cachedir.Variable)
	}
	limit, err := cachedir.BuildLimit()
	return &Cache{dir, limit}, err
}

func (c *Cache) path(key string) string {
	return filepath.Join(c.dir, fmt.Sprintf("%s.%d", key, format))
}

// Get reads the entry under key into value, and reports whether there is one.
func (c *Cache) Get(key string, value any) bool {
	data, err := os.ReadFile(c.path(key))
	body := len(data) - sha256.Size
	if err != nil || body < 0 || sha256.Sum256(data[:body]) != [sha256.Size]byte(data[body:]) {
		return false
	}
	_ = os.Chtimes(c.path(key), time.Time{}, time.Now()) // the least recently used entries are trimmed first
	return gob.NewDecoder(bytes.NewReader(data[:body])).Decode(value) == nil
}

// Put stores value and then its checksum. A torn or damaged entry reads as absent, so entries need
// neither a lock nor an fsync, which would cost as much as a small compile.
func (c *Cache) Put(key string, value any) error {
	var b bytes.Buffer
	if err := gob.NewEncoder(&b).Encode(value); err != nil {
		return err
	}
	sum := sha256.Sum256(b.Bytes())
	err := os.MkdirAll(c.dir, 0o755) // the cache may be cleared during a run
	if err == nil {
		err = os.WriteFile(c.path(key), append(b.Bytes(), sum[:]...), 0o600) // it may be the PTX of a program's private source
	}
	if err != nil {
		return fmt.Errorf("store compiled code: %w; free some space, or run `tune cache --clear`", err)
	}
	c.trimNowAndThen(b.Len())
	return nil
}

// trimNowAndThen keeps the cache near its limit. Listing it is slow, so that is left to chance: it happens
// about once for each sixteenth of the limit that is written, however short each run is.
func (c *Cache) trimNowAndThen(written int) {
	if rand.Uint64N(c.limit/16+1) <= uint64(written) {
		_ = cachedir.Trim(c.dir, c.limit) // the next trim tries again
	}
}
