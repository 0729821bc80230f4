package launches

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"

	"lbtune/cmd/tune/internal/project"
	"lbtune/cmd/tune/internal/source"
	"lbtune/compile"
	"lbtune/gpu"
	"lbtune/internal/guard"
	"lbtune/internal/order"
	"lbtune/internal/symbol"
	"lbtune/results"
)

// Relaunch finds out which of a kernel's launches a patch can give another block, in the source as it is now.
func (b *Build) Relaunch(ctx context.Context, k Kernel, from, to gpu.Dim) (*results.Relaunch, error) {
	x := relauncher{b, k, &results.Relaunch{From: from.Axes(), To: to.Axes()}}
	sites, largest, mayKeep := x.sites(ctx), to.Count(), false
	for _, at := range slices.SortedFunc(maps.Keys(sites), func(a, b results.Place) int { return cmp.Or(cmp.Compare(a.File, b.File), a.Line-b.Line) }) {
		var changed []unitLaunch
		earlier := b.written(at.File).RelaunchAt(at.Line)
		for _, l := range sites[at] {
			if earlier != nil || l.mayHave(x.From) {
				changed = append(changed, l)
			} else {
				largest = max(largest, l.Block.Count())
			}
		}
		if len(changed) == 0 {
			continue
		}
		always, err := x.read(at, earlier, changed)
		if err == nil {
			err = x.prove(ctx, at)
		}
		if mayKeep = mayKeep || !always || err != nil; err != nil {
			x.Left = append(x.Left, results.LeftLaunch{Place: at, Why: err.Error()})
		} else {
			x.Edited = append(x.Edited, at)
		}
	}
	switch {
	case len(x.Edited)+len(x.Left) == 0:
		x.Left = []results.LeftLaunch{{Why: fmt.Sprintf("no known unit launches it by name with a block of %s", from)}}
	case !mayKeep:
		x.Largest = largest
	}
	return x.Relaunch, context.Cause(ctx)
}

type relauncher struct {
	build  *Build
	kernel Kernel
	*results.Relaunch
}

// unitLaunch is a launch as one unit's host compiler sees it.
type unitLaunch struct {
	compile.Launch
	unit *Unit
}

func (l unitLaunch) mayHave(block gpu.Dim) bool { return l.Block == block || l.Block == gpu.Dim{} }

// sites gives the kernel's launches in nvcc's units, by their lines.
func (x relauncher) sites(ctx context.Context) map[results.Place][]unitLaunch {
	sites := map[results.Place][]unitLaunch{}
	for _, u := range x.build.Launchers(ctx, x.kernel) {
		if u.Vendor != gpu.NVIDIA {
			continue
		}
		if host, _ := x.build.host(ctx, u, x.kernel.Unit); host != nil { // one that does not compile leaves a doubt in Blocks
			for _, l := range host.Launches(x.kernel.Symbol).List {
				at := results.Place{File: cmp.Or(x.build.scanner.Real(l.File), l.File), Line: l.Line}
				sites[at] = append(sites[at], unitLaunch{l, u})
			}
		}
	}
	return sites
}

// read says why the text of a launch cannot be edited, or else whether the new block would take the place of the old
// for every input and build.
func (x relauncher) read(at results.Place, earlier *source.Relaunch, found []unitLaunch) (always bool, err error) {
	foreign := project.NotOwn(x.kernel.Root, at.File)
	switch {
	case foreign != nil:
		return false, errors.New(foreign.Why)
	case earlier != nil && earlier.From == x.From && earlier.To == x.To:
		return false, nil
	case earlier != nil:
		return false, fmt.Errorf("an earlier patch gives it a block of %s: take that out, and tune again", earlier.To)
	case slices.ContainsFunc(found, func(l unitLaunch) bool { return l.Block == gpu.Dim{} }):
		return false, errors.New("its block is not known until the program runs")
	case slices.ContainsFunc(found, func(l unitLaunch) bool { return l.Arguments == 0 }):
		return false, errors.New("it is not written with <<< >>>, or its line or its macro has another launch")
	}
	w := x.build.written(at.File)
	written, err := w.LaunchAt(at.Line)
	switch {
	case err != nil:
		return false, err
	case written.Kernel != symbol.Identifier(x.kernel.Symbol):
		return false, errors.New("the launch does not name the kernel, and so may start others")
	case slices.ContainsFunc(found, func(l unitLaunch) bool { return l.Arguments != len(written.Arguments) }):
		return false, errors.New("a macro gives several of the launch's arguments")
	}
	return !slices.ContainsFunc(found, func(l unitLaunch) bool {
		return !l.AlwaysTakes(x.To) || x.build.newTracer(l.unit, x.build.ownFiles(l.unit, x.kernel.Root)).varies(text{w, written.Arguments[0]})
	}), nil
}

var mentionsHIP = regexp.MustCompile(`\b__HIP|\bUSE_(HIP|ROCM)\b|_USE_HIP\b|\bhip/hip_`)

