package outfile

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"time"

	"lbtune/internal/fspath"
)

const lockPoll = 20 * time.Millisecond

// Lock waits until no one else holds the lock of the file at path, and takes it. The lock is a hidden file beside
// that one, because a file that is replaced loses its own locks, and a folder cannot be locked over NFS.
// What a holder that was killed has left there is removed.
func Lock(ctx context.Context, path string) (unlock func(), err error) {
	dir, name := filepath.Split(fspath.Real(path))
	lockPath := dir + "." + name + ".lbtune-writing"
	for {
		file, err := os.OpenFile(lockPath, os.O_RDWR|os.O_CREATE|syscall.O_NOFOLLOW, 0o666)
		if err != nil {
			return nil, cannotWrite(path, err)
		}
		err = syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
		if err == nil && stillAt(file, lockPath) {
			removePending(dir, name)
			return func() {
				os.Remove(lockPath)
				file.Close()
			}, nil
		}
		file.Close()
		if err != nil && !errors.Is(err, syscall.EWOULDBLOCK) {
			return nil, cannotWrite(path, err)
		}
		select {
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		case <-time.After(lockPoll):
		}
	}
}

// removePending removes the copies that Replace writes before it renames them. Each has a random number of 63 bits
// after the file's name.
func removePending(dir, name string) {
	pending := regexp.MustCompile(`^\d{15,19}$`)
	entries, _ := os.ReadDir(filepath.Clean(dir))
	for _, entry := range entries {
		if number, ok := strings.CutPrefix(entry.Name(), "."+name); ok && pending.MatchString(number) {
			os.Remove(dir + entry.Name())
		}
	}
}

// stillAt is false for a lock file that its last holder removed between our opening and our locking it.
func stillAt(file *os.File, path string) bool {
	held, err := file.Stat()
	current, errNow := os.Stat(path)
	return err == nil && errNow == nil && os.SameFile(held, current)
}
