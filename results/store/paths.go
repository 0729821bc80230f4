package store

import (
	"path/filepath"
	"slices"

	"lbtune/results"
)

// changePaths passes each of a study's paths through change, if the study has a project folder.
func changePaths(s *results.Study, change func(root, path string) string) {
	b := &s.Build
	if !filepath.IsAbs(b.Root) {
		return
	}
	paths := []*string{&s.Job, &b.Source, &b.Dir, &s.Defined.File, &s.Lambda.File}
	b.Link = slices.Clone(b.Link)
	for i := range b.Link {
		paths = append(paths, &b.Link[i].Source, &b.Link[i].Dir)
	}
	s.Further = slices.Clone(s.Further)
	for i := range s.Further {
		f := &s.Further[i]
		f.Sites = slices.Clone(f.Sites)
		for j := range f.Sites {
			paths = append(paths, &f.Sites[j].File)
		}
	}
	for _, p := range paths {
		if *p != "" {
			*p = change(b.Root, *p)
		}
	}
}

// relative gives a path as it is stored: relative if it is inside the project, and otherwise as it is.
func relative(root, path string) string {
	if rel, err := filepath.Rel(root, path); err == nil && filepath.IsLocal(rel) && filepath.Join(root, rel) == path {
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
