package compile

import (
	"bytes"
	"context"
	"regexp"
	"slices"
	"strings"
	"sync"

	"lbtune/compile/internal/cxx"
	"lbtune/compile/internal/draft"
	"lbtune/compile/internal/nvidia"
	"lbtune/gpu"
	"lbtune/internal/symbol"
)

// Under a block of roomyThreads, or a little less, and one resident block, a thread may have every register
// that it can address, on each architecture.
const roomyThreads = 256

// References has the looser builds that a unit's kernels are compared with. It takes at most two compiles for all
// of them, where Build and Declarations take one or more a kernel. It is safe for concurrent use.
type References struct {
	unit                  *Unit
	oneArgument, uncapped func() (*Module, error)
	// namesakes has the declarations that may be a kernel's, by its identifier.
	namesakes map[string][]*cxx.Site
	// marks has each declaration's max-threads in the uncapped build, which differs between namesakes.
	marks map[*cxx.Site]int
}

// References compiles nothing until a question needs it.
func (u *Unit) References(ctx context.Context) *References {
	s := &References{unit: u, namesakes: map[string][]*cxx.Site{}, marks: map[*cxx.Site]int{}}
	c := u.source
	if c == nil {
		s.oneArgument = s.rewritten(ctx, false, withoutMinResident)
		s.uncapped = s.rewritten(ctx, true, func(k *Kernel) gpu.Bound {
			if k.RequiredBlock != (gpu.Dim{}) {
				return gpu.Bound{MaxThreads: k.RequiredBlock.Count(), MinResident: 1}
			}
			return gpu.Bound{MaxThreads: roomyThreads, MinResident: 1}
		})
		return s
	}
	s.groupSites(c.Sites())
	edited := func(change func(*cxx.Site) []draft.Edit) func() (*Module, error) {
		return sync.OnceValues(func() (*Module, error) {
			d := c.Text.With()
			for _, site := range c.Sites() {
				d.Edits = append(d.Edits, change(site)...)
			}
			return c.Compile(ctx, d)
		})
	}
	s.oneArgument = edited(dropMinResident)
	s.uncapped = edited(func(at *cxx.Site) []draft.Edit {
		fixesBlock := func(a cxx.Attribute) bool { return a.Name == "block_size" } // which limits registers as a bound does
		bound := c.Spell(gpu.Bound{MaxThreads: s.marks[at], MinResident: 1}, slices.DeleteFunc(slices.Clone(at.Attributes), fixesBlock))
		return at.Replace(func(a cxx.Attribute) bool { return c.IsBound(a) || fixesBlock(a) }, bound)
	})
	return s
}

func withoutMinResident(k *Kernel) gpu.Bound {
	b := k.Bound
	b.MinResident = 0
	return b
}

func (s *References) rewritten(ctx context.Context, dropRegisterLimits bool, bound func(*Kernel) gpu.Bound) func() (*Module, error) {
	return sync.OnceValues(func() (*Module, error) {
		bounds := Variants{}
		for _, k := range s.unit.Baseline.Kernels {
			bounds[k] = bound(k).Variant()
		}
		return s.compileWith(ctx, bounds, dropRegisterLimits)
	})
}

// compileWith builds PTX or LLVM IR with the bounds, and perhaps without those kernels' limits on registers.
func (s *References) compileWith(ctx context.Context, bounds Variants, dropRegisterLimits bool) (*Module, error) {
	d := s.unit.text.With()
	for _, k := range s.unit.Baseline.Kernels {
		v, named := bounds[k]
		if !named || v == k.Bound.Variant() && k.MaxResident == 0 && (k.MaxRegisters == 0 || !dropRegisterLimits) {
			continue
		}
		edits, err := s.unit.edits(ctx, k, v)
		if err != nil {
			return nil, err
		}
		if ptx, ok := s.unit.frontend.(*nvidia.PTX); ok && dropRegisterLimits {
			edits = append(edits, ptx.DropRegisterLimit(k)...)
		}
		d.Edits = append(d.Edits, edits...)
	}
	return s.unit.frontend.Compile(ctx, d)
}

func (s *References) groupSites(sites []*cxx.Site) {
	byWord := map[string][]*cxx.Site{} // so that each kernel need not search every declaration
	for _, at := range sites {
		s.marks[at] = roomyThreads
		for _, word := range at.Words() {
			byWord[word] = append(byWord[word], at)
		}
	}
	for _, k := range s.unit.Baseline.Kernels {
		name := symbol.Identifier(k.Symbol)
		if _, ok := s.namesakes[name]; ok {
			continue
		}
		s.namesakes[name] = slices.DeleteFunc(slices.Compact(byWord[name]), func(at *cxx.Site) bool { return !at.Mentions(name) })
		for i, at := range s.namesakes[name] {
			s.marks[at] = roomyThreads - i%(roomyThreads/2)
		}
	}
}

