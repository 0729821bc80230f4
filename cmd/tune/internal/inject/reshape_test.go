package inject_test

import (
	"testing"
	"time"

	"lbtune/cmd/tune/internal/inject"
	"lbtune/cmd/tune/internal/inject/injecttest"
	"lbtune/gpu"
)

// Under the stand-in a launch takes a microsecond a block. Step has five launches of 100 blocks of 128 threads, and a
// cooperative one of 40 blocks of 256.
func TestALaunchIsReshapedOnlyOverTheSameThreads(t *testing.T) {
	p := inject.Program{Args: []string{injecttest.StandIn(t), "work"}}
	cuda := prepared(t)
	for _, c := range []struct {
		from, to, microseconds int
	}{{128, 32, 2040}, {128, 512, 165}, {128, 1024, 540}, {256, 64, 540}} {
		r := inject.Reshape{Symbol: "step", From: gpu.Dim{c.from}, To: gpu.Dim{c.to}}
		s, err := cuda.Trial(t.Context(), within(t.TempDir(), p), inject.Trial{Reshapes: []inject.Reshape{r}})
		if err != nil {
			t.Fatal(err)
		}
		step := s.Find(&inject.Kernel{Symbol: "step"})
		if reached := s.Undo(r); reached != (c.microseconds != 540) || step.Time != time.Duration(c.microseconds)*time.Microsecond || step.Series[0].Grid[0] != 100 {
			t.Errorf("%v: reached is %t, with %+v", r, reached, step)
		}
	}
}
