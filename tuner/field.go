package tuner

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"lbtune/measure"
	"lbtune/results"
	"lbtune/tuner/internal/race"
)

// A disturbed sample is taken again this often, after a pause that doubles, before it is accepted.
const (
	retakes      = 3
	retakePause  = 20 * time.Millisecond
	shortestTime = 1e-6 // ms; keeps ratios finite where a timer reads zero
)

// entry is one distinct code, and the candidates that share it.
type entry struct {
	code       measure.Code
	candidates []*results.Candidate
	// loaded tells whether the bench holds the code.
	loaded bool

	output  results.Output
	failure *failure
	screen  race.Screen
	// rounds are its samples in the race and the confirmation.
	rounds []race.Times
}

func (e *entry) failed() bool { return e.failure != nil }

// failure is why an entry's candidates cannot be used.
type failure struct {
	status      results.Status
	detail, log string
	// transient is set if the cause was the machine's.
	transient bool
}

func (f failure) applyTo(c *results.Candidate) {
	c.Status, c.Detail, c.Log = f.status, f.detail, f.log
	if f.transient && !c.Has(results.Transient) {
		c.Notes = append(c.Notes, results.Transient)
	}
}

// baselineError ends a study: without the baseline there is nothing to compare with.
type baselineError struct{ failure }

func (e *baselineError) Error() string {
	return fmt.Sprintf("the source as written failed (%s): %s", e.status, e.detail)
}

// field is the distinct codes of a study and all that was measured of them.
type field struct {
	bench     Bench
	workloads []results.Workload
	clock     *clock
	random    *rand.Rand
	rules     race.Rules

	// baseline is the entry that the others are timed against.
	baseline *entry
	entries  map[string]*entry
	entryOf  map[*results.Candidate]*entry
	// contenders are the entries that could still win, the baseline aside.
	contenders []*entry
	level      level

	// samples and changed await the store.
	samples []results.Sample
	changed []*entry

	// retaken and accepted count disturbed samples by their cause. Remarks are the output check's.
	retaken, accepted map[string]int
	remarks           []string
}

func newField(bench Bench, workloads []results.Workload, c *clock) *field {
	var weights []float64
	for _, w := range workloads {
		weights = append(weights, w.Weight)
	}
	return &field{
		rules: race.Rules{Weights: weights}, bench: bench, workloads: workloads, clock: c, random: rand.New(rand.NewPCG(rand.Uint64(), 0)),
		entries: map[string]*entry{}, entryOf: map[*results.Candidate]*entry{}, retaken: map[string]int{}, accepted: map[string]int{},
	}
}

// join gives the entry with that key, made if need be, with c among its candidates.
func (f *field) join(key string, c *results.Candidate) (e *entry, isNew bool) {
	if e = f.entries[key]; e == nil {
		e, isNew = &entry{code: measure.Code{Key: key}}, true
		f.entries[key] = e
	}
	e.candidates, f.entryOf[c] = append(e.candidates, c), e
	return e, isNew
}

// prepare loads e and checks its output. It gives nil times if e failed.
func (f *field) prepare(ctx context.Context, e *entry, code measure.Code) (race.Times, error) {
	trial, err := f.bench.Prepare(ctx, code)
	if err != nil {
		return nil, f.lose(e, err)
	}
	e.loaded, e.output = true, results.Output(trial.Output)
	f.changed = append(f.changed, e)
	if e == f.baseline && trial.Detail != "" {
		f.remarks = append(f.remarks, sentence(trial.Detail))
	}
	if trial.Output == measure.Wrong {
		return nil, f.drop(e, failure{status: results.WrongOutput, detail: trial.Detail})
	}
	return trial.MS, nil
}

// lose turns an error that costs one code into that code's outcome, and gives back any other.
func (f *field) lose(e *entry, err error) error {
	var lost *measure.Failure
	if !errors.As(err, &lost) {
		return err
	}
	status := results.Status(lost.Kind)
	if lost.Kind == measure.BuildError {
		status = results.CompileError
	}
	return f.drop(e, failure{status, lost.Message, lost.Log, lost.Transient})
}

func (f *field) drop(e *entry, why failure) error {
	e.failure = &why
	f.changed = append(f.changed, e)
	f.release(e)
	if e == f.baseline {
		return &baselineError{why}
	}
	return nil
}

func (f *field) release(e *entry) {
	if e.loaded {
		f.bench.Release(e.code.Key)
	}
	e.loaded = false
}

