// Package runner tunes many kernels, for `tune run` and `tune app`: it opens the GPUs, the compilers and the
// database, shares the time among the kernels, and sees that one's failure does not stop the others.
package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"lbtune/cmd/tune/internal/header"
	"lbtune/cmd/tune/internal/units"
	"lbtune/cmd/tune/internal/winners"
	"lbtune/compile"
	"lbtune/gpu"
	"lbtune/internal/fault"
	"lbtune/internal/progress"
	"lbtune/internal/symbol"
	"lbtune/measure"
	"lbtune/results"
	"lbtune/results/store"
	"lbtune/tuner"
)

// Options hold for every kernel of a run.
type Options struct {
	DB      string
	Compile compile.Options
	// Measure's Device is ignored in favour of Devices, the GPUs to use. Nil is the first.
	Measure measure.Options
	Devices []int
	// CompileOnly leaves the GPU alone.
	CompileOnly bool

	// Deadline is when the run must have ended, or zero.
	Deadline time.Time
	// Stop ends the run with the best so far.
	Stop <-chan struct{}
	// Fresh starts new studies instead of going on with stored ones.
	Fresh bool
	// Header, unless empty, is the file that each winner is exported to as soon as it is known.
	Header string
	// Search has the Method, Trials and Seed for jobs with parameters.
	Search tuner.Space
	// Levers are tried after each kernel's bounds.
	Levers tuner.Levers

	// Build, unless nil, has the project's units, and MaxBlock, unless zero, is the user's word on the largest block.
	Build    *units.Database
	MaxBlock int

	// Progress, unless nil, takes the messages that come as the run goes.
	Progress io.Writer
}

// Item is a kernel to tune, before its architectures and its GPU are settled.
type Item struct {
	// Task lacks Spec.Arch and what Options give.
	Task tuner.Task
	// Archs is empty for the GPU's, or without a GPU for those that the flags name, or else Fallback.
	Archs    []gpu.Arch
	Fallback gpu.Arch
	// EveryKernel compiles each kernel of the source in turn, and times none.
	EveryKernel bool
	// WhyNotReplayed, if set, lets a kernel whose capture cannot be replayed be compiled only. It gives NotTimed from the cause.
	WhyNotReplayed func(cause string) string
}

// name says which item an error is about.
func (it Item) name() string {
	return cmp.Or(it.Task.Job, symbol.Name(it.Task.Kernel), it.Task.Spec.Source)
}

// Runner holds what a run has opened.
type Runner struct {
	Options
	Pool *compile.Pool
	// Project knows the build and the earlier studies, once Begin has been called.
	Project *winners.Project

	store   *store.Store
	logFile *os.File
	log     *slog.Logger
	// gpus gives one session a device, or none and the reason.
	gpus func() ([]*measure.Session, error)

	mu     sync.Mutex
	opened []*measure.Session
	// exporting guards the header, and exported tells whether it has been written.
	exporting sync.Mutex
	exported  bool
}

// Open gets ready to tune. The GPUs start in the background.
func Open(ctx context.Context, o Options) (*Runner, error) {
	r := &Runner{Options: o}
	r.Measure.Notify = r.Notify
	r.log = slog.New(slog.DiscardHandler)
	r.gpus = sync.OnceValues(func() ([]*measure.Session, error) { return r.openGPUs(ctx) })
	if _, err := os.Stat(filepath.Dir(o.Header)); err != nil { // better known now than next morning
		return nil, fault.Inputf("find the header's folder: %w; make it, or change --header", err)
	}
	if o.Header != "" {
		if err := header.Check(o.Header); err != nil {
			return nil, err
		}
	}
	var err error
	if r.Pool, err = compile.NewPool(o.Compile); err != nil {
		return nil, err
	}
	return r, nil
}

// LogPath gives the file that tells what the runs on a database did.
func LogPath(db string) string { return db + ".log" }

// Begin opens the database and the log, unless they are open.
func (r *Runner) Begin(ctx context.Context) (err error) {
	if r.store != nil {
		return nil
	}
	if r.store, err = store.Open(ctx, r.DB); err != nil {
		return err
	}
	if r.logFile, err = os.OpenFile(LogPath(r.DB), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600); err != nil {
		return fmt.Errorf("open the log: %w", err)
	}
	r.log = slog.New(slog.NewTextHandler(r.logFile, nil))
	r.log.Info("run begun", "command", fmt.Sprintf("%q", os.Args))
	earlier, err := r.store.Studies(ctx, store.Filter{All: true})
	if err != nil {
		return err
	}
	r.Project = winners.NewProject(r.Pool, earlier, "")
	r.Project.MaxBlock = r.MaxBlock
	r.Project.AddDatabase(r.Build)
	return nil
}

