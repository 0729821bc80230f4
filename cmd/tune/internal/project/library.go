package project

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"

	"lbtune/compile"
	"lbtune/internal/symbol"
	"lbtune/results"
)

// IsLibrarys reports whether a kernel belongs to a library that runs the user's code, even where a project keeps a copy of it.
func IsLibrarys(kernelSymbol string) bool {
	family := symbol.Family(kernelSymbol)
	namespace, _, scoped := strings.Cut(family, "::")
	return scoped && slices.Contains([]string{"Kokkos", "RAJA", "cub", "thrust", "hipcub", "rocprim"}, namespace) ||
		slices.Contains([]string{"cutlass::device_kernel", "cutlass::Kernel", "cutlass::Kernel2"}, family)
}

// WhyNotPatched says why a study's kernel is not the project's to edit, or nothing if it is.
func WhyNotPatched(s *results.Study, unit compile.Spec) string {
	if IsLibrarys(s.Symbol) {
		return "the kernel belongs to a library"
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
	for i, flag := range flags {
		option := pathOption.FindString(flag)
		value := strings.TrimPrefix(flag, option)
		if value == "" && i+1 < len(flags) {
			value = flags[i+1]
		}
		for path := range strings.SplitSeq(value, ",") {
			full := path
			if !filepath.IsAbs(path) {
				full = filepath.Join(dir, path)
			}
			switch strings.TrimSuffix(option, "=") {
			case "-I", "-iquote", "-idirafter", "--include-path":
				folders = append(folders, full)
			case "-include", "--pre-include":
				forced = append(forced, full)
				for _, folder := range folders {
					forced = append(forced, filepath.Join(folder, path))
				}
			}
		}
	}
	return folders, forced
}

// IsSystemHeader reports whether path belongs to the toolkit, the system, or a library named with -isystem.
func IsSystemHeader(path string, u compile.Spec) bool {
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	dirs := []string{"/usr/include", "/usr/lib/gcc", "/usr/local/include", "/usr/local/cuda", "/opt/rocm"}
	target, _ := filepath.EvalSymlinks(u.Compiler)
	for _, compiler := range []string{u.Compiler, target} {
		toolkit := filepath.Dir(filepath.Dir(compiler))
		for _, name := range []string{"include", "targets", "lib"} {
			// A wrapper among the project's own scripts is not in a toolkit.
			if !Holds(toolkit, u.Source) {
				dirs = append(dirs, filepath.Join(toolkit, name))
			}
		}
	}
	for i, flag := range u.Flags {
		if dir, ok := strings.CutPrefix(flag, "-isystem"); ok && dir == "" && i+1 < len(u.Flags) {
			dirs = append(dirs, u.Flags[i+1])
		} else if ok {
			dirs = append(dirs, strings.TrimPrefix(dir, "="))
		}
	}
	return slices.ContainsFunc(dirs, func(dir string) bool {
		if !filepath.IsAbs(dir) {
			dir = filepath.Join(u.Dir, dir)
		}
		dir, err := filepath.EvalSymlinks(dir)
		return err == nil && strings.HasPrefix(path, dir+"/")
	})
}
