package race_test

import (
	"math/rand/v2"
	"testing"

	"lbtune/tuner/internal/race"
	"lbtune/tuner/internal/trial"
)

// madeUp is a program of one kernel, which takes gain times as long as written.
type madeUp struct {
	noise func(run int) float64
	gain  float64
	runs  int
}

func (*madeUp) Prepare([]*trial.Kernel, trial.Lineup) {}
func (*madeUp) HasTime(int) bool                      { return true }

func (p *madeUp) Run(kernels []*trial.Kernel, with trial.Lineup) (trial.Outcome, error) {
	ms := p.noise(p.runs)
	if p.runs++; len(with) == 0 {
		ms *= p.gain
	}
	return trial.Outcome{MS: map[*trial.Kernel]float64{kernels[0]: ms}}, nil
}

// hold takes a replay's winner through a trial of at most 40 runs.
func hold(random *rand.Rand, noise func(*rand.Rand, float64, int) float64, size, gain, share float64) (race.Decision, int) {
	p := &madeUp{noise: func(run int) float64 { return noise(random, size, run) }, gain: gain}
	bounds := &trial.Contest{Entrants: []*trial.Entrant{{Code: "winner"}}, Ranked: true}
	t := trial.Trial{Program: p, Runs: 40, Kernels: []*trial.Kernel{{Share: share, Code: "written", Contests: []*trial.Contest{bounds}}}}
	if err := t.Hold(); err != nil {
		panic(err)
	}
	return bounds.Decision, p.runs
}

func TestWholeRunsTellAGainFromNoise(t *testing.T) {
	count := func(name string, size, gain float64) (faster int) {
		runs := 0
		for seed := range *race.Studies {
			decision, n := hold(rand.New(rand.NewPCG(uint64(seed), 1)), race.Noises[name], size, gain, 1)
			if runs += n; decision == race.Faster {
				faster++
			}
		}
		t.Logf("%s noise of %g, a gain of %g: faster in %d of %d trials of %d runs", name, size, gain, faster, *race.Studies, runs / *race.Studies)
		return faster
	}
	wins, all := 0, 0
	for name := range race.Noises {
		for _, size := range []float64{0.002, 0.02} {
			wins, all = wins+count(name, size, 1), all+*race.Studies
		}
	}
	if found := count("normal", 0.005, 1.05); wins > (all+999)/1000 || 100*found < 99**race.Studies {
		t.Errorf("%d false wins in %d trials, and %d of %d gains found", wins, all, found, *race.Studies)
	}
}

func TestAMinorGainInAMinorKernelEndsItsTrialSoon(t *testing.T) {
	count := func(gain, share float64) (faster, runs int) {
		for seed := range *race.Studies {
			decision, n := hold(rand.New(rand.NewPCG(uint64(seed), 1)), race.Noises["normal"], 0.005, gain, share)
			if runs += n; decision == race.Faster {
				faster++
			}
		}
		t.Logf("a gain of %g and a share of %g: faster in %d of %d trials of %d runs", gain, share, faster, *race.Studies, runs / *race.Studies)
		return faster, runs
	}
	_, hot := count(1.018, 0.5)
	_, minor := count(1.018, 0.1)
	if found, _ := count(1.04, 0.1); 2*minor > hot || 100*found < 99**race.Studies {
		t.Fail()
	}
}
