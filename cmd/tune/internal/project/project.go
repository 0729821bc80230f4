// Package project places a study in the user's project: it finds the project's folder, the lines that a kernel
// comes from, and where the project is now if it has moved since it was tuned.
package project

import (
	"context"
	"os"
	"path/filepath"
	"slices"

	"lbtune/compile"
	"lbtune/results"
)

// Root gives the folder of the project that a source, given by its absolute path, belongs to. That is the checkout
// around it, or else the nearest folder that holds both the source and the working folder, or else the source's own.
func Root(source string) string {
	dir := filepath.Dir(source)
	if top := checkout(dir); top != "" {
		return top
	}
	here, _ := os.Getwd()
	for _, above := range ancestors(dir) {
		// Folders such as /home hold everything, and are no project.
		if Holds(above, here) && (above == here || len(ancestors(above)) > 2) {
			return above
		}
	}
	return dir
}

// checkout gives the top of the Git, Mercurial or Subversion checkout that dir is in, or nothing.
func checkout(dir string) string {
	for _, above := range ancestors(dir) {
		if slices.ContainsFunc([]string{".git", ".hg", ".svn"}, func(name string) bool { return exists(filepath.Join(above, name)) }) {
			return above
		}
	}
	return ""
}

// ancestors gives dir and each folder above it.
func ancestors(dir string) []string {
	if above := filepath.Dir(dir); above != dir {
		return append([]string{dir}, ancestors(above)...)
	}
	return []string{dir}
}

// Holds reports whether path is dir or lies under it.
func Holds(dir, path string) bool {
	rel, err := filepath.Rel(dir, path)
	return err == nil && filepath.IsLocal(rel)
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// Places gives where k, a kernel of the unit's baseline, is defined, and where the user wrote the lambda that it runs.
// Either is zero if it is not known. Overloads cost the unit one compile, and lambdas that look alike another.
func Places(ctx context.Context, u *compile.Unit, k *compile.Kernel) (defined, lambda results.Place) {
	if compile.LanguageOf(u.Source) != compile.CXX {
		file, line := u.References(ctx).Position(k)
		return results.Place{File: file, Line: line}, lambda
	}
	// A place is only for the reader: what fails here fails again, with its message, when the kernel is built.
	d, _ := u.Definition(ctx, k)
	defined = results.Place{File: d.File, Line: d.Line}
	if lambdas, _ := u.Lambdas(ctx, k); len(lambdas) > 0 {
		own := lambdas[len(lambdas)-1]
		lambda = results.Place{File: own.File, Line: own.Line}
	}
	return defined, lambda
}
