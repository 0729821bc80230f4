package inject

import (
	"testing"
	"time"

	"lbtune/gpu"
	"lbtune/internal/capture"
)

// launchesOf makes a series of launches of that grid, the first of which takes ten times as long as each of the rest.
func launchesOf(grid int, count int64, each time.Duration) Series {
	s := Series{Shape: capture.Shape{Grid: gpu.Dim{grid, 1, 1}}, Bins: []Bin{{Count: count, Time: time.Duration(count+9) * each}}}
	for n := int64(1); n <= count; n *= 2 {
		s.First = append(s.First, time.Duration(n+9)*each)
	}
	return s
}

func kernelOf(series ...Series) *Kernel {
	k := &Kernel{Symbol: "k"}
	for _, s := range series {
		k.add(s)
	}
	return k
}

func TestLikeLaunchesAreComparedWhereRunsDifferInLength(t *testing.T) {
	const ms = time.Millisecond
	reference := kernelOf(launchesOf(1, 64, ms), launchesOf(2, 16, 8*ms))
	for name, c := range map[string]struct {
		run  *Kernel
		want time.Duration
	}{
		"the same launches":             {kernelOf(launchesOf(1, 64, ms/2), launchesOf(2, 16, 4*ms)), reference.Time / 2},
		"fewer, of the same code":       {kernelOf(launchesOf(1, 4, ms), launchesOf(2, 2, 8*ms)), reference.Time},
		"more of the short launches":    {kernelOf(launchesOf(1, 999, ms), launchesOf(2, 16, 8*ms)), reference.Time},
		"more, of code twice as fast":   {kernelOf(launchesOf(1, 99, ms/2), launchesOf(2, 40, 4*ms)), reference.Time / 2},
		"as many, but with other grids": {kernelOf(launchesOf(7, 80, ms)), 89 * ms},
		"another kernel only":           {&Kernel{Symbol: "other"}, 0},
	} {
		if got := (&Survey{Kernels: []*Kernel{c.run}}).TimeOf(reference); (got - c.want).Abs() > time.Microsecond {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
}