// Close lets go of the GPUs and the database.
func (r *Runner) Close() error {
	var closing sync.WaitGroup
	r.mu.Lock()
	for _, s := range r.opened {
		closing.Go(func() { _ = s.Close() }) // the results are in, whatever became of the worker
	}
	r.mu.Unlock()
	defer closing.Wait()
	if r.store == nil {
		return nil
	}
	r.log.Info("run ended", "compiler_cpu", r.Pool.CPU().Round(time.Millisecond))
	return errors.Join(r.store.Close(), r.logFile.Close())
}

// Record stores a study that was not tuned, such as that of a kernel without source.
func (r *Runner) Record(ctx context.Context, study *results.Study) error {
	if err := r.Begin(ctx); err != nil {
		return err
	}
	return r.store.SaveStudy(ctx, study)
}

// Tune tunes the items and gives their studies in order. The error joins those of the items that failed,
// and comes with the studies of the others.
func (r *Runner) Tune(ctx context.Context, items []Item) ([]results.Study, error) {
	if slices.ContainsFunc(items, needsGPU) {
		go func() { _, _ = r.gpus() }()
	}
	if err := r.Begin(ctx); err != nil {
		return nil, err
	}
	var s schedule
	var errs []error
	reading := progress.Count(ctx, "finding the kernels", len(items))
	for _, item := range items {
		works, err := r.expand(ctx, item)
		reading.Advance()
		if s.works = append(s.works, works...); err != nil {
			r.log.Error("job failed", "job", item.name(), "error", err)
			errs = append(errs, err)
		}
	}
	reading.End()
	r.warnOfTwins(s.works)
	s.run(ctx, r)
	var studies []results.Study
	for _, w := range s.works {
		if w.study != nil {
			studies = append(studies, *w.study)
		}
		// A source that does not compile fails in the same words for each architecture.
		if w.err != nil && !slices.ContainsFunc(errs, func(err error) bool { return err.Error() == w.err.Error() }) {
			errs = append(errs, w.err)
		}
	}
	return studies, errors.Join(errs...)
}

// warnOfTwins tells of two jobs for one kernel, which can have only one bound.
func (r *Runner) warnOfTwins(works []*work) {
	jobs := map[[3]string]string{}
	for _, w := range works {
		subject := [3]string{w.task.Spec.Source, w.task.Kernel, w.task.Spec.Arch.Name()}
		if first := jobs[subject]; first != "" && first != w.task.Job && subject[0] != "" {
			r.Notify(fmt.Sprintf("tune: warning: %s and %s tune the same kernel, so `tune report` and the header keep only the later result; "+
				"for one bound that suits both, put their workloads in one job", first, w.task.Job))
		}
		jobs[subject] = w.task.Job
	}
}

func needsGPU(it Item) bool {
	w := it.Task.Workloads[0]
	return len(it.Archs) == 0 || w.Runs() && w.Command == nil && it.Task.NotTimed == ""
}

func (r *Runner) openGPUs(ctx context.Context) ([]*measure.Session, error) {
	devices := r.Devices
	if len(devices) == 0 {
		devices = []int{0}
	}
	sessions, errs := make([]*measure.Session, len(devices)), make([]error, len(devices))
	var opening sync.WaitGroup
	for i, index := range devices {
		opening.Go(func() {
			o := r.Measure
			o.Device = index
			if sessions[i], errs[i] = measure.Open(ctx, o); errs[i] == nil {
				r.keep(sessions[i])
			}
		})
	}
	opening.Wait()
	if err := cmp.Or(errs...); err != nil {
		return nil, err
	}
	for _, s := range sessions {
		if first, d := sessions[0].Device(), s.Device(); d.Name != first.Name {
			return nil, fault.Inputf("--devices names both %s and %s, and a bound holds for one model: tune on each in a run of its own", first.Name, d.Name)
		}
	}
	return sessions, nil
}

func (r *Runner) keep(s *measure.Session) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.opened = append(r.opened, s)
}

// Notify tells the user, and the log once it is open.
func (r *Runner) Notify(message string) {
	r.log.Info(message)
	r.say(message)
}

// Skipped tells at once of jobs that could not be read, so that nobody learns of a slip next morning.
func (r *Runner) Skipped(err error) {
	if err != nil {
		r.say(fmt.Sprintf("tune: going on without: %v", err))
	}
}