// prove says what stands against the new block in any kernel that a line starts, in any known unit, on any target.
func (x relauncher) prove(ctx context.Context, at results.Place) error {
	started, units, err := x.startedAt(ctx, at)
	if err != nil {
		return err
	}
	var shared []string
	for _, signature := range started {
		examined := false
		for _, u := range units {
			k := u.opened.Baseline.Kernel(signature)
			if k == nil {
				continue
			}
			if examined = true; signature != x.kernel.Signature {
				shared = append(shared, k.Name)
			}
			if why := x.against(ctx, u, k); why != "" && signature != x.kernel.Signature {
				return fmt.Errorf("%.100s shares the launch, and %s", k.Name, why)
			} else if why != "" {
				return errors.New(why)
			}
		}
		if !examined {
			return fmt.Errorf("the launch also starts %.100s, whose code was not found", signature)
		}
	}
	x.Shared = order.Distinct(append(x.Shared, shared...))
	return nil
}

// openedUnit is a unit compiled for one of its targets.
type openedUnit struct {
	*Unit
	opened *compile.Unit
}

// startedAt gives the signature of each kernel that a line may start with the old block, and the units that may have their code.
func (x relauncher) startedAt(ctx context.Context, at results.Place) (started []string, units []openedUnit, err error) {
	b, k := x.build, x.kernel
	own := b.Add(k.Unit.Spec, gpu.NVIDIA)
	if at.File != b.scanner.Real(own.Source) {
		b.addStrays(own, k.Root, "", []string{at.File})
	}
	for _, u := range b.Units(func(u *Unit) bool { return u.Source == own.Source || b.MayInclude(u, at.File) }) {
		x.NotForHIP = x.NotForHIP || u.Vendor == gpu.AMD || slices.ContainsFunc(b.ownFiles(u, k.Root), func(path string) bool { return mentionsHIP.MatchString(b.written(path).Text) })
		if u.Vendor != gpu.NVIDIA {
			continue
		}
		host, err := b.host(ctx, u, k.Unit)
		if err != nil && !u.Listed { // it may never have compiled
			continue
		} else if err != nil {
			return nil, nil, fmt.Errorf("%s may have the launch too, and does not compile here", u.Source)
		}
		before := len(started)
		for signature, l := range host.All() {
			if l.Line == at.Line && b.scanner.Real(l.File) == at.File && (unitLaunch{Launch: l}).mayHave(x.From) {
				started = append(started, signature)
			}
		}
		if u == own {
			units = append(units, openedUnit{u, k.Unit})
		} else if len(started) > before || u.Source == own.Source {
			opened, err := b.open(ctx, b.Targets(ctx, u, k.Unit.Arch)[0])
			if err != nil {
				return nil, nil, fmt.Errorf("%s has the launch too, and does not compile here", u.Source)
			}
			units = append(units, openedUnit{u, opened})
		}
	}
	return order.Distinct(append([]string{k.Signature}, slices.Sorted(slices.Values(started))...)), units, nil
}

func (b *Build) open(ctx context.Context, spec compile.Spec) (*compile.Unit, error) {
	read, err := b.Read(ctx, spec)
	if err != nil {
		return nil, err
	}
	return read.Open(ctx)
}

// against says why one kernel of a unit cannot have the new block, or nothing.
func (x relauncher) against(ctx context.Context, u openedUnit, k *compile.Kernel) string {
	isTuned := k.Signature == x.kernel.Signature
	if !isTuned && len(symbol.Lambdas(k.Symbol)) > 0 {
		return "another lambda may be slower with that block"
	}
	dependence, err := u.opened.BlockDependence(ctx, k, func(d compile.Dependence) bool { return d.Between(x.From, x.To) != "" })
	if err != nil {
		return fmt.Sprintf("its code could not be examined (%v)", err)
	}
	if why := dependence.Between(x.From, x.To); why != "" || x.To.Count() <= x.From.Count() {
		return why
	}
	// A larger block must fit the code that the patch leaves as it is. A build for a GPU that no flag names has the source's own bound.
	specs := x.build.Targets(ctx, u.Unit, x.kernel.Unit.Arch)
	built := len(specs)
	if !k.Bound.IsZero() && k.Bound.MaxThreads < x.To.Count() {
		specs = append(specs, onAnotherGPU(u.opened))
	}
	for i, spec := range specs {
		if isTuned && i < built && gpu.Chip(spec.Arch.Name()) == gpu.Chip(x.kernel.Unit.Arch.Name()) {
			continue
		}
		there, err := x.build.open(ctx, spec)
		if err != nil || there.Baseline.Kernel(k.Signature) == nil {
			continue
		}
		switch k := there.Baseline.Kernel(k.Signature); {
		case i < built && guard.MostThreads(there.Arch, k.Bound, k.Resources) < x.To.Count():
			return fmt.Sprintf("its code for %s can launch only %d threads", there.Arch.Name(), guard.MostThreads(there.Arch, k.Bound, k.Resources))
		case !k.Bound.IsZero() && k.Bound.MaxThreads < x.To.Count():
			return fmt.Sprintf("a build for another GPU keeps its bound %s, and could not launch that block", k.Bound)
		}
	}
	return ""
}

// onAnotherGPU gives a unit for an architecture that every nvcc knows, other than its own.
func onAnotherGPU(u *compile.Unit) compile.Spec {
	spec, name := u.Spec, "sm_75"
	if u.Arch.Name() == name {
		name = "sm_80"
	}
	spec.Arch, _ = gpu.Lookup(name)
	return spec
}
