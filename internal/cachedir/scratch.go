package cachedir

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
)

// A scratch folder has a file beside it that its owner keeps locked. The kernel frees the lock however the owner ends.
const scratchPrefix, lockSuffix = "lbtune-tmp-", ".lock"

// Scratch makes an empty folder in parent, or in TMPDIR if parent is empty, and gives its absolute path and the
// function that removes it. If the process dies first, the next Scratch or Sweep in that parent removes it.
func Scratch(parent string) (dir string, remove func() error, err error) {
	if parent, err = filepath.Abs(cmp.Or(parent, os.TempDir())); err != nil {
		return "", nil, err
	}
	Sweep(parent)
	lock, err := newLock(parent)
	if err != nil {
		return "", nil, fmt.Errorf("make a temporary folder: %w", err)
	}
	dir = strings.TrimSuffix(lock.Name(), lockSuffix)
	if err := os.Mkdir(dir, 0o700); err != nil {
		return "", nil, errors.Join(fmt.Errorf("make a temporary folder: %w", err), os.Remove(lock.Name()), lock.Close())
	}
	return dir, func() error { return removeScratch(lock) }, nil
}

func newLock(parent string) (*os.File, error) {
	for {
		lock, err := os.CreateTemp(parent, scratchPrefix+"*"+lockSuffix)
		if err != nil {
			return nil, err
		}
		_ = syscall.Flock(int(lock.Fd()), syscall.LOCK_EX) // where there are no locks, Sweep gets none either
		if _, err := os.Lstat(lock.Name()); !errors.Is(err, os.ErrNotExist) {
			return lock, nil
		}
		lock.Close() // another process swept it before it was locked
	}
}

// removeScratch takes the lock's file last, so that a folder which is half removed is found again.
func removeScratch(lock *os.File) error {
	defer lock.Close()
	if err := removeTree(strings.TrimSuffix(lock.Name(), lockSuffix)); err != nil {
		return err
	}
	return os.RemoveAll(lock.Name())
}

// removeTree also removes folders that the user's program has made read-only.
func removeTree(dir string) error {
	if os.RemoveAll(dir) == nil {
		return nil
	}
	_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, _ error) error {
		if entry != nil && entry.IsDir() {
			_ = os.Chmod(path, 0o700)
		}
		return nil
	})
	return os.RemoveAll(dir)
}

// Sweep removes this user's scratch folders in parent whose processes have ended. What it cannot remove waits for the next.
func Sweep(parent string) {
	entries, _ := os.ReadDir(parent)
	for _, entry := range entries {
		if !strings.HasPrefix(entry.Name(), scratchPrefix) || !strings.HasSuffix(entry.Name(), lockSuffix) {
			continue
		}
		if info, err := entry.Info(); err != nil || !info.Mode().IsRegular() || int(info.Sys().(*syscall.Stat_t).Uid) != os.Geteuid() {
			continue
		}
		lock, err := os.OpenFile(filepath.Join(parent, entry.Name()), os.O_RDWR, 0)
		if err != nil {
			continue
		}
		if syscall.Flock(int(lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB) == nil {
			_ = removeScratch(lock)
		} else {
			lock.Close()
		}
	}
}
