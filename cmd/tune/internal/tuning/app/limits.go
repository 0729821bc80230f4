package app

import (
	"context"
	"slices"
	"time"

	"lbtune/cmd/tune/internal/inject"
	"lbtune/gpu"
	"lbtune/results"
)

const (
	// A launch under shortLaunch is mostly the cost of any launch.
	shortLaunch = 20 * time.Microsecond
	// No GPU is known to take slowestBlock to start a block, so a kernel that takes longer for each is not limited by their number.
	slowestBlock = 5 * time.Nanosecond
	// largerThreads is the block that is timed beside a smaller one, and widestRow its size along x if it has rows.
	largerThreads, widestRow = 256, 64
	// Blocks are the limit where an empty kernel takes emptyShare of the time, and under half as long in larger ones. A grid is
	// where it fills under half of the GPU, and an empty kernel takes under idleShare.
	emptyShare, idleShare = 0.6, 0.2
)

// findLimits times an empty kernel on the heaviest launch of each kernel that its launch may hold back.
func findLimits(ctx context.Context, p *program, kernels []*hotKernel) error {
	var suspects []*hotKernel
	var launches []gpu.Launch
	for _, t := range kernels {
		if t.unit == nil || t.Time == 0 || p.runner.CompileOnly {
			continue
		}
		heaviest := everyLaunch(t.Kernel)[0]
		l, mean := gpu.Launch{Block: heaviest.Block, Grid: heaviest.Grid}, meanOf(t.Kernel, heaviest)
		t.limit = results.Limit{Block: l.Block, Grid: l.Grid, KernelMS: ms(mean), Multiprocessors: p.device.Multiprocessors}
		many := 2*l.Block.Count() <= largerThreads && mean < time.Duration(l.Grid.Count())*slowestBlock
		few := 2*l.Grid.Count() <= p.device.Multiprocessors && !p.survey.Overlaps()
		if mean < shortLaunch || !many && !few {
			t.limit = results.Limit{}
			continue
		}
		larger := l
		if many {
			larger = inLargerBlocks(l)
			t.limit.Larger = larger.Block
		}
		suspects, launches = append(suspects, t), append(launches, l, larger)
	}
	times, err := p.runner.TimeEmpty(ctx, launches)
	for i, t := range suspects {
		l := &t.limit
		if len(times) > 0 {
			l.EmptyMS, l.LargerMS = times[2*i], times[2*i+1]
		}
		if len(times) == 0 || l.TooManyBlocks() && (l.EmptyMS < emptyShare*l.KernelMS || 2*l.LargerMS > l.EmptyMS) || !l.TooManyBlocks() && l.EmptyMS > idleShare*l.KernelMS {
			*l = results.Limit{}
		}
	}
	return err
}

func meanOf(k *inject.Kernel, l gpu.Launch) time.Duration {
	var all inject.Bin
	for _, s := range slices.DeleteFunc(slices.Clone(k.Series), func(s inject.Series) bool { return s.Launch() != l }) {
		for _, b := range s.Bins {
			all.Count, all.Time = all.Count+b.Count, all.Time+b.Time
		}
	}
	return all.Mean()
}

// inLargerBlocks covers at least the same threads. Rows get longer first, since memory is mostly read along them.
func inLargerBlocks(l gpu.Launch) gpu.Launch {
	block, grid := l.Block.Axes(), l.Grid.Axes()
	for 2*block.Count() <= largerThreads {
		axis := 0
		if grid[1] > 1 && (2*block[0] > widestRow || grid[0] == 1) {
			axis = 1
		}
		block[axis], grid[axis] = 2*block[axis], (grid[axis]+1)/2
	}
	return gpu.Launch{Block: block, Grid: grid}
}
