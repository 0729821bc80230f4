package outfile

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"syscall"
	"testing"

	"lbtune/internal/fault"
	"lbtune/internal/testenv"
)

var table = Kind{Name: "a table", Pattern: regexp.MustCompile(`\Atable\n`)}

func TestOnlyAnEarlierOutputIsReplaced(t *testing.T) {
	for text, replaced := range map[string]bool{
		"": true, " \n": true, "table\nold": true, "\ufefftable\r\nold": true,
		"int precious;": false, "SQLite format 3\x00": false, strings.Repeat(" ", headBytes) + "x": false,
	} {
		f := File{Path: testenv.Write(t, t.TempDir(), "out", text), Kind: table}
		err := f.Write([]byte("new"))
		if got := testenv.Read(t, f.Path); replaced && got != "new" || !replaced && (got != text || !fault.IsInput(err)) {
			t.Errorf("over %.20q: the file holds %.20q, and the error is %v", text, got, err)
		}
		f.Force = true
		if err := f.Write([]byte("forced")); err != nil || testenv.Read(t, f.Path) != "forced" {
			t.Errorf("forced over %.20q: %v", text, err)
		}
	}
}

func TestWhatIsNoFileIsRefused(t *testing.T) {
	dir := t.TempDir()
	for _, path := range []string{dir, filepath.Join(dir, "absent", "out")} {
		if err := (File{Path: path, Kind: table, Force: true}).Check(); !fault.IsInput(err) {
			t.Errorf("%s: %v", path, err)
		}
	}
}

func TestReplaceKeepsModeOwnerAndLinks(t *testing.T) {
	for _, hardLinked := range []bool{false, true} {
		dir := t.TempDir()
		path, link, other := testenv.Write(t, dir, "k.cu", "a longer text"), filepath.Join(dir, "link"), filepath.Join(dir, "k.cu")
		owner := os.Getuid()
		if owner == 0 {
			owner = 12345
		}
		err := errors.Join(os.Chmod(path, 0o640), os.Chown(path, owner, -1), os.Symlink(path, link))
		if hardLinked {
			other = filepath.Join(dir, "other")
			err = errors.Join(err, os.Link(path, other))
		}
		before, _ := os.ReadDir(dir)
		if err = errors.Join(err, Replace(link, []byte("new"))); err != nil {
			t.Fatal(err)
		}
		info, _ := os.Stat(path)
		after, _ := os.ReadDir(dir)
		if got := testenv.Read(t, other); got != "new" || info.Mode() != 0o640 || int(info.Sys().(*syscall.Stat_t).Uid) != owner || len(after) != len(before) {
			t.Errorf("hard link %v: text %q, mode %v, folder %v", hardLinked, got, info.Mode(), after)
		}
	}
}

func TestUpdatesAtOnceAllKeepTheirWork(t *testing.T) {
	f := File{Path: filepath.Join(t.TempDir(), "out"), Kind: table}
	var writers sync.WaitGroup
	for range 12 {
		writers.Go(func() {
			if err := f.Update(t.Context(), func(old []byte) ([]byte, error) { return append(old, "table\n"...), nil }); err != nil {
				t.Error(err)
			}
		})
	}
	writers.Wait()
	left, _ := os.ReadDir(filepath.Dir(f.Path))
	if got := strings.Count(testenv.Read(t, f.Path), "\n"); got != 12 || len(left) != 1 {
		t.Errorf("%d updates of 12 were kept, and the folder holds %v", got, left)
	}
}

func TestWaitingForTheLockCanBeInterrupted(t *testing.T) {
	path := filepath.Join(t.TempDir(), "out")
	unlock, err := Lock(t.Context(), path)
	if err != nil {
		t.Fatal(err)
	}
	defer unlock()
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := Lock(ctx, path); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}
