package main

import (
	"cmp"
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"lbtune/cmd/tune/internal/tuning/execute"
	"lbtune/cmd/tune/internal/winners"
	"lbtune/internal/testenv"
	"lbtune/measure"
	"lbtune/results"
	"lbtune/results/store"
)

// installed gives the real command, since `tune exec` turns into its program.
func installed(t testing.TB) string {
	if _, err := exec.LookPath("go"); err != nil { // the tests were built elsewhere, and tune with them
		return testenv.Tool(t, "tune")
	}
	return testenv.Program(t)
}

// alone keeps tuners off the GPU while f times something.
func alone(t testing.TB, f func()) {
	session, err := measure.Open(t.Context(), measure.Options{})
	if err == nil {
		defer session.Close()
		err = session.Load(t.Context(), nil)
	}
	if err != nil {
		t.Fatal(err)
	}
	f()
}

// printed runs a command, and gives the times and checksums that it prints of itself.
func printed(t testing.TB, command ...string) map[string]timedLine {
	t.Helper()
	var said strings.Builder
	cmd := exec.Command(command[0], command[1:]...)
	cmd.Stderr = &said
	began := time.Now()
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s%s", cmd, err, out, &said)
	}
	lines := map[string]timedLine{}
	for text := range strings.Lines(string(out)) {
		var name string
		var line timedLine
		if _, err := fmt.Sscanf(text, "%s %f ms, checksum %s", &name, &line.ms, &line.checksum); err == nil {
			lines[name] = line
		}
	}
	if _, isTest := t.(*testing.T); isTest {
		t.Logf("%s (%.2f s)\n%s%s", cmd, time.Since(began).Seconds(), &said, out)
	}
	return lines
}

// generated tunes a program that compiles its own kernels, and wants each rebuilt as it ran and given a verdict.
func (w workbench) generated(program ...string) []results.Study {
	w.t.Helper()
	return w.generatedWith(nil, program...)
}

func (w workbench) generatedWith(flags []string, program ...string) []results.Study {
	w.t.Helper()
	began := time.Now()
	out, progress := w.tune(0, "app", slices.Concat(flags, []string{"--"}, program)...)
	w.t.Logf("tune app (%.1f s)\n%s%s", time.Since(began).Seconds(), progress, out)
	studies, err := winners.Stored(w.t.Context(), w.db, store.Filter{})
	w.must(err)
	studies = slices.DeleteFunc(studies, func(s results.Study) bool { return s.Build.Source == "" })
	if len(studies) == 0 {
		w.t.Fatal("no kernel had a source")
	}
	for _, s := range studies {
		if s.Verdict == nil || s.Verdict.Kind == results.Failed || s.Verdict.Kind == results.Shortlist || strings.Contains(strings.Join(s.Warnings, ""), "rebuilt baseline") {
			w.t.Errorf("%s has the verdict %+v, and the warnings %q", s.Kernel, s.Verdict, s.Warnings)
		}
	}
	return studies
}

const findModules = `import importlib.metadata as m, importlib.util as u, sys
names = tuple(sys.argv[1].split())
print(*(f"{d.name} {d.version}" for d in m.distributions() if str(d.name).startswith(names)), sep=", ")
sys.exit(not all(map(u.find_spec, names)))`

// inPython works in a copy of the programs, with empty caches of its own.
func inPython(t *testing.T, modules string) (w workbench, caches string) {
	w, caches = inPrograms(t), t.TempDir()
	versions, err := exec.Command("python3", "-c", findModules, modules).Output()
	if err != nil {
		testenv.Missing(t, "Python with "+modules)
	}
	t.Logf("%s", versions)
	for _, variable := range []string{"CUPY_CACHE_DIR", "NUMBA_CACHE_DIR", "TRITON_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR"} {
		t.Setenv(variable, caches)
	}
	return w, caches
}

var advised = regexp.MustCompile("To (?:use|come near) it, .*?`((?:__launch_bounds__|launch_bounds=|maxnreg=|HL_)[^`]*)`")

