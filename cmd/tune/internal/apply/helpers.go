package apply

import (
	"regexp"
	"slices"
	"strings"

	"lbtune/cmd/tune/internal/spell"
	"lbtune/internal/includes"
)

var hasTypeTraits = regexp.MustCompile(`<type_traits>|\bstd::is_same\b`)

// declareHelpers puts what the new attributes name before the first declaration in each file that names it.
func (e *editor) declareHelpers() {
	type use struct {
		k *kernel
		d *declaration
	}
	var uses []use
	for _, k := range e.kernels {
		for _, d := range k.declarations {
			uses = append(uses, use{k, d})
		}
	}
	slices.SortStableFunc(uses, func(a, b use) int { return a.d.Start - b.d.Start })
	for _, u := range uses {
		f, start := u.d.file, u.d.Start
		declare := func(at int, mark, text string) { f.declare(at, u.d.Start, mark, text) }
		top := f.TopLevelBefore(start)
		for _, c := range u.k.changes {
			tests := strings.Join(c.instantiation.Tests, " ")
			if strings.Contains(tests, spell.IsSame) && !hasTypeTraits.MatchString(f.Code[:u.d.Start]) {
				declare(min(f.TopLevelBefore(f.FirstStatement()), top), "<type_traits>", "#include <type_traits>\n\n")
			}
			if strings.Contains(tests, spell.KeyTest) {
				declare(top, "LBTUNE_TYPE_KEY_1", spell.TypeKey+"\n")
			}
		}
		for _, c := range u.k.changes {
			e.declareWrappers(c, f, top, u.d.Start)
			for _, l := range c.lambdas {
				if outer, at := e.conditionalInclude(c, l.File, c.home.File); outer != nil {
					e.declareWrappers(c, outer, outer.TopLevelBefore(at), at)
				}
			}
			for _, forward := range c.instantiation.Forward {
				if f.BeginsLine(start) {
					f.insert(f.Above(start), f.Indent(start)+forward+"\n")
				} else {
					f.insert(start, forward+" ")
				}
			}
		}
	}
}

// declare writes text at an offset, unless the file has the mark before its use or has just been given it.
func (f *file) declare(at, use int, mark, text string) {
	if !strings.Contains(f.Code[:use], mark) && !slices.Contains(f.declared, mark) {
		f.declared = append(f.declared, mark)
		f.insert(at, text)
	}
}

// declareWrappers declares what the change's lambdas are wrapped in.
func (e *editor) declareWrappers(c *change, f *file, at, use int) {
	if len(c.lambdas) == 0 {
		return
	}
	f.declare(at, use, "struct LambdaBounds", spell.LambdaHelper+"\n")
	if len(c.lambdas) > 1 {
		f.declare(at, use, "struct ForwardingLambda", spell.ForwardingHelper+"\n")
	}
	if tag := "struct " + e.targetOf(c).Tag() + ";"; e.style == Guarded {
		f.declare(at, use, tag, tag+"\n\n")
	}
}

// conditionalInclude finds the first #include under an #if on the way from a lambda's file to its kernel's. A build for
// the CPU or another vendor may skip it, and still has to know the wrappers.
func (e *editor) conditionalInclude(c *change, lambdaFile, kernelFile string) (*file, int) {
	route, _ := includes.New(c.Unit.Files()).Route(lambdaFile, kernelFile)
	for _, line := range route {
		if f, why := e.open(c, line.From); why == nil && f.IsConditional(line.Offset) {
			return f, line.Offset
		}
	}
	return nil, 0
}
