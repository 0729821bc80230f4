package race

import (
	"flag"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

var studies = flag.Int("studies", 100, "how many studies to simulate for each kind and size of noise")

// noise gives the factor on a sample's true time. Tick counts the samples of a study.
type noise func(random *rand.Rand, size float64, tick int) float64

var noises = map[string]noise{
	"normal": func(r *rand.Rand, size float64, _ int) float64 { return math.Exp(size * r.NormFloat64()) },
	"heavy-tailed": func(r *rand.Rand, size float64, _ int) float64 { // Student's t with 3 degrees of freedom
		a, b, c := r.NormFloat64(), r.NormFloat64(), r.NormFloat64()
		return math.Exp(size * r.NormFloat64() / math.Sqrt((a*a+b*b+c*c)/3))
	},
	"drift": func(r *rand.Rand, size float64, tick int) float64 {
		return math.Exp(size*r.NormFloat64() + 0.1*math.Sin(float64(tick)/50))
	},
	"outliers": func(r *rand.Rand, size float64, _ int) float64 {
		if r.Float64() < 0.05 {
			return 1.5 + 3.5*r.Float64()
		}
		return math.Exp(size * r.NormFloat64())
	},
}

// study takes codes with the given true times, the baseline first, through the three stages. It gives the winner.
func study(random *rand.Rand, noise noise, size float64, ms []float64) (winner, samples int) {
	sample := func(code int) Times {
		samples++
		return Times{ms[code] * noise(random, size, samples)}
	}
	round := func(codes []int) []Times {
		times := make([]Times, len(codes))
		for _, i := range random.Perm(len(codes)) {
			times[i] = sample(codes[i])
		}
		return times
	}
	level := slices.Sorted(slices.Values(Column(round([]int{0, 0, 0}), 0)))
	rules := Rules{Weights: []float64{1}, Usual: level[1], Spread: level[2] - level[0]}

	screens, steps := make([]Screen, len(ms)-1), slices.Repeat([]Step{Resample}, len(ms)-1)
	for ; slices.Contains(steps, Resample); steps = rules.Sift(screens) {
		for i, step := range steps {
			if step == Resample {
				screens[i] = append(screens[i], Pair{sample(i + 1), Times{rules.Usual}})
			}
		}
	}
	race := New(rules, len(ms))
	for i, step := range steps {
		if step == Leave {
			race.Withdraw(i + 1)
		}
	}
	for !race.Settled {
		race.Add(round(race.Running()))
	}
	for earlier := 0; len(race.Running()) > 1; earlier++ {
		leader, c := race.Fastest(race.Running()[1:]), NewConfirmation(rules, earlier)
		for c.Decision() == Undecided {
			pair := round([]int{Baseline, leader})
			c.Add(pair[0], pair[1])
		}
		if c.Decision() == Faster {
			return leader, samples
		}
		race.Withdraw(leader)
	}
	return Baseline, samples
}

// simulate gives how many studies the last code won, how many another but the baseline did, and their mean samples.
func simulate(noise noise, size float64, ms ...float64) (last, other, samples int) {
	for seed := range *studies {
		winner, n := study(rand.New(rand.NewPCG(uint64(seed), math.Float64bits(size))), noise, size, ms)
		if samples += n; winner == len(ms)-1 {
			last++
		} else if winner != Baseline {
			other++
		}
	}
	return last, other, samples / *studies
}

func TestNoiseIsNotAGain(t *testing.T) {
	wins, all := 0, 0
	for name, noise := range noises {
		for _, size := range []float64{0.002, 0.02, 0.05} {
			last, other, samples := simulate(noise, size, slices.Repeat([]float64{10}, 9)...)
			t.Logf("%s noise of %g: %d false wins in %d studies of %d samples", name, size, last+other, *studies, samples)
			wins, all = wins+last+other, all+*studies
		}
	}
	if 1000*wins > all {
		t.Errorf("%d false wins in %d studies", wins, all)
	}
}

func TestAGainIsFoundThroughNoise(t *testing.T) {
	for name, noise := range noises {
		for _, gain := range []float64{1.05, 1.2} {
			found, _, samples := simulate(noise, 0.02, 10, 10, 10, 10, 10.5, 12, 20, 10/gain)
			if t.Logf("%s noise: a gain of %g was found in %d of %d studies of %d samples", name, gain, found, *studies, samples); 100*found < 99**studies {
				t.Fail()
			}
		}
	}
}

// The trial's simulation is in a package of its own, since package trial imports this one.
var Noises, Studies = noises, studies
