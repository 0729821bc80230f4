package app

import (
	"context"
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"lbtune/cmd/tune/internal/inject"
	"lbtune/cmd/tune/internal/inject/injecttest"
	"lbtune/cmd/tune/internal/tuning/runner"
	"lbtune/cmd/tune/internal/units"
	"lbtune/compile"
	"lbtune/gpu"
	"lbtune/internal/capture"
	"lbtune/internal/fault"
	"lbtune/internal/testenv"
	"lbtune/results"
	"lbtune/tuner"
)

// stepSource declares what the stand-in program spends 90% of its time in. The rest goes to the kernel idle.
const stepSource = `__device__ unsigned counter;
extern "C" __global__ void step(unsigned* p) { *p = counter * %d; }`

// rig is the stand-in program, the source of its kernels, and a way to record it.
type rig struct {
	t   *testing.T
	dir string
	Options
	// settings are what each recording's runner is opened with, and said what the last one told the user.
	settings runner.Options
	said     strings.Builder
}

func newRig(t *testing.T) *rig {
	r := &rig{t: t, dir: t.TempDir()}
	r.Options = Options{Program: inject.Program{Args: []string{injecttest.StandIn(t), "work"}}, Coverage: 0.99, Launches: 3, LimitBytes: 1 << 30}
	r.settings.Fresh = true
	r.Build = r.source("step.cu", fmt.Sprintf(stepSource, 3))
	t.Setenv("STANDIN_MODULE", r.cubin("step.cu", "sm_90"))
	return r
}

func (r *rig) source(name, text string) *units.Database {
	return buildOf(r.t, units.Options{}, testenv.Write(r.t, r.dir, name, text))
}

func (r *rig) cubin(name, arch string) string {
	path := filepath.Join(r.dir, name+"."+arch)
	if out, err := exec.Command("nvcc", "-cubin", "-arch="+arch, filepath.Join(r.dir, name), "-o", path).CombinedOutput(); err != nil {
		r.t.Fatalf("%v\n%s", err, out)
	}
	return path
}

// open gives a runner, and the rig's options as changed by edit.
func (r *rig) open(edit func(*Options)) (*runner.Runner, Options) {
	o, run := r.Options, r.settings
	edit(&o)
	r.said.Reset()
	run.DB, run.Progress = filepath.Join(r.t.TempDir(), "tune.db"), &r.said
	opened, err := runner.Open(r.t.Context(), run)
	if err != nil {
		r.t.Fatal(err)
	}
	r.t.Cleanup(func() { _ = opened.Close() })
	return opened, o
}

func (r *rig) try(edit func(*Options)) (*recording, error) {
	opened, o := r.open(edit)
	return record(r.t.Context(), opened, o)
}

// recording is what `tune app` knows before it builds a candidate.
type recording struct {
	*tuning
	tasks   []tuner.Task
	skipped []*results.Study
}

func record(ctx context.Context, r *runner.Runner, o Options) (*recording, error) {
	p, err := newProgram(r, o)
	if err != nil {
		return nil, err
	}
	defer p.close()
	sources := newLocator(ctx, p)
	defer sources.close()
	if err := p.takeSurvey(ctx); err != nil {
		return nil, err
	}
	kernels, err := chooseKernels(ctx, p, sources)
	if err != nil {
		return nil, err
	}
	if err := captureKernels(ctx, p, kernels); err != nil {
		return nil, err
	}
	rec := &recording{tuning: &tuning{program: p, kernels: kernels}}
	for _, k := range kernels {
		if k.unit != nil {
			rec.tasks = append(rec.tasks, rec.task(k, time.Time{}))
		} else {
			rec.skipped = append(rec.skipped, k.skipped(p, kernels))
		}
	}
	return rec, nil
}

// runWith runs the program with other code for its hottest kernel.
func (rec *recording) runWith(ctx context.Context, module *compile.Module, built *compile.Kernel) (*swap, *inject.Survey, error) {
	w := &swap{kernel: rec.kernels[0], module: module, built: built}
	rec.runs = newTrialRuns(rec.program, rec.kernels[:1])
	s, err := rec.runs.runWith(ctx, []*swap{w})
	return w, s, err
}

func (r *rig) record(edit func(*Options)) *recording {
	r.t.Helper()
	recorded, err := r.try(edit)
	if err != nil {
		r.t.Fatal(err)
	}
	return recorded
}

func mentions(sentences []string, words string) bool {
	return strings.Contains(strings.Join(sentences, "\n"), words)
}

