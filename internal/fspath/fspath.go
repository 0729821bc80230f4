// Package fspath answers the small questions about paths and files that packages os and filepath leave to their callers.
package fspath

import (
	"io"
	"os"
	"path/filepath"
)

// Resolve gives a clean path, which starts from dir unless it is absolute.
func Resolve(dir, path string) string {
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(dir, path)
}

// Within gives a path from dir, if it is dir or lies under it. It follows no links.
func Within(dir, path string) (relative string, ok bool) {
	relative, err := filepath.Rel(dir, path)
	return relative, err == nil && filepath.IsLocal(relative)
}

// Holds reports whether path is Within dir.
func Holds(dir, path string) bool {
	_, ok := Within(dir, path)
	return ok
}

// Real follows the symbolic links in a path. One that leads nowhere stays as it is.
func Real(path string) string {
	if target, err := filepath.EvalSymlinks(path); err == nil {
		return target
	}
	return path
}

// Exists reports whether path leads to a file or a folder.
func Exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// Same reports whether two paths lead to one file or folder.
func Same(a, b string) bool {
	first, errA := os.Stat(a)
	second, errB := os.Stat(b)
	return errA == nil && errB == nil && os.SameFile(first, second)
}

// Head reads a file's first bytes, up to a limit.
func Head(path string, limit int64) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, limit))
}
