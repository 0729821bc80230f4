package apply

import (
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"lbtune/cmd/tune/internal/source"
	"lbtune/cmd/tune/internal/spell"
	"lbtune/compile"
	"lbtune/internal/fspath"
	"lbtune/internal/includes"
	"lbtune/internal/symbol"
)

// declareHelpers puts what the edits name above its first use in each file.
func (e *editor) declareHelpers() {
	e.renewWrappers()
	for _, f := range e.files {
		e.declareTests(f)
	}
	e.declareWrappers()
}

// declareTests defines each helper for the targets whose conditions in the file use it, and for no others.
func (e *editor) declareTests(f *file) {
	first, guards := map[spell.Helper]int{}, map[spell.Helper][]string{}
	for _, k := range e.kernels {
		for _, d := range k.declarations {
			for _, t := range d.targets(k) {
				if d.file != f || k.caps[t] != nil {
					continue
				}
				tests := spell.AnyGPU
				if t != "" {
					tests = []string{k.test(t)}
				}
				for _, h := range spell.HelpersIn(strings.Join(k.attributes[t].Arguments(), " ")) {
					if at, ok := first[h]; !ok || d.Start < at {
						first[h] = d.Start
					}
					guards[h] = append(guards[h], tests...)
				}
			}
		}
	}
	for _, h := range slices.SortedFunc(maps.Keys(first), spell.Helper.Compare) {
		switch line, had := h.FindGuard(f.Code[:first[h]]); {
		case had == nil:
			f.insert(f.TopLevelBefore(first[h]), h.Definition(guards[h])+"\n")
		case slices.ContainsFunc(guards[h], func(test string) bool { return !slices.Contains(had, test) }):
			f.replace(line, h.Guard(append(had, guards[h]...)))
		}
	}
}

// declareWrappers defines the wrappers in each file that has a wrapped lambda or its kernel. A file counts on the kernel's
// only if it is sure to include that, since a build may choose another launcher by its include path or by an #if.
func (e *editor) declareWrappers() {
	type use struct {
		c        *change
		file     *file
		at       int
		forwards bool
	}
	var uses []use
	for _, k := range e.kernels {
		for _, c := range k.changes {
			if len(c.lambdas) == 0 {
				continue
			}
			for _, d := range k.declarations {
				uses = append(uses, use{c, d.file, d.Start, false})
			}
			for i, written := range c.lambdas {
				if l, why := e.lambdaAt(c, written); why == nil {
					f, at := e.outsideBraces(c, written.File, l)
					has := func(d *declaration) bool { return f.alwaysIncludes(d.file, at) }
					if forwards := i+1 < len(c.lambdas); forwards || !slices.ContainsFunc(k.declarations, has) {
						uses = append(uses, use{c, f, at, forwards})
					}
				}
			}
		}
	}
	slices.SortStableFunc(uses, func(a, b use) int { return a.at - b.at })
	for _, u := range uses {
		u.file.declare(u.at, "struct LambdaBounds", spell.LambdaHelper)
		if u.forwards {
			u.file.declare(u.at, "define WITH_LAUNCH_BOUNDS_OF", spell.ForwardingHelper)
		} else if tag := "struct " + e.targetOf(u.c).Tag() + ";"; e.style == Guarded {
			u.file.declare(u.at, tag, tag+"\n")
		}
	}
}

var quotedInclude = regexp.MustCompile(`(?m)^[ \t]*(#)[ \t]*include[ \t]*"([^"\n]+)"`)

// alwaysIncludes reports whether an #include above an offset, and under no #if, names a file by its path from this one.
// No include path can then choose another.
func (f *file) alwaysIncludes(other *file, before int) bool {
	return slices.ContainsFunc(quotedInclude.FindAllStringSubmatchIndex(f.Text[:before], -1), func(m []int) bool {
		named := filepath.Join(filepath.Dir(f.Path), f.Text[m[4]:m[5]])
		return f.Code[m[2]] == '#' && !f.IsConditional(m[2]) && fspath.Real(named) == fspath.Real(other.Path)
	})
}

// outsideBraces gives the lambda's own place, or the #include that puts its file inside a namespace or a function.
func (e *editor) outsideBraces(c *change, path string, l *lambda) (*file, int) {
	route, _ := includes.New(c.Unit.Files()).Route(c.Unit.Source, path)
	for _, line := range route {
		if f, err := source.Read(line.From); err == nil && strings.Count(f.Code[:line.Offset], "{") > strings.Count(f.Code[:line.Offset], "}") {
			if outer, why := e.open(c, line.From); why == nil {
				return outer, line.Offset
			}
		}
	}
	return l.file, l.span.Start
}

// declare writes text above a use, unless the file has the mark before that or has just been given it.
func (f *file) declare(use int, mark, text string) {
	if !strings.Contains(f.Code[:use], mark) && !slices.Contains(f.declared, mark) {
		f.declared = append(f.declared, mark)
		f.insert(f.TopLevelBefore(use), text+"\n")
	}
}

// renewWrappers replaces each earlier definition of the wrappers in the lambdas' units, so that all copies agree.
func (e *editor) renewWrappers() {
	read := map[string]bool{}
	for _, l := range e.lambdas {
		for _, c := range l.bounds {
			if !slices.ContainsFunc(c.Unit.Baseline.Kernels, func(k *compile.Kernel) bool { return symbol.HasWrapper(k.Symbol) }) {
				continue
			}
			for _, path := range c.Unit.Files() {
				if !read[path] {
					read[path] = true
					e.renewWrappersIn(c, path)
				}
			}
		}
	}
}

func (e *editor) renewWrappersIn(c *change, path string) {
	text, _ := os.ReadFile(path) // a #line directive may name any file
	for _, at := range spell.EarlierHelper.FindAllSubmatchIndex(text, -1) {
		helper := spell.LambdaHelper
		if at[2] >= 0 {
			helper = spell.ForwardingHelper
		}
		if f, why := e.open(c, path); why == nil {
			f.replace(source.Span{Start: at[0], End: at[1]}, helper)
		}
	}
}
