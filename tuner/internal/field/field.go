// Package field times the distinct codes of one study on a bench: it loads each, checks its output, screens it against the
// baseline and samples it in rounds, within the time of a clock. Package race draws the conclusions.
package field

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"lbtune/configs"
	"lbtune/internal/phrase"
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

// Entry is one distinct code, and the candidates that share it.
type Entry struct {
	Code       measure.Code
	Candidates []*results.Candidate
	// Loaded tells whether the bench holds the code.
	Loaded bool

	output  results.Output
	Failure *Failure
	Screen  race.Screen
	// rounds are its samples in the race and the confirmation.
	rounds []race.Times
}

// Failed reports whether the code cannot be used.
func (e *Entry) Failed() bool { return e.Failure != nil }

// Failure is why an entry's candidates cannot be used.
type Failure struct {
	Status      results.Status
	Detail, Log string
	// Transient is set if the cause was the machine's.
	Transient bool
}

// ApplyTo gives a candidate the failure.
func (f Failure) ApplyTo(c *results.Candidate) {
	c.Status, c.Detail, c.Log = f.Status, f.Detail, f.Log
	if f.Transient && !c.Has(results.Transient) {
		c.Notes = append(c.Notes, results.Transient)
	}
}

// BaselineError ends a study: without the baseline there is nothing to compare with.
type BaselineError struct{ Failure }

func (e *BaselineError) Error() string {
	return fmt.Sprintf("the source as written failed (%s): %s", e.Status, e.Detail)
}

// Field is the distinct codes of a study and all that was measured of them.
type Field struct {
	Bench     Bench
	Workloads []results.Workload
	Clock     *Clock
	random    *rand.Rand
	Rules     race.Rules

	// Baseline is the entry that the others are timed against.
	Baseline *Entry
	Entries  map[string]*Entry
	EntryOf  map[*results.Candidate]*Entry
	// Contenders are the entries that could still win, the baseline aside.
	Contenders []*Entry
	level      level

	// samples and changed await the store.
	samples []results.Sample
	changed []*Entry

	// retaken and accepted count disturbed samples by their cause. Remarks are the output check's.
	retaken, accepted map[string]int
	remarks           []string
}

// New makes a field with no entry.
func New(bench Bench, workloads []results.Workload, c *Clock) *Field {
	var weights []float64
	for _, w := range workloads {
		weights = append(weights, w.Weight)
	}
	return &Field{
		Rules: race.Rules{Weights: weights}, Bench: bench, Workloads: workloads, Clock: c, random: rand.New(rand.NewPCG(rand.Uint64(), 0)),
		Entries: map[string]*Entry{}, EntryOf: map[*results.Candidate]*Entry{}, retaken: map[string]int{}, accepted: map[string]int{},
	}
}

// Join gives the entry with that key, made if need be, with c among its candidates.
func (f *Field) Join(key string, c *results.Candidate) (e *Entry, isNew bool) {
	if e = f.Entries[key]; e == nil {
		e, isNew = &Entry{Code: measure.Code{Key: key}}, true
		f.Entries[key] = e
	}
	e.Candidates, f.EntryOf[c] = append(e.Candidates, c), e
	return e, isNew
}

// Prepare loads e and checks its output. It gives nil times if e failed.
func (f *Field) Prepare(ctx context.Context, e *Entry, code measure.Code) (race.Times, error) {
	trial, err := f.Bench.Prepare(ctx, code)
	if err != nil {
		return nil, f.lose(e, err)
	}
	e.Loaded, e.output = true, results.Output(trial.Output)
	f.changed = append(f.changed, e)
	if e == f.Baseline && trial.Detail != "" {
		f.remarks = append(f.remarks, phrase.Sentence(trial.Detail))
	}
	if trial.Output == measure.Wrong {
		return nil, f.drop(e, Failure{Status: results.WrongOutput, Detail: trial.Detail})
	}
	return trial.MS, nil
}

// lose turns an error that costs one code into that code's outcome, and gives back any other.
func (f *Field) lose(e *Entry, err error) error {
	var lost *measure.Failure
	if !errors.As(err, &lost) {
		return err
	}
	status := results.Status(lost.Kind)
	if lost.Kind == measure.BuildError {
		status = results.CompileError
	}
	return f.drop(e, Failure{status, lost.Message, lost.Log, lost.Transient})
}

