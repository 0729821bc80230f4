package compile

import (
	"context"
	"debug/elf"
	"slices"
	"strings"

	"lbtune/gpu"
	"lbtune/internal/elfimage"
	"lbtune/internal/once"
)

// Sweep builds bounds for all the kernels of a unit. One compile gives every kernel a bound, where Unit.Build compiles the whole
// unit for each. It is safe for concurrent use.
type Sweep struct {
	*Unit
	references *References
	// apart is set where one kernel's bound may change another's code.
	apart bool
	built once.Map[gpu.Bound, map[*Kernel]Build]
}

// Sweep compiles nothing yet.
func (u *Unit) Sweep(ctx context.Context) *Sweep {
	return &Sweep{Unit: u, references: u.References(ctx), apart: SharesCallees(u.Baseline) || LanguageOf(u.Source) == Caught}
}

// joins reports whether a bound on k can share a compile. PTX keeps a limit on registers beside a bound, which Try would drop.
func (s *Sweep) joins(k *Kernel, b gpu.Bound) bool {
	return !s.apart && !b.IsZero() && b.Variant() != k.Variant() && k.RequiredBlock == (gpu.Dim{}) && (k.MaxRegisters == 0 || !s.KeepsRegisterLimit())
}

// Build is Unit.Build, for a variant that the other kernels will be asked for too. Only k's code in the module is as asked.
func (s *Sweep) Build(ctx context.Context, k *Kernel, v gpu.Variant) (Build, error) {
	if v.MaxRegisters > 0 || !s.joins(k, v.Bound) {
		return s.Unit.Build(ctx, k, v)
	}
	builds, err := s.built.Get(v.Bound, func() (map[*Kernel]Build, error) {
		bounds := map[*Kernel]gpu.Bound{}
		for _, other := range s.Baseline.Kernels {
			bounds[other] = v.Bound
		}
		return s.Together(ctx, bounds)
	})
	if built, ok := builds[k]; ok || err != nil {
		return built, err
	}
	return s.Unit.Build(ctx, k, v) // which says why it is refused
}

// Together builds a bound for each of some kernels, in few compiles. It leaves out those that the compiler refuses, and those
// that need a compile of their own.
func (s *Sweep) Together(ctx context.Context, bounds map[*Kernel]gpu.Bound) (map[*Kernel]Build, error) {
	var attempts []*Attempt
	for _, k := range s.Baseline.Kernels {
		if s.joins(k, bounds[k]) {
			attempts = append(attempts, &Attempt{Kernel: k, Bound: bounds[k]})
		}
	}
	const shortcutsInACompile = 5 // hipcc builds one kernel's bound from IR, which is about so much quicker
	if len(attempts) < 2 || s.shortcut != nil && len(attempts) < shortcutsInACompile {
		return nil, nil
	}
	err := s.references.Try(ctx, attempts)
	builds := map[*Kernel]Build{}
	for _, t := range attempts {
		if t.Built != nil {
			builds[t.Kernel] = Build{t.module, t.Built}
		}
	}
	return builds, err
}

// SharesCallees reports whether one kernel's bound may change another's code. On AMD and under -rdc a function that is not
// inlined is compiled once, within the limits of all its callers.
func SharesCallees(m *Module) bool {
	f, err := elfimage.Open(m.Image)
	if err != nil {
		return false
	}
	symbols, _ := f.Symbols()
	return slices.ContainsFunc(symbols, func(s elf.Symbol) bool {
		ownCopy := strings.HasPrefix(s.Name, "$") // ptxas otherwise compiles one for each kernel
		return elf.ST_TYPE(s.Info) == elf.STT_FUNC && s.Section != elf.SHN_UNDEF && !ownCopy &&
			!slices.ContainsFunc(m.Kernels, func(k *Kernel) bool { return k.Symbol == s.Name })
	})
}
