package compile

import (
	"cmp"
	"context"
	"iter"
	"maps"
	"slices"

	"lbtune/compile/internal/cxx"
	"lbtune/compile/internal/draft"
	"lbtune/compile/internal/tool"
	"lbtune/gpu"
	"lbtune/internal/fspath"
	"lbtune/internal/symbol"
)

// Launch is a line that starts a kernel. File is an absolute path, and Block is all zeros unless the host compiler
// knows it as a constant.
type Launch struct {
	File  string
	Line  int
	Block gpu.Dim
	// Arguments counts those between its chevrons. It is zero if it has none, or if its line has another launch.
	Arguments int

	grid    gpu.Dim
	isShort bool
}

// AlwaysTakes reports whether the host compiler knows that, for every input, another block would hold the launch's threads
// exactly, in a grid that a GPU can start.
func (l Launch) AlwaysTakes(block gpu.Dim) bool {
	for axis, size := range block.Axes() {
		threads, most := l.Block[axis]*l.grid[axis], gpu.MaxGrid[axis]*size
		known := threads > 0 && threads%size == 0 && threads <= most
		short := axis == 0 && l.isShort && l.Block[axis]%size == 0 && cxx.ShortRow <= most
		if size != l.Block[axis] && !known && !short {
			return false
		}
	}
	return true
}

// Launches is how one unit starts one kernel.
type Launches struct {
	List []Launch
	// Addressed is set if the unit takes the kernel's address, with which anything may launch it.
	Addressed bool
	// Named are the lines on which the host compiler meets its name, other than to declare it. They have no block.
	Named []Launch
}

// Host is what the host compiler shows of a unit's launches.
type Host struct {
	dir         string
	relocatable bool
	uses        map[string][]cxx.Use
	all         cxx.Launches
}

// Host compiles the host code of a C++ unit, unless that only declares kernels.
func (s *Reading) Host(ctx context.Context) (*Host, error) {
	host, err := s.compiledHost.Get(func() (*Host, error) {
		text, err := s.hostText(ctx)
		if err != nil {
			return nil, err
		}
		h := &Host{dir: s.request.Dir, relocatable: s.request.Relocatable, uses: cxx.Uses(text)}
		if slices.ContainsFunc(slices.Collect(maps.Values(h.uses)), func(lines []cxx.Use) bool { return len(lines) > 0 }) {
			h.all, err = cxx.FindLaunches(ctx, s.frontend.(*cxx.Source).Dialect, text, h.uses, func() (*draft.Text, error) { return s.deviceText(ctx) })
		}
		return h, err
	})
	return host, tool.BlameSource(s.request.Source, err)
}

// Launches gives how the unit starts the kernel with that symbol, which may be another unit's.
func (h *Host) Launches(kernelSymbol string) (found Launches) {
	name, signature := symbol.Identifier(kernelSymbol), symbol.Signature(kernelSymbol)
	for _, l := range h.uses[name] {
		found.Named = append(found.Named, h.place(cxx.Launch{Line: l.Line}))
		if l.OnDevice && h.relocatable { // only then can device code launch it
			found.List = append(found.List, h.place(cxx.Launch{Line: l.Line}))
		}
	}
	for _, l := range h.all.Of[signature] {
		found.List = append(found.List, h.place(l))
	}
	slices.SortStableFunc(found.List, func(a, b Launch) int { return cmp.Or(cmp.Compare(a.File, b.File), a.Line-b.Line) })
	found.Addressed = h.all.Addressed[signature]
	return found
}

func (h *Host) place(l cxx.Launch) Launch {
	return Launch{fspath.Resolve(h.dir, l.File), l.Line.Line, l.Block, l.Arguments, l.Grid, l.IsShort}
}

// All gives each launch of the host code, with the signature of its kernel.
func (h *Host) All() iter.Seq2[string, Launch] {
	return func(yield func(string, Launch) bool) {
		for signature, list := range h.all.Of {
			for _, l := range list {
				if !yield(signature, h.place(l)) {
					return
				}
			}
		}
	}
}

// Launched gives the signature of each kernel that the unit starts, or takes the address of.
func (h *Host) Launched() map[string]bool {
	launched := map[string]bool{}
	maps.Copy(launched, h.all.Addressed)
	for signature := range h.all.Of {
		launched[signature] = true
	}
	return launched
}
