// Package swaps keeps, in a private folder beside a database, what its studies need and it does not hold: the sources
// that programs compiled at run time, the images that winners were tried in the place of, and the winners' own images.
package swaps

import (
	"os"
	"path/filepath"
	"strings"

	"lbtune/internal/compilation"
)

// Folder is the absolute path of such a folder, which need not exist.
type Folder string

const ending = ".kernels"

// Beside gives a database's folder.
func Beside(db string) Folder {
	path, _ := filepath.Abs(db) // it fails only without a working folder, and then so does the database
	return Folder(path + ending)
}

func (f Folder) path(names ...string) string {
	return filepath.Join(string(f), filepath.Join(names...))
}

// create makes the folder for the user alone, and keeps it out of Git.
func (f Folder) create() error {
	if err := os.MkdirAll(string(f), 0o700); err != nil {
		return err
	}
	return os.WriteFile(f.path(".gitignore"), []byte("*\n"), 0o600)
}

// Source gives where a compilation is saved.
func (f Folder) Source(c *compilation.Compilation) string {
	return f.path(c.Digest()[:12], strings.ToLower(string(c.Calls()[0].Tool))+compilation.Extension)
}

// SaveSource saves it there.
func (f Folder) SaveSource(c *compilation.Compilation) error {
	if err := f.create(); err != nil {
		return err
	}
	return c.Save(f.Source(c))
}
