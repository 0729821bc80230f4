package store

import (
	"path/filepath"

	"lbtune/internal/fspath"
	"lbtune/results"
)

// changePaths passes each of a study's paths through change, if the study has a project folder.
func changePaths(s *results.Study, change func(root, path string) string) {
	b := &s.Build
	if !filepath.IsAbs(b.Root) {
		return
	}
	for _, p := range s.Paths() {
		if *p != "" {
			*p = change(b.Root, *p)
		}
	}
}

// relative gives a path as it is stored: relative if it is inside the project, and otherwise as it is.
func relative(root, path string) string {
	if rel, ok := fspath.Within(root, path); ok && filepath.Join(root, rel) == path {
		return rel
	}
	return path
}

func absolute(root, path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(root, path)
}
