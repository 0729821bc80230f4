package header

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"lbtune/gpu"
)

// Preamble gives what the macros' conditions need at the top of a file, if anything.
func (set Macros) Preamble() string {
	var text, preamble string
	for _, m := range set {
		text += fmt.Sprint(*m)
	}
	if strings.Contains(text, "::std::is_same<") {
		preamble += "#include <type_traits>\n"
	}
	if strings.Contains(text, "::lbtune::type_key<") {
		preamble += typeKey
	}
	return preamble
}

// Condition is the #if line of the macro's definition for t. The first definition stands, so each can
// be added or replaced alone, and a build can override them all with -D.
func (m *Macro) Condition(t Target) string {
	tests := []string{"!defined(" + m.Name + ")", targetTest(t.Arch)}
	for _, name := range slices.Sorted(maps.Keys(t.Params)) {
		tests = append(tests, fmt.Sprintf("%s == %d", name, t.Params[name]))
	}
	return "#if " + strings.Join(tests, " && ")
}

// targetTest keeps sm_90 and sm_90a apart, since a bound that suits one can hang the other.
func targetTest(arch string) string {
	virtual, nvidia := strings.CutPrefix(arch, "compute_")
	if !nvidia {
		return "defined(__" + arch + "__)"
	}
	capability := strings.TrimRight(virtual, "af")
	test := fmt.Sprintf("defined(__CUDA_ARCH__) && __CUDA_ARCH__ == %s0", capability)
	specific, family := fmt.Sprintf("defined(__CUDA_ARCH_FEAT_SM%s_ALL)", capability), "defined(__CUDA_ARCH_FAMILY_SPECIFIC__)"
	switch n, _ := strconv.Atoi(capability); {
	case strings.HasSuffix(virtual, "a"):
		return test + " && " + specific
	case strings.HasSuffix(virtual, "f"):
		return test + " && " + family + " && !" + specific
	case n >= 100:
		return test + " && !" + family + " && !" + specific
	case n == 90:
		return test + " && !" + specific
	}
	return test
}

// Definition gives the lines that define the macro for t.
func (m *Macro) Definition(t Target) string {
	var b strings.Builder
	fmt.Fprintln(&b, m.Condition(t))
	for _, e := range t.Bounds {
		fmt.Fprintf(&b, "// %s\n", Comment(fmt.Sprintf("%.120s: %s", e.Kernel, e.Evidence)))
	}
	fmt.Fprintf(&b, "%s\n#endif\n", m.define(t.expansion()))
	return b.String()
}

// Otherwise gives the lines that define the macro as text for every other target and for the host.
func (m *Macro) Otherwise(text string) string {
	return fmt.Sprintf("#ifndef %s\n%s\n#endif\n", m.Name, m.define(text))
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
	if e := t.Bounds[0]; e.When == "" {
		switch b := (gpu.Bound{MaxThreads: e.MaxThreads, MinResident: e.MinResident}); {
		case len(own) > 2:
			return fmt.Sprintf("__launch_bounds__(%d, %d, %s)", b.MaxThreads, b.MinResident, own[2])
		case e.MaxRegisters > 0:
			return fmt.Sprintf("__maxnreg__(%d)", e.MaxRegisters)
		case b.IsZero():
			return ""
		default:
			return "__launch_bounds__(" + b.Arguments() + ")"
		}
	}
	none := 0
	if !strings.HasPrefix(t.Arch, "compute_") {
		none = gpu.MaxBlockThreads // HIP refuses a zero, and this is its default
	}
	var threads, resident string
	for _, e := range t.Bounds {
		threads += fmt.Sprintf("%s ? %d : \\\n     ", e.When, cmp.Or(e.MaxThreads, none))
		resident += fmt.Sprintf("%s ? %d : \\\n     ", e.When, e.MinResident)
	}
	args := append([]string{
		"(" + threads + "(" + cmp.Or(own[0], strconv.Itoa(none)) + "))",
		"(" + resident + "(" + cmp.Or(own[1], "0") + "))",
	}, own[2:]...)
	return "__launch_bounds__( \\\n    " + strings.Join(args, ", \\\n    ") + ")"
}

// Comment keeps text on its line: a line break or a backslash would let it out.
func Comment(text string) string {
	return strings.Map(func(r rune) rune {
		if r == '\\' || !unicode.IsPrint(r) {
			return ' '
		}
		return r
	}, text)
}
