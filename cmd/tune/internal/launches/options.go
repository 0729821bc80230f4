package launches

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"lbtune/cmd/tune/internal/source"
	"lbtune/compile"
	"lbtune/results"
)

// The host compiler sees one configuration. This file looks in the source's own text for signs that another has other launches.

const argument = `(?:[^,();]|\((?:[^()]|\([^()]*\))*\))*?`

var (
	// constant matches a name that is given a number, by a macro or by an assignment.
	constant = regexp.MustCompile(`(?m)(?:^[ \t]*#[ \t]*define[ \t]+(\w+)[ \t]+|\b(\w+)\s*=\s*)\(?(\d+)[uUlL]*\)?[ \t\r]*(?:;|$)`)
	// definedByFlag matches the same in a compiler's flag, or in its value.
	definedByFlag = regexp.MustCompile(`^(?:-D|--define-macro=)?(\w+)=\(?(\d+)[uUlL]*\)?$`)
	// definition matches a name and the text that gives it its value: in a macro, an assignment or a dim3.
	definition = regexp.MustCompile(`#[ \t]*define[ \t]+(\w+)(.*)|\b(\w+)(?:\.[xyz])?\s*=([^=;][^;]*)|\bdim3\s+(\w+)([^;]*)`)
	// blockArgument matches the start of a launch, up to the end of its block.
	blockArgument = regexp.MustCompile(`^(?:.*|[^;]*?)<<<` + argument + `,(` + argument + `)(?:,|>>>)`)
	identifier    = regexp.MustCompile(`\b[A-Za-z_]\w*`)
)

// option is a number that another configuration may change.
type option struct {
	name  string
	value int
	at    results.Place
}

// written is a file of the project, with its options.
type written struct {
	*source.File
	options []option
	// madeOf has the names that the definitions of each name use.
	madeOf map[string][]string
}

func (b *Build) written(path string) written {
	read, _ := b.files.LoadOrStore(path, sync.OnceValue(func() (w written) {
		var err error
		if w.File, err = source.Read(path); err != nil {
			return written{File: source.New(path, "")}
		}
		for _, m := range constant.FindAllStringSubmatchIndex(w.Code, -1) {
			if value, _ := strconv.Atoi(w.Code[m[6]:m[7]]); value > 1 && value <= 1024 && w.IsConditional(m[0]) {
				name := w.Code[max(m[2], m[4]):max(m[3], m[5])]
				w.options = append(w.options, option{name, value, w.place(m[6])})
			}
		}
		w.madeOf = map[string][]string{}
		for _, m := range definition.FindAllStringSubmatch(w.Code, -1) {
			name := m[1] + m[3] + m[5]
			w.madeOf[name] = append(w.madeOf[name], identifier.FindAllString(m[2]+m[4]+m[6], -1)...)
		}
		return w
	}))
	return read.(func() written)()
}

func (w written) place(at int) results.Place {
	return results.Place{File: w.Path, Line: 1 + strings.Count(w.Text[:at], "\n")}
}

// otherConfigurations doubts launches that are all constants here if the kernel is also used under an #if that this
// build skips, or if a block may follow a number that an option sets.
func (b *Build) otherConfigurations(u *Unit, files []string, name string, found compile.Launches) (results.Doubt, results.Place) {
	use := regexp.MustCompile(`\b` + regexp.QuoteMeta(name) + `\s*(?:<[^;(){}]*>\s*)?(?:<<<|[,;)])`)
	var options []option
	for _, path := range files {
		w := b.written(path)
		if options = append(options, w.options...); !b.scanner.Has(path, name) {
			continue
		}
		for _, m := range use.FindAllStringIndex(w.Code, -1) {
			statement := strings.TrimSpace(w.Code[strings.LastIndexAny(w.Code[:m[0]], ";{}#")+1 : m[0]+1])
			at, first := w.place(m[0]), w.place(m[0]+1-len(statement))
			// A macro's arguments count as being on the line of its name, and its definition on the lines that use it.
			seen := slices.ContainsFunc(found.Named, func(l compile.Launch) bool {
				return l.Line >= first.Line && l.Line <= at.Line && b.scanner.Real(l.File) == path
			})
			if !seen && w.IsConditional(m[0]) {
				return results.UnderIf, at
			}
		}
	}
	for _, flag := range u.Flags {
		if m := definedByFlag.FindStringSubmatch(flag); m != nil {
			value, _ := strconv.Atoi(m[2])
			options = append(options, option{name: m[1], value: value})
		}
	}
	for _, l := range found.List {
		names, literal := b.namesBehind(files, results.Place{File: b.scanner.Real(l.File), Line: l.Line})
		for _, o := range options {
			// The names lead no further than a launcher's parameters, so a block of the option's size counts too.
			sized := o.value > 1 && (slices.Contains(l.Block[:], o.value) || slices.Contains([]int{o.value, 32 * o.value, 64 * o.value}, l.Block.Count()))
			if slices.Contains(names, o.name) || sized && !literal && slices.ContainsFunc(files, func(path string) bool { return b.scanner.Has(path, o.name) }) {
				if o.at.File == "" {
					o.at = results.Place{File: l.File, Line: l.Line}
				}
				return results.ByOption, o.at
			}
		}
	}
	return "", results.Place{}
}

// namesBehind gives the names in a launch's block, those in their definitions, and so on. It reports instead if the
// launch spells its block in numbers.
func (b *Build) namesBehind(files []string, launch results.Place) (names []string, literal bool) {
	w := b.written(launch.File)
	lines := strings.SplitAfterN(w.Text, "\n", launch.Line)
	rest := w.Code[len(w.Text)-len(lines[len(lines)-1]):]
	m := blockArgument.FindStringSubmatch(rest)
	if line, _, _ := strings.Cut(rest, "\n"); m == nil || strings.Count(line, "<<<") > 1 {
		return nil, false
	}
	names = slices.DeleteFunc(identifier.FindAllString(m[1], -1), func(name string) bool { return name == "dim3" })
	followed := map[string]bool{}
	for i := 0; i < len(names); i++ {
		if !followed[names[i]] {
			followed[names[i]] = true
			for _, path := range files {
				names = append(names, b.written(path).madeOf[names[i]]...)
			}
		}
	}
	return names, len(names) == 0
}
