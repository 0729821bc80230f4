package testenv

import (
	"path/filepath"
	"testing"
)

// Program builds tune itself from the checkout, and gives its path.
func Program(t testing.TB) string {
	t.Helper()
	return BuildOnce(t, "tune", "go", "build", "-C", filepath.Join(Root(t), "cmd", "tune"), "-ldflags=-s")
}
