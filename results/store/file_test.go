package store

import (
	"bufio"
	"bytes"
	"database/sql"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"lbtune/results"
)

// rawSQL runs statements as another program would. The connection stays open until the test ends.
func rawSQL(t testing.TB, path, statements string) *sql.DB {
	t.Helper()
	db, err := sql.Open("sqlite3", path)
	check(t, err)
	db.SetMaxOpenConns(1)
	t.Cleanup(func() { db.Close() })
	_, err = db.Exec(statements)
	check(t, err)
	return db
}

func pragma(t *testing.T, s *Store, name string) (value string) {
	t.Helper()
	check(t, s.db.QueryRow("PRAGMA "+name).Scan(&value))
	return value
}

func set[T any](t testing.TB, variable *T, value T) {
	old := *variable
	*variable = value
	t.Cleanup(func() { *variable = old })
}

// eachJournal runs a test as on a local disk and as on NFS.
func eachJournal(t *testing.T, test func(t *testing.T, path string)) {
	t.Run("local", func(t *testing.T) { test(t, filepath.Join(t.TempDir(), "tune.db")) })
	t.Run("network", func(t *testing.T) {
		set(t, &localFileSystems, nil)
		test(t, filepath.Join(t.TempDir(), "tune.db"))
	})
}

func TestOtherFilesAreRefusedUntouched(t *testing.T) {
	for words, makeFile := range map[string]func(path string){
		"not a database":    func(path string) { check(t, os.WriteFile(path, []byte("source: gemm.cu\nkernel: gemm\n"), 0o644)) },
		"another program's": func(path string) { rawSQL(t, path, "CREATE TABLE notes (text)") },
		"use a newer tune": func(path string) {
			check(t, openAt(t, path).Close())
			rawSQL(t, path, "PRAGMA user_version = 99")
		},
		"damaged": func(path string) {
			check(t, openAt(t, path).Close())
			check(t, os.Truncate(path, 5000))
		},
	} {
		path := filepath.Join(t.TempDir(), "tune.db")
		makeFile(path)
		before, _ := os.ReadFile(path)
		_, err := Open(t.Context(), path)
		wantError(t, err, 2, words)
		_, err = OpenExisting(t.Context(), path)
		wantError(t, err, 2, words)
		after, _ := os.ReadFile(path)
		if files, _ := os.ReadDir(filepath.Dir(path)); !bytes.Equal(before, after) || len(files) != 1 {
			t.Errorf("%s: the file changed, or got company: %v", words, files)
		}
	}
	_, err := Open(t.Context(), t.TempDir())
	wantError(t, err, 2, "not a file")
}

func TestOpenExisting(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "new folder")
	path := filepath.Join(dir, "a?mode=memory&b#c%41.db")
	_, err := OpenExisting(t.Context(), path)
	wantError(t, err, 2, "tune run")

	writer := openAt(t, path)
	grow(t, writer, newStudy("k"), 2)
	check(t, writer.Close())
	check(t, errors.Join(os.Chmod(path, 0o444), os.Chmod(dir, 0o555)))
	defer os.Chmod(dir, 0o755) //nolint:errcheck // TempDir's cleanup reports it
	reader, err := OpenExisting(t.Context(), path)
	check(t, err)
	defer reader.Close()
	if files, _ := os.ReadDir(dir); len(all(t, reader)[0].Candidates) != 2 || len(files) != 1 || pragma(t, reader, "journal_mode") != "delete" {
		t.Errorf("a closed database is not one plain, whole file: %v", files)
	}
	wantError(t, reader.SaveStudy(t.Context(), newStudy("k")), 2, "readonly")
}

func TestNetworkFileSystemGetsNoSharedMemory(t *testing.T) {
	path := filepath.Join(t.TempDir(), "tune.db")
	check(t, rawSQL(t, path, "PRAGMA journal_mode = WAL").Close()) // as if copied from a local disk
	set(t, &localFileSystems, nil)
	s := openAt(t, path)
	grow(t, s, newStudy("k"), 1)
	if _, err := os.Stat(path + "-shm"); err == nil || pragma(t, s, "journal_mode") != "delete" {
		t.Error("the write-ahead log is on")
	}
}

