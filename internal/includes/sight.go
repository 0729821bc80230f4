package includes

import (
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
)

// Place is a line of a file, counted from 1.
type Place struct {
	File string
	Line int
}

// Sight tells what a line of a unit can see in every build that compiles that line, whatever the build's options and
// whichever unit includes it. It is safe for concurrent use.
type Sight struct {
	graph Graph
	// system are the folders of the toolkit's headers and the system's, whose #if are on no option of the project's.
	system []string

	mu      sync.Mutex
	files   map[string]*branches
	reached map[Place]map[string]bool
}

// NewSight takes the files that the preprocessor read.
func NewSight(files []string) *Sight {
	s := &Sight{graph: New(files), system: []string{"/usr/include/"}, files: map[string]*branches{}, reached: map[Place]map[string]bool{}}
	for _, path := range slices.Concat(s.graph.Named("cuda_runtime.h"), s.graph.Named("hip/hip_runtime.h")) {
		s.system = append(s.system, filepath.Dir(path)+"/")
	}
	return s
}

// Sees reports whether an identifier, which this unit declares before the line from, is declared there in every build.
func (s *Sight) Sees(from, declared Place, identifier string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch f := s.file(declared.File); {
	case s.isSystem(declared.File):
		// Every GPU compiler has the vector types, with no #include.
		return strings.HasSuffix(declared.File, "vector_types.h") || s.included(from)[declared.File]
	case !f.words[identifier]: // a macro declares it
		return false
	case declared.File == from.File:
		return strings.HasPrefix(f.at(from.Line), f.at(declared.Line))
	default:
		return f.at(declared.Line) == "" && s.included(from)[declared.File]
	}
}

func (s *Sight) isSystem(path string) bool {
	return slices.ContainsFunc(s.system, func(folder string) bool { return strings.HasPrefix(path, folder) })
}

// included gives the files that are sure to have been included above a line.
func (s *Sight) included(from Place) map[string]bool {
	if found, ok := s.reached[from]; ok {
		return found
	}
	found := map[string]bool{}
	var follow func(path string, holds func(line int) bool)
	follow = func(path string, holds func(line int) bool) {
		for line, name := range s.file(path).includes {
			if !holds(line) {
				continue
			}
			for _, target := range s.graph.resolve(path, name) {
				if !found[target] && target != from.File {
					found[target] = true
					follow(target, func(line int) bool { return s.isSystem(target) || s.file(target).at(line) == "" })
				}
			}
		}
	}
	own := s.file(from.File)
	follow(from.File, func(line int) bool { return line < from.Line && strings.HasPrefix(own.at(from.Line), own.at(line)) })
	s.reached[from] = found
	return found
}

// branches is what one file has, and under which #if.
type branches struct {
	// paths name the branches that each line is in, from the outermost, so a line is compiled whenever another is if its
	// path begins the other's. An include guard is no branch.
	paths []string
	// includes are the names that are included, by line.
	includes map[int]string
	// words are those outside the directives.
	words map[string]bool
}

func (b *branches) at(line int) string {
	if line < 1 || line > len(b.paths) {
		return "?"
	}
	return b.paths[line-1]
}

var (
	directive = regexp.MustCompile(`^\x{feff}?\s*#\s*(\w*)`)
	word      = regexp.MustCompile(`\w+`)
	guard     = regexp.MustCompile(`\A\x{feff}?\s*(?:#\s*pragma\s+once\s*)?#\s*(?:ifndef\s+|if\s*!\s*defined\s*\(?\s*)(\w+)\)?\s*#\s*define\s+(\w+)`)
)

func (s *Sight) file(path string) *branches {
	if s.files[path] == nil {
		s.files[path] = readBranches(code(path))
	}
	return s.files[path]
}

func readBranches(text string) *branches {
	b := &branches{includes: map[int]string{}, words: map[string]bool{}}
	var open []string
	m := guard.FindStringSubmatch(text)
	guarded, continued := m != nil && m[1] == m[2], false
	for i, line := range strings.Split(text, "\n") {
		keyword, name := directive.FindStringSubmatch(line), strconv.Itoa(i)+"/"
		switch {
		case continued:
		case keyword == nil:
			for _, w := range word.FindAllString(line, -1) {
				b.words[w] = true
			}
		case strings.HasPrefix(keyword[1], "if"):
			if guarded {
				name, guarded = "", false
			}
			open = append(open, name)
		case strings.HasPrefix(keyword[1], "el") && len(open) > 0:
			open[len(open)-1] = name
		case keyword[1] == "endif" && len(open) > 0:
			open = open[:len(open)-1]
		default:
			if m := include.FindStringSubmatch(line); m != nil {
				b.includes[i+1] = m[1]
			}
		}
		continued = (continued || keyword != nil) && strings.HasSuffix(strings.TrimSuffix(line, "\r"), `\`)
		b.paths = append(b.paths, strings.Join(open, ""))
	}
	return b
}
