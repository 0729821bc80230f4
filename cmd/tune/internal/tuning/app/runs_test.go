package app

import (
	"context"
	"testing"
	"time"

	"lbtune/cmd/tune/internal/inject"
	"lbtune/cmd/tune/internal/tuning/runner"
	"lbtune/gpu"
	"lbtune/internal/capture"
)

// filling is a program of a minute that asks for its kernel's occupancy. A launch takes 100 ms for each block of its grid.
type filling struct {
	inject.Platform
	grid, launches int
}

func (f *filling) after(launches int) *inject.Survey {
	k, each := &inject.Kernel{Symbol: "k", OccupancyQueried: true, Launches: int64(launches)}, time.Duration(f.grid)*100*time.Millisecond
	for range launches {
		k.Time += each
		k.Steps = append(k.Steps, inject.Step{Count: 1, Time: each, End: k.Time})
	}
	k.Series = []inject.Series{{Shape: capture.Shape{Block: gpu.Dim{128, 1, 1}, Grid: gpu.Dim{f.grid, 1, 1}}, Steps: k.Steps}}
	return &inject.Survey{Kernels: []*inject.Kernel{k}, Wall: time.Minute, Stopped: launches < f.launches}
}

func (f *filling) Trial(_ context.Context, _ inject.Program, t inject.Trial) (*inject.Survey, error) {
	launches := 1
	for launches < f.launches && !t.Enough(f.after(launches)) {
		launches++
	}
	return f.after(launches), nil
}

func TestLaunchesThatOccupancyResizesAreCountedToTheEnd(t *testing.T) {
	t.Parallel()
	f := &filling{grid: 4, launches: 4}
	survey := f.after(4)
	k := survey.Kernels[0]
	r := newTrialRuns(&program{runner: &runner.Runner{}, platform: f, survey: survey}, []*hotKernel{{Kernel: k}})
	for i, c := range []struct {
		grid, launches int
		want           time.Duration
		stopped        bool
	}{
		{4, 4, k.Time, true},
		{2, 8, k.Time, false},     // the same work in smaller parts
		{2, 4, k.Time / 2, false}, // each launch does all that it did
		{2, 4, k.Time / 2, true},
	} {
		f.grid, f.launches = c.grid, c.launches
		s, err := r.run(t.Context(), inject.Trial{})
		if got := r.window.TimeOf(s, k); err != nil || got != c.want || s.Stopped != c.stopped {
			t.Errorf("run %d: got %v, stopped is %t, %v", i, got, s.Stopped, err)
		}
	}
}
