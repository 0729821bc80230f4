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

var (
	// constant matches a name that is given a number, by a macro or by an assignment.
	constant = regexp.MustCompile(`(?m)(?:^[ \t]*#[ \t]*define[ \t]+(\w+)[ \t]+|\b(\w+)\s*=\s*)\(?(\d+)[uUlL]*\)?[ \t\r]*(?:;|$)`)
	// definedByFlag matches the same in a compiler's flag, or in its value.
	definedByFlag = regexp.MustCompile(`^(?:-D|--define-macro=)?(\w+)=\(?(\d+)[uUlL]*\)?$`)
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
		return w
	}))
	return read.(func() written)()
}

func (w written) place(at int) results.Place {
	return results.Place{File: w.Path, Line: 1 + strings.Count(w.Text[:at], "\n")}
}

// otherConfigurations doubts launches that are all constants here if the kernel is also used under an #if that this
// build skips, or if a block has the size of a number that an option sets.
func (b *Build) otherConfigurations(u *Unit, files []string, name string, found compile.Launches) (results.Doubt, results.Place) {
	use := regexp.MustCompile(`\b` + regexp.QuoteMeta(name) + `\s*(?:<[^;(){}]*>\s*)?(?:<<<|[,;)])`)
	var options []option
	for _, path := range files {
		w := b.written(path)
		if options = append(options, w.options...); !b.scanner.Has(path, name) {
			continue
		}
		for _, m := range use.FindAllStringIndex(w.Code, -1) {
			at, first := w.place(m[0]), w.place(strings.LastIndexAny(w.Code[:m[0]], ";{}")+1)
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
		for _, o := range options {
			sized := o.value > 1 && (slices.Contains(l.Block[:], o.value) || slices.Contains([]int{o.value, 32 * o.value, 64 * o.value}, l.Block.Count()))
			if sized && b.leadsTo(files, o.name, results.Place{File: b.scanner.Real(l.File), Line: l.Line}) {
				if o.at.File == "" {
					o.at = results.Place{File: l.File, Line: l.Line}
				}
				return results.ByOption, o.at
			}
		}
	}
	return "", results.Place{}
}

// leadsTo reports whether a name may reach a launch's block. It does not if the launch spells its block as a number, or
// if no file of the project uses the name.
func (b *Build) leadsTo(files []string, name string, launch results.Place) bool {
	lines := strings.SplitAfterN(b.written(launch.File).Text, "\n", launch.Line+1)
	if len(lines) >= launch.Line && literalBlock.MatchString(lines[launch.Line-1]) && strings.Count(lines[launch.Line-1], "<<<") == 1 {
		return false
	}
	return slices.ContainsFunc(files, func(path string) bool { return b.scanner.Has(path, name) })
}

var literalBlock = regexp.MustCompile(`<<<(?:[^,()]|\((?:[^()]|\([^()]*\))*\))*,\s*(?:\d+|dim3\s*\([\d\s,]*\))\s*(?:,|>>>)`)
