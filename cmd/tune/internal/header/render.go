package header

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"lbtune/cmd/tune/internal/spell"
	"lbtune/gpu"
	"lbtune/internal/spelling"
)

// preamble defines the helpers that the macros' conditions need, each for the targets that need it.
func (set Macros) preamble() (text string) {
	tests := map[spell.Helper][]string{}
	for _, m := range set {
		for _, t := range m.Targets {
			for _, h := range spell.HelpersIn(t.expansion()) {
				tests[h] = append(tests[h], t.Arch.Test())
			}
		}
		for _, f := range m.Otherwise {
			for _, h := range spell.HelpersIn(f.Attribute) {
				tests[h] = append(tests[h], spell.AnyGPU...)
			}
		}
	}
	for _, h := range slices.SortedFunc(maps.Keys(tests), spell.Helper.Compare) {
		text += h.Definition(tests[h])
	}
	return text
}

// condition is the #if line of the macro's definition for t. The first definition stands, so each can
// be added or replaced alone, and a build can override them all with -D.
func (m *Macro) condition(t Target) string {
	tests := []string{"!defined(" + m.Name + ")", t.Arch.Test()}
	if t.Bounds[0].MaxRegisters > 0 && !t.Arch.IsAMD() {
		tests = append(tests, spell.HasCaps)
	}
	for _, name := range slices.Sorted(maps.Keys(t.Params)) {
		tests = append(tests, fmt.Sprintf("%s == %d", name, t.Params[name]))
	}
	return "#if " + strings.Join(tests, " && ")
}

// definition gives the lines that define the macro for t.
func (m *Macro) definition(t Target) string {
	var b strings.Builder
	fmt.Fprintln(&b, m.condition(t))
	for _, e := range t.Bounds {
		fmt.Fprintf(&b, "// %s\n", spell.Comment(fmt.Sprintf("%.120s: %s", e.Kernel, e.Evidence)))
	}
	fmt.Fprintf(&b, "%s\n#endif\n", m.define(t.expansion()))
	return b.String()
}

// otherwise gives the lines that define the macro for every other target and for the host.
func (m *Macro) otherwise() string {
	var b strings.Builder
	for _, f := range m.Otherwise {
		if f.If == "" {
			fmt.Fprintf(&b, "#ifndef %s\n%s\n#endif\n", m.Name, m.define(f.Attribute))
		} else {
			fmt.Fprintf(&b, "#if !defined(%s) && (%s)\n%s\n#endif\n", m.Name, f.If, m.define(f.Attribute))
		}
	}
	return b.String()
}

func (m *Macro) define(text string) string {
	head := *m
	head.Args = nil
	for _, arg := range m.Args {
		head.Args = append(head.Args, macroParameter(arg))
	}
	return strings.TrimSpace("#define " + head.Use() + " " + text)
}

// expansion gives the bound, as a compile-time look-up if it is a template's. A zero argument is the
// same as none.
func (t Target) expansion() string {
	own := append(slices.Clone(t.Own), "", "")[:max(len(t.Own), 2)]
	if e := t.Bounds[0]; e.condition() == "" {
		b := gpu.Bound{MaxThreads: e.MaxThreads, MinResident: e.MinResident}
		if len(own) > 2 { // which may be an expression
			return fmt.Sprintf("__launch_bounds__(%d, %d, %s)", b.MaxThreads, b.MinResident, own[2])
		}
		return spelling.CXX(gpu.Variant{Bound: b, MaxRegisters: e.MaxRegisters}, 0)
	}
	none := 0
	if t.Arch.IsAMD() {
		none = cmp.Or(t.DefaultThreads, gpu.MaxBlockThreads) // HIP refuses a zero, and this is its default
	}
	var threads, resident string
	for _, e := range t.Bounds {
		threads += fmt.Sprintf("%s ? %d : \\\n     ", e.condition(), cmp.Or(e.MaxThreads, none))
		resident += fmt.Sprintf("%s ? %d : \\\n     ", e.condition(), e.MinResident)
	}
	args := append([]string{
		"(" + threads + "(" + cmp.Or(own[0], strconv.Itoa(none)) + "))",
		"(" + resident + "(" + cmp.Or(own[1], "0") + "))",
	}, own[2:]...)
	return "__launch_bounds__( \\\n    " + strings.Join(args, ", \\\n    ") + ")"
}

// condition is empty for an entry that always holds.
func (e Entry) condition() string {
	if e.When == "" || e.Guard == "" {
		return e.When + e.Guard
	}
	return e.When + " && " + e.Guard
}

// macroParameter renames a pack, whose argument brings its own dots, so that the source's own bound can
// still say sizeof...(Rest).
func macroParameter(arg string) string { return strings.ReplaceAll(arg, "...", "_pack") }
