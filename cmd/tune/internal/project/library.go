package project

import (
	"cmp"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"lbtune/compile"
	"lbtune/internal/cflags"
	"lbtune/internal/fspath"
	"lbtune/internal/symbol"
	"lbtune/results"
)

var libraryFile = regexp.MustCompile(`/Kokkos\w*_\w+\.hpp$|/(RAJA|camp|desul|thrust|cub|hipcub|rocprim)/.*\.(h|hpp|cuh|inl)$|/include/cutlass/`)

// IsLibraryFile reports whether a path is a header of a library that runs the user's code, as where a project keeps a copy of one.
func IsLibraryFile(path string) bool { return libraryFile.MatchString(path) }

// WhyNotPatched says why a study's kernel is not the project's to edit, or nothing if it is.
func WhyNotPatched(s *results.Study, unit compile.Spec) string {
	if library := symbol.LibraryOf(s.Symbol); library != "" {
		return "the kernel belongs to " + library
	}
	for _, path := range []string{cmp.Or(s.Defined.File, unit.Source), s.Lambda.File} {
		if path == "" {
			continue
		}
		if IsSystemHeader(path, unit) {
			return "it is declared in a system header"
		}
		if foreign := NotOwn(RootOf(s.Build), path); foreign != nil {
			return foreign.Why
		}
	}
	return ""
}

// RootOf gives the project's folder, which a study need not record.
func RootOf(b results.Build) string {
	if b.Root != "" {
		return b.Root
	}
	return Root(b.Source)
}

// SearchPath gives the folders in which a compiler's flags have it look for the project's headers, and the files that
// they have it include first. All are absolute.
func SearchPath(flags []string, dir string) (folders, forced []string) {
	for _, o := range withHostOptions(flags) {
		for path := range strings.SplitSeq(o.Value, ",") {
			switch o.Name {
			case "-I", "-iquote", "-idirafter":
				folders = append(folders, fspath.Resolve(dir, path))
			case "-include":
				for _, folder := range append([]string{dir}, folders...) {
					forced = append(forced, fspath.Resolve(folder, path))
				}
			}
		}
	}
	return folders, forced
}

// withHostOptions also reads what nvcc passes on to the host compiler, which does its preprocessing.
func withHostOptions(flags []string) cflags.Options {
	return cflags.Split(slices.DeleteFunc(slices.Clone(flags), func(flag string) bool { return flag == "-Xcompiler" }))
}

// IsSystemHeader reports whether path belongs to the toolkit, the system, or a library named with -isystem.
func IsSystemHeader(path string, u compile.Spec) bool {
	path = fspath.Real(path)
	dirs := []string{"/usr/include", "/usr/lib/gcc", "/usr/local/include", "/usr/local/cuda", "/opt/rocm"}
	target, _ := filepath.EvalSymlinks(u.Compiler)
	for _, compiler := range []string{u.Compiler, target} {
		toolkit := filepath.Dir(filepath.Dir(compiler))
		for _, name := range []string{"include", "targets", "lib"} {
			// A wrapper among the project's own scripts is not in a toolkit.
			if !fspath.Holds(toolkit, u.Source) {
				dirs = append(dirs, filepath.Join(toolkit, name))
			}
		}
	}
	for _, o := range withHostOptions(u.Flags) {
		if o.Name == "-isystem" {
			dirs = append(dirs, o.Value)
		}
	}
	return slices.ContainsFunc(dirs, func(dir string) bool { return strings.HasPrefix(path, fspath.Real(fspath.Resolve(u.Dir, dir))+"/") })
}
