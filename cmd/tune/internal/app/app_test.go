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
	"lbtune/cmd/tune/internal/runner"
	"lbtune/cmd/tune/internal/units"
	"lbtune/compile"
	"lbtune/gpu"
	"lbtune/internal/capture"
	"lbtune/internal/fault"
	"lbtune/internal/testenv"
	"lbtune/measure"
	"lbtune/results"
	"lbtune/tuner"
)

// stepSource declares what the stand-in program spends 90% of its time in. The rest goes to the kernel idle.
const stepSource = `__device__ unsigned counter;
extern "C" __global__ void step(unsigned* p) { *p = counter * %d; }`

// rig is the stand-in program, the source of its kernels, and a way to record it.
type rig struct {
	t    *testing.T
	dir  string
	pool *compile.Pool
	Options
	said []string
}

func newRig(t *testing.T) *rig {
	r := &rig{t: t, dir: t.TempDir()}
	r.Options = Options{Program: inject.Program{Args: []string{injecttest.StandIn(t), "work"}}, Coverage: 0.99, Launches: 3, LimitBytes: 1 << 30}
	r.notify = func(sentence string) { r.said = append(r.said, sentence) }
	r.withGPUs = func(_ context.Context, f func() error) error { return f() }
	var err error
	if r.pool, err = compile.NewPool(compile.Options{}); err != nil {
		t.Fatal(err)
	}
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

// try records with the rig's options, as changed by edit.
func (r *rig) try(edit func(*Options)) (*recording, error) {
	o := r.Options
	o.fresh, r.said = true, nil
	edit(&o)
	arch, _ := gpu.Lookup("sm_90")
	rec, err := newRecorder(r.t.Context(), o, measure.Device{Arch: arch.Name(), MemoryBytes: 1 << 30}, "")
	if err != nil {
		return nil, err
	}
	locator := newLocator(r.t.Context(), r.pool, sourcesOf(o.Build), arch, filepath.Join(r.t.TempDir(), "tune.db"))
	defer locator.close()
	if err := rec.record(r.t.Context(), locator, func() {}); err != nil {
		return nil, err
	}
	items, skipped := rec.items(nil, time.Time{})
	return &recording{rec, items, skipped}, nil
}

type recording struct {
	*recorder
	items   []runner.Item
	skipped []*results.Study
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
		"refusals": testRefusals, "bad input": testBadInput, "dry run": testDryRun,
	} {
		t.Run(name, func(t *testing.T) {
			shared.t = t
			test(shared)
		})
	}
}

func testTasks(r *rig) {
	recorded := r.record(func(*Options) {})
	if len(recorded.items) != 1 || len(recorded.skipped) != 1 || recorded.skipped[0].Kernel != "idle" {
		r.t.Fatalf("got %+v, want a task for step and a row for idle", recorded)
	}
	task := recorded.items[0].Task
	if len(task.Workloads) != 2 || task.Launches[0].Block.Count() != 256 || task.Application.Launches != 6 || math.Abs(task.Application.Share-0.9) > 1e-9 {
		r.t.Fatalf("got %+v", task)
	}
	if len(task.Warnings) != 3 || !mentions(task.Warnings, "--runs 0") || !mentions(task.Warnings, "managed memory") {
		r.t.Errorf("got warnings %q", task.Warnings)
	}
}

// Of five launches the fourth is timed, unless only the first has an output. The global tells which it is.
func testChoiceOfLaunch(r *rig) {
	for mode, want := range map[string]byte{"work": 3, "repeats": 0} {
		task := r.record(func(o *Options) { o.Program.Args = []string{r.Program.Args[0], mode} }).items[0].Task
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
	resume := func(o *Options) { o.fresh = false }
	if again := r.record(resume); again.items[0].Task.Digest != first.items[0].Task.Digest || len(again.items[0].Task.Workloads) != 2 || mentions(r.said, "Running") {
		r.t.Errorf("an unfinished recording was not taken up: %q", r.said)
	}
	if err := first.folder.markFinished(); err != nil {
		r.t.Fatal(err)
	}
	if anew := r.record(resume); anew.items[0].Task.Digest == first.items[0].Task.Digest {
		r.t.Errorf("a finished recording was taken up: %q", r.said)
	}
}

func testOtherCode(r *rig) {
	edited := r.record(func(o *Options) { o.Build = r.source("edited.cu", fmt.Sprintf(stepSource, 5)) })
	if !mentions(edited.items[0].Task.Warnings, "Its build is stale") {
		r.t.Errorf("an edited source gave %q", edited.items[0].Task.Warnings)
	}
	r.t.Setenv("STANDIN_MODULE", r.cubin("step.cu", "sm_80"))
	if older := r.record(func(*Options) {}); !mentions(older.items[0].Task.Warnings, "it ran sm_80 machine code") {
		r.t.Errorf("another architecture's code gave %q", older.items[0].Task.Warnings)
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
	if len(recorded.items) != 1 || !slices.Contains(recorded.items[0].Task.Spec.Flags, "-arch=sm_90") || !strings.Contains(recorded.skipped[0].NotTimed, "-dlto") {
		r.t.Errorf("got %+v and %+v", recorded.items, recorded.skipped[0])
	}
}

func testRefusals(r *rig) {
	full := r.record(func(o *Options) { o.LimitBytes = 1 << 20 }).items[0].Task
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
	if task := r.record(func(o *Options) { o.Build = idle }).items[0].Task; !mentions(task.Warnings, "occupancy") {
		r.t.Errorf("an occupancy query gave %q", task.Warnings)
	}
	erratic := r.record(func(o *Options) { o.Build, o.Program.Args = idle, []string{r.Program.Args[0], "erratic"} })
	if task := erratic.items[0].Task; task.NotTimed != "" || task.Workloads[0].Capture == "" {
		r.t.Errorf("a program that never repeats a launch gave %+v", task)
	}
}

func testDryRun(r *rig) {
	rec := r.record(func(o *Options) { o.compileOnly, o.Kernels = true, []string{"step"} })
	if task := rec.items[0].Task; task.Workloads[0].Capture != "" || mentions(r.said, "capture") {
		r.t.Errorf("a run that only compiles captured a launch: %q", r.said)
	}
	var out strings.Builder
	sources := sourcesOf(r.Build)
	if err := rec.preview(&locator{sources: sources, held: map[string][]*source{}}, &out); err != nil { // this locator cannot compile
		r.t.Fatal(err)
	}
	for _, want := range []string{"90.0%         6  step", "in " + sources[0].spec.Source, "Left out: 1 other kernel", "1 unit would be compiled for sm_90"} {
		if !strings.Contains(out.String(), want) {
			r.t.Errorf("want %q in\n%s", want, &out)
		}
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

func TestTextureInstructionsAreFound(t *testing.T) {
	testenv.Tool(t, "nvcc")
	r := &rig{t: t, dir: t.TempDir()}
	r.source("k.cu", `extern "C" __global__ void plain(float* TEX) { *TEX = 1; }
extern "C" __global__ void fetches(cudaTextureObject_t t, float* p) { *p = tex1Dfetch<float>(t, 0); }
extern "C" __global__ void stores(cudaSurfaceObject_t s) { surf2Dwrite(1.f, s, 0, 0); }`)
	path := r.cubin("k.cu", "sm_90")
	for name, want := range map[string]bool{"plain": false, "fetches": true, "stores": true} {
		if got, err := usesTextures(t.Context(), readModules([]string{path}).with(name)[0], ""); got != want || err != nil {
			t.Errorf("%s: got %v, %v", name, got, err)
		}
	}
}
