package runner

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"lbtune/cmd/tune/internal/header"
	"lbtune/cmd/tune/internal/spell"
	"lbtune/compile"
	"lbtune/configs"
	"lbtune/gpu"
	"lbtune/internal/cachedir"
	"lbtune/internal/fault"
	"lbtune/internal/spelling"
	"lbtune/internal/symbol"
	"lbtune/measure"
	"lbtune/results"
	"lbtune/tuner"
)

// namelessMacro is the macro of a job that names no kernel.
const namelessMacro = "TUNED_BOUNDS"

// carrier takes a candidate to the user's build, as a header and as environment variables.
type carrier struct {
	arch  gpu.Arch
	macro string
	// template kernels pass their arguments to the macro.
	template bool
}

// forCommands completes a task whose workloads are commands. archs is how many the job is tuned for.
func (r *Runner) forCommands(ctx context.Context, task *tuner.Task, archs int) error {
	var here measure.Device
	if !r.CompileOnly {
		if card := r.anyGPU(); card != nil {
			here = card.Device()
		}
	}
	// With one architecture the commands are trusted to reach such a GPU, which may be on another machine.
	if archs > 1 && task.NotTimed == "" && gpu.Chip(here.Arch) != gpu.Chip(task.Spec.Arch.Name()) {
		task.NotTimed = "of several architectures, the commands run only for that of the GPU here"
	}
	task.Digest = fmt.Sprint(task.Digest, here.Name, task.Workloads[0].Command.Dir)
	task.Outdated = func(stored *results.Study) bool { return r.mayHaveChanged(task.Workloads, stored) }

	c := carrier{arch: task.Spec.Arch}
	var err error
	if task.Spec.Source == "" {
		err = c.withoutSource(task)
	} else {
		err = c.examine(ctx, r.Pool, task)
	}
	task.PassBound = c.describe
	return err
}

// anyGPU gives the run's first GPU, or nil. Commands need none of the tuner's.
func (r *Runner) anyGPU() *measure.Session {
	if sessions, err := r.gpus(); err == nil {
		return sessions[0]
	}
	return nil
}

// withoutSource names a kernel that has no source.
func (c *carrier) withoutSource(task *tuner.Task) error {
	if task.NotTimed != "" {
		return fault.Inputf("%s has no source to compile, and its commands will not run for %s (%s): give `source` and `kernel`",
			task.Job, c.arch.Name(), task.NotTimed)
	}
	name, _, template := strings.Cut(task.Kernel, "<")
	if name, _, _ = strings.Cut(name, "("); name == "" {
		task.Kernel = strings.TrimSuffix(filepath.Base(task.Job), filepath.Ext(task.Job))
		task.Macro = cmp.Or(task.Macro, namelessMacro)
	}
	// The study keeps the name, so that an exported header has the same one.
	task.Macro = header.MacroName(task.Macro, name)
	c.macro, c.template = task.Macro, template
	assumeBlock(task, gpu.MaxBlockThreads)
	return nil
}

// examine learns the macro from the source, and warns where the bound may not do what the report will say.
func (c *carrier) examine(ctx context.Context, pool *compile.Pool, task *tuner.Task) error {
	spec := task.Spec
	if task.Space != nil {
		spec = tuner.WithParams(spec, task.Space.Job.Defaults())
	}
	unit, err := pool.Open(ctx, spec)
	if err != nil {
		return err
	}
	kernel, err := unit.Find(task.Kernel)
	if err != nil {
		return err
	}
	if !assumeBlock(task, kernel.Bound.MaxThreads) {
		return fault.Inputf("%s: the guard needs the block size that %s is launched with: add it to the workload, as in `block: 256`", task.Workloads[0].Where, kernel.Name)
	}
	if c.macro = header.MacroName(task.Macro, kernel.Symbol); compile.LanguageOf(unit.Source) != compile.CXX {
		return nil
	}
	declarations, err := unit.Declarations(ctx, kernel)
	if err != nil {
		return err
	}
	c.template = len(spell.Home(declarations).TemplateParams) > 0
	switch reaches, err := c.reaches(ctx, pool, unit, kernel); {
	case err != nil:
		return err
	case !reaches:
		warnf(task, "Including $TUNE_HEADER does not change the bound of %s, so unless the build takes the bound from the TUNE_ variables, every candidate "+
			"times the same code. Declare the kernel with %s in the place of its bound, give that macro a default only under #ifndef, and do not #undef it.", kernel.Name, c.macro)
	case c.template:
		warnf(task, "In the builds that were timed, every instantiation of %s had the candidate's bound.", symbol.Family(kernel.Symbol))
	}
	return nil
}

