package testenv

import (
	"path/filepath"
	"testing"
)

// Program builds tune itself from the checkout, and gives its path.
func Program(t testing.TB) string {
	t.Helper()
	return Build(t, "go", "build", "-C", filepath.Join(Root(t), "cmd", "tune"), "-ldflags=-s")
}
