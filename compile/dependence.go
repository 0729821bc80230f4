package compile

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"lbtune/compile/internal/nvidia"
	"lbtune/gpu"
	"lbtune/internal/symbol"
)

// Dependence says for the axes x, y and z how a kernel depends on its block's size there. Where it says nothing, each
// thread does the same work however the launch's threads are cut into blocks on that axis.
type Dependence [3]string

// Between says what stands against one block's taking the place of another, or nothing.
func (d Dependence) Between(from, to gpu.Dim) string {
	for axis, why := range d {
		if why != "" && from.Axes()[axis] != to.Axes()[axis] {
			return why
		}
	}
	return ""
}

// and adds the reasons of other, each after a lead, for the axes that have none yet.
func (d Dependence) and(lead string, other Dependence) Dependence {
	for axis, why := range other {
		if d[axis] == "" && why != "" {
			d[axis] = lead + why
		}
	}
	return d
}

func onEveryAxis(why string) Dependence { return Dependence{why, why, why} }

// BlockDependence examines k, a kernel of the baseline. A launch serves every target of the build and every instantiation
// that is launched there, so it examines those too. That takes compiles, and so it stops once ruledOut accepts the answer
// so far. Only PTX is examined, so the code of any other compiler depends on all three axes.
func (u *Unit) BlockDependence(ctx context.Context, k *Kernel, ruledOut func(Dependence) bool) (Dependence, error) {
	why, err := u.dependence(ctx, k, ruledOut)
	if err != nil || u.nvcc == nil || len(symbol.Lambdas(k.Symbol)) > 0 { // another lambda is no instantiation of the user's choosing
		return why, err
	}
	for _, other := range u.Baseline.Kernels {
		if ruledOut(why) {
			break
		}
		if other == k || symbol.Family(other.Symbol) != symbol.Family(k.Symbol) || !u.sharesALaunch(ctx, k, other) {
			continue
		}
		others, err := u.dependence(ctx, other, ruledOut)
		if err != nil {
			return why, err
		}
		why = why.and(fmt.Sprintf("%.100s shares its launch, and ", other.Name), others)
	}
	return why, context.Cause(ctx)
}

// sharesALaunch reports whether one line may start both kernels with the same block.
func (u *Unit) sharesALaunch(ctx context.Context, k, other *Kernel) bool {
	host, err := u.Read.Host(ctx)
	if err != nil {
		return true
	}
	others := host.Launches(other.Symbol).List
	return slices.ContainsFunc(host.Launches(k.Symbol).List, func(a Launch) bool {
		return slices.ContainsFunc(others, func(b Launch) bool {
			return a.File == b.File && a.Line == b.Line && (a.Block == b.Block || a.Block == gpu.Dim{} || b.Block == gpu.Dim{})
		})
	})
}

// dependence examines the baseline, and then for each target the code that is made where nothing is assumed of the block.
func (u *Unit) dependence(ctx context.Context, k *Kernel, ruledOut func(Dependence) bool) (why Dependence, err error) {
	if u.asPTX == nil {
		return onEveryAxis("only CUDA C++ and PTX are examined for a dependence on the block"), nil
	}
	ptx, err := u.asPTX(ctx)
	if err == nil {
		why, err = ptx.BlockDependence(k)
	}
	if LanguageOf(u.Source) == Caught && !k.Bound.IsZero() && nvidia.FoldsUnderBounds(u.VirtualArch) {
		why = why.and("", onEveryAxis("it was compiled with a launch bound, which can hide its uses of threadIdx on this GPU"))
	}
	if err != nil || u.nvcc == nil {
		return why, err
	}
	for _, target := range u.nvcc.VirtualArchs() {
		if ruledOut(why) {
			break
		}
		lead := ""
		if target != u.VirtualArch {
			lead = "the build also has " + strings.Replace(target, "compute_", "sm_", 1) + ", where "
		}
		ptx, err := u.nvcc.UnassumingPTX(ctx, target, u.text)
		if refused, ok := errors.AsType[*Error](err); ok {
			return why.and(lead, onEveryAxis("its code could not be examined ("+refused.Summary+")")), nil
		} else if err != nil {
			return why, err
		}
		if there, err := ptx.BlockDependence(k); err == nil { // or else that target has no such kernel
			why = why.and(lead, there)
		}
	}
	return why, nil
}
