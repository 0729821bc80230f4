// Package tuner finds a kernel's best bound: it chooses candidates, has them built and judged by the
// guard, races the distinct codes and gives the verdict. It records each result as it arrives, and so
// can go on from any point at which it was stopped.
package tuner

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"lbtune/compile"
	"lbtune/configs"
	"lbtune/gpu"
	"lbtune/measure"
	"lbtune/results"
	"lbtune/tuner/internal/field"
	"lbtune/tuner/internal/plan"
	"lbtune/tuner/internal/search"
)

// Bench runs codes on workloads. It is a *measure.Session, whose methods say more.
type Bench = field.Bench

// Bounds says which bounds to try.
type Bounds = plan.Bounds

// Space is a job's tunable parameters.
type Space = search.Space

// Method is how a Space is searched.
type Method = search.Method

// The methods.
const (
	Auto  = search.Auto
	Sweep = search.Sweep
	TPE   = search.TPE
)

// The reasons for which Tune gives no verdict: Stop, or the deadline, left too little time for one.
var (
	ErrStopped   = field.ErrStopped
	ErrOutOfTime = field.ErrOutOfTime
)

// Store keeps results. It is a *store.Store, whose methods say more.
type Store interface {
	Claim(ctx context.Context, key string, waiting func(holder string)) (release func(), err error)
	SaveVerdict(ctx context.Context, study *results.Study, changed ...*results.Candidate) error
	FindStudy(ctx context.Context, key string) (*results.Study, error)
	SaveStudy(ctx context.Context, study *results.Study) error
	SaveCandidates(ctx context.Context, studyID int64, candidates ...*results.Candidate) error
	AddSamples(ctx context.Context, studyID int64, samples []results.Sample) error
	Samples(ctx context.Context, studyID int64) ([]results.Sample, error)
	Heartbeat(ctx context.Context, studyID int64)
}

// Tuner tunes one kernel at a time on one bench. Several may share a Pool and a Store.
type Tuner struct {
	Pool  *compile.Pool
	Store Store
	// Bench is nil when nothing is to be timed.
	Bench Bench
	// Stop, once closed, ends the search and allows a few seconds to confirm the best so far. It may be nil.
	Stop <-chan struct{}
	// Progress is told each step, and Log what happened. Either may be nil.
	Progress func(Progress)
	Log      *slog.Logger
}

// Progress is how far a study has come. Total is zero where it is not known.
type Progress struct {
	Kernel, Arch, Stage string
	Done, Total         int
}

// Task is one kernel to tune for one architecture.
type Task struct {
	// Spec has no Source when commands build the kernel out of the tuner's sight. Nothing is then guarded.
	Spec   compile.Spec
	Kernel string
	// Workloads has at least one entry. Without a Bench only their launches matter.
	Workloads []configs.Workload
	// Launches are further ways that the kernel is launched, which every bound must allow.
	Launches []gpu.Launch
	// PassBound, if set, adds to a code what carries its bound to a command workload.
	PassBound func(code *measure.Code, candidate *results.Candidate) error
	// Member, if set, is the kernel in a Group, which builds its candidates together with those of its program's other
	// kernels. A study whose replay shows a gain is then unfinished until Try has had it.
	Member *Member
	// Sweep, if set, is the opened unit of Spec, whose other kernels are given the same bounds. Nothing may then be timed.
	Sweep *compile.Sweep

	Search
	Notes
}

// Search is what a study tries, and for how long.
type Search struct {
	Bounds Bounds
	Levers Levers
	// Space is the parameters to search together with the bound, or nil.
	Space *Space
	// Deadline is when the verdict must be in, or zero.
	Deadline time.Time
	// Fresh starts a new study even if the store has one to go on with.
	Fresh bool
	// Outdated, if set, reports whether what a stored study timed may have changed in a way that its key cannot show.
	Outdated func(stored *results.Study) bool
}

