package main

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"lbtune/gpu"
	"lbtune/internal/testenv"
	"lbtune/results"
	"lbtune/results/store"
)

// dotBody takes 32 registers as written, 48 under (128,1) and (1024,1) alike, and 40 under (128,12).
const dotBody = `(float* y, const float* A, int n) { float s = 0; for (int r = 0; r < n; r++) s += A[(long)r * n + threadIdx.x] * A[r]; y[threadIdx.x] = s; }` + "\n"

func dots(names ...string) (text string) {
	for _, name := range names {
		text += "__global__ void " + name + dotBody
	}
	return text
}

// fromProgram makes a study one of `tune app`, whose blocks are what a run happened to launch.
func fromProgram(s *results.Study) { s.Application = &results.Application{Command: []string{"./main"}} }

// withBlock gives a study a launch of that many threads, and a key of its own.
func withBlock(threads int) func(*results.Study) {
	return func(s *results.Study) {
		s.Key, s.Workloads[0].Launch.Block = fmt.Sprint(s.Key, threads), gpu.Dim{threads, 1, 1}
	}
}

func (w workbench) wantBounds(source, arch string, want bounds, flags ...string) {
	w.t.Helper()
	m := w.compiled(source, arch, flags...)
	for name, bound := range want {
		if got := m.Match(name)[0].Bound.String(); got != bound {
			w.t.Errorf("%s on %s has %s, want %s", name, arch, got, bound)
		}
	}
}

func (w workbench) listBuild(commands ...string) {
	var entries []string
	for _, command := range commands {
		entries = append(entries, fmt.Sprintf(`{"directory": %q, "file": %q, "command": %q}`, w.dir, command[strings.LastIndex(command, " ")+1:], command))
	}
	testenv.Write(w.t, w.dir, "compile_commands.json", "["+strings.Join(entries, ",")+"]")
}

func TestTheLargestBlockIsLoweredOnlyWhereEveryLaunchIsKnown(t *testing.T) {
	w := newWorkbench(t, "nvcc")
	source := testenv.Write(t, w.dir, "k.cu", dots("constant", "twin", "input", "larger", "addressed", "unlaunched", "option", "skipped", "elsewhere")+`
#ifndef THREADS
#define THREADS 96
#endif
const void* table[] = {(const void*)addressed};
void go(float* p, int n) {
  dim3 block; block.x = 16; block.y = 8;
  constant<<<1, block>>>(p, p, n);
  twin<<<1, n>>>(p, p, n);
  input<<<1, n>>>(p, p, n);
  if (n < 9) larger<<<1, 128>>>(p, p, n); else larger<<<1, 512>>>(p, p, n);
  addressed<<<1, 128>>>(p, p, n);
  option<<<1, THREADS>>>(p, p, n);
  skipped<<<1, 128>>>(p, p, n);
#ifdef BIG
  skipped<<<1, 512>>>(p, p, n);
#endif
  elsewhere<<<1, 128>>>(p, p, n);
}`)
	testenv.Write(t, w.dir, "other.cu", "__global__ void elsewhere(float*, const float*, int);\nvoid more(float* p) { elsewhere<<<1, 256>>>(p, p, 1); }\n")
	w.listBuild("nvcc -arch=sm_90 -c k.cu", "nvcc -arch=sm_90 -c other.cu")
	winners := bounds{"twin": "128,1"}
	for _, name := range []string{"constant", "input", "larger", "addressed", "unlaunched", "option", "skipped", "elsewhere"} {
		winners[name] = "128,12"
	}
	w.win(source, "sm_90", winners, fromProgram)

	header, warnings := w.tune(0, "export")
	if strings.Count(header, "__launch_bounds__(128, 12)") != 1 || !strings.Contains(header, "__launch_bounds__(1024, 1)") || strings.Count(warnings, "is not written") != 5 {
		t.Errorf("the header does not keep to the same rules:\n%s\n%s", header, warnings)
	}
	_, said := w.tune(1, "apply", "--write")
	wantAll(t, said, "the block of the launch at k.cu:19 is not known until the program runs. If no input or build launches a larger block, add --max-block 128",
		"k.cu takes the kernel's address", "no known unit launches the kernel", "a build option may change its block, at k.cu:12",
		"this build skips its use at k.cu:25", "5 winners were left out")
	w.wantBounds(source, "sm_90", bounds{"constant": "(128,12)", "twin": "(1024,1)", "larger": "(512,3)", "elsewhere": "(256,6)", "input": "none", "option": "none", "skipped": "none"})

	w.tune(0, "apply", "--write", "--max-block", "128")
	w.wantBounds(source, "sm_90", bounds{"input": "(128,12)", "addressed": "(128,12)", "unlaunched": "(128,12)", "larger": "(512,3)", "elsewhere": "(256,6)"})
	_, said = w.tune(1, "apply", "--kernel", "larger", "--bound", "128,12")
	wantAll(t, said, "does not get (128,12)", "launches the kernel with 512")
}

