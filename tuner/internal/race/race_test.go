package race

import (
	"math"
	"slices"
	"testing"
)

var plain = Rules{Weights: []float64{1}, Usual: 10}

func TestIntervalOfTheMedian(t *testing.T) {
	// The ranks are those of the binomial tables.
	for n, rank := range map[int]float64{1: 1, 5: 1, 6: 1, 9: 2, 12: 3, 20: 6, 100: 40} {
		var values []float64
		for i := range n {
			values = append(values, float64(n-i))
		}
		if got, want := Median(values), (Interval{float64(n+1) / 2, rank, float64(n+1) - rank}); got != want {
			t.Errorf("%d values: got %v, want %v", n, got, want)
		}
	}
	if got := Median(make([]float64, 5000)); math.IsNaN(got.Low) {
		t.Error("many values overflow")
	}
}

func screenOf(ms ...float64) (s Screen) {
	for _, own := range ms {
		s = append(s, Pair{Times{own}, Times{10}})
	}
	return s
}

func TestOneSampleNeverSiftsACodeOut(t *testing.T) {
	for name, c := range map[string]struct {
		codes []Screen
		want  []Step
	}{
		"near the best":           {[]Screen{screenOf(9), screenOf(11)}, []Step{Stay, Stay}},
		"behind once":             {[]Screen{screenOf(9), screenOf(30)}, []Step{Stay, Resample}},
		"behind by a slow sample": {[]Screen{screenOf(9), screenOf(30, 8)}, []Step{Stay, Stay}},
		"behind one fast sample":  {[]Screen{screenOf(5), screenOf(9, 9)}, []Step{Resample, Stay}},
		"which was luck":          {[]Screen{screenOf(5, 10), screenOf(9, 9)}, []Step{Stay, Stay}},
		"which was true":          {[]Screen{screenOf(5, 5), screenOf(9, 9)}, []Step{Stay, Leave}},
		"two samples far apart":   {[]Screen{screenOf(40, 20)}, []Step{Resample}},
		"three samples":           {[]Screen{screenOf(40, 20, 21)}, []Step{Leave}},
	} {
		if got := plain.Sift(c.codes); !slices.Equal(got, c.want) {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
	noisy := plain
	noisy.Spread = 20
	if plain.Hopeless(Times{50}) || !plain.Hopeless(Times{140}) || noisy.Hopeless(Times{140}) {
		t.Error("only a sample far beyond the noise seen is hopeless")
	}
}

func TestOneSlowRoundDoesNotEndACodesRace(t *testing.T) {
	r := New(plain, 2)
	for _, ms := range []float64{30, 8, 8, 8, 8, 8} {
		if r.Add([]Times{{10}, {ms}}); len(r.Running()) != 2 {
			t.Fatalf("out after round %d", r.Rounds())
		}
	}
}

func TestAConfirmationEndsAsSoonAsItCan(t *testing.T) {
	for ms, want := range map[float64]struct {
		decision Decision
		rounds   int
	}{8: {Faster, FewestRounds}, 9.85: {Faster, FewestRounds}, 9.95: {NoFaster, 9}, 11: {NoFaster, 9}} {
		c := NewConfirmation(plain, 0)
		for c.Decision() == Undecided {
			c.Add(Times{10}, Times{ms})
		}
		if c.Decision() != want.decision || c.Rounds() != want.rounds {
			t.Errorf("%v ms: %v after %d rounds, want %v", ms, c.Decision(), c.Rounds(), want)
		}
	}
}

func TestRunsThatAgreeByChanceProveLittle(t *testing.T) {
	for name, c := range map[string]struct {
		runs Runs
		want Decision
	}{
		"one run each":                {Runs{[]float64{20}, []float64{10}}, Undecided},
		"two runs and a large gain":   {Runs{[]float64{20, 20}, []float64{10, 10}}, Faster},
		"two runs and a small gain":   {Runs{[]float64{11, 11}, []float64{10, 10}}, Undecided},
		"three runs and a small gain": {Runs{[]float64{11, 11, 11}, []float64{10, 10, 10}}, Faster},
		"runs that differ as much":    {Runs{[]float64{11, 12, 10}, []float64{10, 11, 9}}, Undecided},
		"no gain":                     {Runs{[]float64{10, 10, 10}, []float64{10, 10, 10}}, NoFaster},
	} {
		if got := c.runs.Decision(1); got != c.want {
			t.Errorf("%s: got %v with %v, want %v", name, got, c.runs.Gain(), c.want)
		}
	}
}

func TestWholeRunsAreSiftedByWhatTheyDifferBy(t *testing.T) {
	for name, c := range map[string]struct {
		baseline       []float64
		codes          [][]float64
		leaders, again []int
	}{
		"a clear leader":            {[]float64{10, 10}, [][]float64{{9}, {8}, {12}}, []int{1}, nil},
		"a tie":                     {[]float64{10, 10}, [][]float64{{8}, {8.02}}, []int{0, 1}, nil},
		"no gain":                   {[]float64{10, 10}, [][]float64{{10}, {9.95}}, nil, nil},
		"behind by less than noise": {[]float64{10, 10.5}, [][]float64{{8}, {8.6}, {8.6, 8.7}}, []int{0}, []int{1}},
	} {
		if leaders, again := Lead(c.baseline, c.codes); !slices.Equal(leaders, c.leaders) || !slices.Equal(again, c.again) {
			t.Errorf("%s: got the leaders %v, and %v to run again", name, leaders, again)
		}
	}
}
