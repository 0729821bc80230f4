package store

import (
	"errors"
	"fmt"
	"syscall"

	"github.com/mattn/go-sqlite3"

	"lbtune/internal/fault"
)

func isBusy(err error) bool {
	var e sqlite3.Error
	return errors.As(err, &e) && e.Code == sqlite3.ErrBusy
}

// explain names the file and the cure in an error of SQLite's.
func (s *Store) explain(err error) error {
	if err == nil || fault.IsInput(err) {
		return err
	}
	var e sqlite3.Error
	errors.As(err, &e)
	errors.As(err, &e.SystemErrno)
	switch {
	case e.Code == sqlite3.ErrNotADB:
		return fault.Inputf("%s is not a database: name one that tune wrote, or a new file", s.path)
	case e.Code == sqlite3.ErrCorrupt:
		return fault.Inputf("database %s is damaged: rescue it with sqlite3's .recover, or choose another file with --db", s.path)
	case e.Code == sqlite3.ErrBusy:
		return fmt.Errorf("database %s is still locked after %s: end the other program's transaction and run again; what is stored is safe", s.path, lockWait)
	case e.Code == sqlite3.ErrFull, e.SystemErrno == syscall.ENOSPC, e.SystemErrno == syscall.EDQUOT, e.SystemErrno == syscall.EFBIG:
		return fmt.Errorf("database %s: the disk or the quota is full: free some space and run again; what is stored is safe", s.path)
	case e.SystemErrno == syscall.ENOLCK, e.SystemErrno == syscall.ENOSYS:
		return fmt.Errorf("database %s: its file system has no locks: mount it with them (flock on Lustre), or choose another place with --db", s.path)
	case e.Code == sqlite3.ErrReadonly, e.Code == sqlite3.ErrCantOpen:
		return fault.Inputf("database %s: %w; check the permissions of the file and its folder, or choose another with --db", s.path, err)
	}
	return fmt.Errorf("database %s: %w", s.path, err)
}