// Notes are what a study records that the tuner cannot find out.
type Notes struct {
	// Job is the job file, if any, and Macro the name that it chose.
	Job, Macro string
	// Digest covers whatever else the results depend on, such as the workloads' data.
	Digest string
	// NotTimed says why there is no Bench.
	NotTimed    string
	Application *results.Application
	Warnings    []string
	// RunDeadline and Queued place the study in a longer run, for those who watch it.
	RunDeadline time.Time
	Queued      int
	// Describe, if set, may add to the study what else is known of its kernel, before it is first stored. The verdict's winner
	// keeps to the Blocks that it sets.
	Describe func(ctx context.Context, study *results.Study, unit *compile.Unit, kernel *compile.Kernel) error
	// Relaunch, if set, says how the source can have a block that won.
	Relaunch func(ctx context.Context, study *results.Study, unit *compile.Unit, kernel *compile.Kernel, from, to gpu.Dim) (*results.Relaunch, error)
}

// StudyDeadline gives a study an equal share of the time until a run's deadline, which may be zero, where that many must
// yet run one after another.
func StudyDeadline(deadline time.Time, turns int) time.Time {
	return plan.Deadline(deadline, func(left time.Duration) time.Duration { return plan.ForStudy(left, turns) })
}

// Tune runs a study to its verdict, going on with a stored one if nothing that it depends on has changed.
// A bad candidate is a row, not an error, and an error can be classified as package gpu says. With an error
// the study is nil, with two exceptions: it has a Failed verdict if the source as written failed on the GPU,
// and none if time ran out after it had run. A stored verdict stays until a new one replaces it.
func (t *Tuner) Tune(ctx context.Context, task Task) (study *results.Study, err error) {
	if task.Member != nil {
		defer func() { task.Member.Study = study }()
	}
	var background sync.WaitGroup
	defer background.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	deadline := task.Deadline
	if len(task.Levers) > 0 || task.Member != nil {
		deadline = plan.Deadline(deadline, plan.ForBounds)
	}
	clock := field.NewClock(deadline, t.Stop)
	searching, endSearch := clock.Searching(ctx, &background)
	defer endSearch(nil)

	record := newRecord(t, &task)
	defer func() { record.release() }()
	judge := newJudge(t.Bench, &task, record, clock)
	loaded := sync.OnceValue(func() error { return judge.load(searching) })
	background.Go(func() { _ = loaded() }) // the GPU fills its buffers while the baseline compiles

	source, err := openSource(searching, t.Pool, &task, record, &background)
	if err != nil {
		return nil, err
	}
	explorer := &explorer{source: source, record: record, judge: judge, clock: clock}
	if err := explorer.begin(ctx); err != nil {
		return nil, err
	}
	if err := explorer.explore(ctx, searching, loaded); err != nil {
		return record.fail(ctx, judge, err)
	}
	endSearch(nil)
	verdict, err := judge.decide(ctx, source)
	if err == nil {
		err = t.goFurther(ctx, source, record, verdict)
	}
	if err != nil {
		return record.fail(ctx, judge, err)
	}
	return record.finish(ctx, judge, verdict)
}

// judge is what a study does with the codes that it builds. It times them, or without a bench only lists them.
type judge interface {
	load(ctx context.Context) error
	// restore takes up the rows of a stored study.
	restore(ctx context.Context, s *source) error
	// awaits reports whether a stored row was built and has yet to run.
	awaits(c *results.Candidate) bool
	// admit takes a candidate that has just been built and stored.
	admit(ctx context.Context, s *source, b built) error
	// outclassed reports whether no code with at most that many registers can win.
	outclassed(s *source, registers int) bool
	// forget lets go of the candidates that cannot win, and reports for each whether it did.
	forget() func(*results.Candidate) bool
	decide(ctx context.Context, s *source) (*results.Verdict, error)
	warnings() []string
}

func newJudge(bench Bench, task *Task, r *record, c *field.Clock) judge {
	if bench == nil {
		return untimed{r}
	}
	return &timed{task: task, record: r, field: field.New(bench, r.study.Workloads, c)}
}