// wantGainEveryWay wants the study's gain from the line that its verdict gives, and from `tune exec` on the unedited program.
func (w workbench) wantGainEveryWay(s results.Study, name string, program []string, written func(line string) []string) {
	wantGainInProgram(w.t, &s)
	line := advised.FindStringSubmatch(s.Verdict.Advice)
	if line == nil {
		w.t.Fatalf("the verdict gives no line: %s", s.Verdict.Reason)
	}
	swapping := []string{installed(w.t), "exec", "--db", w.db, "--"}
	printed(w.t, append(swapping, "true")...) // builds the image
	alone(w.t, func() {
		before := printed(w.t, program...)[name]
		for how, command := range map[string][]string{line[1]: written(line[1]), "tune exec": slices.Concat(swapping, program)} {
			after, reported := printed(w.t, command...)[name], s.Verdict.Speedup
			if how == "tune exec" {
				reported = execute.Winner(&s).Speedup
			}
			w.t.Logf("%s: reported %.3fx, and %s gives %.3fx", name, reported, how, before.ms/after.ms)
			if math.Abs(before.ms/after.ms/reported-1) > 0.1 || before.checksum != after.checksum {
				w.t.Errorf("the program went from %v to %v", before, after)
			}
		}
	})
	out, _ := w.tune(0, "explain", "--study", fmt.Sprint(s.ID))
	wantAll(w.t, out, s.Kernel+" on sm_", "Hottest loop")
}

// edited gives the command for a copy of a script with the line in the place of %s in with.
func (w workbench) edited(script, old, with string) func(string) []string {
	return func(line string) []string {
		return []string{"python3", testenv.Write(w.t, w.dir, "edited.py", strings.Replace(testenv.Read(w.t, script), old, fmt.Sprintf(with, line), 1))}
	}
}

func listing(t *testing.T, dir string) (files []string) {
	_ = filepath.Walk(dir, func(path string, info os.FileInfo, err error) error {
		if err != nil {
			t.Fatal(err)
		}
		files = append(files, fmt.Sprint(path, info.ModTime()))
		return nil
	})
	return files
}

func testWithCaches(t *testing.T, module, old, with string, cached *strings.Replacer) {
	for _, state := range []string{"cold", "warm"} {
		t.Run(state, func(t *testing.T) {
			w, caches := inPython(t, module)
			script := "with_" + module + ".py"
			var own timedLine
			if state == "warm" {
				testenv.Write(t, w.dir, script, cached.Replace(testenv.Read(t, script)))
				alone(t, func() { own = printed(t, "python3", script)["project"] })
			}
			before := listing(t, caches)
			s := w.generated("python3", script)[0]
			if after := listing(t, caches); !slices.Equal(before, after) || (len(before) > 1) != (state == "warm") || s.Kernel != "project" {
				t.Errorf("the kernel is %s, and the caches went from %q to %q", s.Kernel, before, after)
			}
			if wantGainInProgram(t, &s); state == "cold" {
				w.wantGainEveryWay(s, "project", []string{"python3", script}, w.edited(script, old, with))
				return
			}
			swapping := []string{installed(t), "exec", "--db", w.db, "python3", script}
			alone(t, func() {
				if now := printed(t, swapping...)["project"]; own.ms < 1.3*now.ms || own.checksum != now.checksum {
					t.Errorf("with the code in its own cache, tune exec took the program from %v to %v", own, now)
				}
			})
		})
	}
}

// testSpelling wants a limit that is written in a script's kernel to hold, by the framework's own account.
func testSpelling(t *testing.T, module, old, with, holds string) {
	t.Run(with, func(t *testing.T) {
		w, _ := inPython(t, module)
		script := strings.Replace(testenv.Read(t, "with_"+module+".py"), old, with, 1)
		alone(t, func() { printed(t, "python3", testenv.Write(t, w.dir, "edited.py", script+"assert "+holds+"\n")) })
	})
}

func TestGPUCuPy(t *testing.T) {
	testWithCaches(t, "cupy", "__global__", "__global__ %s", strings.NewReplacer())
	testSpelling(t, "cupy", "__global__", "__global__ __maxnreg__(24)", "project.num_regs <= 24, project.num_regs")
}

func TestGPUNumba(t *testing.T) {
	testWithCaches(t, "numba", "@cuda.jit", "@cuda.jit(%s)", strings.NewReplacer("@cuda.jit", "@cuda.jit(cache=True)"))
	testSpelling(t, "numba", "@cuda.jit", "@cuda.jit(max_registers=24)", "max(project.get_regs_per_thread().values()) <= 24, project.get_regs_per_thread()")
	testSpelling(t, "numba", "@cuda.jit", "@cuda.jit(launch_bounds=128)", "max(project.get_max_threads_per_block().values()) == 128")
}

