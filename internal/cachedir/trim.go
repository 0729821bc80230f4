package cachedir

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
)

// Trim removes the entries of dir that were changed longest ago, until the rest take at most limit bytes.
// The newest entry always stays.
func Trim(dir string, limit uint64) error {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return err
	}
	var infos []fs.FileInfo
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil { // another process may be trimming too
			infos = append(infos, info)
		}
	}
	slices.SortFunc(infos, func(a, b fs.FileInfo) int { return b.ModTime().Compare(a.ModTime()) })
	var total uint64
	for i, info := range infos {
		path := filepath.Join(dir, info.Name())
		if total += Size(path); total > limit && i > 0 {
			if err := removeTree(path); err != nil {
				return err
			}
		}
	}
	return nil
}

// Size gives the bytes of the files at and under path, as far as they can be read.
func Size(path string) (bytes uint64) {
	_ = filepath.Walk(path, func(_ string, info fs.FileInfo, err error) error {
		if err == nil && info.Mode().IsRegular() {
			bytes += uint64(info.Size())
		}
		return nil
	})
	return bytes
}
