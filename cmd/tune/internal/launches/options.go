package launches

import (
	"regexp"
	"slices"
	"strings"
	"sync"

	"lbtune/cmd/tune/internal/source"
	"lbtune/compile"
	"lbtune/results"
)

// The host compiler sees one configuration. This file looks in the source's own text for signs that another has other launches.

var (
	// definedByFlag matches the macro in a compiler's flag, or in the value of a -D that stands alone.
	definedByFlag = regexp.MustCompile(`^(?:-D|--define-macro=)(\w+)|^(\w+)=`)
	// launchStart matches a launch up to the list that has its block.
	launchStart = regexp.MustCompile(`<<<|\b(?:cuda|hip)Launch(?:Cooperative)?Kernel(GGL|ExC?)?\s*\(`)
	identifier  = regexp.MustCompile(`\b[A-Za-z_]\w*`)
	anyIf       = regexp.MustCompile(`#\s*if`)
)

// written is a file of the project.
type written struct {
	*source.File
	source.Names
}

func (b *Build) written(path string) *written {
	read, _ := b.files.LoadOrStore(path, sync.OnceValue(func() *written {
		f, err := source.Read(path)
		if err != nil {
			f = source.New(path, "")
		}
		return &written{f, f.Names()}
	}))
	return read.(func() *written)()
}

// text is a part of a file.
type text struct {
	*written
	source.Span
}

func (t text) String() string { return t.Code[t.Start:t.End] }

func (t text) part(s source.Span) text { return text{t.written, s} }

func (t text) place() results.Place {
	return results.Place{File: t.Path, Line: 1 + strings.Count(t.Text[:t.Start], "\n")}
}

// find gives each match of a pattern.
func (t text) find(pattern *regexp.Regexp) (found []text) {
	for _, m := range pattern.FindAllStringIndex(t.String(), -1) {
		found = append(found, t.part(source.Span{Start: t.Start + m[0], End: t.Start + m[1]}))
	}
	return found
}

// otherConfigurations doubts launches that are all constants here if the kernel is also used under an #if that this
// build skips, or if an option may change a block.
func (b *Build) otherConfigurations(u *Unit, paths []string, name string, found compile.Launches) (results.Doubt, results.Place) {
	if len(found.List) == 0 && !slices.ContainsFunc(paths, func(path string) bool { return b.scanner.Has(path, name) }) {
		return "", results.Place{}
	}
	x := b.newTracer(u, paths)
	for _, use := range x.usesOfKernel(name) {
		// A macro's arguments count as being on the line of its name.
		statement := strings.TrimSpace(use.Code[strings.LastIndexAny(use.Code[:use.Start], ";{}#")+1 : use.Start+1])
		at, first := use.place(), use.part(source.Span{Start: use.Start + 1 - len(statement)}).place()
		seen := slices.ContainsFunc(found.Named, func(l compile.Launch) bool {
			return l.Line >= first.Line && l.Line <= at.Line && b.scanner.Real(l.File) == at.File
		})
		if !seen && use.IsConditional(use.Start) {
			return results.UnderIf, at
		}
	}
	for _, l := range found.List {
		statement := b.written(b.scanner.Real(l.File)).statementAt(l.Line)
		blocks := x.blocksIn(statement, map[string]bool{})
		if len(blocks) == 0 {
			blocks = []text{statement}
		}
		if slices.ContainsFunc(blocks, x.varies) {
			return results.ByOption, x.cause.place()
		}
	}
	return "", results.Place{}
}

func (b *Build) newTracer(u *Unit, paths []string) *tracer {
	x := &tracer{flagged: map[string]bool{}, followed: map[text]bool{}}
	for _, path := range paths {
		w := b.written(path)
		x.files = append(x.files, text{w, source.Span{End: len(w.Code)}})
	}
	for _, flag := range u.Flags {
		if m := definedByFlag.FindStringSubmatch(flag); m != nil {
			x.flagged[m[1]+m[2]] = true
		}
	}
	return x
}

// statementAt gives a line, and as much more as it takes to end its last statement.
func (w *written) statementAt(line int) text {
	lines := strings.SplitAfterN(w.Text, "\n", max(line, 1))
	start := len(w.Text) - len(lines[len(lines)-1])
	own, _, _ := strings.Cut(w.Code[start:], "\n")
	last := start + max(len(strings.TrimRight(own, " \t\r}"))-1, 0)
	rest, _, _ := strings.Cut(w.Code[last:], ";")
	return text{w, source.Span{Start: start, End: last + len(rest)}}
}
