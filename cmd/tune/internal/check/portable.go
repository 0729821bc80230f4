package check

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"lbtune/compile"
)

// lockFolder stands in a lock's flags for the folder that holds it.
const lockFolder = "${LOCK_DIR}"

func (l *lock) relative(path string) string {
	if relative, err := filepath.Rel(filepath.Dir(l.path), path); err == nil {
		return relative
	}
	return path
}

func (l *lock) resolve(path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(filepath.Dir(l.path), path)
}

// portable writes an input so that it holds in another copy of the checkout. Paths outside the checkout,
// such as a system library's, stay as they are.
func (l *lock) portable(in compile.Input) lockedInput {
	out, root := lockedInput{Source: l.relative(absolute(in.Source))}, l.checkout(in.Source)
	inside := regexp.MustCompile(`(^|^-\w+|[=,"@])` + regexp.QuoteMeta(root) + `(/|$)`)
	for _, flag := range in.Flags {
		out.Flags = append(out.Flags, inside.ReplaceAllStringFunc(flag, func(match string) string {
			return strings.Replace(match, root, strings.TrimSuffix(lockFolder+"/"+l.relative(root), "/."), 1)
		}))
	}
	if dir := absolute(in.Dir); mayNamePaths(in.Flags) && dir != filepath.Dir(l.path) {
		if out.Dir = dir; holds(root, dir) {
			out.Dir = l.relative(dir)
		}
	}
	return out
}

// input undoes portable.
func (l *lock) input(in lockedInput) compile.Input {
	out := compile.Input{Source: l.resolve(in.Source), Dir: l.resolve(in.Dir)}
	for _, flag := range in.Flags {
		out.Flags = append(out.Flags, strings.ReplaceAll(flag, lockFolder, filepath.Dir(l.path)))
	}
	return out
}

// checkout gives the top of the Git repository that holds the lock, or else the nearest folder that holds
// both the lock and the source.
func (l *lock) checkout(source string) string {
	folder := filepath.Dir(l.path)
	shared := folder
	for dir := folder; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, ".git")); err == nil {
			return dir
		}
		if !holds(shared, source) && holds(dir, source) {
			shared = dir
		}
	}
	return shared
}

func holds(folder, path string) bool { return path == folder || strings.HasPrefix(path, folder+"/") }

// pathless matches the flags that are sure to hold no relative path.
var pathless = regexp.MustCompile(`^(-[DUOW].*|-I/.*|/.*|-[^Ii=][\w-]*|--?(std|arch|gencode|maxrregcount|rdc|offload-arch)=.*)$`)

// mayNamePaths reports whether the flags could depend on the compiler's working directory.
func mayNamePaths(flags []string) bool {
	return slices.ContainsFunc(flags, func(flag string) bool { return !pathless.MatchString(flag) })
}
