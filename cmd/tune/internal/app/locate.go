package app

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"os"
	"slices"
	"sync"

	"lbtune/cmd/tune/internal/caught"
	"lbtune/cmd/tune/internal/inject"
	"lbtune/cmd/tune/internal/units"
	"lbtune/compile"
	"lbtune/gpu"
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
	open  func() (*compile.Unit, error)
}

// sourcesOf lists the CUDA units of a build, the program's own first.
func sourcesOf(db *units.Database) []*source {
	var sources []*source
	if db == nil {
		return nil
	}
	for _, u := range db.Entries {
		if !u.HIP {
			sources = append(sources, &source{spec: db.Spec(u), object: cmp.Or(u.Object, u.Binary), own: u.Object != "", stale: u.Stale})
		}
	}
	return sources
}

// locator finds the units that hold a program's kernels, and compiles each at most once.
type locator struct {
	sources   []*source
	held      map[string][]*source // by kernel symbol
	stop      context.CancelFunc
	compiling sync.WaitGroup
	// prepare gives a source its open, which first calls ready.
	prepare func(s *source, ready func() error)

	// The rest are for the sources that the program compiled itself, which are saved beside the database.
	db     string
	arch   gpu.Arch
	log    *caught.Log
	caught []*source
	traces map[*inject.Kernel]traced
}

func newLocator(ctx context.Context, pool *compile.Pool, sources []*source, arch gpu.Arch, db string) *locator {
	l := &locator{sources: sources, held: map[string][]*source{}, db: db, arch: arch, traces: map[*inject.Kernel]traced{}}
	ctx, l.stop = context.WithCancel(ctx)
	l.prepare = func(s *source, ready func() error) {
		s.spec.Arch = arch
		s.open = sync.OnceValues(func() (*compile.Unit, error) {
			if err := ready(); err != nil {
				return nil, err
			}
			return pool.Open(ctx, s.spec)
		})
	}
	for _, s := range sources {
		l.prepare(s, func() error { return s.stale })
	}
	return l
}

// close ends the compiling of units that nobody asked for.
func (l *locator) close() {
	l.stop()
	l.compiling.Wait()
}

func (l *locator) startIfFew() {
	if len(l.sources) <= mostEagerUnits {
		l.start(l.sources)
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
	if held, ok := l.held[name]; ok {
		return held
	}
	var sure, likely, unknown []*source
	for _, s := range l.sources {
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
	l.held[name] = slices.Concat(sure, likely, unknown)
	return l.held[name]
}

var errNoSource = errors.New("its source is not in the build, as for a library's kernel")

// find gives the unit that holds a kernel. Of several, it prefers one that compiles to code that the program ran, and
// has all else that the program took from the same image.
func (l *locator) find(launched *inject.Kernel, ran []loaded, images []inject.Image) (unit *compile.Unit, kernel *compile.Kernel, err error) {
	name, best := launched.Symbol, -1
	err = l.whyNone(launched)
	for _, s := range l.sourcesFor(launched) {
		u, openErr := s.open()
		if openErr != nil {
			err = openErr
			continue
		}
		k := u.Baseline.Kernel(symbol.Signature(name))
		if k == nil {
			if _, statErr := os.Stat(s.object); s.own && statErr == nil && len(u.Link) == 0 {
				err = fault.Inputf("%s no longer has this kernel: rebuild the program", u.Source)
			}
			continue
		}
		fit := 0
		if slices.ContainsFunc(ran, func(m loaded) bool { return m.kernel.CodeHash == k.CodeHash }) {
			fit += 2
		}
		if len(u.Link) > 0 || !slices.ContainsFunc(images, func(image inject.Image) bool {
			return image.Holds(launched) && !hasAll(u.Baseline, image.Names)
		}) {
			fit++
		}
		if fit > best {
			unit, kernel, best = u, k, fit
		}
		if fit == 3 {
			break
		}
	}
	if unit != nil {
		return unit, kernel, nil
	}
	return nil, nil, err
}

func hasAll(m *compile.Module, names []string) bool {
	return !slices.ContainsFunc(names, func(name string) bool {
		signature := symbol.Signature(name)
		return m.Kernel(signature) == nil && m.Globals[signature] == ""
	})
}
