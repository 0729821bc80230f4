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
	// maxChoices is the size from which goptuna samples a categorical axis instead of weighing each
	// value. Such an axis is modelled as a real interval; goptuna's integer samplers never reach the top.
	maxChoices = 24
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
		trial.InternalParams[strconv.Itoa(axis)] = float64(index)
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

func (m *model) suggest() Point {
	p := make(Point, len(m.sizes))
	for axis, size := range m.sizes {
		var distribution any = goptuna.UniformDistribution{Low: -0.5, High: float64(size) - 0.5}
		if size < maxChoices {
			distribution = goptuna.CategoricalDistribution{Choices: make([]string, size)}
		}
		// Its only errors are the storage's and an unknown distribution.
		index, _ := m.sampler.Sample(m.study, goptuna.FrozenTrial{}, strconv.Itoa(axis), distribution)
		p[axis] = min(max(int(math.Round(index)), 0), size-1)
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
		p[axis] = int(trial.InternalParams[strconv.Itoa(axis)])
	}
	return p
}
