package app

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"lbtune/cmd/tune/internal/inject"
	"lbtune/cmd/tune/internal/tuning/run"
	"lbtune/cmd/tune/internal/tuning/runner"
	"lbtune/cmd/tune/internal/units"
	"lbtune/compile"
	"lbtune/gpu"
	"lbtune/internal/cachedir"
	"lbtune/internal/capture"
	"lbtune/internal/testenv"
	"lbtune/measure"
	"lbtune/results"
	"lbtune/results/report"
	"lbtune/tuner"
)

func firstDevice(t *testing.T) measure.Device {
	devices, err := measure.Devices(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	return devices[0]
}

// nvidiaArch skips the test on any other GPU.
func nvidiaArch(t *testing.T) string {
	testenv.GPU(t)
	device := firstDevice(t)
	if !strings.HasPrefix(device.Arch, "sm_") {
		t.Skip("needs an NVIDIA GPU")
	}
	return device.Arch
}

func testdata(t *testing.T, name string) string {
	return filepath.Join(testenv.Root(t), "cmd", "tune", "internal", "tuning", "app", "testdata", name)
}

func execute(t *testing.T, tool string, args ...string) {
	t.Helper()
	if out, err := exec.Command(testenv.Tool(t, tool), args...).CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
}

// singleSource builds a program from one file of testdata.
func singleSource(t *testing.T, name string, kernels ...string) Options {
	source, program, flags := testdata(t, name), filepath.Join(t.TempDir(), "program"), []string{"-arch=" + nvidiaArch(t)}
	execute(t, "nvcc", append(flags, source, "-o", program)...)
	return Options{Program: inject.Program{Args: []string{program}}, Build: buildOf(t, units.Options{Flags: flags}, source), Kernels: kernels}
}

func buildOf(t *testing.T, o units.Options, sources ...string) *units.Database {
	t.Helper()
	db, err := o.OfProgram(t.Context(), sources, []string{"program"}, t.Output())
	if err != nil {
		t.Fatal(err)
	}
	return db
}

// withRunner gives the studies of one run, and logs their report.
func withRunner(t *testing.T, tune func(*runner.Runner) ([]results.Study, error)) []results.Study {
	t.Helper()
	r, err := runner.Open(t.Context(), runner.Options{DB: filepath.Join(t.TempDir(), "tune.db"), Progress: t.Output()})
	if err != nil {
		t.Fatal(err)
	}
	defer r.Close()
	studies, err := tune(r)
	if reportErr := report.Write(t.Output(), studies, report.Options{}); err != nil || reportErr != nil {
		t.Fatal(err, reportErr)
	}
	return studies
}

func tune(t *testing.T, o Options) (studies []results.Study, captures string) {
	t.Helper()
	o.Launches, o.LimitBytes, o.Folder = 3, 32<<30, t.TempDir()
	return withRunner(t, func(r *runner.Runner) ([]results.Study, error) { return Tune(t.Context(), r, o) }), o.Folder
}

// expectReplayed wants a timed verdict from the program's own code, with its output checked.
func expectReplayed(t *testing.T, s *results.Study) {
	t.Helper()
	if s.NotTimed != "" || s.Baseline().TimeMS == 0 || mentions(s.Warnings, "rebuilt baseline") {
		t.Errorf("%s was not timed as the program ran it: %s %q", s.Kernel, s.NotTimed, s.Warnings)
	}
	for _, c := range s.Candidates {
		if c.Status != results.OK || c.Output == results.Unchecked && s.Kernel != "atomics" {
			t.Errorf("%s under %s is %s, with %s output: %s", s.Kernel, c.Bound, c.Status, c.Output, c.Detail)
		}
	}
}

func TestGPUEveryKindOfLaunchAndMemory(t *testing.T) {
	refusals := map[string]string{"refused_graph": "CUDA graph", "refused_texture": "texture", "refused_heap": "malloc or new"}
	o := singleSource(t, "kinds.cu", "pitched", "pooled", "on_host", "managed", "globals", "large_shared", "cooperative",
		"needs_limits", "atomics", "refused_graph", "refused_texture", "refused_heap")
	o.Bounds = tuner.Bounds{MaxThreads: []int{128}, MinBlocks: []int{1}}
	studies, captures := tune(t, o)
	if len(studies) != len(o.Kernels) {
		t.Fatalf("got %d studies of %d kernels", len(studies), len(o.Kernels))
	}
	for _, s := range studies {
		if cause, refused := refusals[s.Kernel]; !refused {
			expectReplayed(t, &s)
		} else if !strings.Contains(s.NotTimed, cause) || s.Baseline().Resources == nil {
			t.Errorf("%s was not timed because %q; want %q and a compile-only report", s.Kernel, s.NotTimed, cause)
		}
		if mentions(s.Warnings, "occupancy") != (s.Kernel == "cooperative") {
			t.Errorf("%s has the warnings %q", s.Kernel, s.Warnings)
		}
	}

	// The captures outlive the run, and a job can name one.
	paths, _ := filepath.Glob(filepath.Join(captures, "*", "globals-*"+capture.Extension))
	job := fmt.Sprintf("source: %q\nkernel: globals\nmin_blocks: 1\nworkloads:\n  - {name: kept, capture: %q}\n", o.Build.Entries[0].Source, strings.Join(paths, ""))
	items, err := run.Items(units.Options{}, []string{testenv.Write(t, t.TempDir(), "job.yaml", job)})
	if err != nil {
		t.Fatal(err)
	}
	expectReplayed(t, &withRunner(t, func(r *runner.Runner) ([]results.Study, error) { return r.Tune(t.Context(), items) })[0])
}

func TestGPUCMakeProject(t *testing.T) {
	arch, build := strings.TrimPrefix(nvidiaArch(t), "sm_"), t.TempDir()
	execute(t, "cmake", "-S", testdata(t, "project"), "-B", build, "-DCMAKE_BUILD_TYPE=Release", "-DCMAKE_CUDA_ARCHITECTURES=75-real;"+arch)
	execute(t, "cmake", "--build", build, "--parallel")
	o := Options{Program: inject.Program{Args: []string{filepath.Join(build, "pipeline")}}, Build: buildOf(t, units.Options{CompileCommands: build}), Kernels: []string{"for_each", "walk"}}
	studies, _ := tune(t, o)
	if len(studies) != 3 {
		t.Fatalf("got %d studies, want two lambdas and the walk", len(studies))
	}
	for _, s := range studies {
		expectReplayed(t, &s)
	}

	o.Kernels, o.Bounds = []string{"DeviceScanKernel"}, tuner.Bounds{MaxThreads: []int{128}, MinBlocks: []int{0, 1, 12}}
	studies, _ = tune(t, o)
	expectReplayed(t, &studies[0])
	for _, blocks := range o.Bounds.MinBlocks {
		want := gpu.Bound{MaxThreads: 128, MinResident: blocks}
		if !slices.ContainsFunc(studies[0].Candidates, func(c results.Candidate) bool { return c.Bound == want && c.TimeMS > 0 }) {
			t.Errorf("the scan was not timed under %s", want)
		}
	}
}

func TestGPUADryRunCompilesNothing(t *testing.T) {
	o := singleSource(t, "steady.cu")
	o.Coverage = 0.9
	withRunner(t, func(r *runner.Runner) ([]results.Study, error) {
		var out strings.Builder
		err := Preview(t.Context(), r, o, &out)
		if spent := r.Pool.CPU(); spent != 0 || !strings.Contains(out.String(), "1 unit would be compiled") {
			t.Errorf("compilers ran for %s, and it printed:\n%s", spent, &out)
		}
		return nil, err
	})
}

// Each trial has the program's own code for its finalist, under another name. Three run at a time, which adds to their noise.
func TestGPUAProgramIsNoFasterThanItself(t *testing.T) {
	o := singleSource(t, "steady.cu")
	o.Launches, o.LimitBytes, o.Bounds = 1, 1<<30, tuner.Bounds{MinBlocks: []int{1}}
	withRunner(t, func(r *runner.Runner) ([]results.Study, error) {
		rec, err := record(t.Context(), r, o)
		if err != nil {
			return nil, err
		}
		x, err := startTuning(t.Context(), t.Context(), rec.program, rec.kernels)
		if err != nil {
			return nil, err
		}
		defer x.close()
		if err := x.replay(t.Context(), t.Context()); err != nil {
			return nil, err
		}
		studies := []results.Study{*x.kernels[0].study}
		var trials errgroup.Group
		trials.SetLimit(3)
		return studies, r.WithGPUs(t.Context(), func() error {
			for range 30 {
				trials.Go(func() error { return tryOwnCode(t, *x, studies[0]) })
			}
			return trials.Wait()
		})
	})
}

// noStore keeps nothing of a trial.
type noStore struct{ tuner.Store }

func (noStore) SaveStudy(context.Context, *results.Study) error                          { return nil }
func (noStore) SaveCandidates(context.Context, int64, ...*results.Candidate) error       { return nil }
func (noStore) SaveVerdict(context.Context, *results.Study, ...*results.Candidate) error { return nil }
func (noStore) AddSamples(context.Context, int64, []results.Sample) error                { return nil }

func tryOwnCode(t *testing.T, x tuning, s results.Study) error {
	twin, application := *s.Baseline(), *s.Application
	twin.ID, twin.Baseline, twin.CodeHash = twin.ID+1, false, "twin"
	application.Program, s.Application, s.Warnings = nil, &application, nil
	s.Candidates, s.Verdict = []results.Candidate{*s.Baseline(), twin}, &results.Verdict{Kind: results.Improved, Winner: twin.ID}
	p, k := *x.program, *x.kernels[0]
	p.Program.Dir = t.TempDir()
	x.program, x.kernels, x.tuned = &p, nil, map[*compile.Kernel]*hotKernel{k.rebuilt: &k}
	member := *k.member
	member.Study = &s
	group := tuner.NewGroup(t.Context(), p.runner.Pool, []*tuner.Member{&member}, p.Bounds, nil, nil)
	defer group.Close()
	group.Await(t.Context(), time.Time{})
	err := (&tuner.Tuner{Store: noStore{}}).Try(t.Context(), tuner.Trial{Group: group, Program: &x, Studies: []*results.Study{&s}, Runs: 40})
	if t.Logf("%s: %+v", s.Verdict.Kind, application.InProgram); application.InProgram == nil || s.Verdict.Kind == results.Improved {
		t.Errorf("got %+v and %q", s.Verdict, s.Warnings)
	}
	return err
}

var peakResident = regexp.MustCompile(`Vm(?:HWM|RSS):\s+(\d+) kB`)

// tunerMemory adds up the peak resident memory of this process and its workers, which are this program too. Other tests' processes
// lack the mark in their environment.
func tunerMemory(mark string) (kiB int) {
	self, _ := os.Executable()
	processes, _ := filepath.Glob("/proc/[0-9]*")
	for _, dir := range processes {
		environment, _ := os.ReadFile(dir + "/environ")
		own := filepath.Base(dir) == strconv.Itoa(os.Getpid()) || strings.Contains(string(environment), mark)
		if exe, _ := os.Readlink(dir + "/exe"); exe == self && own {
			status, _ := os.ReadFile(dir + "/status")
			if m := peakResident.FindSubmatch(status); m != nil {
				n, _ := strconv.Atoi(string(m[1]))
				kiB += n
			}
		}
	}
	return kiB
}

func TestGPUTenGiBCapture(t *testing.T) {
	o := singleSource(t, "large.cu", "fold")
	if firstDevice(t).MemoryBytes < 14<<30 {
		t.Skip("needs a GPU with 14 GiB")
	}
	o.Bounds = tuner.Bounds{MaxThreads: []int{256}, MinBlocks: []int{0, 1}}
	mark := t.TempDir()
	t.Setenv("LBTUNE_TEST_MARK", mark)
	done, peak := make(chan struct{}), make(chan int, 1)
	go func() {
		for most := 0; ; most = max(most, tunerMemory(mark)) {
			select {
			case <-done:
				peak <- most
				return
			case <-time.After(50 * time.Millisecond):
			}
		}
	}()
	var studies []results.Study
	var captures string
	func() {
		defer close(done)
		studies, captures = tune(t, o)
	}()
	expectReplayed(t, &studies[0])
	stored, kiB := cachedir.Size(captures), <-peak
	t.Logf("%d MiB captured; the tuner and its worker held at most %d MiB", stored>>20, kiB>>10)
	if stored < 10<<30 || kiB == 0 || kiB > 1<<20 {
		t.Error("want at least 10 GiB captured, in under 1 GiB of memory")
	}
}
