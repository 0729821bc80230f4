// Package store keeps the records of package results in one SQLite file, as plain columns that
// docs/reference.md describes. A Store is safe for several goroutines, and a file for several processes.
//
// Every write is one transaction, and is made even when its context is cancelled: a result in hand
// outlives Ctrl-C. The package assumes Linux and a file system with POSIX locks.
package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"sync"
	"time"

	"lbtune/internal/fault"
)

// lockWait is how long to wait for another process's transaction.
var lockWait = 10 * time.Second

// Store is an open database.
type Store struct {
	db   *sql.DB
	path string // as the user gave it
	abs  string
	wal  bool // this Store turned the write-ahead log on
	// idleTables has the *tables that no transaction is using. To make them takes longer than a small write.
	idleTables sync.Pool
}

// Open opens the database at path for writing, and creates its folder and a private file if need be.
// A database of an earlier version is upgraded. Any other file is refused and left as it is.
func Open(ctx context.Context, path string) (*Store, error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return nil, fault.Inputf("database %s: %w; choose another place with --db", path, err)
	}
	create(path)
	// An immediate transaction waits for the write lock. A deferred one fails when it cannot upgrade.
	return open(path, "mode=rwc&_txlock=immediate&_foreign_keys=on", func(s *Store) error {
		if err := s.write(ctx, s.migrate); err != nil {
			return err
		}
		return s.explain(s.chooseJournal(ctx))
	})
}

// create makes an empty file that only its owner can read, since flags and arguments may hold secrets. SQLite gives its
// journals the same permissions, and reports any failure here when it meets it too. A file that exists keeps its own.
func create(path string) {
	openStores.Lock() // to close a descriptor would drop the locks of a Store that opened the file meanwhile
	defer openStores.Unlock()
	if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
		if file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o600); err == nil {
			file.Close()
		}
	}
}

// OpenExisting opens the database at path for reading only. It never creates or upgrades one.
func OpenExisting(ctx context.Context, path string) (*Store, error) {
	if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
		return nil, fault.Inputf("no database at %s: `tune app` or `tune run` makes one, and --db names another", path)
	}
	// Under mode=ro SQLite could not roll back what a killed run left half done. Under mode=rw it still
	// opens a write-protected file.
	return open(path, "mode=rw&_query_only=on", func(s *Store) error {
		return s.read(ctx, func(t *tx) error {
			version, err := s.identify(t)
			if err == nil && version == 0 {
				return fault.Inputf("database %s is empty: `tune run` fills it", path)
			}
			return err
		})
	})
}

func open(path, options string, prepare func(*Store) error) (*Store, error) {
	abs, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	if info, err := os.Stat(abs); err == nil && !info.Mode().IsRegular() {
		return nil, fault.Inputf("database %q is not a file: name one with --db, such as tune.db", path)
	}
	name := url.URL{Scheme: "file", Path: abs, RawQuery: fmt.Sprintf("%s&_stmt_cache_size=64&_busy_timeout=%d", options, lockWait.Milliseconds())}
	db, err := sql.Open("sqlite3", name.String())
	if err != nil {
		return nil, err
	}
	db.SetMaxOpenConns(1) // goroutines queue here, rather than poll for SQLite's lock
	s := &Store{db: db, path: path, abs: abs}
	s.openClaims()
	if err := prepare(s); err != nil {
		db.Close()
		s.closeClaims()
		return nil, err
	}
	return s, nil
}

// Close closes the database. The last writer leaves one plain file, fit to copy or write-protect.
func (s *Store) Close() error {
	defer s.closeClaims()
	if s.wal {
		// This fails at once while another process has the file open, and the log then simply stays.
		_, _ = s.db.Exec("PRAGMA busy_timeout = 0; PRAGMA journal_mode = DELETE")
	}
	return s.explain(s.db.Close())
}

// tx is a transaction that prepares each statement once.
type tx struct {
	*sql.Tx
	*tables
	prepared map[string]*sql.Stmt
}

func (t *tx) exec(query string, args ...any) (sql.Result, error) {
	if t.prepared[query] == nil {
		statement, err := t.Prepare(query)
		if err != nil {
			return nil, err
		}
		t.prepared[query] = statement
	}
	return t.prepared[query].Exec(args...)
}

func (s *Store) write(ctx context.Context, do func(*tx) error) error {
	return s.read(context.WithoutCancel(ctx), do)
}

// read runs do in a transaction, so that it sees one state of a database that a run is writing.
func (s *Store) read(ctx context.Context, do func(*tx) error) error {
	t, err := s.db.BeginTx(ctx, nil)
	if err != nil {
		return s.explain(err)
	}
	defer t.Rollback() //nolint:errcheck // it has nothing to say after a commit or a failure
	var version int    // another process may have upgraded the file since it was opened
	if err := t.QueryRow("PRAGMA user_version").Scan(&version); err != nil {
		return s.explain(err)
	}
	version = max(version, 1)
	ready, ok := s.idleTables.Get().(*tables)
	if !ok || ready.version != version {
		ready = newTables(version)
	}
	defer s.idleTables.Put(ready)
	if err := do(&tx{t, ready, map[string]*sql.Stmt{}}); err != nil {
		return s.explain(err)
	}
	return s.explain(t.Commit())
}