// Halide's cache is the driver's, which the first run fills.
func TestGPUHalide(t *testing.T) {
	w := inPrograms(t)
	t.Setenv("CUDA_CACHE_PATH", t.TempDir())
	program := cmp.Or(os.Getenv("LBTUNE_TEST_HALIDE_PROGRAM"), "./halide")
	if _, err := os.Stat(program); err != nil && exec.Command("make", "halide").Run() != nil {
		testenv.Missing(t, "Halide 14")
	}
	w.wantGainEveryWay(w.generated(program)[0], "product", []string{program}, func(line string) []string { return []string{"env", line, program} })
	w.db = filepath.Join(w.dir, "warm.db")
	wantGainInProgram(t, &w.generated(program)[0])
}

func TestGPUCuPyRawModuleWithTemplatesOptionsAndAConstant(t *testing.T) {
	w, _ := inPython(t, "cupy")
	studies := w.generated("python3", "with_rawmodule.py")
	swapping := []string{installed(t), "exec", "--db", w.db, "--"}
	printed(t, append(swapping, "true")...)
	alone(t, func() {
		before, after := printed(t, "python3", "with_rawmodule.py"), printed(t, append(swapping, "python3", "with_rawmodule.py")...)
		for _, s := range studies {
			wantGainInProgram(t, &s)
			if was, now := before[s.Kernel], after[s.Kernel]; len(studies) != 2 || was.ms < 1.2*now.ms || was.checksum != now.checksum {
				t.Errorf("%s, one of %d, went from %v to %v", s.Kernel, len(studies), was, now)
			}
		}
	})
}

func TestGPUTritonVariantsKeepTheirBlocks(t *testing.T) {
	w, _ := inPython(t, "torch triton")
	studies, written := w.generated("python3", "with_triton.py"), false
	for _, s := range studies {
		block := s.Workloads[0].Launch.Block.Count()
		if len(studies) != 2 || s.Kernel != "project" || filepath.Base(s.Defined.File) != "with_triton.py" || s.Winner().Bound.MaxThreads != block {
			t.Fatalf("one of %d studies is %+v", len(studies), s)
		}
		if block == 128 && s.Verdict.Speedup > 1.3 {
			w.wantGainEveryWay(s, "project128", []string{"python3", "with_triton.py"}, w.edited("with_triton.py", "BLOCK=block", "BLOCK=block, %s"))
			written = true
		}
	}
	if !written {
		testSpelling(t, "triton", "BLOCK=block", "BLOCK=block, maxnreg=24", "project[(32,)](A, x, y, n, BLOCK=128, maxnreg=24).n_regs <= 24")
	}
}

// testGenerator wants a verdict for a kernel that nobody wrote, and a program that runs with any winner.
func testGenerator(t *testing.T, modules, script, inName string) {
	w, _ := inPython(t, modules)
	studies := w.generatedWith([]string{"--runs=12"}, "python3", script) // these programs are slow to start
	if !strings.Contains(studies[0].Kernel, inName) {
		t.Errorf("the hottest kernel is %s", studies[0].Kernel)
	}
	if slices.ContainsFunc(studies, func(s results.Study) bool { return s.Verdict != nil && s.Verdict.Kind == results.Improved }) {
		swapping := []string{installed(t), "exec", "--db", w.db, "python3", script}
		alone(t, func() { printed(t, swapping...) })
	}
}

func TestGPUTorchCompile(t *testing.T) { testGenerator(t, "torch triton", "with_torch.py", "triton_") }

func TestGPUJAX(t *testing.T) { testGenerator(t, "jax", "with_jax.py", "fusion") }

func TestGPUAProgramMixesKernelsFromNVCCAndNVRTC(t *testing.T) {
	w := inPrograms(t)
	studies := w.app("mixed", "--coverage=100", "--levers=bounds", "--max-threads=128", "--min-blocks=1")
	swapping := []string{installed(t), "exec", "--db", w.db, "--"}
	printed(t, append(swapping, "true")...)
	alone(t, func() {
		before, after := printed(t, "./mixed"), printed(t, append(swapping, "./mixed")...)
		for _, name := range []string{"built", "loaded", "linked"} {
			wantGainInProgram(t, studies[name])
			if before[name].ms < 1.2*after[name].ms || before[name].checksum != after[name].checksum || strings.Contains(strings.Join(studies[name].Warnings, ""), "rebuilt baseline") {
				t.Errorf("%s went from %v to %v, with the warnings %q", name, before[name], after[name], studies[name].Warnings)
			}
		}
	})
	patch, said := w.tune(1, "apply")
	wantAll(t, patch+said, "+++ b/mixed.cu", "its program compiles it at run time")
}

