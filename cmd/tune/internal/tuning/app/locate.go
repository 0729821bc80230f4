package app

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"lbtune/cmd/tune/internal/inject"
	"lbtune/cmd/tune/internal/tuning/caught"
	"lbtune/cmd/tune/internal/tuning/swaps"
	"lbtune/compile"
	"lbtune/gpu"
	"lbtune/internal/compilation"
	"lbtune/internal/fault"
	"lbtune/internal/symbol"
)

// mostEagerUnits is how many units are compiled before it is known whether they hold a hot kernel.
const mostEagerUnits = 4

// source is a translation unit that may hold a kernel.
type source struct {
	spec compile.Spec
	// object is the build's own output. It names the unit's kernels, which spares compiling a whole project.
	object string
	// own is set where that file is the unit's alone.
	own   bool
	stale error
	// caught is set where the program compiled it at run time.
	caught *compilation.Compilation
	open   func() (*compile.Unit, error)
}

// lead is the sources that may hold a kernel, the likeliest first, and what to say if none does.
type lead struct {
	sources []*source
	whyNone error
}

// locator finds the units that hold a program's kernels, and compiles each at most once.
type locator struct {
	built []*source
	// log has the program's own compilations, and caught their sources, by where they are saved.
	log    *caught.Log
	caught map[string]*source
	saved  swaps.Folder
	leads  map[*inject.Kernel]lead
	// images are those that the survey saw loaded.
	images []inject.Image

	arch      gpu.Arch
	compile   func(compile.Spec) (*compile.Unit, error)
	stop      context.CancelFunc
	compiling sync.WaitGroup
}

// newLocator gives one that must be closed.
func newLocator(ctx context.Context, p *program) *locator {
	l := &locator{caught: map[string]*source{}, saved: swaps.Beside(p.runner.DB), leads: map[*inject.Kernel]lead{}, arch: p.arch}
	ctx, l.stop = context.WithCancel(ctx)
	l.compile = func(spec compile.Spec) (*compile.Unit, error) {
		read, err := p.runner.Pool.Read(ctx, spec)
		if err != nil {
			return nil, err
		}
		l.compiling.Go(func() { _, _ = read.Host(ctx) }) // its kernels' launches are asked for next
		return read.Open(ctx)
	}
	for _, u := range p.units {
		l.built = append(l.built, l.adopt(&source{spec: p.Build.Spec(u), object: cmp.Or(u.Object, u.Binary), own: u.Object != "", stale: u.Stale}))
	}
	return l
}

func (l *locator) adopt(s *source) *source {
	s.spec.Arch = l.arch
	if chip, err := gpu.Lookup(gpu.Chip(l.arch.Name())); err == nil && chip.Vendor() == gpu.AMD && len(compile.Targets(compile.AllFlags(s.spec.Input, s.spec.Compiler))) == 0 {
		s.spec.Arch = chip // left to find the GPU, hipcc builds for any of its modes
	}
	s.open = sync.OnceValues(func() (*compile.Unit, error) {
		err := s.stale
		if s.caught != nil {
			err = l.saved.SaveSource(s.caught)
		}
		if err != nil {
			return nil, err
		}
		return l.compile(s.spec)
	})
	return s
}

// close ends the compiling of units that nobody asked for.
func (l *locator) close() {
	l.stop()
	l.compiling.Wait()
}

func (l *locator) startIfFew() {
	if len(l.built) <= mostEagerUnits {
		l.start(l.built)
	}
}

// start compiles the first few of the sources in the background.
func (l *locator) start(sources []*source) {
	for _, s := range sources[:min(len(sources), mostEagerUnits)] {
		l.compiling.Go(func() { _, _ = s.open() }) // find gets the same answer
	}
}

// holders gives the units whose objects name a kernel, and then those whose objects cannot be read. Of those, the
// ones whose own text has the kernel's name come first.
func (l *locator) holders(name string) []*source {
	var sure, likely, unknown []*source
	for _, s := range l.built {
		object, err := os.ReadFile(s.object)
		text, _ := os.ReadFile(s.spec.Source) // compiling it tells of a failure
		switch {
		case err == nil && !bytes.Contains(object, []byte(name)):
		case err == nil && s.own:
			sure = append(sure, s)
		case bytes.Contains(text, []byte(symbol.Identifier(name))):
			likely = append(likely, s)
		default:
			unknown = append(unknown, s)
		}
	}
	return slices.Concat(sure, likely, unknown)
}

