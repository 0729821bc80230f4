package apply

import (
	"regexp"
	"slices"
	"strings"

	"lbtune/cmd/tune/internal/source"
	"lbtune/cmd/tune/internal/spell"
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
	declared := map[*file][]string{}
	for _, u := range uses {
		f, start := u.d.file, u.d.Start
		if u.d.Form == source.Patched {
			start = min(start, u.d.Definitions.Start)
		}
		// declare writes text at an offset, unless the file has the mark before the declaration or has just been given it.
		declare := func(at int, mark, text string) {
			if !strings.Contains(f.Code[:u.d.Start], mark) && !slices.Contains(declared[f], mark) {
				declared[f] = append(declared[f], mark)
				f.insert(at, text)
			}
		}
		top := f.TopLevelBefore(start)
		for _, c := range u.k.changes {
			tests := strings.Join(c.instantiation.Tests, " ")
			if strings.Contains(tests, spell.IsSame) && !hasTypeTraits.MatchString(f.Code[:u.d.Start]) {
				declare(min(f.TopLevelBefore(f.FirstStatement()), top), "<type_traits>", "#include <type_traits>\n\n")
			}
			if strings.Contains(tests, spell.KeyTest) {
				declare(top, "LBTUNE_TYPE_KEY_1", spell.TypeKey+"\n")
			}
			if len(c.lambdas) > 0 {
				declare(top, "struct LambdaBounds", spell.LambdaHelper+"\n")
			}
			if len(c.lambdas) > 1 {
				declare(top, "struct ForwardingLambda", spell.ForwardingHelper+"\n")
			}
		}
		for _, c := range u.k.changes {
			if tag := "struct " + e.targetOf(c).Tag() + ";"; len(c.lambdas) > 0 && e.style == Guarded {
				declare(top, tag, tag+"\n\n")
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

// withoutUnusedKey takes out the helper that numbers types, once the file's last use of it has been given a name.
func withoutUnusedKey(f *file, text string) string {
	if strings.Contains(text, spell.KeyTest) {
		return text
	}
	return strings.Replace(text, f.WithLineEnds(spell.TypeKey), "", 1)
}
