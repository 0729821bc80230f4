package header

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"lbtune/cmd/tune/internal/source"
	"lbtune/cmd/tune/internal/spell"
	"lbtune/cmd/tune/internal/winners"
	"lbtune/compile"
	"lbtune/gpu"
	"lbtune/internal/spelling"
	"lbtune/internal/symbol"
)

// readOwn gives the macro of one choice the source's own bound, for all that was not tuned.
func (m *Macro) readOwn(ctx context.Context, pool *compile.Pool, c winners.Choice, known Macros, macros source.Macros) {
	target := &m.Targets[0]
	head, taken, err := m.readHead(c, macros)
	old := m.recorded(known, macros)
	switch literal := err == nil && (head.Form == source.Direct || head.Form == source.Conditional); {
	case old != nil && !literal:
		// The source has given up its bound for the macro, so only the record still has it.
		m.Otherwise, m.MaxThreads, target.Own = old.Otherwise, old.MaxThreads, old.ownOn(target.Arch, macros, m.expanded)
	case err != nil:
		m.unreadable, target.Own = err, m.expanded
		m.Otherwise = []Fallback{{Attribute: roomiest(ctx, pool, c, m.expanded)}}
	default:
		m.Otherwise = nil
		for _, b := range head.Branches {
			if b.Varies { // the macro is expanded at the kernel, where each build has its own definition
				b.Attribute = b.Text
			}
			m.Otherwise = append(m.Otherwise, Fallback{b.If, oneLine(b.Attribute, m.home.TemplateParams)})
		}
		target.Own = spell.Parse(head.Branches[taken].Attribute, m.home.TemplateParams).Arguments()
	}
	if m.unreadable == nil {
		target.Bounds[0].Guard = m.guard(c, old)
	}
}

// compilerName matches the names that mean the same at the top of a file as at the kernel.
var compilerName = regexp.MustCompile(`\b(defined|__\w+|\d\w*)\b`)

// readHead gives the kernel's declaration as written, and the branch of it that the choice's target takes.
func (m *Macro) readHead(c winners.Choice, macros source.Macros) (head *source.Head, taken int, err error) {
	f, err := source.Read(m.home.File)
	if err == nil {
		head, err = f.ReadHead(m.home, symbol.Identifier(c.Kernel.Symbol), m.Name, macros)
	}
	for i := 0; err == nil && i < len(head.Branches); i++ {
		err = head.Branches[i].Irreplaceable
	}
	switch {
	case err != nil:
		return nil, 0, err
	case slices.ContainsFunc(head.Branches, func(b source.Branch) bool { return identifier.MatchString(compilerName.ReplaceAllString(b.If, "")) }):
		return nil, 0, errors.New("an #if on the project's own macros chooses it")
	case len(m.home.Bound) < len(m.expanded) && m.expanded[len(m.home.Bound)] != "":
		return nil, 0, errors.New("several declarations each give a part of it")
	}
	return head, f.Taken(head, m.home, m.Targets[0].Arch.IsTestedBy), nil
}

var identifier = regexp.MustCompile(`\w`)

// recorded gives the macro as an earlier export recorded it, if the unit includes a header that defines it.
func (m *Macro) recorded(known Macros, macros source.Macros) *Macro {
	if !macros.Exported(m.Name) {
		return nil
	}
	for _, path := range macros.Headers {
		text, _ := os.ReadFile(path) // it was read a moment ago, and a damaged one has no record to give
		included, _ := parseHeader(path, text)
		known = append(slices.Clip(known), included...)
	}
	return known.find(m.Name)
}

// ownOn gives the source's own arguments on a target, from the macro's record. That may name one of the source's
// macros, and then expanded, the arguments after the preprocessor, shows whether it is empty in this build.
func (m *Macro) ownOn(arch spell.Target, macros source.Macros, expanded []string) []string {
	if t := m.target(arch); t != nil && len(t.Own) >= 2 {
		return t.Own
	}
	i := slices.IndexFunc(m.Otherwise, func(f Fallback) bool { return f.If == "" || arch.IsTestedBy(f.If) })
	own, ok := macros.Branch(m.Otherwise[i].Attribute)
	if !ok || own.Varies && strings.Join(expanded, "") == "" {
		return expanded
	}
	return spell.Parse(own.Attribute, nil).Arguments()
}