// sample times e once on each workload. It gives nil times if e failed.
func (f *field) sample(ctx context.Context, e *entry, phase results.Phase) (race.Times, error) {
	t := make(race.Times, len(f.workloads))
	for w := range t {
		for try := 0; ; try++ {
			s, err := f.bench.Sample(ctx, e.code.Key, w)
			if err != nil {
				return nil, f.lose(e, err)
			}
			t[w] = max(s.MS, shortestTime)
			// A disturbance that outlasts many retakes is how the card is, and waiting will not help.
			if s.Disturbed == "" || try == retakes || f.accepted[s.Disturbed] >= retakes || !f.clock.allows(confirmSamples) {
				if s.Disturbed != "" {
					f.accepted[s.Disturbed]++
				}
				f.record(e, w, phase, t[w], "")
				break
			}
			f.record(e, w, phase, t[w], s.Disturbed)
			f.retaken[s.Disturbed]++
			time.Sleep(retakePause << try)
		}
	}
	f.changed = append(f.changed, e)
	return t, nil
}

// round samples each entry once, in a new order, and gives the times in the order of entries, the baseline
// first, with nil for one that failed. A round in which the baseline was off its level is run again, once.
func (f *field) round(ctx context.Context, entries []*entry, phase results.Phase) ([]race.Times, error) {
	for again := false; ; again = true {
		round, from := make([]race.Times, len(entries)), len(f.samples)
		for _, i := range f.random.Perm(len(entries)) {
			if entries[i].failed() {
				continue
			}
			var err error
			if round[i], err = f.sample(ctx, entries[i], phase); err != nil {
				return nil, err
			}
		}
		if f.offLevel(round[0]) && !again && f.clock.allows(len(entries)+confirmSamples) {
			for i := range f.samples[from:] {
				f.samples[from+i].Discarded = drifted
			}
			f.retaken[drifted] += len(f.samples) - from
			continue
		}
		if f.offLevel(round[0]) { // rounds are compared only within themselves, so a new level does no harm
			f.level.times = round[0]
		}
		for i, e := range entries {
			if round[i] != nil {
				e.rounds = append(e.rounds, round[i])
			}
		}
		return round, nil
	}
}

func (f *field) record(e *entry, workload int, phase results.Phase, ms float64, discarded string) {
	f.samples = append(f.samples, results.Sample{
		Candidate: e.candidates[0].ID, Workload: f.workloads[workload].Name, Phase: phase, MS: ms, Device: f.bench.Device().UUID, Discarded: discarded,
	})
}

// drain gives the new samples, and the candidates whose outcome is new, brought up to date.
func (f *field) drain() (samples []results.Sample, changed []*results.Candidate) {
	seen := map[*entry]bool{}
	for _, e := range f.changed {
		if !seen[e] {
			f.publish(e)
			changed, seen[e] = append(changed, e.candidates...), true
		}
	}
	samples, f.samples, f.changed = f.samples, nil, nil
	return samples, changed
}

// publish copies an entry's outcome to its candidates.
func (f *field) publish(e *entry) {
	rounds := e.rounds
	for i := 0; len(e.rounds) == 0 && i < len(e.screen); i++ {
		rounds = append(rounds, e.screen[i].Own)
	}
	var timings []results.Timing
	var total race.Interval
	for i, w := range f.workloads {
		if len(rounds) > 0 && e.failure == nil {
			t := race.Median(race.Column(rounds, i))
			timings = append(timings, results.Timing{Workload: w.Name, MedianMS: t.Mid, LowMS: t.Low, HighMS: t.High, Samples: len(rounds)})
			total = race.Interval{Mid: total.Mid + w.Weight*t.Mid, Low: total.Low + w.Weight*t.Low, High: total.High + w.Weight*t.High}
		}
	}
	for _, c := range e.candidates {
		c.Output, c.Timings, c.TimeMS, c.LowMS, c.HighMS = e.output, timings, total.Mid, total.Low, total.High
		if e.failure != nil {
			e.failure.applyTo(c)
		}
	}
}

// warnings tells of disturbed samples and of the limits of the output check.
func (f *field) warnings() []string {
	list := func(counts map[string]int) string {
		var causes []string
		for _, cause := range slices.Sorted(maps.Keys(counts)) {
			causes = append(causes, fmt.Sprintf("%s (%d)", cause, counts[cause]))
		}
		return strings.Join(causes, "; ")
	}
	warnings := f.remarks
	if len(f.retaken) > 0 {
		warnings = append(warnings, "Disturbed samples were taken again: "+list(f.retaken)+".")
	}
	if len(f.accepted) > 0 {
		warnings = append(warnings, "A disturbance did not pass, and samples were taken under it: "+list(f.accepted)+". Run again on a quiet GPU.")
	}
	return warnings
}
