package tuner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"sync"
	"time"

	"lbtune/internal/phrase"
	"lbtune/measure"
	"lbtune/results"
	"lbtune/tuner/internal/race"
)

const (
	// leverRuns of a trial's runs are kept for the levers, but no more than a third, and none unless that makes
	// fewestLeverRuns.
	leverRuns, fewestLeverRuns = 12, race.FewestRuns + 1
	// mostLeverRuns is how many runs a lever's finalist gets to show its gain.
	mostLeverRuns = 6
	// mostScreenedCaps is how many caps get a run where no replay has timed them.
	mostScreenedCaps = 3
)

// leverTrial is one lever of one kernel, on trial against that kernel's best bound.
type leverTrial struct {
	kernel *kernelTrial
	answer *results.Further
	// toScreen await their one run. The fastest of them becomes the finalist.
	toScreen []*results.Candidate
	finalist *results.Candidate
	// own are the finalist's runs, and followed counts those after which the best bound has run again.
	own      []float64
	followed int
	// identical tells whether the program read back the usual bytes with the finalist.
	identical bool
	decided   bool
}

// leversTrial follows the trial of the bounds, whose winners are then in every run.
type leversTrial struct {
	*trial
	winners lineup
	levers  []*leverTrial
	// written and best have each kernel's runs as written, and with its winner if it has one.
	written, best map[*kernelTrial][]float64
	history       []pastRun
	// earlier are the runs with the winners that the trial of the bounds made.
	earlier []ProgramRun
	// alone is set once a run has failed. Each later one then tries a single lever.
	alone bool
}

type pastRun struct {
	lineup
	ProgramRun
}

// pendingLevers gives a study's levers that need the program's word.
func pendingLevers(s *results.Study) (levers []*leverTrial) {
	for i := range s.Further {
		l := &leverTrial{answer: &s.Further[i], finalist: s.Candidate(s.Further[i].Winner)}
		for j := range s.FurtherCandidates {
			c := &s.FurtherCandidates[j]
			sameCode := func(other results.Candidate) bool { return other.CodeHash == c.CodeHash }
			if l.answer.Lever == results.Registers && c.Lever() == results.Registers && c.Status == results.OK && c.Output == "" &&
				!slices.ContainsFunc(s.Candidates, sameCode) && !slices.ContainsFunc(s.FurtherCandidates[:j], sameCode) {
				l.toScreen = append(l.toScreen, c)
			}
		}
		if l.finalist != nil || len(l.toScreen) > 0 {
			levers = append(levers, l)
		}
	}
	return levers
}

// runsForLevers is how many of the runs the bounds must leave.
func (t Trial) runsForLevers() int {
	if t.Runs/3 >= fewestLeverRuns && slices.ContainsFunc(t.Studies, func(s *results.Study) bool { return len(pendingLevers(s)) > 0 }) {
		return min(leverRuns, t.Runs/3)
	}
	return 0
}

// tryLevers keeps the gain of a cap or a block only if the program shows it too. Tried are the kernels whose bounds were on trial.
func (x *trial) tryLevers(ctx context.Context, store Store, tried []*kernelTrial) error {
	y := &leversTrial{trial: x, winners: lineup{}, written: map[*kernelTrial][]float64{}, best: map[*kernelTrial][]float64{}}
	y.earlier, x.kernels, x.repeats = x.runsOfWinners(tried), nil, x.repeats || len(x.before) == 0
	for _, s := range x.Studies {
		y.enrol(s, tried)
	}
	if len(y.levers) == 0 || x.Runs == 0 {
		return nil
	}
	started, runs := time.Now(), x.runs
	err := y.run(ctx)
	why := x.shortOf()
	if err != nil {
		why = err.Error()
	}
	for _, l := range y.levers {
		l.refuse("it was not confirmed in the program: %s", why)
	}
	if err == nil {
		err = y.addTotals(ctx)
	}
	x.log.Info("levers tried in the program", "runs", x.runs-runs, "seconds", time.Since(started).Seconds())
	if errors.Is(err, ErrOutOfTime) || errors.As(err, new(*measure.Failure)) { // the answers say so
		err = nil
	}
	return errors.Join(err, y.save(context.WithoutCancel(ctx), store))
}

