package trial

import (
	"errors"
	"testing"

	"lbtune/tuner/internal/race"
)

// crashing is a program in which every entrant halves its kernel's time, and which crashes with some lineups.
type crashing func(Lineup) bool

func (crashes crashing) Run(kernels []*Kernel, with Lineup) (Outcome, error) {
	if crashes(with) {
		return Outcome{Failure: &Failure{Kind: "crashed", Detail: "it crashed"}}, nil
	}
	o := Outcome{MS: map[*Kernel]float64{}}
	for _, k := range kernels {
		if o.MS[k] = 10; with[k] != nil {
			o.MS[k] = 5
		}
	}
	return o, nil
}

func (crashing) Prepare([]*Kernel, Lineup) {}
func (crashing) HasTime(int) bool          { return true }

func replayed(name string, share float64) *Kernel {
	return &Kernel{Share: share, Code: name, Contests: []*Contest{{Ranked: true, Entrants: []*Entrant{{Code: name + "'"}}}}}
}

func TestOfFinalistsThatFailOnlyTogetherTheHotterWins(t *testing.T) {
	hot, cold := replayed("hot", 0.6), replayed("cold", 0.4)
	x := &Trial{Runs: 40, Kernels: []*Kernel{hot, cold}, Program: crashing(func(l Lineup) bool { return len(l) == 2 })}
	if err := x.Hold(); err != nil || hot.Contests[0].Winner() == nil || cold.Contests[0].Winner() != nil {
		t.Errorf("got %+v and %+v, and %v", hot.Contests[0], cold.Contests[0], err)
	}
	if _, err := x.With(Lineup{hot: hot.Contests[0].Entrants[0], cold: cold.Contests[0].Entrants[0]}); !errors.As(err, new(*Failure)) {
		t.Errorf("a run with both gives %v", err)
	}
}

func TestAWinnerThatCrashesWhileLeversAreTriedIsNoWinner(t *testing.T) {
	k := replayed("k", 1)
	bounds := k.Contests[0]
	k.Contests = append(k.Contests, &Contest{After: bounds, Ranked: true, Entrants: []*Entrant{{Code: "cap"}}})
	x := &Trial{Runs: 40, Kernels: []*Kernel{k}, Program: crashing(func(l Lineup) bool { return bounds.Decision == race.Faster && l[k] == bounds.Entrants[0] })}
	if err := x.Hold(); err != nil || bounds.Winner() != nil || bounds.Entrants[0].Failure == nil {
		t.Errorf("got %+v and %v", bounds, err)
	}
}

func TestAnEarlyContestCostsNoRunOfItsOwn(t *testing.T) {
	runs := func(kernels ...*Kernel) int {
		x := &Trial{Runs: 40, Kernels: kernels, Program: crashing(func(Lineup) bool { return false })}
		if err := x.Hold(); err != nil {
			t.Fatal(err)
		}
		return len(x.History)
	}
	kept := &Kernel{Share: 0.5, Code: "kept", Contests: []*Contest{{Ranked: true}}}
	lower := &Contest{After: kept.Contests[0], Early: true, Ranked: true, Entrants: []*Entrant{{Code: "lower"}}}
	kept.Contests = append(kept.Contests, lower)
	if alone, both := runs(replayed("k", 0.5)), runs(replayed("k", 0.5), kept); both != alone || lower.Winner() == nil {
		t.Errorf("%d runs in the place of %d gave %+v", both, alone, lower)
	}
}

// breaking is a program whose second run gives other output, and which crashes from then on.
type breaking struct {
	crashing
	runs int
}

func (p *breaking) Run(kernels []*Kernel, with Lineup) (Outcome, error) {
	p.runs++
	o, err := crashing(func(Lineup) bool { return p.runs > 2 }).Run(kernels, with)
	o.Output = map[*Kernel]Output{kernels[0]: wrote(uint64(p.runs))}
	return o, err
}

func TestAProgramThatBreaksWhileOutputIsCheckedHasNoWinner(t *testing.T) {
	k := replayed("k", 1)
	x := &Trial{Runs: 40, Kernels: []*Kernel{k}, Program: &breaking{}}
	if err := x.Hold(); err != nil || k.Excluded == "" || k.Contests[0].Winner() != nil {
		t.Errorf("got %+v and %v", k, err)
	}
}
