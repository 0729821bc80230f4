package measure

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/gofrs/flock"
)

// lockDir ignores TMPDIR, because every user and every job on the machine must find the same file.
var lockDir = "/tmp"

// cardLocks has a *cardLock for each UUID.
var cardLocks sync.Map

// cardLock keeps two tuners from timing on one card. Other processes wait until this one's sessions have left
// the card. The sessions of this process share the lock, and take turns call by call.
type cardLock struct {
	file *flock.Flock
	turn sync.Mutex
	// workers counts this process's workers that have a context on the card.
	workers atomic.Int32

	mu       sync.Mutex
	sessions int
}

func newCardLock(path string) *cardLock {
	// In a sticky folder Linux refuses O_CREAT on another user's file, and flock needs only reading.
	return &cardLock{file: flock.New(path, flock.SetFlag(os.O_RDONLY|syscall.O_NOFOLLOW|syscall.O_NONBLOCK))}
}

func lockFor(uuid string) *cardLock {
	l, _ := cardLocks.LoadOrStore(uuid, newCardLock(filepath.Join(lockDir, "lbtune-"+uuid+".lock")))
	return l.(*cardLock)
}

// enter counts a session among those that want the card, until it leaves.
func (l *cardLock) enter() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.sessions++
}

// try takes the lock if it is free.
func (l *cardLock) try() (bool, error) {
	switch file, err := os.OpenFile(l.file.Path(), os.O_CREATE|os.O_EXCL, 0o644); {
	case err == nil:
		_ = file.Chmod(0o644) // whatever the umask; this user can lock it either way
		file.Close()
	case !errors.Is(err, fs.ErrExist):
		return false, err
	}
	return l.file.TryLock()
}

// wait takes the lock, and calls waiting whenever it finds it held.
func (l *cardLock) wait(ctx context.Context, waiting func()) error {
	for {
		switch got, err := l.try(); {
		case got:
			return nil
		case err != nil:
			return fmt.Errorf("locking the GPU against other tuners: %w", err)
		}
		waiting()
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(50 * time.Millisecond):
		}
	}
}

func (l *cardLock) leave() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.sessions--; l.sessions > 0 {
		return nil
	}
	return l.file.Unlock()
}