// guard tests those of the source's own arguments that another build could give other values.
func (m *Macro) guard(c winners.Choice, old *Macro) string {
	target, now := m.Targets[0], c.Kernel.Bound
	if old != nil && old.target(target.Arch) != nil {
		for _, e := range old.target(target.Arch).Bounds {
			if e.Kernel == c.Kernel.Name && e.MaxThreads == now.MaxThreads && e.MinResident == now.MinResident {
				return e.Guard // the kernel has this entry's bound, which hides the values of its own
			}
		}
	}
	var tests []string
	for arg, value := range []int{now.MaxThreads, now.MinResident} {
		if len(spell.OtherNames(target.Own[arg], m.home.TemplateParams)) > 0 {
			tests = append(tests, spell.OwnTest(target.Own[arg], strconv.Itoa(value)))
		}
	}
	return strings.Join(tests, " && ")
}

// oneLine gives an attribute as the body of a macro.
func oneLine(attribute string, params []compile.TemplateParam) string {
	if !source.ConditionMacro.MatchString(attribute) {
		return source.Squeeze(source.Uncommented(attribute))
	}
	return launchBounds(spell.Parse(attribute, params).Arguments())
}

var number = regexp.MustCompile(`^\d+$`)

// launchBounds writes the attribute with those arguments, or nothing if all are empty.
func launchBounds(args []string) string {
	for len(args) > 0 && args[len(args)-1] == "" {
		args = args[:len(args)-1]
	}
	if len(args) == 0 {
		return ""
	}
	written := make([]string, len(args))
	for i, arg := range args {
		if written[i] = cmp.Or(arg, "0"); !number.MatchString(written[i]) {
			written[i] = "(" + arg + ")"
		}
	}
	return "__launch_bounds__(" + strings.Join(written, ", ") + ")"
}

// otherTargets span each vendor's architectures, as an #if in a source is likely to divide them.
var otherTargets = map[gpu.Vendor][]string{gpu.NVIDIA: {"sm_75", "sm_90", "sm_120"}, gpu.AMD: {"gfx90a", "gfx1030"}}

// roomiest gives the kernel's own bound after the preprocessor, on whichever of a few targets it allows the largest
// block. The tuned target's may be too small to launch with elsewhere.
func roomiest(ctx context.Context, pool *compile.Pool, c winners.Choice, own []string) string {
	if k := c.Kernel; k.Bound.IsZero() && k.MaxRegisters > 0 {
		return spelling.Cap(k.MaxRegisters)
	}
	most := cmp.Or(c.Kernel.Bound.MaxThreads, math.MaxInt)
	for _, name := range otherTargets[c.Unit.Arch.Vendor()] {
		spec, err := winners.Spec(c.Study, c.Candidate.Params, c.Unit.Compiler)
		if spec.Arch, _ = gpu.Lookup(name); err != nil || most == math.MaxInt {
			break
		}
		other, err := pool.Open(ctx, spec)
		if err != nil {
			continue // a source that does not compile for a target needs no bound there
		}
		kernel := other.Baseline.Kernel(c.Kernel.Signature)
		if kernel == nil || cmp.Or(kernel.Bound.MaxThreads, math.MaxInt) <= most {
			continue
		}
		if declarations, err := other.Declarations(ctx, kernel); err == nil {
			own, most = ownArguments(spell.Primary(declarations)), cmp.Or(kernel.Bound.MaxThreads, math.MaxInt)
		}
	}
	return launchBounds(own)
}

// warnings tell where untuned targets may not get the source's whole bound.
func (m *Macro) warnings() []string {
	switch last := m.Otherwise[len(m.Otherwise)-1].Attribute; {
	case m.MaxThreads != "":
		return []string{fmt.Sprintf("%s: the header is from a release that recorded only the source's max-threads, so untuned architectures get no min-blocks; "+
			"to give it back, write the kernel's own bound in the place of %s and export again", m.Kernel, m.Name)}
	case m.unreadable != nil && (strings.Join(m.expanded, "") != "" || errors.Is(m.unreadable, source.ErrAttribute)):
		return []string{fmt.Sprintf("%s: the header cannot follow the source's own bound from build to build, since %v; every untuned architecture gets %s",
			m.Kernel, m.unreadable, cmp.Or(last, "no bound"))}
	}
	return nil
}
