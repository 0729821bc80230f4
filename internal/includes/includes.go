// Package includes tells which files of a translation unit include which. It reads their #include lines, since the
// preprocessor's output does not show a file that was included before. Every #if counts as true.
package includes

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// Line is an #include.
type Line struct {
	// From has it at that byte offset, and To is the file that it names.
	From   string
	Offset int
	To     string
}

// Graph is the files of one unit, by absolute path.
type Graph struct{ byName map[string][]string }

// New takes the files that the preprocessor read.
func New(files []string) Graph {
	g := Graph{map[string][]string{}}
	for _, path := range files {
		g.byName[filepath.Base(path)] = append(g.byName[filepath.Base(path)], path)
	}
	return g
}

// Named gives the files that an #include of name may mean, wherever it stands.
func (g Graph) Named(name string) []string {
	tail := filepath.Clean("/" + name)
	return slices.DeleteFunc(slices.Clone(g.byName[filepath.Base(name)]), func(path string) bool { return !strings.HasSuffix(path, tail) })
}

var (
	comment = regexp.MustCompile(`(?s)//[^\n]*|/\*.*?\*/`)
	include = regexp.MustCompile(`(?m)^\x{feff}?[ \t]*#[ \t]*include(?:_next)?[ \t]*["<]([^">\n]+)[">]`)
)

// code gives a file's text with its comments blanked.
func code(path string) string {
	text, _ := os.ReadFile(path) // a #line directive may name any file
	return comment.ReplaceAllStringFunc(string(text), func(s string) string {
		lines := strings.Split(s, "\n")
		for i := range lines {
			lines[i] = strings.Repeat(" ", len(lines[i]))
		}
		return strings.Join(lines, "\n")
	})
}

// resolve gives the files that an #include of name may mean in the file at path.
func (g Graph) resolve(path, name string) []string {
	targets := g.Named(name)
	if beside := filepath.Join(filepath.Dir(path), name); slices.Contains(targets, beside) {
		return []string{beside}
	}
	return targets
}

// Route gives the fewest lines by which one file comes to include another, and whether there are any such.
func (g Graph) Route(from, to string) ([]Line, bool) {
	routes := map[string][]Line{from: nil}
	for queue := []string{from}; len(queue) > 0; queue = queue[1:] {
		path := queue[0]
		if path == to {
			return routes[to], true
		}
		text := code(path)
		for _, m := range include.FindAllStringSubmatchIndex(text, -1) {
			for _, target := range g.resolve(path, text[m[2]:m[3]]) {
				if _, seen := routes[target]; !seen {
					routes[target], queue = append(slices.Clip(routes[path]), Line{path, m[0], target}), append(queue, target)
				}
			}
		}
	}
	return nil, false
}
