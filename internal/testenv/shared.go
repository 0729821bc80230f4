package testenv

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/gofrs/flock"
)

const sharedVariable = "LBTUNE_TEST_SHARED"

// Shared gives the folder that fill makes for a key. Under Main, fill runs once for all of a package's tests.
func Shared(t testing.TB, key string, fill func(dir string)) string {
	t.Helper()
	root := os.Getenv(sharedVariable)
	if root == "" {
		root = t.TempDir()
	}
	dir := filepath.Join(root, fmt.Sprintf("%.8x", sha256.Sum256([]byte(key))))
	lock := flock.New(dir + ".lock")
	if err := lock.Lock(); err != nil {
		t.Fatal(err)
	}
	defer lock.Close()
	if _, err := os.Stat(dir + ".filled"); err != nil {
		if err := errors.Join(os.RemoveAll(dir), os.Mkdir(dir, 0o700)); err != nil { // another test may have failed in it
			t.Fatal(err)
		}
		fill(dir)
		Write(t, root, filepath.Base(dir)+".filled", "")
	}
	return dir
}