func (f *Field) drop(e *Entry, why Failure) error {
	e.Failure = &why
	f.changed = append(f.changed, e)
	f.Release(e)
	if e == f.Baseline {
		return &BaselineError{why}
	}
	return nil
}

// Release has the bench let go of a code.
func (f *Field) Release(e *Entry) {
	if e.Loaded {
		f.Bench.Release(e.Code.Key)
	}
	e.Loaded = false
}

// sample times e once on each workload. It gives nil times if e failed.
func (f *Field) sample(ctx context.Context, e *Entry, phase results.Phase) (race.Times, error) {
	t := make(race.Times, len(f.Workloads))
	for w := range t {
		for try := 0; ; try++ {
			s, err := f.Bench.Sample(ctx, e.Code.Key, w)
			if err != nil {
				return nil, f.lose(e, err)
			}
			t[w] = max(s.MS, shortestTime)
			// A disturbance that outlasts many retakes is how the card is, and waiting will not help.
			if s.Disturbed == "" || try == retakes || f.accepted[s.Disturbed] >= retakes || !f.Clock.Allows(ConfirmSamples) {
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

// Round samples each entry once, in a new order, and gives the times in the order of entries, the baseline
// first, with nil for one that failed. A round in which the baseline was off its level is run again, once.
func (f *Field) Round(ctx context.Context, entries []*Entry, phase results.Phase) ([]race.Times, error) {
	for again := false; ; again = true {
		round, from := make([]race.Times, len(entries)), len(f.samples)
		for _, i := range f.random.Perm(len(entries)) {
			if entries[i].Failed() {
				continue
			}
			var err error
			if round[i], err = f.sample(ctx, entries[i], phase); err != nil {
				return nil, err
			}
		}
		if f.offLevel(round[0]) && !again && f.Clock.Allows(len(entries)+ConfirmSamples) {
			for i := range f.samples[from:] {
				f.samples[from+i].Discarded = Drifted
			}
			f.retaken[Drifted] += len(f.samples) - from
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

func (f *Field) record(e *Entry, workload int, phase results.Phase, ms float64, discarded string) {
	f.samples = append(f.samples, results.Sample{
		Candidate: e.Candidates[0].ID, Workload: f.Workloads[workload].Name, Phase: phase, MS: ms, Device: f.Bench.Device().UUID, Discarded: discarded,
	})
}

// Drain gives the new samples, and the candidates whose outcome is new, brought up to date.
func (f *Field) Drain() (samples []results.Sample, changed []*results.Candidate) {
	seen := map[*Entry]bool{}
	for _, e := range f.changed {
		if !seen[e] {
			f.Publish(e)
			changed, seen[e] = append(changed, e.Candidates...), true
		}
	}
	samples, f.samples, f.changed = f.samples, nil, nil
	return samples, changed
}

// Publish copies an entry's outcome to its candidates.
func (f *Field) Publish(e *Entry) {
	rounds := e.rounds
	for i := 0; len(e.rounds) == 0 && i < len(e.Screen); i++ {
		rounds = append(rounds, e.Screen[i].Own)
	}
	var timings []results.Timing
	var total race.Interval
	for i, w := range f.Workloads {
		if len(rounds) > 0 && e.Failure == nil {
			t := race.Median(race.Column(rounds, i))
			timings = append(timings, results.Timing{Workload: w.Name, MedianMS: t.Mid, LowMS: t.Low, HighMS: t.High, Samples: len(rounds)})
			total = race.Interval{Mid: total.Mid + w.Weight*t.Mid, Low: total.Low + w.Weight*t.Low, High: total.High + w.Weight*t.High}
		}
	}
	for _, c := range e.Candidates {
		c.Output, c.Timings, c.TimeMS, c.LowMS, c.HighMS = e.output, timings, total.Mid, total.Low, total.High
		if e.Failure != nil {
			e.Failure.ApplyTo(c)
		}
	}
}

// Warnings tells of disturbed samples and of the limits of the output check.
func (f *Field) Warnings() []string {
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

// Bench runs codes on workloads. It is a *measure.Session, whose methods say more.
type Bench interface {
	Device() measure.Device
	Load(ctx context.Context, workloads []configs.Workload) error
	Prepare(ctx context.Context, code measure.Code) (measure.Trial, error)
	Sample(ctx context.Context, key string, workload int) (measure.Sample, error)
	Release(key string)
}

// ReleaseAll lets go of every code.
func (f *Field) ReleaseAll() {
	for _, e := range f.Entries {
		f.Release(e)
	}
}