func (y *leversTrial) enrol(s *results.Study, tried []*kernelTrial) {
	k := &kernelTrial{member: y.Group.find(s.Build.Source, s.Symbol), study: s}
	if k.member == nil || s.Verdict == nil {
		return
	}
	won := s.Verdict.Kind == results.Improved && s.Application.InProgram != nil
	levers := pendingLevers(s)
	if i := slices.IndexFunc(tried, func(old *kernelTrial) bool { return old.study == s }); i >= 0 {
		k.excluded, y.written[k] = tried[i].excluded, slices.Clone(tried[i].baselineRuns())
		if y.best[k] = slices.Clone(y.written[k]); won {
			y.winners[k], y.best[k] = s.Winner(), slices.Clone(tried[i].codeOf(s.Winner()).confirmed)
		}
	} else if len(levers) > 0 { // it had its own code while other kernels were on trial
		for _, run := range y.earlier {
			if run.NotSwapped[k.Kernel] == "" && run.KernelMS[k.Kernel] > 0 {
				y.written[k] = append(y.written[k], y.observe(k, s.Baseline(), run))
			}
		}
		y.best[k] = slices.Clone(y.written[k])
	}
	if s.Verdict.Kind == results.Improved && !won { // a lever's code would be credited with that bound's gain
		k.excluded = cmp.Or(k.excluded, y.shortOf())
	}
	for _, l := range levers {
		// The caps nearest to the best code are the likeliest to gain.
		near := cmp.Or(y.winners[k], s.Baseline()).Resources.Registers
		slices.SortStableFunc(l.toScreen, func(a, b *results.Candidate) int {
			return cmp.Compare(math.Abs(float64(a.MaxRegisters-near)), math.Abs(float64(b.MaxRegisters-near)))
		})
		l.kernel, l.toScreen, y.levers = k, l.toScreen[:min(len(l.toScreen), mostScreenedCaps)], append(y.levers, l)
		if k.excluded != "" && y.Runs > 0 {
			l.refuse("it was not confirmed in the program: %s", k.excluded)
		}
	}
	if k.excluded == "" && (won || len(levers) > 0) {
		y.kernels = append(y.kernels, k)
	}
}

// next gives each kernel's first lever that has no decision.
func (y *leversTrial) next() (levers []*leverTrial) {
	for _, l := range y.levers {
		if !l.decided && !slices.ContainsFunc(levers, func(other *leverTrial) bool { return y.alone || other.kernel == l.kernel }) {
			levers = append(levers, l)
		}
	}
	return levers
}

// run alternates the levers with the best bounds. The earlier runs of those count too, but never alone, since the
// machine may have changed its speed since.
func (y *leversTrial) run(ctx context.Context) error {
	needsBest := func(l *leverTrial) bool {
		return l.followed < len(l.own) || len(y.best[l.kernel]) == 0 || len(l.toScreen) > 0 && len(y.history) == 0
	}
	var assembling sync.WaitGroup
	defer assembling.Wait()
	if len(y.next()) > 0 && y.allows(1) { // beside the levers' first module; its run reports a failure
		assembling.Go(func() { _, _ = swapsFor(ctx, y.kernels, y.winners) })
	}
	for levers := y.next(); len(levers) > 0 && y.allows(1); levers = y.next() {
		var err error
		if slices.ContainsFunc(levers, needsBest) {
			assembling.Wait()
			err = y.runBest(ctx)
		} else {
			err = y.runLevers(ctx, levers)
		}
		if err != nil {
			return err
		}
		for _, l := range y.levers {
			y.decide(l)
		}
	}
	return nil
}

func (y *leversTrial) runBest(ctx context.Context) error {
	run, err := y.execute(ctx, y.kernels, y.winners)
	if err != nil {
		return err
	}
	y.history, y.repeats = append(y.history, pastRun{y.winners, run}), y.repeats && run.Output == measure.Identical
	for _, l := range y.levers {
		l.followed = len(l.own)
	}
	for _, k := range y.kernels {
		if why := run.NotSwapped[k.Kernel]; why != "" || run.KernelMS[k.Kernel] == 0 {
			for _, l := range y.levers {
				if l.kernel == k {
					l.refuse("it was not confirmed in the program: %s", cmp.Or(why, "the program did not launch it when it was run again"))
				}
			}
			continue
		}
		ms := y.observe(k, cmp.Or(y.winners[k], k.study.Baseline()), run)
		if y.best[k] = append(y.best[k], ms); y.winners[k] == nil {
			y.written[k] = y.best[k]
		}
	}
	return nil
}

