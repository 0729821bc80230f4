package store

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"
)

// claimAtOnce takes a claim that must be free.
func claimAtOnce(t *testing.T, s *Store, key string) (release func()) {
	t.Helper()
	release, err := s.Claim(t.Context(), key, func(holder string) { t.Fatalf("%s is held by %s", key, holder) })
	check(t, err)
	return release
}

func TestSecondClaimWaitsForTheFirst(t *testing.T) {
	eachJournal(t, func(t *testing.T, path string) {
		first := openAt(t, path)
		for name, second := range map[string]*Store{"goroutine": first, "store": openAt(t, path)} {
			release := claimAtOnce(t, first, "k")
			claimAtOnce(t, second, "another key")()
			grow(t, second, newStudy("k"), 1) // SQLite's own locks come and go beside the claim

			ctx, cancel := context.WithCancel(t.Context())
			if _, err := second.Claim(ctx, "k", func(string) { cancel() }); !errors.Is(err, context.Canceled) {
				t.Fatalf("a second %s got a held claim: %v", name, err)
			}
			cancel()
			waits := 0
			releaseSecond, err := second.Claim(t.Context(), "k", func(string) { waits++; release() })
			check(t, err)
			release() // a second call must not free the new holder's claim
			ctx, cancel = context.WithCancel(t.Context())
			if _, err := first.Claim(ctx, "k", func(string) { cancel() }); waits != 1 || err == nil {
				t.Fatalf("a second %s was told to wait %d times, and a third got %v", name, waits, err)
			}
			cancel()
			releaseSecond()
		}
	})
}

func TestClaimEndsWithItsProcess(t *testing.T) {
	here, _ := os.Hostname()
	if path := os.Getenv("STORE_TEST_CLAIMER"); path != "" {
		s, study := openAt(t, path), newStudy("k")
		claimAtOnce(t, s, study.Key)
		study.Host, study.PID = here, os.Getpid()
		check(t, s.SaveStudy(t.Context(), study))
		fmt.Println("claimed")
		_, _ = io.ReadAll(os.Stdin)
		return
	}
	path := filepath.Join(t.TempDir(), "tune.db")
	cmd := exec.Command(os.Args[0], "-test.run=^TestClaimEndsWithItsProcess$")
	cmd.Env = append(os.Environ(), "STORE_TEST_CLAIMER="+path)
	_, inErr := cmd.StdinPipe()
	out, outErr := cmd.StdoutPipe()
	check(t, errors.Join(inErr, outErr, cmd.Start()))
	bufio.NewScanner(out).Scan()

	s, holder := openAt(t, path), ""
	release, err := s.Claim(t.Context(), newStudy("k").Key, func(name string) { holder = name; check(t, cmd.Process.Kill()) })
	check(t, err)
	if want := fmt.Sprintf("process %d on %s", cmd.Process.Pid, here); holder != want {
		t.Fatalf("waited for %q, want %q", holder, want)
	}
	wantError(t, cmd.Wait(), 3, "killed")
	release()
	check(t, s.Close())
	if files, _ := os.ReadDir(filepath.Dir(path)); len(files) != 1 {
		t.Errorf("left behind: %v", files)
	}
}

func TestClosingReleasesClaimsAndKeepsAnotherStoresLocks(t *testing.T) {
	path := filepath.Join(t.TempDir(), "tune.db")
	closed, staying := openAt(t, path), openAt(t, path)
	probe, err := os.Open(path)
	check(t, err)
	defer probe.Close()
	release := claimAtOnce(t, closed, "k")
	check(t, staying.read(t.Context(), func(*tx) error {
		check(t, closed.Close())
		lock := unix.Flock_t{Type: unix.F_WRLCK, Len: firstClaimByte}
		if err := unix.FcntlFlock(probe.Fd(), unix.F_OFD_GETLK, &lock); err != nil || lock.Type == unix.F_UNLCK {
			t.Errorf("SQLite lost its lock: %v", err)
		}
		return nil
	}))
	claimAtOnce(t, staying, "k")
	release()
	_, err = closed.Claim(t.Context(), "other", nil)
	wantError(t, err, 3, "closed")
}
