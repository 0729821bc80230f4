package app

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"lbtune/cmd/tune/internal/inject"
	"lbtune/compile"
	"lbtune/gpu"
)

// swap is the code that a kernel is to have in one run, and what came of it.
type swap struct {
	kernel *hotKernel
	module *compile.Module
	built  *compile.Kernel
	// from and to, unless zero, change the block of its launches.
	from, to gpu.Dim

	// time is for the survey's launches, and missed says why the kernel did not get its code.
	time   time.Duration
	missed string
}

func (w *swap) reshape() inject.Reshape {
	return inject.Reshape{Symbol: w.kernel.Symbol, From: w.from, To: w.to}
}

// runWith runs the program once with the swaps, and fills in what came of each.
func (r *trialRuns) runWith(ctx context.Context, list []*swap) (*inject.Survey, error) {
	t := inject.Trial{Swaps: map[string][]byte{}}
	for _, w := range list {
		if w.missed = w.kernel.place(r.program, w.module, t.Swaps); w.to != (gpu.Dim{}) {
			t.Reshapes = append(t.Reshapes, w.reshape())
		}
	}
	s, err := r.run(ctx, t)
	if err != nil {
		return nil, err
	}
	modules := readModules(r.program.platform, s.Modules)
	for _, w := range list {
		w.check(s, r.window, modules)
	}
	gaveUp := !s.Stopped && !r.window.HalfDoneBy(s, r.first)
	for _, w := range list {
		if gaveUp && (w.built.CodeHash != w.kernel.rebuilt.CodeHash || w.to != gpu.Dim{}) {
			w.missed = cmp.Or(w.missed, "with it the program ended after under half of the launches that it makes as written")
		}
	}
	return s, nil
}

// check proves that a swap took effect: its launches got their block, the driver loaded the built code, and the program took
// the kernel from no other image.
func (w *swap) check(s *inject.Survey, window inject.Window, loadedModules modules) {
	t, images := w.kernel, w.kernel.imagesIn(s)
	if w.to != (gpu.Dim{}) && !s.Undo(w.reshape()) {
		w.missed = cmp.Or(w.missed, "some of its launches kept their block, as those do that are nodes of a graph built by hand, or whose grid differs between runs")
	}
	t.swapped = slices.DeleteFunc(slices.Clone(images), func(image inject.Image) bool { return !image.Swapped })
	isBuilt := func(m loaded) bool { return m.kernel.CodeHash == w.built.CodeHash }
	if w.time = window.TimeOf(s, t.Kernel); w.time > 0 && (len(t.swapped) < len(images) || !slices.ContainsFunc(loadedModules.with(t.Symbol), isBuilt)) {
		w.missed = cmp.Or(w.missed, "the driver loaded other code for it than was swapped in")
	}
}

// place adds a rebuilt module as the swap for each image that the program takes a kernel from, or says why it cannot be.
func (t *hotKernel) place(p *program, rebuilt *compile.Module, swapped map[string][]byte) (why string) {
	images := t.imagesIn(p.survey)
	switch {
	case len(images) == 0 || len(t.ran) == 0:
		return "the program loads its code by a way that cannot be followed, as old CUDA runtimes and SPIR-V builds do; build it for this GPU with a newer toolkit"
	case slices.ContainsFunc(t.ran, func(m loaded) bool { return m.kernel.CodeHash != t.ran[0].kernel.CodeHash }):
		return "the program has different kernels of this name; give one of them another name"
	}
	placed := map[string][]byte{}
	for _, image := range images {
		fitted, err := p.platform.Fit(rebuilt.Image, t.ranFrom(image), image.Names)
		if err != nil {
			return err.Error()
		}
		if other, taken := swapped[image.ID]; taken && !slices.Equal(other, fitted) {
			return "the program loads it together with a kernel of another unit; name the units of their device link"
		}
		placed[image.ID] = fitted
	}
	maps.Copy(swapped, placed)
	return ""
}

// imagesIn gives the images that a run may have taken t from.
func (t *hotKernel) imagesIn(s *inject.Survey) []inject.Image {
	return slices.DeleteFunc(slices.Clone(s.Images), func(image inject.Image) bool { return !image.Holds(t.Kernel) })
}

// ranFrom gives the module that the driver made of one of t's images.
func (t *hotKernel) ranFrom(image inject.Image) []byte {
	return t.ran[max(slices.IndexFunc(t.ran, func(m loaded) bool { return hasAll(m.module, image.Names) }), 0)].module.Image
}
