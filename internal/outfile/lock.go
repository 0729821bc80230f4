package outfile

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"syscall"
	"time"
)

const lockPoll = 20 * time.Millisecond

// Lock waits until no one else holds the lock of the file at path, and takes it. The lock is a hidden file beside
// that one, because a file that is replaced loses its own locks, and a folder cannot be locked over NFS.
func Lock(ctx context.Context, path string) (unlock func(), err error) {
	dir, name := filepath.Split(resolve(path))
	lockPath := dir + "." + name + ".lbtune-writing"
	for {
		file, err := os.OpenFile(lockPath, os.O_RDWR|os.O_CREATE|syscall.O_NOFOLLOW, 0o666)
		if err != nil {
			return nil, cannotWrite(path, err)
		}
		err = syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
		if err == nil && stillAt(file, lockPath) {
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

// stillAt is false for a lock file that its last holder removed between our opening and our locking it.
func stillAt(file *os.File, path string) bool {
	held, err := file.Stat()
	current, errNow := os.Stat(path)
	return err == nil && errNow == nil && os.SameFile(held, current)
}