func TestRecordUnderAStandInDriver(t *testing.T) {
	shared := newRig(t)
	for name, test := range map[string]func(*rig){
		"tasks": testTasks, "choice of launch": testChoiceOfLaunch, "resume": testResume, "other code": testOtherCode, "compile commands": testCompileCommands,
		"refusals": testRefusals, "bad input": testBadInput, "dry run": testDryRun, "other GPU": testOtherGPU,
	} {
		t.Run(name, func(t *testing.T) {
			shared.t = t
			test(shared)
		})
	}
}

func testTasks(r *rig) {
	recorded := r.record(func(*Options) {})
	if len(recorded.tasks) != 1 || len(recorded.skipped) != 1 || recorded.skipped[0].Kernel != "idle" {
		r.t.Fatalf("got %+v, want a task for step and a row for idle", recorded)
	}
	task := recorded.tasks[0]
	if len(task.Workloads) != 2 || task.Launches[0].Block.Count() != 256 || task.Application.Launches != 6 || math.Abs(task.Application.Share-0.9) > 1e-9 {
		r.t.Fatalf("got %+v", task)
	}
	if len(task.Warnings) != 2 || !mentions(task.Warnings, "--runs 0") || !mentions(task.Warnings, "managed memory") {
		r.t.Errorf("got warnings %q", task.Warnings)
	}
}

// Of five launches the fourth is timed, unless only the first has an output. The global tells which it is.
func testChoiceOfLaunch(r *rig) {
	for mode, want := range map[string]byte{"work": 3, "repeats": 0} {
		task := r.record(func(o *Options) { o.Program.Args = []string{r.Program.Args[0], mode} }).tasks[0]
		c, err := capture.Open(task.Workloads[0].Capture)
		if err != nil {
			r.t.Fatal(err)
		}
		i, counter := slices.IndexFunc(c.Regions, func(r capture.Region) bool { return r.Name == "counter" }), []byte{0}
		if _, err := c.Before(&c.Regions[i]).ReadAt(counter, 0); err != nil || counter[0] != want {
			r.t.Errorf("%s: the counter was %d (%v), want %d", mode, counter[0], err, want)
		}
	}
}

func testResume(r *rig) {
	first := r.record(func(*Options) {})
	r.settings.Fresh = false
	defer func() { r.settings.Fresh = true }()
	resume := func(*Options) {}
	if again := r.record(resume); again.tasks[0].Digest != first.tasks[0].Digest || len(again.tasks[0].Workloads) != 2 || strings.Contains(r.said.String(), "Running") {
		r.t.Errorf("an unfinished recording was not taken up: %q", &r.said)
	}
	if err := first.program.folder.markFinished(); err != nil {
		r.t.Fatal(err)
	}
	if anew := r.record(resume); anew.tasks[0].Digest == first.tasks[0].Digest {
		r.t.Errorf("a finished recording was taken up: %q", &r.said)
	}
}

func testOtherCode(r *rig) {
	edited := r.record(func(o *Options) { o.Build = r.source("edited.cu", fmt.Sprintf(stepSource, 5)) })
	if !mentions(edited.tasks[0].Warnings, "Its build is stale") {
		r.t.Errorf("an edited source gave %q", edited.tasks[0].Warnings)
	}
	r.t.Setenv("STANDIN_MODULE", r.cubin("step.cu", "sm_80"))
	if older := r.record(func(*Options) {}); !mentions(older.tasks[0].Warnings, "it ran sm_80 machine code") {
		r.t.Errorf("another architecture's code gave %q", older.tasks[0].Warnings)
	}
}

// Only the units whose objects name a kernel are compiled, so the broken ones do no harm.
func testCompileCommands(r *rig) {
	entry := `{"directory": ".", "file": "%s.cu", "command": "nvcc -c %[1]s.cu -o %[1]s.o %s"}`
	r.source("broken.cu", "not C++")
	r.source("idle.cu", `extern "C" __global__ void idle(void*) {}`)
	for name, text := range map[string]string{"broken.o": "other", "gone.o": "other", "step.o": "step", "idle.o": "idle"} {
		testenv.Write(r.t, r.dir, name, text)
	}
	entries := []string{fmt.Sprintf(entry, "broken", ""), fmt.Sprintf(entry, "gone", ""), fmt.Sprintf(entry, "step", "-arch=sm_90"), fmt.Sprintf(entry, "idle", "-dlto")}
	testenv.Write(r.t, r.dir, "compile_commands.json", "["+strings.Join(entries, ",")+"]")
	recorded := r.record(func(o *Options) { o.Build = buildOf(r.t, units.Options{CompileCommands: r.dir}) })
	if len(recorded.tasks) != 1 || !slices.Contains(recorded.tasks[0].Spec.Flags, "-arch=sm_90") || !strings.Contains(recorded.skipped[0].NotTimed, "-dlto") {
		r.t.Errorf("got %+v and %+v", recorded.tasks, recorded.skipped[0])
	}
}

