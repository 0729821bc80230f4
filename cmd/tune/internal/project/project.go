// Package project places a study in the user's project: it finds the project's folder, which files are its own, the
// lines that a kernel comes from, and where the project is now if it has moved since it was tuned.
package project

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"regexp"
	"slices"

	"lbtune/compile"
	"lbtune/internal/fspath"
	"lbtune/internal/symbol"
	"lbtune/results"
)

// Root gives the folder of the project that a source, given by its absolute path, is built for. That is the project
// which the user is working in if it holds the source, be that in a submodule. Otherwise it is the one around the source,
// or the nearest folder that holds both the source and the working folder, or the source's own.
func Root(source string) string {
	dir := filepath.Dir(source)
	for _, above := range ancestors(dir) {
		// A build folder may lie anywhere, and what it generates or fetches is built for the project that it was configured from.
		if cache, _ := os.ReadFile(filepath.Join(above, "CMakeCache.txt")); isBuildFolder(above) {
			if from := configuredFrom.FindSubmatch(cache); from != nil && fspath.Exists(string(from[1])) {
				return cmp.Or(around(string(from[1])), string(from[1]))
			}
		}
	}
	here, _ := os.Getwd()
	if top := around(here); top != "" && fspath.Holds(top, dir) && !holdsEverything(top) {
		return top
	}
	shared := dir
	if i := slices.IndexFunc(ancestors(dir), func(above string) bool { return fspath.Holds(above, here) }); i >= 0 {
		if above := ancestors(dir)[i]; above == here || !holdsEverything(above) {
			shared = above
		}
	}
	return cmp.Or(around(dir), shared)
}

var configuredFrom = regexp.MustCompile(`(?m)^CMAKE_HOME_DIRECTORY:INTERNAL=(.+)$`)

// around gives the top of the project that dir is in, or nothing if that does not show. It is the checkout, or else the
// highest of a run of folders that have a build file.
func around(dir string) string {
	top := checkout(dir)
	// A checkout that ignores the folder, as one of dotfiles does, is the project only of its own build folders.
	if top != "" && (!ignored(dir) || !holdsEverything(top) && hasBuildFile(top)) {
		return top
	}
	found := ""
	for _, above := range ancestors(dir) {
		if above == top || holdsEverything(above) || found != "" && !hasBuildFile(above) {
			break
		}
		if hasBuildFile(above) {
			found = above
		}
	}
	return found
}

// holdsEverything reports whether dir is a folder such as /home or the user's own, which holds many projects.
func holdsEverything(dir string) bool {
	return dir == os.Getenv("HOME") || len(ancestors(dir)) <= 2 && !isCheckout(dir) && !hasBuildFile(dir)
}

func hasBuildFile(dir string) bool {
	return has(dir, "CMakeLists.txt", "Makefile", "makefile", "GNUmakefile", "meson.build", "configure", "setup.py", "pyproject.toml")
}

// checkout gives the top of the Git, Mercurial or Subversion checkout that dir is in, or nothing.
func checkout(dir string) string {
	for _, above := range ancestors(dir) {
		if isCheckout(above) {
			return above
		}
	}
	return ""
}

func isCheckout(dir string) bool { return has(dir, ".git", ".hg", ".svn") }

// has reports whether dir holds anything by one of the names.
func has(dir string, names ...string) bool {
	return slices.ContainsFunc(names, func(name string) bool { return fspath.Exists(filepath.Join(dir, name)) })
}

// ancestors gives dir and each folder above it.
func ancestors(dir string) []string {
	if above := filepath.Dir(dir); above != dir {
		return append([]string{dir}, ancestors(above)...)
	}
	return []string{dir}
}

// Places gives where k, a kernel of the unit's baseline, is defined, and where the user wrote the lambda that it runs.
// Either is zero if it is not known. Overloads cost the unit one compile, and lambdas that look alike another.
func Places(ctx context.Context, u *compile.Unit, k *compile.Kernel) (defined, lambda results.Place) {
	if compile.LanguageOf(u.Source) != compile.CXX {
		file, line := u.References(ctx).Position(k)
		return results.Place{File: file, Line: line}, lambda
	}
	// A place is only for the reader: what fails here fails again, with its message, when the kernel is built.
	if _, isLoop := symbol.LoopOf(k.Symbol); !isLoop { // or the library's line would cost a compile, and tell nothing
		d, _ := u.Definition(ctx, k)
		defined = results.Place{File: d.File, Line: d.Line}
	}
	if lambdas, _ := u.Lambdas(ctx, k); len(lambdas) > 0 {
		own := lambdas[len(lambdas)-1]
		lambda = results.Place{File: own.File, Line: own.Line}
	}
	return defined, lambda
}
