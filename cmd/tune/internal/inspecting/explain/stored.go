package explain

import (
	"context"

	"lbtune/cmd/tune/internal/project"
	"lbtune/cmd/tune/internal/units"
	"lbtune/cmd/tune/internal/winners"
	"lbtune/compile"
	"lbtune/gpu"
	"lbtune/internal/fault"
	"lbtune/internal/guard"
	"lbtune/results/store"
)

// Stored gives an account of the kernels of a database's studies, as they are written and were built. Unless t has a
// block, each has its largest launch.
func Stored(ctx context.Context, pool *compile.Pool, db string, ids []int64, t units.Options) (all []*Explanation, err error) {
	if err := t.Launch.Validate(); err != nil {
		return nil, fault.Input(err)
	}
	filter := store.Filter{IDs: ids, Kernel: t.Kernel, Relocate: project.Finder{DB: db}.Relocate}
	for _, arch := range t.Archs {
		filter.Arch = append(filter.Arch, arch.Name())
	}
	studies, err := winners.Stored(ctx, db, filter)
	if err != nil {
		return nil, err
	}
	for _, s := range studies {
		if s.Build.Source == "" || s.Baseline() == nil {
			continue
		}
		spec, err := winners.Spec(&s, s.Baseline().Params, t.Compiler)
		if err != nil {
			return nil, err
		}
		spec.Flags = append(spec.Flags, t.Flags...)
		target := units.Options{Kernel: s.Symbol, Launch: t.Launch}
		if target.Launch.Block == (gpu.Dim{}) {
			target.Launch = guard.Largest(s.Launches())
		}
		explanations, err := explainUnit(ctx, pool, spec, target)
		if err != nil {
			return nil, err
		}
		all = append(all, explanations...)
	}
	if len(all) == 0 {
		return nil, fault.Inputf("none of those studies in %s has a source to explain", db)
	}
	return all, nil
}
