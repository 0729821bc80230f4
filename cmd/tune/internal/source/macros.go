package source

import (
	"bytes"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
)

// ExportedMark begins each record of an exported header.
const ExportedMark = "// lbtune-record-"

// Macros are those that a unit's files define, in any branch of an #if.
type Macros struct {
	// files has, for each name, the files that may define it. Each is read when it is first needed.
	files map[string][]func() map[string][]definition
	// exported has the names that an exported header defines.
	exported map[string]bool
	// Headers are the exported headers among the unit's files.
	Headers []string
	paths   []string
}

type definition struct {
	// params has its parentheses, and is empty for a macro that takes no arguments.
	params, body string
	// options are the tests of the #if around it that are of more than the compiler and its target, each after " && ".
	options string
}

var (
	define      = regexp.MustCompile(`(?m)^[ \t]*#[ \t]*define[ \t]+(\w+)(\([^()]*\))?(.*)$`)
	definedName = regexp.MustCompile(`define[ \t]+(\w+)`)
	targetWord  = regexp.MustCompile(`\b(defined|__(CUDA_ARCH|CUDACC__|NVCC__|HIP|AMD|gfx|GFX)\w*|\d\w*)\b`)
)

// ReadMacros looks through the files of a unit.
func ReadMacros(paths []string) Macros {
	m := Macros{files: map[string][]func() map[string][]definition{}, exported: map[string]bool{}, paths: paths}
	for _, path := range paths {
		text, _ := os.ReadFile(path) // a #line directive may name any file
		exported := bytes.Contains(text, []byte("\n"+ExportedMark))
		if exported {
			m.Headers = append(m.Headers, path)
		}
		read := sync.OnceValue(func() map[string][]definition { return New(path, string(text)).definitions() })
		for _, parts := range definedName.FindAllSubmatch(text, -1) {
			name := string(parts[1])
			m.files[name], m.exported[name] = append(m.files[name], read), m.exported[name] || exported
		}
	}
	return m
}

func (f *File) definitions() map[string][]definition {
	all, guarded := map[string][]definition{}, f.guardEnd()
	for _, at := range define.FindAllStringSubmatchIndex(f.Code, -1) {
		d := definition{body: Squeeze(f.Code[at[6]:at[7]])}
		if at[4] >= 0 {
			d.params = Squeeze(f.Code[at[4]:at[5]])
		}
		name := f.Code[at[2]:at[3]]
		for _, test := range f.testsBetween(guarded-1, at[0]) {
			if identifier.MatchString(targetWord.ReplaceAllString(test, "")) && test != "!defined("+name+")" {
				d.options += " && " + test
			}
		}
		all[name] = append(all[name], d)
	}
	return all
}

// definitions gives the distinct ones of a name.
func (m Macros) definitions(name string) (all []definition) {
	for _, read := range m.files[name] {
		for _, d := range read()[name] {
			if !slices.Contains(all, d) {
				all = append(all, d)
			}
		}
	}
	return all
}

// takesArguments reports whether the unit defines a macro of that name with parameters.
func (m Macros) takesArguments(name string) bool {
	return slices.ContainsFunc(m.definitions(name), func(d definition) bool { return d.params != "" })
}

// Exported reports whether one of the unit's exported headers defines the macro.
func (m Macros) Exported(name string) bool { return m.exported[name] }

// IsConstant reports whether an expression is the name of a constant that every build gives the same number.
func (m Macros) IsConstant(name string) bool {
	if name == "" || identifier.FindString(name) != name || len(m.files[name]) > 0 {
		return false
	}
	given, fixed := 0, false
	value := regexp.MustCompile(`(\bconst(?:expr)?\s[\w\s:]*)?\b` + name + `\s*(?:=\s*(\d+[uU]?\s*;)|=[^=]|\{)`)
	for _, path := range m.paths {
		if text, _ := os.ReadFile(path); bytes.Contains(text, []byte(name)) { // as in ReadMacros
			f := New(path, string(text))
			for _, at := range value.FindAllStringSubmatchIndex(f.statements, -1) {
				given, fixed = given+1, at[2] >= 0 && at[4] >= 0 && !f.IsConditional(at[0])
			}
		}
	}
	return given == 1 && fixed
}

// expansion is what some code becomes under one choice among its macros' definitions.
type expansion struct {
	// options are those of all the definitions.
	code, options string
}

// mostExpansions limits the work on macros that name themselves, or that have very many definitions.
const mostExpansions = 200

// expand gives all that code can become. It leaves the compiler's own macros, and stops where a bound shows.
func (m Macros) expand(code string) (done []expansion) {
	for work, steps := []expansion{{code: code}}, 0; len(work) > 0; work, steps = work[1:], steps+1 {
		if next := m.expandFirst(work[0]); len(next) > 0 && steps < mostExpansions {
			work = append(work, next...)
		} else {
			done = append(done, work[0])
		}
	}
	return done
}

// expandFirst replaces the first macro of some code by each of its definitions.
func (m Macros) expandFirst(e expansion) (next []expansion) {
	if attribute.MatchString(e.code) || len(e.code) > 100*Columns {
		return nil
	}
	for _, at := range identifier.FindAllStringIndex(e.code, -1) {
		name := e.code[at[0]:at[1]]
		if compilersOwn.MatchString(name) {
			continue
		}
		for _, d := range m.definitions(name) {
			end := at[1]
			if d.params != "" {
				end = callEnd(e.code, end)
			}
			if body, ok := d.substitute(arguments(e.code[at[1]:end])); ok && body != name {
				next = append(next, expansion{Squeeze(e.code[:at[0]] + body + e.code[end:]), e.options + d.options})
			}
		}
		if len(next) > 0 {
			break
		}
	}
	return next
}

var (
	compilersOwn = regexp.MustCompile(`^__(global|device|host|attribute|forceinline|noinline|inline|restrict|launch_bounds|maxnreg|cluster_dims|block_size|declspec)(__)?$`)
	emptyRest    = regexp.MustCompile(`,\s*##\s*__VA_ARGS__`)
	pasting      = regexp.MustCompile(`\s*##\s*`)
)

// substitute gives the body with the arguments in it, if they suit the parameters.
func (d definition) substitute(args []string) (body string, ok bool) {
	params, body := arguments(d.params), d.body
	if last := len(params) - 1; last >= 0 && params[last] == "..." && len(args) >= max(last, 1) {
		rest := strings.Join(args[last:], ", ")
		if body = emptyRest.ReplaceAllString(body, ", __VA_ARGS__"); rest == "" {
			body = emptyRest.ReplaceAllString(d.body, "")
		}
		params[last], args = "__VA_ARGS__", append(args[:last:last], rest)
	}
	if len(params) != len(args) {
		return "", false
	}
	return pasting.ReplaceAllString(identifier.ReplaceAllStringFunc(body, func(word string) string {
		if i := slices.Index(params, word); i >= 0 {
			return args[i]
		}
		return word
	}), ""), true
}

// argumentSpans gives the places of the arguments between the first parentheses of some code.
func argumentSpans(code string) []Span {
	open := strings.IndexByte(code, '(')
	if open < 0 {
		return nil
	}
	return Split(code, Inside(code, open), ",")
}

// arguments gives those between the first parentheses of some code.
func arguments(code string) (args []string) {
	for _, s := range argumentSpans(code) {
		args = append(args, Squeeze(code[s.Start:s.End]))
	}
	return args
}
