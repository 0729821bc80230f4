package store

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/cespare/xxhash/v2"
	"golang.org/x/sys/unix"
)

// A claim is a lock on one byte of the database file, far beyond any that SQLite locks or writes.
// The kernel, or the file server, drops it when its process dies, and no file or row is left to clean up.
const firstClaimByte = 1 << 61

const claimRetryInterval = 100 * time.Millisecond

// claims are those of one Store.
type claims struct {
	// file is opened by the first claim. Its locks belong to the descriptor, so two Stores of one process exclude each other.
	file *os.File
	// held excludes the Store's own goroutines from each other.
	held map[int64]bool
	// inherited are the files of closed Stores on the same database: see closeClaims.
	inherited []*os.File
}

// openStores holds the claims of every open Store of this process.
var openStores = struct {
	sync.Mutex
	claims map[*Store]*claims
}{claims: map[*Store]*claims{}}

// Claim makes the caller the only one, among goroutines, processes and machines, that works on the study
// with that key, until it calls release or dies. If another has the claim, Claim calls waiting once, with
// words for that holder such as "process 81 on node7", and waits until the claim is free or ctx ends.
func (s *Store) Claim(ctx context.Context, key string, waiting func(holder string)) (release func(), err error) {
	offset := claimByte(key)
	for first := true; ; first = false {
		switch got, err := s.tryClaim(offset); {
		case err != nil:
			return nil, s.explain(err)
		case got:
			return sync.OnceFunc(func() { s.release(offset) }), nil
		case first && waiting != nil:
			waiting(s.holder(ctx, key))
		}
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-time.After(claimRetryInterval):
		}
	}
}

func claimByte(key string) int64 {
	return firstClaimByte + int64(xxhash.Sum64String(key)%firstClaimByte)
}

func (s *Store) tryClaim(offset int64) (got bool, err error) {
	openStores.Lock()
	defer openStores.Unlock()
	c := openStores.claims[s]
	if c == nil {
		return false, os.ErrClosed
	}
	if c.held[offset] {
		return false, nil
	}
	if c.file == nil {
		if c.file, err = os.OpenFile(s.abs, os.O_RDWR, 0); err != nil {
			return false, err
		}
	}
	err = c.lock(unix.F_WRLCK, offset)
	if errors.Is(err, unix.EAGAIN) || errors.Is(err, unix.EACCES) {
		return false, nil
	}
	if err == nil {
		c.held[offset] = true
	}
	return err == nil, err
}

func (s *Store) release(offset int64) {
	openStores.Lock()
	defer openStores.Unlock()
	if c := openStores.claims[s]; c != nil {
		c.unlock(offset)
	}
}

func (c *claims) lock(kind int16, offset int64) error {
	return unix.FcntlFlock(c.file.Fd(), unix.F_OFD_SETLK, &unix.Flock_t{Type: kind, Start: offset, Len: 1})
}

func (c *claims) unlock(offset int64) {
	_ = c.lock(unix.F_UNLCK, offset) // at the latest, the lock goes with the file
	delete(c.held, offset)
}

// holder names the process that has a claim, which is known once it has saved its study.
func (s *Store) holder(ctx context.Context, key string) string {
	name := "another run of tune"
	_ = s.read(ctx, func(t *tx) error { // the general name will do
		last, err := t.loadStudies(latestWithKey, key)
		if len(last) == 1 && Running(last)(&last[0]) {
			name = fmt.Sprintf("process %d on %s", last[0].PID, last[0].Host)
		}
		return err
	})
	return name
}

func (s *Store) openClaims() {
	openStores.Lock()
	defer openStores.Unlock()
	openStores.claims[s] = &claims{held: map[int64]bool{}}
}

// closeClaims releases the Store's claims. Closing any descriptor of a file drops all the locks that SQLite
// holds on it in this process, so the last Store on a database closes the descriptors of the others.
func (s *Store) closeClaims() {
	openStores.Lock()
	defer openStores.Unlock()
	c := openStores.claims[s]
	if c == nil {
		return
	}
	delete(openStores.claims, s)
	for offset := range c.held {
		c.unlock(offset)
	}
	if c.file != nil {
		c.inherited = append(c.inherited, c.file)
	}
	for _, file := range c.inherited {
		if other := claimsOnSameFile(file); other != nil {
			other.inherited = append(other.inherited, file)
		} else {
			file.Close()
		}
	}
}

func claimsOnSameFile(file *os.File) *claims {
	ours, _ := file.Stat()
	for s, c := range openStores.claims {
		if theirs, _ := os.Stat(s.abs); os.SameFile(ours, theirs) {
			return c
		}
	}
	return nil
}
