package cachedir

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
)

// Inherited is Scratch for a process that is about to turn into another program. That program and its children
// inherit the lock, so the folder is swept only once they have all ended.
func Inherited(parent string) (dir string, err error) {
	lock, err := newLock(parent)
	if err == nil {
		dir = strings.TrimSuffix(lock.Name(), lockSuffix)
		_, err = syscall.Dup(int(lock.Fd())) // the copy is not closed on exec
		err = errors.Join(err, lock.Close(), os.Mkdir(dir, 0o700))
	}
	if err != nil {
		return "", fmt.Errorf("make a temporary folder: %w", err)
	}
	return filepath.Abs(dir)
}