func (y *leversTrial) observe(k *kernelTrial, c *results.Candidate, run ProgramRun) float64 {
	ms := run.KernelMS[k.Kernel]
	k.samples = append(k.samples, results.Sample{Candidate: c.ID, Workload: programWorkload, Phase: results.InProgram, MS: ms, Device: y.Program.Device().UUID})
	return ms
}

func (l *leverTrial) candidate() *results.Candidate {
	if len(l.toScreen) > 0 {
		return l.toScreen[0]
	}
	return l.finalist
}

func (y *leversTrial) runLevers(ctx context.Context, levers []*leverTrial) error {
	codes := maps.Clone(y.winners)
	for _, l := range levers {
		codes[l.kernel] = l.candidate()
	}
	run, err := y.execute(ctx, y.kernels, codes)
	why, err := y.faultOf(run, codes, err)
	switch {
	case err != nil:
		return err
	case why != nil && len(levers) > 1:
		y.alone = true
		return nil
	case why != nil:
		l, c := levers[0], levers[0].candidate()
		if why.applyTo(c); len(l.toScreen) > 0 {
			l.toScreen = l.toScreen[1:]
		} else {
			l.refuse("it failed in the program (%s): %s", why.status, why.detail)
		}
		return nil
	}
	y.history = append(y.history, pastRun{codes, run})
	for _, l := range levers {
		c := l.candidate()
		ms := y.observe(l.kernel, c, run)
		if l.identical = y.repeats && run.Output == measure.Identical; len(l.toScreen) == 0 {
			l.own = append(l.own, ms)
			continue
		}
		ms /= float64(max(l.kernel.study.Application.Launches, 1))
		c.TimeMS, c.LowMS, c.HighMS, c.Output = ms, ms, ms, results.Unchecked
		if c.Timings = []results.Timing{{Workload: programWorkload, MedianMS: ms, LowMS: ms, HighMS: ms, Samples: 1}}; l.identical {
			c.Output = results.Identical
		}
		gains := run.KernelMS[l.kernel.Kernel]*(1+leastFurtherGain) < race.Median(y.best[l.kernel]).Mid
		if l.toScreen = l.toScreen[1:]; gains && (l.finalist == nil || ms < l.finalist.TimeMS) {
			l.finalist = c
		}
	}
	return nil
}

// decide gives a lever its answer, once the runs allow one.
func (y *leversTrial) decide(l *leverTrial) {
	if l.decided || len(l.toScreen) > 0 {
		return
	}
	if l.finalist == nil {
		l.refuse("no cap that ran in the program is faster than the best bound by %.0f%% or more", 100*leastFurtherGain)
		return
	}
	runs := race.Runs{Baseline: y.best[l.kernel], Own: l.own}
	if min(len(runs.Baseline), len(runs.Own)) < race.FewestRuns {
		return
	}
	switch decision, gain := runs.Decision(l.kernel.Share), runs.Gain(); {
	case decision == race.Faster && gain.Mid >= 1+leastFurtherGain:
		if k := l.kernel; k.study.Device == nil { // its bounds all gave one code, so nothing had timed it
			k.codes = map[string]*trialCode{k.study.Baseline().CodeHash: {confirmed: y.written[k]}}
			y.publish(k)
		}
		l.accept(race.Runs{Baseline: y.written[l.kernel], Own: l.own})
	case decision != race.Undecided || gain.Mid < 1+leastFurtherGain/2:
		l.refuse("in the program it is %.2f times as fast as the best bound, which is not worth a change", gain.Mid)
	case len(l.own) >= mostLeverRuns:
		l.refuse("in %s of the program its gain on the best bound, of %.2f to %.2f, was not sure", phrase.Count(len(l.own), "run"), gain.Low, gain.High)
	}
}

