package app

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"lbtune/cmd/tune/internal/inject"
	"lbtune/compile"
	"lbtune/gpu"
	"lbtune/tuner"
)

// everyLaunch gives each block and grid that a kernel ran with, the heaviest first.
func everyLaunch(k *inject.Kernel) []gpu.Launch {
	times := map[gpu.Launch]time.Duration{}
	for _, s := range k.Series {
		times[s.Launch()] += 0 // even if none of its launches finished
		for _, b := range s.Bins {
			times[s.Launch()] += b.Time
		}
	}
	return slices.SortedFunc(maps.Keys(times), func(a, b gpu.Launch) int {
		return cmp.Or(cmp.Compare(times[b], times[a]), slices.Compare(a.Grid[:], b.Grid[:]))
	})
}

// reshapes gives the changes of block that a run is to make, by kernel.
func (p *program) reshapes(swaps []tuner.Swap) map[*compile.Kernel]inject.Reshape {
	all := map[*compile.Kernel]inject.Reshape{}
	for _, swap := range swaps {
		for k, blocks := range swap.Blocks {
			all[k] = inject.Reshape{Symbol: p.hot(k).Symbol, From: blocks[0], To: blocks[1]}
		}
	}
	return all
}

// checkReshapes proves that each change of block took effect.
func checkReshapes(s *inject.Survey, reshapes map[*compile.Kernel]inject.Reshape, run tuner.ProgramRun) {
	for k, r := range reshapes {
		if !s.Undo(r) && run.NotSwapped[k] == "" {
			run.NotSwapped[k] = "some of its launches kept their block, as those do that are nodes of a graph built by hand, or whose grid differs between runs"
		}
	}
}
