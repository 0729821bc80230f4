// Package tuner finds a kernel's best bound: it chooses candidates, has them built and judged by the
// guard, races the distinct codes and gives the verdict. It records each result as it arrives, and so
// can go on from any point at which it was stopped.
package tuner

import (
	"context"
	"log/slog"
	"time"

	"lbtune/compile"
	"lbtune/configs"
	"lbtune/gpu"
	"lbtune/measure"
	"lbtune/results"
)

// Bench runs codes on workloads. It is a *measure.Session, whose methods say more.
type Bench interface {
	Device() measure.Device
	Load(ctx context.Context, workloads []configs.Workload) error
	Prepare(ctx context.Context, code measure.Code) (measure.Trial, error)
	Sample(ctx context.Context, key string, workload int) (measure.Sample, error)
	Release(key string)
}

// Store keeps results. It is a *store.Store, whose methods say more.
type Store interface {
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
	// Job is the job file, if any.
	Job string
	// Spec has no Source when commands build the kernel out of the tuner's sight. Nothing is then guarded.
	Spec          compile.Spec
	Kernel, Macro string

	// Workloads has at least one entry. Without a Bench only their launches matter.
	Workloads []configs.Workload
	// Launches are further ways that the kernel is launched, which every bound must allow.
	Launches []gpu.Launch
	// NotTimed says why there is no Bench.
	NotTimed string
	// Digest covers whatever else the results depend on, such as the workloads' data.
	Digest string
	// Dress, if set, adds to a code what carries its bound to a command workload.
	Dress func(code *measure.Code, candidate *results.Candidate) error

	Bounds Bounds
	// Space is the parameters to search together with the bound, or nil.
	Space *Space

	// Deadline is when the verdict must be in, or zero.
	Deadline time.Time
	// RunDeadline and Queued place the study in a longer run, for those who watch it.
	RunDeadline time.Time
	Queued      int
	// Fresh starts a new study even if the store has one to go on with.
	Fresh bool

	// Application and Warnings are copied into the study.
	Application *results.Application
	Warnings    []string
}

// Tune runs a study to its verdict, going on with a stored one if nothing that it depends on has changed.
// A bad candidate is a row, not an error. With an error the study is nil, with two exceptions: it has a
// Failed verdict if the source as written failed on the GPU, and none if time ran out after it had run.
func (t *Tuner) Tune(ctx context.Context, task Task) (*results.Study, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	r := newRun(t, task)
	searching, endSearch := r.clock.searching(ctx)
	defer endSearch(nil)

	loaded := r.load(searching) // the GPU fills its buffers while the baseline compiles
	if err := r.open(searching); err != nil {
		return nil, err
	}
	if err := r.begin(ctx); err != nil {
		return nil, err
	}
	if err := r.explore(ctx, searching, loaded); err != nil {
		return r.fail(ctx, err)
	}
	endSearch(nil)
	verdict, err := r.decide(ctx)
	if err != nil {
		return r.fail(ctx, err)
	}
	return r.finish(ctx, verdict)
}