func TestEveryStudyOfAKernelCounts(t *testing.T) {
	w := newWorkbench(t, "nvcc")
	testenv.Write(t, w.dir, "shared.cuh", "static "+dots("shared"))
	first := testenv.Write(t, w.dir, "a.cu", "#include \"shared.cuh\"\n"+dots("twice", "slower")+"void a(float* p, int n) { shared<<<1, n>>>(p, p, n); }\n")
	second := testenv.Write(t, w.dir, "b.cu", "#include \"shared.cuh\"\nvoid b(float* p, int n) { shared<<<1, n>>>(p, p, n); }\n")
	inHeader := func(s *results.Study) { s.Defined.File = filepath.Join(w.dir, "shared.cuh") }
	w.win(first, "sm_90", bounds{"twice": "keep"}, withBlock(512))
	w.win(second, "sm_90", bounds{"shared": "keep"}, withBlock(256), inHeader)
	w.win(first, "sm_90", bounds{"slower": "128,12"}, withBlock(64), func(s *results.Study) { s.Device.Name = "Other GPU" })
	w.retime(3, 1, 2)
	w.win(first, "sm_90", bounds{"twice": "128,12", "shared": "128,12", "slower": "128,12"}, withBlock(128))
	patch, said := w.tune(1, "apply")
	wantAll(t, said, "0.50x the source's speed on the Other GPU")
	if wantAll(t, patch, "(512, 3)", "(256, 6)"); strings.Contains(patch, "(128, 12)") { // the same code, for the blocks of the other studies
		t.Error(patch)
	}
	w.tune(0, "apply", "--kernel", "slower", "--bound", "128,12")

	testenv.Write(t, w.dir, "a.cu", strings.Replace(testenv.Read(t, first), "void twice", "void __launch_bounds__(128) twice", 1))
	out, _ := w.tune(1, "check", first, "--arch", "sm_90")
	wantAll(t, out, "launch-error", "it was launched so in study 1")
}

func TestSourcesThatNoBuildListsCountToo(t *testing.T) {
	w := newWorkbench(t, "nvcc")
	testenv.Write(t, w.dir, "relax.cuh", "static "+dots("relaxed")+"inline void relax(float* p, int threads = 128) { relaxed<<<1, threads>>>(p, p, 1); }\n")
	source := testenv.Write(t, w.dir, "a.cu", "#include \"relax.cuh\"\n"+dots("exported")+"void a(float* p) { relax(p); exported<<<1, 128>>>(p, p, 1); }\n")
	testenv.Write(t, w.dir, "b.cu", "#include \"relax.cuh\"\nvoid b(float* p) { relax(p, 512); }\n")
	testenv.Write(t, w.dir, "c.cu", "extern __global__ void exported(float*, const float*, int);\nvoid c(float* p) { exported<<<1, 256>>>(p, p, 1); }\n")
	w.win(source, "sm_90", bounds{"relaxed": "128,12", "exported": "128,12"}, fromProgram)
	w.tune(0, "apply", "--write")
	w.wantBounds(source, "sm_90", bounds{"relaxed": "(512,3)", "exported": "(256,6)"})
}

