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
)

// lockDir ignores TMPDIR, because every user and every job on the machine must find the same file.
var lockDir = "/tmp"

var cardLocks = struct {
	sync.Mutex
	byUUID map[string]*cardLock
}{byUUID: map[string]*cardLock{}}

// cardLock keeps two tuners from timing on one card. Other processes wait until this one's sessions have left
// the card. The sessions of this process share the lock, and take turns call by call.
type cardLock struct {
	path string
	turn sync.Mutex
	// workers counts this process's workers that have a context on the card.
	workers atomic.Int32

	mu       sync.Mutex
	sessions int
	file     *os.File
}

func lockFor(uuid string) *cardLock {
	cardLocks.Lock()
	defer cardLocks.Unlock()
	l := cardLocks.byUUID[uuid]
	if l == nil {
		l = &cardLock{path: filepath.Join(lockDir, "lbtune-"+uuid+".lock")}
		cardLocks.byUUID[uuid] = l
	}
	return l
}

// enter counts a session among those that want the card, until it leaves.
func (l *cardLock) enter() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.sessions++
}

// try takes the lock if it is free.
func (l *cardLock) try() bool { return l.take() == nil }

// wait takes the lock, and calls waiting whenever it finds it held.
func (l *cardLock) wait(ctx context.Context, waiting func()) error {
	for {
		switch err := l.take(); {
		case err == nil:
			return nil
		case !errors.Is(err, syscall.EWOULDBLOCK):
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

func (l *cardLock) take() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.file != nil {
		return nil
	}
	// In a sticky folder Linux refuses O_CREAT on another user's file, and flock needs only reading.
	const flags = os.O_RDONLY | syscall.O_NOFOLLOW | syscall.O_NONBLOCK
	file, err := os.OpenFile(l.path, flags|os.O_CREATE|os.O_EXCL, 0o644)
	if err == nil {
		_ = file.Chmod(0o644) // whatever the umask; this user can lock it either way
	} else if errors.Is(err, fs.ErrExist) {
		file, err = os.OpenFile(l.path, flags, 0)
	}
	if err != nil {
		return err
	}
	if err := syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err != nil {
		file.Close()
		return err
	}
	l.file = file
	return nil
}

func (l *cardLock) leave() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.sessions--; l.sessions > 0 || l.file == nil {
		return nil
	}
	file := l.file
	l.file = nil
	return file.Close()
}
