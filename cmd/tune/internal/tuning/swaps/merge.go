package swaps

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"lbtune/cmd/tune/internal/project"
	"lbtune/internal/compilation"
	"lbtune/internal/fault"
	"lbtune/internal/fspath"
	"lbtune/results"
	"lbtune/results/store"
)

// Merge copies the studies of the database at path into db, and with them what they need from the folder beside it. The
// warnings name the studies whose saved source is not there. It opens path first, so that a mistyped name creates nothing.
func Merge(ctx context.Context, db, path string) (merged store.Merged, warnings []string, err error) {
	if _, err := os.Stat(path); err != nil {
		return merged, nil, fault.Inputf("nothing to merge: %w", err)
	}
	from, err := store.OpenExisting(ctx, path)
	if err != nil {
		return merged, nil, err
	}
	defer from.Close()
	into, err := store.Open(ctx, db)
	if err != nil {
		return merged, nil, err
	}
	ours, theirs := Beside(db), Beside(path)
	merged, err = into.Merge(ctx, from, func(s *results.Study) error {
		err := ours.takeSource(theirs, s)
		if fault.IsInput(err) {
			warnings, err = append(warnings, fmt.Sprintf("the saved source of %.100s is missing or damaged: copy %s from where it was tuned, and merge again", s.Kernel, theirs)), nil
		}
		return errors.Join(err, ours.takeTried(theirs, s))
	})
	return merged, warnings, errors.Join(err, into.Close())
}

// takeSource copies a study's saved source, if it has one, and points the study at the copy. The other folder may have
// moved since the study was made. If the source cannot be read, the study still points at where a later merge will put it.
func (f Folder) takeSource(from Folder, s *results.Study) error {
	if filepath.Ext(s.Build.Source) != compilation.Extension || filepath.Ext(filepath.Dir(filepath.Dir(s.Build.Source))) != ending {
		return nil
	}
	was, name := filepath.Dir(s.Build.Source), filepath.Base(s.Build.Source)
	for _, path := range s.Paths() {
		if rel, ok := fspath.Within(was, *path); ok {
			*path = f.path(filepath.Base(was), rel)
		}
	}
	if s.Build.Root = project.Root(s.Build.Source); !fspath.Exists(s.Build.Dir) {
		s.Build.Dir = filepath.Dir(s.Build.Source)
	}
	if fspath.Exists(s.Build.Source) { // it is named after its contents
		return nil
	}
	c, err := compilation.Open(from.path(filepath.Base(was), name))
	if err == nil {
		err = f.create()
	}
	if err != nil {
		return err
	}
	return c.Save(s.Build.Source)
}

// takeTried copies the record of where a study's kernel was tried, unless this folder has one. Studies with one key are of
// one run of the program.
func (f Folder) takeTried(from Folder, s *results.Study) error {
	text, err := os.ReadFile(from.triedPath(s))
	if errors.Is(err, os.ErrNotExist) || fspath.Exists(f.triedPath(s)) {
		return nil
	} else if err != nil {
		return err
	}
	return f.write(f.triedPath(s), text)
}
