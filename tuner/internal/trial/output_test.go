package trial

import (
	"math/rand/v2"
	"testing"

	"lbtune/tuner/internal/race"
)

func wrote(digests ...uint64) Output {
	return Output{"first": {Digests: [2][]uint64{digests, digests}}}
}

func beside(contents, change uint64) Output {
	return Output{"first": {Digests: [2][]uint64{{contents}, {change}}}}
}

func TestOnlyMemoryThatChangesAndRepeatsProvesAnything(t *testing.T) {
	k, twice := &Kernel{}, Output{"first": wrote(1)["first"], "last": wrote(2)["first"]}
	for name, c := range map[string]struct {
		first, second, got Output
		want               comparison
	}{
		"equal":                              {wrote(1, 2), wrote(1, 2), wrote(1, 2), same},
		"one allocation differs":             {wrote(1, 2), wrote(1, 2), wrote(1, 3), differs},
		"it writes more":                     {wrote(1), wrote(1), wrote(1, 3), differs},
		"it writes nothing":                  {wrote(1), wrote(1), wrote(), differs},
		"nothing is ever written":            {wrote(), wrote(), wrote(), unchanged},
		"nothing repeats":                    {wrote(1), wrote(2), wrote(3), unsure},
		"only a part repeats":                {wrote(1, 5), wrote(1, 6), wrote(1, 7), unsure},
		"the part that repeats is not":       {wrote(1, 5), wrote(1, 6), wrote(2, 7), differs},
		"the launch never came":              {wrote(1), wrote(1), nil, unsure},
		"the last launch never came":         {twice, twice, wrote(1), unsure},
		"it came in only one other run":      {twice, wrote(1), wrote(1), same},
		"launches between wrote other bytes": {beside(5, 1), beside(5, 1), beside(7, 1), unsure},
		"it overwrote other bytes":           {beside(5, 1), beside(5, 1), beside(5, 2), same},
		"only the changes repeat":            {beside(5, 1), beside(6, 1), beside(7, 1), same},
		"and those differ":                   {beside(5, 1), beside(6, 1), beside(7, 2), differs},
		"a sample":                           {wrote(1), wrote(1), Output{"first": {Digests: [2][]uint64{{1}, {1}}, Partial: true}}, unsure},
	} {
		run := func(o Output) Run { return Run{Outcome: Outcome{Output: map[*Kernel]Output{k: o}}} }
		if got := compare(k, run(c.got).Outcome, []Run{run(c.first), run(c.second)}); got != c.want {
			t.Errorf("%s: got %d, want %d", name, got, c.want)
		}
	}
}

// writing is a program whose kernels each write what a function gives.
type writing struct {
	crashing
	digest func(*Kernel, Lineup) uint64
}

func (p writing) Run(kernels []*Kernel, with Lineup) (Outcome, error) {
	o, err := p.crashing.Run(kernels, with)
	o.Output = map[*Kernel]Output{}
	for _, k := range kernels {
		o.Output[k] = wrote(p.digest(k, with))
	}
	return o, err
}

func TestAnInexactWinnerHidesNoOtherKernelsOutput(t *testing.T) {
	inexact, reader, wrong := replayed("inexact", 0.4), replayed("reader", 0.3), replayed("wrong", 0.3)
	inexact.Contests[0].Entrants[0].Inexact = true
	x := &Trial{Runs: 40, Kernels: []*Kernel{inexact, reader, wrong}, Program: writing{func(Lineup) bool { return false }, func(k *Kernel, l Lineup) uint64 {
		if l[inexact] != nil || k == wrong && l[wrong] != nil {
			return 2
		}
		return 1
	}}}
	if err := x.Hold(); err != nil || inexact.Contests[0].Winner() == nil || !x.Identical(reader, reader.Contests[0].Winner()) || reader.Contests[0].Winner() == nil {
		t.Errorf("got %+v and %+v, and %v", inexact.Contests[0], reader.Contests[0], err)
	}
	if c := wrong.Contests[0]; c.Winner() != nil || len(c.Lost) != 1 || c.Lost[0].Failure.Kind != WrongOutput {
		t.Errorf("the wrong kernel has %+v", c)
	}
}

// erratic is a program with noise in its times, and at times in its output, which may also crash.
type erratic struct {
	crashing
	random         *rand.Rand
	noise, trouble float64
	runs           int
}

func (p *erratic) Run(kernels []*Kernel, _ Lineup) (Outcome, error) {
	if p.runs++; p.random.Float64() < p.trouble {
		return Outcome{Failure: &Failure{Kind: "crashed", Transient: p.random.IntN(4) == 0}}, nil
	}
	o := Outcome{MS: map[*Kernel]float64{}, Output: map[*Kernel]Output{}}
	for _, k := range kernels {
		if o.MS[k], o.Output[k] = 1+p.noise*p.random.Float64(), wrote(1); p.random.Float64() < p.trouble {
			o.Output[k] = wrote(2)
		}
	}
	return o, nil
}

func TestNoTrialMakesMoreRunsThanItMay(t *testing.T) {
	for seed := range uint64(500) {
		random := rand.New(rand.NewPCG(seed, 1))
		p := &erratic{random: random, noise: random.Float64() / 5, trouble: random.Float64() / 4}
		x := &Trial{Runs: 4 + random.IntN(20), Program: p}
		for i := range 1 + random.IntN(4) {
			k := replayed(string(rune('a'+i)), 0.25)
			k.Module, k.Contests[0].Entrants[0].Inexact = i%2, i == 2
			k.Contests = append(k.Contests, &Contest{After: k.Contests[0], Entrants: []*Entrant{{Code: "cap"}, {Code: "other cap"}}})
			x.Kernels = append(x.Kernels, k)
		}
		_ = x.Hold() // a failure of the machine ends it
		if _, _ = x.With(Lineup{x.Kernels[0]: x.Kernels[0].Contests[0].Entrants[0]}); p.runs > x.Runs {
			t.Errorf("seed %d: %d runs of %d", seed, p.runs, x.Runs)
		}
	}
}

func TestRunsGoToGainsThatMatter(t *testing.T) {
	for _, c := range []struct {
		share  float64
		wanted bool
		runs   int
	}{{0.05, false, MinorRuns}, {0.05, true, 40}, {0.9, false, 40}} {
		k, p := replayed("k", c.share), &erratic{random: rand.New(rand.NewPCG(3, 1)), noise: 0.3}
		k.Wanted = c.wanted
		if err := (&Trial{Runs: 40, Kernels: []*Kernel{k}, Program: p}).Hold(); err != nil || p.runs != c.runs || k.Contests[0].Decision != race.Undecided ||
			k.Contests[0].Minor != (c.runs == MinorRuns) {
			t.Errorf("%+v: %d runs gave %+v, %v", c, p.runs, k.Contests[0], err)
		}
	}
}