func testRefusals(r *rig) {
	full := r.record(func(o *Options) { o.LimitBytes = 1 << 20 }).tasks[0]
	if !strings.Contains(full.NotTimed, "raise --capture-limit") || full.Workloads[0].Launch.Block.Count() != 256 {
		r.t.Errorf("got %+v, want a compile-only task that says why", full)
	}
	full.Bounds = tuner.Bounds{MaxThreads: []int{256}, MinBlocks: []int{0}}
	studies := withRunner(r.t, func(tuning *runner.Runner) ([]results.Study, error) {
		return tuning.Tune(r.t.Context(), []runner.Item{{Task: full, Archs: []gpu.Arch{full.Spec.Arch}}})
	})
	if s := studies[0]; s.NotTimed != full.NotTimed || s.Baseline().Resources == nil {
		r.t.Errorf("got %+v, want the compile-only report", s)
	}
	idle := r.source("idle.cu", `extern "C" __global__ void idle(void*) {}`)
	if task := r.record(func(o *Options) { o.Build = idle }).tasks[0]; !mentions(task.Warnings, "occupancy") {
		r.t.Errorf("an occupancy query gave %q", task.Warnings)
	}
	erratic := r.record(func(o *Options) { o.Build, o.Program.Args = idle, []string{r.Program.Args[0], "erratic"} })
	if task := erratic.tasks[0]; task.NotTimed != "" || task.Workloads[0].Capture == "" {
		r.t.Errorf("a program that never repeats a launch gave %+v", task)
	}
}

func testDryRun(r *rig) {
	r.settings.CompileOnly = true
	defer func() { r.settings.CompileOnly = false }()
	onlyStep := func(o *Options) { o.Kernels = []string{"step"} }
	rec := r.record(onlyStep)
	if task := rec.tasks[0]; task.Workloads[0].Capture != "" || strings.Contains(r.said.String(), "capture") {
		r.t.Errorf("a run that only compiles captured a launch: %q", &r.said)
	}
	var out strings.Builder
	opened, o := r.open(onlyStep)
	if err := Preview(r.t.Context(), opened, o, &out); err != nil || opened.Pool.CPU() != 0 {
		r.t.Fatalf("got %v, after compiling for %s", err, opened.Pool.CPU())
	}
	for _, want := range []string{"90.0%         6  step", "in " + r.Build.Entries[0].Source, "Left out: 1 other kernel", "1 unit would be compiled for sm_90"} {
		if !strings.Contains(out.String(), want) {
			r.t.Errorf("want %q in\n%s", want, &out)
		}
	}
}

func testOtherGPU(r *rig) {
	on := func(settings string) func(*Options) {
		return func(o *Options) { o.Program.Args = []string{"sh", "-c", settings + ` "$0" work`, r.Program.Args[0]} }
	}
	if _, err := r.try(on("STANDIN_UUID=1 STANDIN_NAME=Older")); !fault.IsInput(err) || !strings.Contains(err.Error(), "ran on a Older (GPU-01010101-0101-0101-0101-010101010101)") {
		r.t.Errorf("another model gave %v", err)
	}
	if gaps := r.record(on("STANDIN_UUID=1")).tasks[0].Application.Program.Gaps; !mentions(gaps, "--devices") {
		r.t.Errorf("another card gave %q", gaps)
	}
	r.settings.Devices = []int{0}
	defer func() { r.settings.Devices = nil }()
	if gaps := r.record(on(`test "$CUDA_VISIBLE_DEVICES" = 0 &&`)).tasks[0].Application.Program.Gaps; len(gaps) > 0 {
		r.t.Errorf("the chosen card gave %q", gaps)
	}
}

func testBadInput(r *rig) {
	r.Folder = r.t.TempDir()
	defer func() { r.Folder = "" }()
	for want, edit := range map[string]func(*Options){
		"choose among:\n   90.0%        6 x  step": func(o *Options) { o.Kernels = []string{"stop"} },
		"hold none of the kernels":                 func(o *Options) { o.Kernels = []string{"idle"} },
		"does not compile":                         func(o *Options) { o.Build = r.source("broken.cu", "not C++") },
		"no input file":                            func(o *Options) { o.Program.Args = []string{r.Program.Args[0], "fail"} },
	} {
		if _, err := r.try(edit); !fault.IsInput(err) || !strings.Contains(err.Error(), want) {
			r.t.Errorf("got %v, want %q", err, want)
		}
	}
	if left, _ := os.ReadDir(r.Folder); len(left) > 0 {
		r.t.Errorf("failed runs left %v", left)
	}
}