// dropMinResident keeps the expression for max-threads, so that each instantiation of a template keeps its own.
func dropMinResident(at *cxx.Site) []draft.Edit {
	var text string
	for _, a := range at.Attributes {
		if a.Name == "launch_bounds" && len(a.Args) > 0 {
			args := a.Args[:1]
			if len(a.Args) > 2 { // to nvcc a zero is the same as none, which lets the cluster size be kept
				args = []string{a.Args[0], "0", a.Args[2]}
			}
			text += "__attribute__((launch_bounds(" + strings.Join(args, ", ") + "))) "
		}
	}
	return at.Replace(func(a cxx.Attribute) bool {
		return a.Name == "launch_bounds" || strings.Trim(a.Name, "_") == "amdgpu_waves_per_eu"
	}, text)
}

// OneArgument gives k, a kernel of the baseline, as compiled with its max-threads alone.
func (s *References) OneArgument(k *Kernel) (*Kernel, error) {
	built, err := kernelIn(s.oneArgument, k)
	if err == nil && k.WavesAlone { // no bound is the same as one of the compiler's default
		bounded := *built
		built, bounded.Bound = &bounded, withoutMinResident(k)
	}
	if err == nil && built.Bound != withoutMinResident(k) {
		return nil, &Error{Summary: "the bound did not take effect: the code has " + built.Bound.String()}
	}
	return built, err
}

// Uncapped gives k as compiled for a small block with no limit on registers, which shows how many it wants.
func (s *References) Uncapped(k *Kernel) (*Kernel, error) { return kernelIn(s.uncapped, k) }

func kernelIn(build func() (*Module, error), k *Kernel) (*Kernel, error) {
	m, err := build()
	if err != nil {
		return nil, err
	}
	if built := m.Kernel(k.Signature); built != nil {
		return built, nil
	}
	return nil, &Error{Summary: k.Name + " is missing from the compiler's output", Log: m.Log}
}

// Position gives the file and line of k's bound, or of its declaration if it has none. Where the compiler
// cannot tell namesakes apart it gives the first of them, and failing all, the source's first line.
func (s *References) Position(k *Kernel) (file string, line int) {
	if caught, ok := s.unit.frontend.(*nvidia.Caught); ok {
		return caught.Position(k)
	}
	c := s.unit.source
	if c == nil {
		return s.unit.Source, definitionLine(s.unit.text.Bytes, k.Symbol)
	}
	at := s.declaration(c, k)
	if at == nil {
		return s.unit.Source, 1
	}
	return at.Place(s.unit.Dir).File, at.LineOf(c.IsBound)
}

var namesSomething = regexp.MustCompile(`\b[A-Za-z_]`)

// ThreadsExpression gives the first argument of k's bound if that may differ between a template's instantiations.
func (s *References) ThreadsExpression(k *Kernel) string {
	if c := s.unit.source; c != nil && symbol.IsInstantiation(k.Symbol) {
		if at := s.declaration(c, k); at != nil {
			if args := c.Arguments(at.Attributes); len(args) > 0 && namesSomething.MatchString(args[0]) {
				return args[0]
			}
		}
	}
	return ""
}

func (s *References) declaration(c *cxx.Source, k *Kernel) *cxx.Site {
	namesakes := s.namesakes[symbol.Identifier(k.Symbol)]
	bounded := func(at *cxx.Site) bool { return slices.ContainsFunc(at.Attributes, c.IsBound) }
	suspects := slices.DeleteFunc(slices.Clone(namesakes), func(at *cxx.Site) bool { return !k.Bound.IsZero() && !bounded(at) })
	if len(suspects) == 0 {
		return nil
	}
	found := suspects[0]
	if len(suspects) == 1 {
		return found
	}
	built, err := s.Uncapped(k)
	if err != nil {
		return found
	}
	// The mark is that of the declaration that prevails, whose bound may stand on an earlier one.
	prevailing := slices.IndexFunc(namesakes, func(at *cxx.Site) bool { return s.marks[at] == built.Bound.MaxThreads })
	if prevailing < 0 {
		return found
	}
	name := symbol.Identifier(k.Symbol)
	for _, at := range namesakes[:prevailing+1] {
		if slices.Contains(suspects, at) && len(at.Parameters(name)) == len(namesakes[prevailing].Parameters(name)) {
			found = at
		}
	}
	return found
}

// definitionLine finds a kernel in PTX or LLVM IR.
func definitionLine(text []byte, symbol string) int {
	at := regexp.MustCompile(`(?m)(?:\.entry\s+|^define .*@"?)` + regexp.QuoteMeta(symbol) + `"?\s*[({]`).FindIndex(text)
	if at == nil {
		return 1
	}
	return 1 + bytes.Count(text[:at[0]], []byte("\n"))
}
