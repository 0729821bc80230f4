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

// share makes dir the folder for Shared.
//
// It also hides the C++ library's Bessel functions and their like. No test calls one, yet cuda_runtime.h includes them, and they
// take a quarter of a small compile. Tests on a GPU keep the real headers.
func share(dir string) error {
	const includes = "CPLUS_INCLUDE_PATH"
	if err := os.Setenv(sharedVariable, dir); err != nil || os.Getenv("LBTUNE_TEST_GPU") != "" || os.Getenv(includes) != "" {
		return err
	}
	bits := filepath.Join(dir, "include", "bits")
	return errors.Join(os.MkdirAll(bits, 0o755), os.WriteFile(filepath.Join(bits, "specfun.h"), nil, 0o644), os.Setenv(includes, filepath.Dir(bits)))
}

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
