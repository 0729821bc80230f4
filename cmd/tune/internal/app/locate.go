package app

import (
	"bytes"
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"lbtune/cmd/tune/internal/units"
	"lbtune/compile"
	"lbtune/gpu"
	"lbtune/internal/fault"
	"lbtune/internal/symbol"
)

// mostEagerUnits is the size of a build that is compiled while the program runs, before it is known which
// units hold the hot kernels.
const mostEagerUnits = 4

// source is a translation unit that may hold a kernel.
type source struct {
	spec compile.Spec
	// object is the build's own output. It names the unit's kernels, which spares compiling a whole project.
	object string
	stale  error
	open   func() (*compile.Unit, error)
}

// sourcesOf lists the CUDA units of a build. Those of the target named like the program come first, since
// several targets may compile one file with different flags.
func sourcesOf(db *units.Database, program string) []*source {
	var own, others []*source
	for _, u := range db.Entries {
		if u.HIP {
			continue
		}
		s := &source{spec: db.Spec(u), object: u.Object, stale: u.Stale}
		if target := filepath.Base(u.Binary); strings.TrimSuffix(target, filepath.Ext(target)) == filepath.Base(program) {
			own = append(own, s)
		} else {
			others = append(others, s)
		}
	}
	return append(own, others...)
}

func missing(source string) error {
	if _, err := os.Stat(source); err != nil {
		return fault.Inputf("read the source: %w; check the path", err)
	}
	return nil
}

// locator finds the units that hold a program's kernels, and compiles each at most once.
type locator struct{ sources []*source }

func newLocator(ctx context.Context, pool *compile.Pool, sources []*source, arch gpu.Arch) locator {
	for _, s := range sources {
		s.spec.Arch = arch
		s.open = sync.OnceValues(func() (*compile.Unit, error) {
			if s.stale != nil {
				return nil, s.stale
			}
			return pool.Open(ctx, s.spec)
		})
		if len(sources) <= mostEagerUnits {
			go s.open() //nolint:errcheck // find gets the same answer
		}
	}
	return locator{sources}
}

var errNoSource = errors.New("its source is not among those given, as for a library's kernel")

// find gives the unit that holds a kernel, preferring one that compiles to code that the program ran.
func (l locator) find(name string, ran []loaded) (unit *compile.Unit, kernel *compile.Kernel, err error) {
	err = errNoSource
	for _, s := range l.sources {
		object, objectErr := os.ReadFile(s.object)
		if objectErr == nil && !bytes.Contains(object, []byte(name)) {
			continue
		}
		u, openErr := s.open()
		if openErr != nil {
			err = openErr
			continue
		}
		switch k := u.Baseline.Kernel(symbol.Signature(name)); {
		case k == nil && objectErr == nil:
			err = fault.Inputf("%s no longer has this kernel: rebuild the program", u.Source)
		case k == nil:
		case slices.ContainsFunc(ran, func(m loaded) bool { return m.kernel.CodeHash == k.CodeHash }):
			return u, k, nil
		case unit == nil:
			unit, kernel = u, k
		}
	}
	if unit != nil {
		return unit, kernel, nil
	}
	return nil, nil, err
}
