package apply

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"lbtune/cmd/tune/internal/project"
	"lbtune/compile"
	"lbtune/internal/cachedir"
)

// withEdits calls use with a unit as it would be with the edited files, which stay as they are, unless it includes none of
// them. The preprocessor works in a private copy of the file system, made of symbolic links but for those files and the
// folders that lead to the unit's own.
func withEdits(ctx context.Context, read *compile.Reading, spec compile.Spec, files []string, edited []editedFile, use func(*compile.Reading) error) error {
	own := map[string]string{} // the unit's files that are not the system's, and what they resolve to
	touched := false
	for _, path := range files {
		if resolved, err := filepath.EvalSymlinks(path); err == nil && !project.IsSystemHeader(resolved, spec) {
			own[path] = resolved
			touched = touched || slices.ContainsFunc(edited, func(f editedFile) bool { return f.path == resolved })
		}
	}
	if !touched {
		return use(read)
	}
	dir, remove, err := cachedir.Scratch("")
	if err != nil {
		return err
	}
	defer func() { _ = remove() }() // the next run sweeps up what is left
	c := projectCopy{root: filepath.Join(dir, "root"), texts: dir, folders: map[string]bool{}}
	if err := c.fill(spec.Dir, own, edited); err != nil {
		return err
	}
	copied, err := read.Copied(ctx, compile.Input{Source: c.path(spec.Source), Dir: c.path(spec.Dir), Flags: project.MapPaths(compile.AllFlags(spec.Input, spec.Compiler), "", c.path)}, c.root)
	if err == nil {
		err = use(copied)
	}
	if refused, ok := errors.AsType[*compile.Error](err); ok {
		refused.Summary = strings.ReplaceAll(refused.Summary, c.root, "")
	}
	return err
}

type projectCopy struct {
	// root stands for "/", and texts holds the files that differ.
	root, texts string
	// folders are those that the copy has as folders, and not as links.
	folders map[string]bool
}

// path gives the place of a file or folder in the copy, or the path itself where the copy has only a link above it.
func (c projectCopy) path(path string) string {
	if c.folders[path] || c.folders[filepath.Dir(path)] {
		return filepath.Join(c.root, path)
	}
	return path
}

// absoluteInclude matches the start of what a unity build writes, which would lead out of the copy.
var absoluteInclude = regexp.MustCompile(`(?m)^([ \t]*#[ \t]*include[ \t]*["<])/`)

func (c projectCopy) fill(workingDir string, own map[string]string, edited []editedFile) error {
	errs := []error{c.addFolder(workingDir)}
	copies := map[string]string{} // one for all the names of a file, for the sake of #pragma once
	for path, resolved := range own {
		errs = append(errs, c.addFolder(filepath.Dir(path)))
		text, err := os.ReadFile(resolved)
		i := slices.IndexFunc(edited, func(f editedFile) bool { return f.path == resolved })
		if i >= 0 {
			text = []byte(edited[i].after)
		} else if err != nil || !absoluteInclude.Match(text) {
			continue
		}
		if copies[resolved] == "" {
			copies[resolved] = filepath.Join(c.texts, strconv.Itoa(len(copies))+"-"+filepath.Base(path))
			text = absoluteInclude.ReplaceAllFunc(text, func(start []byte) []byte { return slices.Concat(start, []byte(c.root[1:]+"/")) })
			errs = append(errs, os.WriteFile(copies[resolved], text, 0o600))
		}
		errs = append(errs, os.Symlink(copies[resolved], filepath.Join(c.root, path)))
	}
	for folder := range c.folders {
		entries, _ := os.ReadDir(folder) // one that cannot be listed may still lead to the project
		for _, entry := range entries {
			errs = append(errs, c.link(filepath.Join(folder, entry.Name())))
		}
	}
	for path := range own {
		errs = append(errs, c.link(path))
	}
	return errors.Join(errs...)
}

func (c projectCopy) addFolder(folder string) error {
	for above := folder; !c.folders[above]; above = filepath.Dir(above) {
		c.folders[above] = true
	}
	return os.MkdirAll(filepath.Join(c.root, folder), 0o700)
}

// link makes the copy's path a link to the real one, unless the copy has its own.
func (c projectCopy) link(path string) error {
	if err := os.Symlink(path, filepath.Join(c.root, path)); !errors.Is(err, fs.ErrExist) {
		return err
	}
	return nil
}
