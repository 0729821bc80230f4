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
)

// A disturbed sample is taken again this often, after a pause that doubles, before it is accepted.
const (
	retakes      = 3
	retakePause  = 20 * time.Millisecond
	shortestTime = 1e-6 // ms; keeps ratios finite where a timer reads zero
)

// times has one time a workload, in milliseconds.
type times []float64

// entry is one distinct code, and the candidates that share it.
type entry struct {
	code       measure.Code
	candidates []*results.Candidate
	// loaded tells whether the bench holds the code.
	loaded bool

	output  results.Output
	failure *failure
	screen  screen
	// raced and confirmed have an element a round. Out is set when the race drops the entry.
	raced, confirmed []times
	out              bool
}

func (e *entry) failed() bool { return e.failure != nil }

// failure is why an entry's candidates cannot be used.
type failure struct {
	status      results.Status
	detail, log string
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
	return &field{
		bench: bench, workloads: workloads, clock: c, random: rand.New(rand.NewPCG(rand.Uint64(), 0)),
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

// weighted gives the one time that candidates are ranked by.
func (f *field) weighted(t times) float64 {
	sum := 0.0
	for i, w := range f.workloads {
		sum += w.Weight * t[i]
	}
	return sum
}

func (f *field) weightedRounds(rounds []times) []float64 {
	out := make([]float64, len(rounds))
	for i, t := range rounds {
		out[i] = f.weighted(t)
	}
	return out
}

func column(rounds []times, workload int) []float64 {
	out := make([]float64, len(rounds))
	for i, t := range rounds {
		out[i] = t[workload]
	}
	return out
}

// prepare loads e and checks its output. It gives nil times if e failed.
func (f *field) prepare(ctx context.Context, e *entry, code measure.Code) (times, error) {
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
	return f.drop(e, failure{status, lost.Message, lost.Log})
}

func (f *field) drop(e *entry, why failure) error {
	e.failure, e.out = &why, true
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
func (f *field) sample(ctx context.Context, e *entry, phase results.Phase) (times, error) {
	t := make(times, len(f.workloads))
	for w := range t {
		for try := 0; ; try++ {
			s, err := f.bench.Sample(ctx, e.code.Key, w)
			if err != nil {
				return nil, f.lose(e, err)
			}
			t[w] = max(s.MS, shortestTime)
			// A disturbance that outlasts many retakes is how the card is, and waiting will not help.
			if s.Disturbed == "" || try == retakes || f.accepted[s.Disturbed] >= retakes || !f.clock.allows(2*firstLook) {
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
	rounds := slices.Concat(e.raced, e.confirmed)
	if len(rounds) == 0 && e.screen.own != nil {
		rounds = []times{e.screen.own}
	}
	var timings []results.Timing
	var total interval
	for i, w := range f.workloads {
		if len(rounds) > 0 && e.failure == nil {
			t := summarize(column(rounds, i), 0.95)
			timings = append(timings, results.Timing{Workload: w.Name, MedianMS: t.median, LowMS: t.low, HighMS: t.high, Samples: len(rounds)})
			total = interval{total.median + w.Weight*t.median, total.low + w.Weight*t.low, total.high + w.Weight*t.high}
		}
	}
	for _, c := range e.candidates {
		c.Output, c.Timings, c.TimeMS, c.LowMS, c.HighMS = e.output, timings, total.median, total.low, total.high
		if e.failure != nil {
			c.Status, c.Detail, c.Log = e.failure.status, e.failure.detail, e.failure.log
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