func TestFullDiskLosesNothing(t *testing.T) {
	eachJournal(t, func(t *testing.T, path string) {
		s, study := openAt(t, path), newStudy("k")
		grow(t, s, study, 3)
		before, large := all(t, s), &results.Candidate{Log: strings.Repeat("error ", 1<<16)}
		pragma(t, s, "max_page_count = 1") // SQLite then answers as it does to ENOSPC
		wantError(t, s.SaveCandidates(t.Context(), study.ID, newCandidate(3), large), 3, "full")
		if !reflect.DeepEqual(all(t, s), before) || pragma(t, s, "integrity_check") != "ok" {
			t.Error("the failed write changed the database")
		}
		pragma(t, s, "max_page_count = 1000000")
		check(t, s.SaveCandidates(t.Context(), study.ID, large))
	})
}

func TestLockedDatabaseLosesNothing(t *testing.T) {
	set(t, &lockWait, 20*time.Millisecond)
	eachJournal(t, func(t *testing.T, path string) {
		s, study := openAt(t, path), newStudy("k")
		grow(t, s, study, 3)
		other := rawSQL(t, path, "BEGIN IMMEDIATE")
		wantError(t, s.SaveCandidates(t.Context(), study.ID, newCandidate(3)), 3, "locked")
		_, err := Open(t.Context(), path)
		wantError(t, err, 3, "locked")
		reader, err := OpenExisting(t.Context(), path)
		check(t, err)
		defer reader.Close()
		if len(all(t, reader)[0].Candidates) != 3 {
			t.Error("a reader does not see what was stored")
		}
		check(t, other.Close())
		check(t, s.SaveCandidates(t.Context(), study.ID, newCandidate(3)))
	})
}

func TestManyWritersOnANewFile(t *testing.T) {
	const writers, goroutines = 6, 5
	eachJournal(t, func(t *testing.T, path string) {
		var group errgroup.Group
		for range writers {
			group.Go(func() error {
				s, err := Open(t.Context(), path)
				if err != nil {
					return err
				}
				var inner errgroup.Group
				for range goroutines {
					inner.Go(func() error {
						study := newStudy("k")
						saveErr := s.SaveStudy(t.Context(), study)
						_, readErr := s.Studies(t.Context(), Filter{})
						return errors.Join(saveErr, readErr, s.SaveCandidates(t.Context(), study.ID, newCandidate(0)))
					})
				}
				return errors.Join(inner.Wait(), s.Close())
			})
		}
		check(t, group.Wait())
		if got := len(all(t, openAt(t, path))); got != writers*goroutines {
			t.Errorf("%d studies are stored, want %d", got, writers*goroutines)
		}
	})
}

func TestKilledWriterLosesNothingCommitted(t *testing.T) {
	if path := os.Getenv("STORE_TEST_WRITER"); path != "" {
		writeUntilKilled(t, path)
	}
	eachJournal(t, func(t *testing.T, path string) {
		for round := range 5 {
			cmd := exec.Command(os.Args[0], "-test.run=^TestKilledWriter")
			cmd.Env = append(os.Environ(), "STORE_TEST_WRITER="+path, fmt.Sprint("STORE_TEST_LOCAL=", localFileSystems != nil))
			out, err := cmd.StdoutPipe()
			check(t, errors.Join(err, cmd.Start()))
			committed := 0
			for lines := bufio.NewScanner(out); lines.Scan(); {
				if committed++; committed == 1+3*round {
					time.Sleep(time.Duration(round) * 300 * time.Microsecond)
					check(t, cmd.Process.Kill())
				}
			}
			wantError(t, cmd.Wait(), 3, "killed")

			reader, err := OpenExisting(t.Context(), path)
			check(t, err)
			if got := len(all(t, reader)[round].Candidates); got < 2*committed || got%2 != 0 || pragma(t, reader, "integrity_check") != "ok" {
				t.Errorf("%d candidates are left of %d committed pairs", got, committed)
			}
			check(t, reader.Close())
		}
	})
}

func writeUntilKilled(t *testing.T, path string) {
	if os.Getenv("STORE_TEST_LOCAL") != "true" {
		localFileSystems = nil
	}
	s, study := openAt(t, path), newStudy("k")
	check(t, s.SaveStudy(t.Context(), study))
	for {
		check(t, s.SaveCandidates(t.Context(), study.ID, newCandidate(1), newCandidate(2)))
		fmt.Println("committed")
	}
}
