// Package testenv finds the real tools and the shared inputs that tests use.
package testenv

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

// Missing skips the test for want of something, or fails it in CI, where everything is installed.
func Missing(t testing.TB, what string) {
	t.Helper()
	Slow(t)
	if os.Getenv("CI") != "" {
		t.Fatalf("%s is missing; .ci/run installs all that the tests use", what)
	}
	t.Skipf("%s is missing; .ci/run installs all that the tests use", what)
}

// Slow leaves the test out of `make test-quick`, which needs no compiler and takes under a minute.
func Slow(t testing.TB) {
	t.Helper()
	if testing.Short() {
		t.Skip("needs a compiler or takes seconds; run `make test`")
	}
}

// Tool gives the path of a program on PATH, and makes the test Slow.
func Tool(t testing.TB, name string) string {
	t.Helper()
	Slow(t)
	path, err := exec.LookPath(name)
	if err != nil {
		Missing(t, name)
	}
	return path
}

// GPU skips the test unless `make test-gpu` asked for it. A GPU that is then absent fails the test.
func GPU(t testing.TB) {
	t.Helper()
	if os.Getenv("LBTUNE_TEST_GPU") == "" {
		t.Skip("needs a GPU; run `make test-gpu`")
	}
}

// CUDA is GPU for a test of what only NVIDIA has. `make test-gpu` says when the GPU is AMD's.
func CUDA(t testing.TB) {
	t.Helper()
	if GPU(t); OnAMD() {
		t.Skip("needs an NVIDIA GPU")
	}
}

// OnAMD reports whether the GPU under test is AMD's.
func OnAMD() bool { return os.Getenv("LBTUNE_TEST_GPU") == "amd" }

// Small reports whether GPU tests should use the least memory that shows a fault, as an emulator needs.
func Small() bool { return os.Getenv("LBTUNE_TEST_SMALL") != "" }

// Root gives the top of the checkout. It looks up from the working directory, so that a test binary
// built on one machine runs on another.
func Root(t testing.TB) string {
	t.Helper()
	for dir := startDir; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			return dir
		}
	}
	t.Fatal("run the tests inside the checkout")
	return ""
}

var startDir, _ = os.Getwd()

// Case gives the path of a file in testdata/cases.
func Case(t testing.TB, name string) string {
	t.Helper()
	return filepath.Join(Root(t), "testdata", "cases", name)
}

// Write makes a file in dir, and any folders above it, and gives its path.
func Write(t testing.TB, dir, name, text string) string {
	t.Helper()
	path := filepath.Join(dir, name)
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
		t.Fatal(err)
	}
	return path
}

// CUDAInclude gives the folder of the toolkit's headers.
func CUDAInclude(t testing.TB) string {
	t.Helper()
	nvcc, err := filepath.EvalSymlinks(Tool(t, "nvcc"))
	if err != nil {
		t.Fatal(err)
	}
	root := filepath.Dir(filepath.Dir(nvcc))
	includes, _ := filepath.Glob(filepath.Join(root, "targets", "*", "include"))
	return append(includes, filepath.Join(root, "include"))[0]
}