// retime gives a study's candidates those times.
func (w workbench) retime(id int64, ms ...float64) {
	db, err := store.Open(w.t.Context(), w.db)
	w.must(err)
	defer db.Close()
	studies, err := db.Studies(w.t.Context(), store.Filter{IDs: []int64{id}})
	w.must(err)
	for i := range ms {
		c := &studies[0].Candidates[i]
		c.TimeMS, c.LowMS, c.HighMS = ms[i], ms[i], ms[i]
		w.must(db.SaveCandidates(w.t.Context(), id, c))
	}
}

func TestCheckSeesALaunchThatFails(t *testing.T) {
	for arch, first := range map[string]string{"sm_90": "", "gfx942": "#include <hip/hip_runtime.h>"} {
		w := newWorkbench(t, "nvcc", "hipcc")
		source := testenv.Write(t, w.dir, "k.cu", first+`
template <int N> __global__ void __launch_bounds__(N) fill(float* p) { p[threadIdx.x] = N; }
void go(float* p, int n) { int threads = 512; fill<256><<<n, threads>>>(p); fill<512><<<n, threads>>>(p); fill<64><<<1, n>>>(p); }`)
		out := w.withoutDB(1, "check", source, "--arch", arch)
		if wantAll(t, out, "fill<256>", "k.cu:3 launches it so"); strings.Count(out, "launch-error") != 1 {
			t.Errorf("%s:\n%s", arch, out)
		}
	}
}

func TestAPatchTestsForATargetThatTheBuildHas(t *testing.T) {
	for flags, want := range map[string]string{"": "750", "-arch=all-major": "800"} {
		w := newWorkbench(t, "nvcc")
		source := testenv.Write(t, w.dir, "k.cu", dots("dot"))
		w.listBuild("nvcc " + flags + " -c k.cu")
		w.tune(0, "run", source, "--compile-commands", w.dir, "--arch", "sm_89", "--block", "128", "--max-threads", "128", "--min-blocks", "1")
		patch, _ := w.tune(0, "apply", "--bound", "128,1")
		wantAll(t, patch, "__CUDA_ARCH__ == "+want)
	}
	w := newWorkbench(t, "nvcc")
	w.win(testenv.Write(t, w.dir, "k.cu", dots("dot")), "sm_90", bounds{"dot": "128,1"})
	_, said := w.tune(0, "apply")
	wantAll(t, said, "take effect in a build with -arch=sm_90")
	w.listBuild("nvcc -c k.cu")
	_, said = w.tune(0, "apply")
	wantAll(t, said, "warning: k.cu: the build never compiles it for sm_90, so the patch has no effect until the build has -arch=sm_90")
}

func TestAPatchIsProvedOnEveryUnitAndTarget(t *testing.T) {
	w := newWorkbench(t, "nvcc")
	testenv.Write(t, w.dir, "shared.cuh", "static "+dots("shared"))
	source := testenv.Write(t, w.dir, "a.cu", "#include \"shared.cuh\"\n"+dots("own"))
	testenv.Write(t, w.dir, "b.cu", "#include \"shared.cuh\"\nvoid b(float* p) { shared<<<1, 32>>>(p, p, 1); }\n")
	// Twelve blocks of 128 threads do not fit on sm_75, and that unit allows no warning.
	w.listBuild("nvcc -arch=sm_90 -c a.cu", "nvcc -gencode arch=compute_75,code=sm_75 -gencode arch=compute_90,code=sm_90 -Werror all-warnings -c b.cu")
	w.win(source, "sm_90", bounds{"shared": "128,12", "own": "128,12"})
	patch, said := w.tune(1, "apply", "--style", "plain")
	if wantAll(t, said, "b.cu would not compile for sm_75 with the edit"); strings.Contains(patch, "shared.cuh\n+++") || !strings.Contains(patch, "12)\n __global__ void own") {
		t.Error(patch)
	}
	testenv.Write(t, w.dir, "b.cu", "#include \"shared.cuh\"\n#include <not_installed.h>\n")
	_, said = w.tune(0, "apply")
	wantAll(t, said, "b.cu does not compile here for sm_75 even as it is")
}
