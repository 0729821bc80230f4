package lock

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"lbtune/cmd/tune/internal/project"
	"lbtune/compile"
	"lbtune/internal/fspath"
)

// lockFolder stands in a lock's flags for the folder that holds it.
const lockFolder = "${LOCK_DIR}"

// Relative gives a path from the lock's folder. One outside the checkout starts from a variable instead if it holds the value of one.
func (l *Lock) Relative(path string) string {
	if !fspath.Holds(l.checkout(l.path), path) {
		if hidden := hide(path, func(value string) bool { return strings.Contains(l.path, value) }); hidden != path {
			return hidden
		}
	}
	return l.fromFolder(path)
}

func (l *Lock) fromFolder(path string) string {
	if relative, err := filepath.Rel(filepath.Dir(l.path), path); err == nil {
		return relative
	}
	return path
}

// Resolve undoes Relative.
func (l *Lock) Resolve(path string) string { return fspath.Resolve(filepath.Dir(l.path), expand(path)) }

// Portable writes an input so that it holds in another copy of the checkout, and shows nothing of the environment.
// Other paths outside the checkout, such as a system library's, stay as they are.
func (l *Lock) Portable(in compile.Input) Input {
	out, root := Input{Source: l.Relative(Absolute(in.Source))}, l.checkout(in.Source)
	inside := regexp.MustCompile(`(^|^-\w+|[=,"@])` + regexp.QuoteMeta(root) + `(/|$)`)
	for _, flag := range l.hideFlags(in) {
		out.Flags = append(out.Flags, inside.ReplaceAllStringFunc(flag, func(match string) string {
			return strings.Replace(match, root, strings.TrimSuffix(lockFolder+"/"+l.fromFolder(root), "/."), 1)
		}))
	}
	if dir := Absolute(in.Dir); MayNamePaths(in.Flags) && dir != filepath.Dir(l.path) {
		if out.Dir = l.Relative(dir); !fspath.Holds(root, dir) {
			out.Dir = hide(dir, func(string) bool { return false })
		}
	}
	return out
}

// hideFlags names variables in the place of their values. What is part of a path in the checkout stays, since every
// clone has that path, whatever its environment.
func (l *Lock) hideFlags(in compile.Input) (flags []string) {
	root := l.checkout(in.Source)
	var own []string
	project.MapPaths(in.Flags, Absolute(in.Dir), func(path string) string {
		if fspath.Holds(root, path) {
			own = append(own, path)
		}
		return path
	})
	for i, flag := range in.Flags {
		namesOwn := strings.Contains(flag, root) || slices.ContainsFunc(own, func(path string) bool {
			return !strings.HasPrefix(flag, "-D") && (i == 0 || in.Flags[i-1] != "-D") && strings.HasSuffix(strings.TrimRight(flag, "/"), filepath.Base(path))
		})
		flags = append(flags, hideMacros(hide(flag, func(value string) bool {
			return namesOwn && slices.ContainsFunc(append(own, root), func(path string) bool { return strings.Contains(path, value) })
		})))
	}
	return flags
}

// Input undoes Portable. Where the compiler's working directory is missing, as a build folder is in a fresh clone,
// the compiler runs in the lock's folder and the flags' paths are given whole.
func (l *Lock) Input(in Input) compile.Input {
	out := compile.Input{Source: l.Resolve(in.Source), Dir: l.Resolve(in.Dir)}
	for _, flag := range in.Flags {
		out.Flags = append(out.Flags, expand(strings.ReplaceAll(flag, lockFolder, filepath.Dir(l.path))))
	}
	if out.Flags = project.WithHostCompilerHere(out.Flags); !fspath.Exists(out.Dir) {
		out.Flags, out.Dir = project.MapPaths(out.Flags, out.Dir, filepath.Clean), filepath.Dir(l.path)
	}
	return out
}

// Missing lists the folders and files of the checkout that an input names and that are not there.
func (l *Lock) Missing(in Input) []string {
	var paths []string
	source := l.Resolve(in.Source)
	note := func(path string) string {
		if relative := l.Relative(path); fspath.Holds(l.checkout(source), path) && !fspath.Exists(path) && !slices.Contains(paths, relative) {
			paths = append(paths, relative)
		}
		return path
	}
	project.MapPaths(l.Input(Input{Source: in.Source, Flags: in.Flags}).Flags, note(l.Resolve(in.Dir)), func(path string) string {
		if filepath.Ext(path) == ".o" || filepath.Ext(path) == ".d" { // outputs
			return path
		}
		return note(path)
	})
	return paths
}

// checkout gives the top of the Git repository that holds the lock, or else the nearest folder that holds
// both the lock and the source.
func (l *Lock) checkout(source string) string {
	folder := filepath.Dir(l.path)
	shared := folder
	for dir := folder; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if fspath.Exists(filepath.Join(dir, ".git")) {
			return dir
		}
		if !fspath.Holds(shared, source) && fspath.Holds(dir, source) {
			shared = dir
		}
	}
	return shared
}

// pathless matches the flags that are sure to hold no relative path.
var pathless = regexp.MustCompile(`^(-[DUOW].*|-I/.*|/.*|-[^Ii=][\w-]*|--?(std|arch|gencode|maxrregcount|rdc|offload-arch)=.*)$`)

// MayNamePaths reports whether the flags could depend on the compiler's working directory.
func MayNamePaths(flags []string) bool {
	return slices.ContainsFunc(flags, func(flag string) bool { return !pathless.MatchString(flag) })
}

// Absolute gives an absolute path with the links among its folders resolved, so that the lock's relative paths hold.
func Absolute(path string) string {
	path, _ = filepath.Abs(path) // it fails only without a working directory, and then so does all else
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		return fspath.Real(path)
	}
	return filepath.Join(fspath.Real(filepath.Dir(path)), filepath.Base(path))
}
