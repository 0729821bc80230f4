package outfile

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"time"

	"github.com/gofrs/flock"

	"lbtune/internal/fspath"
)

const lockPoll = 20 * time.Millisecond

// Lock waits until no one else holds the lock of the file at path, and takes it. The lock is a hidden file beside
// that one, because a file that is replaced loses its own locks, and a folder cannot be locked over NFS.
// What a holder that was killed has left there is removed.
func Lock(ctx context.Context, path string) (unlock func(), err error) {
	dir, name := filepath.Split(fspath.Real(path))
	lock := flock.New(dir+"."+name+".lbtune-writing", flock.SetFlag(os.O_RDWR|os.O_CREATE|syscall.O_NOFOLLOW), flock.SetPermissions(0o666))
	for {
		got, err := lock.TryLock() // a run that was interrupted still writes what it has
		if !got && err == nil {
			_, err = lock.TryLockContext(ctx, lockPoll)
		}
		if err != nil {
			return nil, cmp.Or(context.Cause(ctx), cannotWrite(path, err))
		}
		if stillThere(lock) {
			removePending(dir, name)
			return func() {
				os.Remove(lock.Path())
				lock.Close()
			}, nil
		}
		lock.Close()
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

// stillThere is false for a lock file that its last holder removed between our opening and our locking it.
func stillThere(lock *flock.Flock) bool {
	held, err := lock.Stat()
	current, errNow := os.Stat(lock.Path())
	return err == nil && errNow == nil && os.SameFile(held, current)
}
