package project

import (
	"cmp"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"lbtune/internal/cflags"
	"lbtune/internal/fspath"
	"lbtune/results"
)

// Finder finds a study's project in the checkout that the user is working in, which need not be the one that was tuned.
type Finder struct {
	// Root is the project's folder as the user names it, or empty to look for it.
	Root string
	// DB is the database's path.
	DB string
	// Moved, if set, is told of each study's move.
	Moved func(from, to string)
}

// Relocate changes the study's paths to those of the project as it is found now. It looks in the working folder, the
// database's, and those above them. A study whose project is not found keeps its paths.
func (f Finder) Relocate(s *results.Study) {
	if s.Build.Source == "" {
		return
	}
	from, to := f.find(s.Build)
	if to == "" {
		return
	}
	if f.Root != "" { // the user's word also settles which files are the project's
		s.Build.Root = to
	}
	if fspath.Same(from, to) {
		return
	}
	if f.Moved != nil {
		f.Moved(from, to)
	}
	move := func(path string) string {
		if rel, ok := fspath.Within(from, path); ok {
			return filepath.Join(to, rel)
		}
		return path
	}
	b, paths := &s.Build, s.Paths()
	b.Flags = MapPaths(b.Flags, b.Dir, move)
	dirs := []*string{&b.Dir}
	for _, units := range [][]results.LinkedUnit{b.Link, b.Others} {
		for i := range units {
			units[i].Flags, dirs = MapPaths(units[i].Flags, units[i].Dir, move), append(dirs, &units[i].Dir)
		}
	}
	for _, path := range append(paths, &b.Compiler) {
		*path = move(*path)
	}
	for _, dir := range dirs {
		if !fspath.Exists(*dir) { // a build folder that has not been made here
			*dir = to
		}
	}
	b.Root = to
}

// find gives a folder of the tuned project, and the folder that stands for it now.
func (f Finder) find(b results.Build) (from, to string) {
	if f.Root != "" {
		root, _ := filepath.Abs(f.Root)
		// The named folder may be above or below the recorded one, and a database of version 1 records none.
		froms := ancestors(filepath.Dir(b.Source))
		slices.Reverse(froms)
		for _, from := range append([]string{b.Root}, froms...) {
			if holdsSource(root, from, b.Source) {
				return from, root
			}
		}
		return cmp.Or(b.Root, filepath.Dir(b.Source)), root
	}
	here, _ := os.Getwd()
	db, _ := filepath.Abs(f.DB)
	for _, to := range slices.Concat(ancestors(here), ancestors(filepath.Dir(db))) {
		// A folder inside the tuned project is a copy of it only if it is a checkout or has the database.
		inside := b.Root != to && fspath.Holds(b.Root, to) && checkout(to) != to && filepath.Dir(db) != to
		if !inside && holdsSource(to, b.Root, b.Source) {
			return b.Root, to
		}
	}
	return "", ""
}

// holdsSource reports whether to has a file at the place that source has under from.
func holdsSource(to, from, source string) bool {
	rel, ok := fspath.Within(from, source)
	return ok && fspath.Exists(filepath.Join(to, rel))
}

// OtherCheckout reports whether a study's source lies in another copy of the project than the one that the user is
// working in, so that to edit it would surprise them.
func OtherCheckout(b results.Build) bool {
	here, _ := os.Getwd()
	here, source := fspath.Real(here), filepath.Join(fspath.Real(filepath.Dir(b.Source)), filepath.Base(b.Source))
	if top, theirs := checkout(here), checkout(filepath.Dir(source)); top != "" && theirs != "" {
		return !fspath.Holds(top, source)
	}
	// Without a recorded folder, a copy shows by having the source's file at the end of a path of its own.
	for _, to := range ancestors(here) {
		if b.Root != "" || fspath.Holds(to, source) {
			break
		}
		if slices.ContainsFunc(ancestors(filepath.Dir(source)), func(from string) bool { return holdsSource(to, from, source) }) {
			return true
		}
	}
	return false
}

// absolutePath matches one that is a whole flag, or follows an option's name, a comma or a quote.
var absolutePath = regexp.MustCompile(`(^(?:-[A-Za-z]+)?|[=,"]|,-I)(/[^,"]*)`)

// WithHostCompilerHere leaves out of nvcc's flags a host compiler that this machine lacks, so that nvcc takes its usual one.
func WithHostCompilerHere(flags []string) (kept []string) {
	for _, o := range cflags.Split(flags) {
		if o.Name != "-ccbin" || !filepath.IsAbs(o.Value) || fspath.Exists(o.Value) {
			kept = append(kept, o.Words...)
		}
	}
	return kept
}

// MapPaths gives a compiler's flags with change applied to each path in them. Paths to headers that are relative to
// dir become absolute first.
func MapPaths(flags []string, dir string, change func(path string) string) []string {
	out := make([]string, 0, len(flags))
	for _, o := range cflags.Split(flags) {
		switch {
		case o.Is(cflags.Headers) && o.Value != "":
			paths := strings.Split(o.Value, ",")
			for i, path := range paths {
				// A file for -include may be one that the search path finds.
				if full := fspath.Resolve(dir, path); filepath.IsAbs(path) || fspath.Exists(full) || fspath.Exists(change(full)) {
					paths[i] = change(full)
				}
			}
			out = append(out, o.With(strings.Join(paths, ","))...)
		case o.Name == "-D": // its text may be part of the code
			out = append(out, o.Words...)
		default:
			out = append(out, absolutePath.ReplaceAllStringFunc(o.Words[0], func(match string) string {
				parts := absolutePath.FindStringSubmatch(match)
				return parts[1] + change(parts[2])
			}))
			out = append(out, MapPaths(o.Words[1:], dir, change)...) // the value may be another program's flag
		}
	}
	return out
}
