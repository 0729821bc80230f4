package includes

import (
	"iter"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
)

// Scanner finds what a source may include without running the preprocessor, which is too slow for every unit of a
// build. It errs towards too many files. The zero value is ready to use, and is safe for concurrent use.
type Scanner struct {
	files    sync.Map // path -> func() scanned
	resolved sync.Map // path -> the path without links, or "" if there is no such file
}

type scanned struct {
	text  string
	names []string
	// computed is set if a macro names a file to include.
	computed bool
}

var anyInclude = regexp.MustCompile(`^(?:#|.*\*/\s*#)\s*include(?:_next)?\b\s*(?:["<]([^">\n]+)[">])?`)

func (s *Scanner) scan(path string) scanned {
	read, _ := s.files.LoadOrStore(path, sync.OnceValue(func() scanned {
		text, _ := os.ReadFile(path) // one that cannot be read includes nothing
		f := scanned{text: string(text)}
		for line := range strings.Lines(strings.TrimPrefix(f.text, "\ufeff")) {
			if !strings.Contains(line, "include") {
				continue
			}
			if m := anyInclude.FindStringSubmatch(strings.TrimSpace(line)); m != nil {
				f.names, f.computed = append(f.names, m[1]), f.computed || m[1] == ""
			}
		}
		return f
	}))
	return read.(func() scanned)()
}

// Real gives a file's path without symbolic links, or nothing if there is no such file.
func (s *Scanner) Real(path string) string {
	if known, ok := s.resolved.Load(path); ok {
		return known.(string)
	}
	target, err := filepath.EvalSymlinks(path)
	if info, statErr := os.Stat(path); err != nil || statErr != nil || info.IsDir() {
		target = ""
	}
	s.resolved.Store(path, target)
	return target
}

// Reach is the files that a source may include, itself among them, without symbolic links.
type Reach struct {
	Files map[string]bool
	// Open is set if a macro names a file, so that there may be others.
	Open bool
}

// Reach follows every #include of the sources through the folders of the search path. All paths are absolute.
func (s *Scanner) Reach(sources, folders []string) Reach {
	r, seen := Reach{Files: map[string]bool{}}, map[string]bool{}
	for queue := sources; len(queue) > 0; queue = queue[1:] {
		path, target := queue[0], s.Real(queue[0])
		if target == "" || seen[filepath.Dir(path)+"\x00"+target] || len(seen) > mostFiles {
			continue
		}
		f := s.scan(target)
		seen[filepath.Dir(path)+"\x00"+target], r.Files[target], r.Open = true, true, r.Open || f.computed || len(seen) > mostFiles
		for _, name := range f.names {
			if filepath.IsAbs(name) {
				queue = append(queue, name)
				continue
			}
			for _, folder := range append([]string{filepath.Dir(path)}, folders...) {
				if next := filepath.Join(folder, name); s.Real(next) != "" {
					queue = append(queue, next)
				}
			}
		}
	}
	return r
}

// mostFiles ends a walk that links lead round in circles.
const mostFiles = 50000

// Has reports whether a file has the identifier as a whole word, in a comment or not.
func (s *Scanner) Has(path, identifier string) bool {
	for range Occurrences(s.scan(path).text, identifier) {
		return true
	}
	return false
}

// Occurrences gives each offset at which text has the identifier as a whole word. It is far quicker than a pattern with \b.
func Occurrences(text, identifier string) iter.Seq[int] {
	inWord := func(i int) bool {
		return i >= 0 && i < len(text) && (text[i] == '_' || text[i] >= '0' && text[i] <= '9' || text[i]|0x20 >= 'a' && text[i]|0x20 <= 'z')
	}
	return func(yield func(int) bool) {
		for at := 0; at < len(text); at++ {
			next := strings.Index(text[at:], identifier)
			if at += next; next < 0 || !inWord(at-1) && !inWord(at+len(identifier)) && !yield(at) {
				return
			}
		}
	}
}