func (l *leverTrial) accept(runs race.Runs) {
	f, gain := l.answer, runs.Gain()
	if f.Lever == results.Registers {
		f.Reason = reasons{l.kernel.study.Baseline()}.capped(l.kernel.Unit.Arch, l.finalist)
	}
	if l.identical {
		f.Reason += " The program read back the same bytes from the GPU."
	}
	f.Winner, f.ReplaySpeedup, f.Runs = l.finalist.ID, f.Speedup, len(runs.Baseline)+len(runs.Own)
	f.Speedup, f.SpeedupLow, f.SpeedupHigh, l.decided = gain.Mid, gain.Low, gain.High, true
}

// refuse takes the gain away from a lever that has no decision yet.
func (l *leverTrial) refuse(format string, args ...any) {
	if l.decided {
		return
	}
	why := fmt.Sprintf(format, args...)
	switch {
	case l.answer.Winner != 0:
		why = fmt.Sprintf("a replay gave %.2fx with %s, but %s", l.answer.Speedup, label(l.finalist), why)
	case l.finalist != nil || len(l.toScreen) > 0:
		why = fmt.Sprintf("the cap %s gives code that no bound did, but %s", label(l.candidate()), why)
	}
	*l.answer, l.decided = results.Further{Lever: l.answer.Lever, Reason: sentence(why)}, true
}

// addTotals measures the program with all that `tune apply` writes, and with the advised blocks too.
func (y *leversTrial) addTotals(ctx context.Context) error {
	applied := maps.Clone(y.winners)
	for _, k := range y.kernels {
		if _, c := k.study.Gain(results.Registers); c != nil {
			applied[k] = c
		}
	}
	advised := maps.Clone(applied)
	for _, k := range y.kernels {
		capped, _ := k.study.Gain(results.Registers)
		if f, c := k.study.Gain(results.Block); c != nil && (capped == nil || f.Speedup > capped.Speedup) {
			advised[k] = c
		}
	}
	if maps.Equal(advised, y.winners) {
		return nil
	}
	before, err := y.before, error(nil)
	if len(before) == 0 {
		before, err = y.runsWith(ctx, lineup{})
	}
	after, afterErr := y.runsWith(ctx, applied)
	withBlocks, advisedErr := y.runsWith(ctx, advised)
	gpuMS, wallMS := func(r ProgramRun) float64 { return r.GPUMS }, func(r ProgramRun) float64 { return r.WallMS }
	for _, s := range y.Studies {
		if p := s.Application.Program; p != nil && len(before) > 0 {
			p.GPU = results.Change{BeforeMS: medianOf(before, gpuMS), AfterMS: medianOf(after, gpuMS)}
			p.Wall = results.Change{BeforeMS: medianOf(before, wallMS), AfterMS: medianOf(after, wallMS)}
			if !maps.Equal(advised, applied) {
				p.AdvisedGPUMS = medianOf(withBlocks, gpuMS)
			}
		}
	}
	return cmp.Or(err, afterErr, advisedErr)
}

// runsWith gives the runs that had just that lineup. If none did it makes one, where that is allowed.
func (y *leversTrial) runsWith(ctx context.Context, codes lineup) (runs []ProgramRun, err error) {
	if maps.Equal(codes, y.winners) {
		runs = slices.Clone(y.earlier)
	}
	for _, past := range y.history {
		if maps.Equal(past.lineup, codes) {
			runs = append(runs, past.ProgramRun)
		}
	}
	if len(runs) > 0 || !y.allows(1) {
		return runs, nil
	}
	run, err := y.execute(ctx, y.kernels, codes)
	if why, err := y.faultOf(run, codes, err); why != nil || err != nil {
		return nil, err
	}
	y.history = append(y.history, pastRun{codes, run})
	return []ProgramRun{run}, nil
}

func (y *leversTrial) save(ctx context.Context, store Store) error {
	var errs []error
	for _, k := range y.kernels {
		errs = append(errs, store.AddSamples(ctx, k.study.ID, k.samples))
	}
	return errors.Join(append(errs, y.saveStudies(ctx, store))...)
}
