package search

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"

	"github.com/c-bata/goptuna"
	"github.com/c-bata/goptuna/tpe"
)

const (
	// startupPoints are drawn at random before there is anything to model.
	startupPoints = 24
	// maxHistory keeps the time and memory of a suggestion flat over a long run.
	maxHistory = 400
	// maxChoices is the most values of a categorical axis that goptuna weighs one by one. For any other axis it
	// draws from the global generator, which no seed fixes. So a longer axis is modelled as this many ranges.
	maxChoices = 23
	// leaders is how many of the best points have their neighbours tried.
	leaders = 6
)

// model is goptuna's TPE over the points told so far. It stands in for goptuna's storage, of which the
// sampler reads only the trials.
type model struct {
	goptuna.Storage
	sizes   []int
	sampler *tpe.Sampler
	study   *goptuna.Study
	trials  []goptuna.FrozenTrial
}

func newModel(sizes []int, seed uint64) *model {
	m := &model{Storage: goptuna.NewInMemoryStorage(), sizes: sizes}
	m.sampler = tpe.NewSampler(tpe.SamplerOptionSeed(int64(seed)), tpe.SamplerOptionNumberOfStartupTrials(1))
	// In-memory storage cannot fail. Without the nil logger goptuna writes to standard output.
	m.study, _ = goptuna.CreateStudy("lbtune", goptuna.StudyOptionStorage(m), goptuna.StudyOptionLogger(nil))
	return m
}

// GetAllTrials implements goptuna.Storage.
func (m *model) GetAllTrials(int) ([]goptuna.FrozenTrial, error) { return m.trials, nil }

func (m *model) ready() bool { return len(m.trials) >= startupPoints }

// tell records a failed point as complete and very slow, since TPE ignores failed trials.
func (m *model) tell(p Point, score float64) {
	trial := goptuna.FrozenTrial{State: goptuna.TrialStateComplete, Value: min(score, math.MaxFloat32), InternalParams: map[string]float64{}}
	for axis, index := range p {
		trial.InternalParams[strconv.Itoa(axis)] = float64(index * m.choices(axis) / m.sizes[axis])
		trial.InternalParams[indexName(axis)] = float64(index)
	}
	m.trials = append(m.trials, trial)
	if len(m.trials) > maxHistory {
		// Forget the oldest that is not among the best tenth.
		good := m.ranked()[maxHistory/10].Value
		oldest := slices.IndexFunc(m.trials, func(t goptuna.FrozenTrial) bool { return t.Value >= good })
		m.trials = slices.Delete(m.trials, oldest, oldest+1)
	}
}

func (m *model) ranked() []goptuna.FrozenTrial {
	return slices.SortedStableFunc(slices.Values(m.trials), func(a, b goptuna.FrozenTrial) int { return cmp.Compare(a.Value, b.Value) })
}

func (m *model) choices(axis int) int { return min(m.sizes[axis], maxChoices) }

// indexName is where a trial keeps its exact index on an axis, of which the sampler sees only the range.
func indexName(axis int) string { return "index" + strconv.Itoa(axis) }

func (m *model) suggest(random *rand.Rand) Point {
	p := make(Point, len(m.sizes))
	for axis, size := range m.sizes {
		choices := m.choices(axis)
		// Its only errors are the storage's and an unknown distribution.
		choice, _ := m.sampler.Sample(m.study, goptuna.FrozenTrial{}, strconv.Itoa(axis), goptuna.CategoricalDistribution{Choices: make([]string, choices)})
		start := func(choice int) int { return (choice*size + choices - 1) / choices }
		p[axis] = start(int(choice)) + random.IntN(start(int(choice)+1)-start(int(choice)))
	}
	return p
}

// leader gives one of the best points, the better ones more often. Equal scores are one code under
// several bounds, and count once.
func (m *model) leader(random *rand.Rand) Point {
	best := slices.CompactFunc(m.ranked(), func(a, b goptuna.FrozenTrial) bool { return a.Value == b.Value })
	n := min(leaders, len(best))
	trial := best[min(random.IntN(n), random.IntN(n))]
	p := make(Point, len(m.sizes))
	for axis := range p {
		p[axis] = int(trial.InternalParams[indexName(axis)])
	}
	return p
}
