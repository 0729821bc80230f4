package inject

import (
	"slices"
	"testing"
	"time"

	"lbtune/gpu"
	"lbtune/internal/capture"
)

const ms = time.Millisecond

// phase is launches of one grid and duration, with the host's time after each.
type phase struct {
	grid, count int
	each, gap   time.Duration
}

// surveyOf sums the launches of one kernel up as the library does.
func surveyOf(phases ...phase) *Survey {
	var all Series
	series, now := map[int]*Series{}, time.Hour
	add := func(s *Series, took time.Duration) {
		var before int64
		for _, step := range s.Steps[:max(len(s.Steps)-1, 0)] {
			before += step.Count
		}
		if len(s.Steps) == 0 || s.Steps[len(s.Steps)-1].Count == max(before/4, 1) {
			s.Steps = append(s.Steps, Step{})
		}
		s.Steps[len(s.Steps)-1] = s.Steps[len(s.Steps)-1].plus(Step{Count: 1, Time: took, End: now})
		s.Bins[0].Count, s.Bins[0].Time = s.Bins[0].Count+1, s.Bins[0].Time+took
	}
	all.Bins = make([]Bin, 1)
	for _, p := range phases {
		if series[p.grid] == nil {
			series[p.grid] = &Series{Shape: capture.Shape{Block: gpu.Dim{128, 1, 1}, Grid: gpu.Dim{p.grid, 1, 1}}, Bins: make([]Bin, 1)}
		}
		for range p.count {
			now += p.each
			add(series[p.grid], p.each)
			add(&all, p.each)
			now += p.gap
		}
	}
	k := &Kernel{Symbol: "k"}
	k.add(all)
	for _, s := range series {
		k.add(*s)
	}
	return &Survey{Kernels: []*Kernel{k}, Wall: now - time.Hour}
}

func TestAWindowIsAsShortAsStandsForTheSurvey(t *testing.T) {
	for name, c := range map[string]struct {
		phases      []phase
		least, most time.Duration
	}{
		"steady":                         {[]phase{{1, 60000, ms, 0}}, time.Second, time.Second},
		"mostly on the host":             {[]phase{{1, 1000, ms / 40, 38 * ms}}, time.Second, time.Second},
		"a slow start":                   {[]phase{{1, 20, 100 * ms, 0}, {1, 50000, ms, 0}}, 1900 * ms, 3 * time.Second},
		"longer launches from half-time": {[]phase{{1, 30000, ms, 0}, {1, 10000, 3 * ms, 0}}, 30 * time.Second, 60 * time.Second},
		"another grid from half-time":    {[]phase{{1, 30000, ms, 0}, {2, 3000, 10 * ms, 0}}, 30 * time.Second, 60 * time.Second},
		"a last launch that is minor":    {[]phase{{1, 60000, ms, 0}, {2, 1, 500 * ms, 0}}, time.Second, time.Second},
		"two sorts in turn":              {slices.Repeat([]phase{{1, 1, ms, 0}, {1, 1, 9 * ms, 0}}, 6000), time.Second, time.Second},
	} {
		s := surveyOf(c.phases...)
		if w := s.Window(s.Kernels); w.Duration() < c.least || w.Duration() > c.most || (w.TimeOf(s, s.Kernels[0])-s.Time()).Abs() > ms || !w.PassedBy(s) {
			t.Errorf("%s: a window of %v gives %v of %v", name, w.Duration(), w.TimeOf(s, s.Kernels[0]), s.Time())
		}
	}
}

func TestLikeLaunchesAreComparedWhereRunsDifferInLength(t *testing.T) {
	reference := surveyOf(phase{1, 1, 10 * ms, 0}, phase{1, 63, ms, 0}, phase{2, 400, 8 * ms, 0})
	k, whole := reference.Kernels[0], reference.Time()
	window := reference.Window(reference.Kernels)
	for name, c := range map[string]struct {
		run    *Survey
		want   time.Duration
		passed bool
	}{
		"twice as fast":                  {surveyOf(phase{1, 1, 5 * ms, 0}, phase{1, 63, ms / 2, 0}, phase{2, 400, 4 * ms, 0}), whole / 2, true},
		"ended early":                    {surveyOf(phase{1, 1, 10 * ms, 0}, phase{1, 63, ms, 0}, phase{2, 130, 8 * ms, 0}), whole, true},
		"ended too early":                {surveyOf(phase{1, 1, 10 * ms, 0}, phase{1, 30, ms, 0}), 0, false},
		"a gain in the long launches":    {surveyOf(phase{1, 1, 10 * ms, 0}, phase{1, 63, ms, 0}, phase{2, 130, 4 * ms, 0}), whole - 1600*ms, true},
		"more of the short launches":     {surveyOf(phase{1, 1, 10 * ms, 0}, phase{1, 999, ms, 0}, phase{2, 130, 8 * ms, 0}), whole, true},
		"as many, but with other grids":  {surveyOf(phase{7, 1, 5 * ms, 0}, phase{7, 63, ms / 2, 0}, phase{9, 400, 4 * ms, 0}), whole / 2, true},
		"only launches of other kernels": {&Survey{}, 0, false},
	} {
		if got := window.TimeOf(c.run, k); (got-c.want).Abs() > ms/10 || window.PassedBy(c.run) != c.passed || !window.Within(c.run).PassedBy(c.run) {
			t.Errorf("%s: got %v and passed is %t, want %v", name, got, window.PassedBy(c.run), c.want)
		}
	}
}

func TestTheFirstLaunchAndTheWindowsLastAreWatched(t *testing.T) {
	for launches, want := range map[int][]int64{1: {0}, 5: {0, 4}, 50: {0, 49}, 60000: {0, 890}} {
		s := surveyOf(phase{1, launches, ms, 0})
		var skips []int64
		for _, r := range s.Window(s.Kernels).Watches(s.Kernels[0]) {
			skips = append(skips, r.Skip)
		}
		if !slices.Equal(skips, want) {
			t.Errorf("of %d launches, %v are watched", launches, skips)
		}
	}
}

func TestDevicesAreSelectedAmongThoseThatAreVisible(t *testing.T) {
	for visible, want := range map[string]string{"": "V=1,0", "4,GPU-ab": "V=GPU-ab,4"} {
		t.Setenv("V", visible)
		if got := selected("V", []int{1, 0}); got[0] != want {
			t.Errorf("of %q: got %q", visible, got)
		}
	}
}