// reaches asks the compiler whether a candidate's header, included first, gives the kernel its bound. The macro's name
// in the source does not show that, since the source may define it again, as a patch from the first release does.
func (c *carrier) reaches(ctx context.Context, pool *compile.Pool, unit *compile.Unit, kernel *compile.Kernel) (bool, error) {
	dir, remove, err := cachedir.Scratch("")
	if err != nil {
		return false, err
	}
	defer func() { _ = remove() }() // the next run sweeps up what is left
	probe := gpu.Bound{MaxThreads: gpu.MaxBlockThreads}
	if kernel.Bound.MaxThreads == probe.MaxThreads {
		probe.MaxThreads /= 2
	}
	path := filepath.Join(dir, "candidate.h")
	if err := os.WriteFile(path, c.definition(probe), 0o600); err != nil {
		return false, err
	}
	spec := unit.Spec
	spec.Flags = append([]string{"-include", path}, spec.Flags...)
	probed, err := pool.Open(ctx, spec)
	if fault.IsInput(err) {
		return true, nil // only a bound that arrives can break the build, and the candidates' rows will say how
	}
	if err != nil {
		return false, err
	}
	k := probed.Baseline.Kernel(kernel.Signature)
	return k != nil && k.Bound == probe, nil
}

// definition gives the start of a candidate's header.
func (c carrier) definition(b gpu.Bound) []byte {
	attribute, parameters := "", ""
	if !b.IsZero() {
		attribute = " " + spelling.CXX(b, 0)
	}
	if c.template {
		parameters = "(...)"
	}
	return fmt.Appendf(nil, "// One candidate of a tuning run.\n#undef %s\n#define %[1]s%s%s\n", c.macro, parameters, attribute)
}

// assumeBlock gives a block to the workloads that have none: the least max-threads listed, or else
// otherwise. It reports whether each now has one.
func assumeBlock(task *tuner.Task, otherwise int) bool {
	blockless := func(w configs.Workload) bool { return w.Launch.Block == gpu.Dim{} }
	if !slices.ContainsFunc(task.Workloads, blockless) {
		return true
	}
	threads := otherwise
	if listed := task.Bounds.MaxThreads; len(listed) > 0 {
		threads = min(slices.Min(listed), gpu.MaxBlockThreads)
	}
	task.Workloads = slices.Clone(task.Workloads)
	for i, w := range task.Workloads {
		if blockless(w) {
			task.Workloads[i].Launch.Block = gpu.Dim{threads, 1, 1}
		}
	}
	if task.Space != nil { // which reads its launches from the job again
		task.Launches = append(slices.Clip(task.Launches), gpu.Launch{Block: gpu.Dim{threads, 1, 1}})
	}
	warnf(task, "The job gives no `block`, so the kernel was taken to run with %d threads a block.", threads)
	return threads > 0
}

func warnf(task *tuner.Task, format string, args ...any) {
	task.Warnings = append(slices.Clip(task.Warnings), fmt.Sprintf(format, args...))
}

// describe gives a candidate's code the header and the variables that tell the commands of it.
func (c carrier) describe(code *measure.Code, candidate *results.Candidate) error {
	b, arguments := candidate.Bound, ""
	if !b.IsZero() {
		arguments = b.Arguments()
	}
	minimum := "TUNE_MIN_BLOCKS"
	if isAMD(c.arch) {
		minimum = "TUNE_MIN_WAVES"
	}
	code.Env = []string{
		"TUNE_ARCH=" + c.arch.Name(), "TUNE_BOUND=" + arguments, "TUNE_DEFINES=" + strings.Join(tuner.Defines(candidate.Params), " "),
		fmt.Sprint("TUNE_MAX_THREADS=", b.MaxThreads), fmt.Sprint("TUNE_MIN_THREADS=", b.MinThreads), fmt.Sprint(minimum+"=", b.MinResident),
	}
	code.Header = c.definition(b)
	for _, name := range slices.Sorted(maps.Keys(candidate.Params)) {
		code.Env = append(code.Env, fmt.Sprintf("TUNE_PARAM_%s=%d", name, candidate.Params[name]))
		code.Header = fmt.Appendf(code.Header, "#undef %s\n#define %[1]s %d\n", name, candidate.Params[name])
	}
	return nil
}

// commandBench runs commands while it keeps other tuners, and the run's own worker, off the GPU here.
type commandBench struct {
	*measure.Session
	card *measure.Session // nil where there is none
}

func (b commandBench) Load(ctx context.Context, workloads []configs.Workload) error {
	if b.card != nil {
		if err := b.card.Load(ctx, nil); err != nil {
			return err
		}
	}
	return b.Session.Load(ctx, workloads)
}