func TestGPUExecServesALibrarysKernel(t *testing.T) {
	w := inPrograms(t)
	for _, s := range w.app("library") {
		wantGainInProgram(t, s)
		swapping := []string{installed(t), "exec", "--db", w.db, "--"}
		printed(t, append(swapping, "true")...)
		alone(t, func() {
			before, after := printed(t, "./library")["project"], printed(t, append(swapping, "./library")...)["project"]
			if math.Abs(before.ms/after.ms/execute.Winner(s).Speedup-1) > 0.1 || before.checksum != after.checksum {
				t.Errorf("reported %.3fx, and the program went from %v to %v", execute.Winner(s).Speedup, before, after)
			}
		})
	}
}

func TestGPUExecFailsNoLaunch(t *testing.T) {
	w := inPrograms(t)
	s := w.app("launches", "--levers=bounds", "--max-threads=128", "--min-blocks=1")["project"]
	if gains := s.Gains(); len(gains) != 1 || !gains[0].InProgram || s.Written() != nil { // the source has a launch of 1,024 threads
		t.Fatalf("want a gain that only `tune exec` may use; got %+v", s)
	}
	var said strings.Builder
	var want, got []byte
	var err error
	swapping := exec.Command(installed(t), "exec", "--db", w.db, "--", "./launches", "unfit")
	swapping.Stderr = &said
	alone(t, func() {
		want, err = exec.Command("./launches", "unfit").Output()
		w.must(err)
		got, err = swapping.Output()
	})
	if t.Logf("%s%s", &said, got); err != nil || string(got) != string(want) || strings.Count(string(got), "cudaSuccess") != 4 {
		t.Errorf("%v; without tune it printed\n%s", err, want)
	}
	wantAll(t, said.String(), "project runs with", "a launch did not fit")
}

// It takes turns between the program alone, under `tune exec`, and built with the winner written in, which tells the cost of
// the swap from that of the winner's code, and then does the first two for a kernel that gets another block. It reports medians: of the launches, as the program times them; of its whole run;
// and of `tune exec true`.
func BenchmarkGPUExec(b *testing.B) {
	path := benchmarkInPrograms(b)
	testenv.Write(b, ".", "written.cu", strings.Replace(testenv.Read(b, "launches.cu"), "__global__", "__global__ __launch_bounds__(128, 1)", 1))
	printed(b, "make", "written")
	printed(b, path, "app", "--levers=bounds", "--max-threads=128", "--min-blocks=1", "--build=make launches", "--", "./launches")
	printed(b, path, "app", "--db=blocks.db", "--levers=block", "--kernel=independent", "--build=make blocks", "--", "./blocks")
	samples := map[string][]float64{}
	wall := func(unit string, command ...string) map[string]timedLine {
		began := time.Now()
		lines := printed(b, command...)
		samples[unit] = append(samples[unit], time.Since(began).Seconds()*1e3)
		return lines
	}
	round := func() {
		for way, program := range map[string][]string{"alone": {"./launches"}, "exec": {path, "exec", "./launches"}, "written": {"./written"},
			"block-alone": {"./blocks"}, "block-exec": {path, "exec", "--db=blocks.db", "./blocks"}} {
			small := wall(way+"-wall-ms", append(program, "small", "100000")...)["small"]
			samples[way+"-ms"] = append(samples[way+"-ms"], small.ms)
		}
		wall("start-ms", path, "exec", "true")
	}
	wall("first-exec-ms", path, "exec", "true")
	if said, _ := exec.Command(path, "exec", "./launches", "small", "1").CombinedOutput(); !strings.Contains(string(said), "project runs with") {
		b.Fatalf("nothing was swapped:\n%s", said)
	}
	if said, _ := exec.Command(path, "exec", "--db=blocks.db", "./blocks", "small", "1").CombinedOutput(); !strings.Contains(string(said), "in the place of 512") {
		b.Fatalf("no block was changed:\n%s", said)
	}
	alone(b, func() {
		for b.Loop() {
			round()
		}
		const fewestRounds = 15 // two runs of one program differ by more than is looked for
		for len(samples["start-ms"]) < fewestRounds {
			round()
		}
	})
	for unit, values := range samples {
		slices.Sort(values)
		b.Logf("%s: %.1f", unit, values)
		b.ReportMetric(values[len(values)/2], unit)
	}
}