const cacheAdvice = "if it was compiled in an earlier run, empty the cache that holds it"

// fileOf gives the executable or shared library that holds a kernel's image, or nothing if that is not known.
func fileOf(k *inject.Kernel, images []inject.Image) string {
	if i := slices.IndexFunc(images, func(image inject.Image) bool { return image.Holds(k) }); i >= 0 {
		return images[i].File
	}
	return ""
}

// withoutSource says why a kernel that the program was not seen to compile has no source, should no unit hold it.
func (l *locator) withoutSource(k *inject.Kernel, traced error) error {
	file := fileOf(k, l.images)
	switch library, _ := caught.LibraryOf(k.Symbol, file); {
	case library != "":
		return caught.LibraryError{Library: library}
	case traced != nil && !errors.Is(traced, caught.ErrNotSeen):
		return traced
	case traced != nil && file == "":
		return fmt.Errorf("%w; %s", traced, cacheAdvice)
	}
	if file != "" {
		file = ", in " + filepath.Base(file)
	}
	if len(l.built) == 0 {
		return fmt.Errorf("%w%s; if it is your own, name its build with --build", caught.ErrMachineCode, file)
	}
	return fmt.Errorf("%w%s, and its source is not in the build", caught.ErrMachineCode, file)
}

func (l *locator) leadTo(k *inject.Kernel) lead {
	if _, known := l.leads[k]; !known {
		l.leads[k] = l.trace(k)
	}
	return l.leads[k]
}

// trace follows a kernel of a bare image back to what the program compiled. The kernels of one compilation share their source.
func (l *locator) trace(k *inject.Kernel) lead {
	if library, sure := caught.LibraryOf(k.Symbol, fileOf(k, l.images)); sure {
		return lead{nil, caught.LibraryError{Library: library}}
	}
	if k.Image == "" {
		return lead{l.holders(k.Symbol), l.withoutSource(k, nil)}
	}
	c, err := l.log.Trace(k.Image, k.Symbol, l.arch.Name())
	if err != nil {
		return lead{l.holders(k.Symbol), fault.Input(l.withoutSource(k, err))}
	}
	path := l.saved.Source(c)
	if l.caught[path] == nil {
		l.caught[path] = l.adopt(&source{spec: compile.Spec{Input: compile.Input{Source: path}}, caught: c})
	}
	var built []*source
	if caught.IsPlainPTX(c, k.Symbol) { // the build may have made it, and its units can be patched
		built = l.holders(k.Symbol)
	}
	return lead{append(built, l.caught[path]), l.withoutSource(k, nil)}
}

// find gives a kernel its unit, or the reason that it has none. Of several, it prefers one that compiles to code that the
// program ran, and has all else that the program took from the same image.
func (l *locator) find(t *hotKernel) {
	lead, best := l.leadTo(t.Kernel), -1
	t.noUnit = lead.whyNone
	for _, s := range lead.sources {
		u, err := s.open()
		if err != nil {
			t.noUnit = err
			continue
		}
		k := u.Baseline.Kernel(symbol.Signature(t.Symbol))
		if k == nil {
			if _, err := os.Stat(s.object); s.own && err == nil && len(u.Link) == 0 {
				t.noUnit = fault.Inputf("%s no longer has this kernel: rebuild the program", u.Source)
			}
			continue
		}
		fit := 0
		if slices.ContainsFunc(t.ran, func(m loaded) bool { return m.kernel.CodeHash == k.CodeHash }) {
			fit += 2
		}
		if len(u.Link) > 0 || !slices.ContainsFunc(l.images, func(image inject.Image) bool {
			return image.Holds(t.Kernel) && !hasAll(u.Baseline, image.Names)
		}) {
			fit++
		}
		if fit > best {
			t.unit, t.rebuilt, t.caught, best = u, k, s.caught, fit
		}
		if fit == 3 {
			break
		}
	}
	// Frameworks give one name to many kernels. The others' modules are left out, where it can be told which is this one's.
	own := slices.DeleteFunc(slices.Clone(t.ran), func(m loaded) bool { return t.unit == nil || m.kernel.CodeHash != t.rebuilt.CodeHash })
	if t.Image != "" && len(own) > 0 {
		t.ran = own
	}
}

func hasAll(m *compile.Module, names []string) bool {
	return !slices.ContainsFunc(names, func(name string) bool {
		signature := symbol.Signature(name)
		return m.Kernel(signature) == nil && m.Globals[signature] == ""
	})
}
