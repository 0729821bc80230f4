package main

import (
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"lbtune/cmd/tune/internal/winners"
	"lbtune/compile"
	"lbtune/gpu"
	"lbtune/internal/cachedir"
	"lbtune/internal/testenv"
	"lbtune/results"
	"lbtune/results/store"
)

// workbench is a database and a cache of one test's own.
type workbench struct {
	t       *testing.T
	dir, db string
}

func newWorkbench(t *testing.T, tools ...string) workbench {
	for _, tool := range tools {
		testenv.Tool(t, tool)
	}
	dir := t.TempDir()
	t.Setenv(cachedir.Variable, filepath.Join(dir, "cache"))
	return workbench{t, dir, filepath.Join(dir, "tune.db")}
}

// tune runs a command on the workbench's database, and fails unless it ends with the given status.
func (w workbench) tune(status int, command string, args ...string) (stdout, stderr string) {
	w.t.Helper()
	var out, errs strings.Builder
	if got := tune(w.t.Context(), append([]string{command, "--db", w.db}, args...), &out, &errs); got != status {
		w.t.Fatalf("tune %s %q: status %d, want %d\n%s%s", command, args, got, status, &out, &errs)
	}
	return out.String(), errs.String()
}

// study runs `tune run` and gives the study that it stored.
func (w workbench) study(args ...string) *results.Study {
	w.t.Helper()
	out, _ := w.tune(0, "run", args...)
	w.t.Log("\n" + out)
	studies, err := winners.Stored(w.t.Context(), w.db, store.Filter{})
	if err != nil {
		w.t.Fatal(err)
	}
	return &studies[len(studies)-1]
}

func wantStatuses(t *testing.T, s *results.Study, want map[string]results.Status) {
	t.Helper()
	for bound, status := range want {
		if !slices.ContainsFunc(s.Candidates, func(c results.Candidate) bool { return c.Bound.String() == bound && c.Status == status }) {
			t.Errorf("no candidate %s is %s", bound, status)
		}
	}
}

func TestHIPSweepsWavesAndGuardsTheSilentCases(t *testing.T) {
	w := newWorkbench(t, "hipcc")
	s := w.study(testenv.Case(t, "gemm.hip"), "--block=16,16", "--shared-bytes=16384", "--arch=gfx942",
		"--max-threads=256,512", "--min-waves=0,1,9", "--min-blocks=3")
	wantStatuses(t, s, map[string]results.Status{
		"(256)": results.OK, "(256,1)": results.OK, "(256,9)": results.Ignored, "(512,1)": results.Ignored,
		"(256,3)": results.Unreachable, "(512,6)": results.Unreachable,
	})
	if !strings.Contains(strings.Join(s.Warnings, "\n"), "at 512 threads, min-blocks 3 became min-waves 6") {
		t.Errorf("the conversion is not shown: %q", s.Warnings)
	}
	if _, refusal := w.tune(2, "run", testenv.Case(t, "gemm.hip"), "--block=256", "--arch=gfx942", "--min-threads=64"); !strings.Contains(refusal, "LLVM IR") {
		t.Errorf("min-threads for C++: %s", refusal)
	}
}

func TestMinThreadsForAMDGPU(t *testing.T) {
	s := newWorkbench(t, "llc-19").study("--example=gemm_gfx942", "--compile-only", "--max-threads=256,512", "--min-waves=0", "--min-threads=256,512")
	wantStatuses(t, s, map[string]results.Status{"(256-256)": results.OK, "(512-256)": results.Ignored, "(512-512)": results.LaunchError})
}

func TestARequiredBlockLeavesMinBlocksToTune(t *testing.T) {
	w := newWorkbench(t, "ptxas")
	source := testenv.Write(t, w.dir, "k.ptx", ".version 8.0\n.target sm_80\n.address_size 64\n.entry k() .reqntid 32, 16 .maxnreg 40 { ret; }\n")
	s := w.study(source, "--block=32,16", "--arch=sm_90")
	wantStatuses(t, s, map[string]results.Status{"(512,1)": results.OK, "(512,4)": results.OK})
	if slices.ContainsFunc(s.Candidates, func(c results.Candidate) bool { return c.Bound.MaxThreads != 512 }) || !strings.Contains(s.Warnings[0], ".maxnreg of 40 stays") {
		t.Errorf("candidates %v, warnings %q", s.Candidates, s.Warnings)
	}
}

func TestAMDGPUGEMMWantsTheBlockSize(t *testing.T) {
	w := newWorkbench(t, "llc-19")
	s := w.study("--example=gemm_gfx942", "--compile-only")
	first := s.Candidate(s.Verdict.Shortlist[0])
	if first.Bound != (gpu.Bound{MaxThreads: 256}) || first.Resources.Spill() != 0 || s.Baseline().Resources.Spill() == 0 {
		t.Errorf("the shortlist starts with %+v", first)
	}
	for args, want := range map[string][2]string{
		"--format=julia":                {"\n@roc maxthreads=256\n", "was not timed"},
		"--format=julia --bound=256,3":  {"\n@roc maxthreads=256\n", "cannot express min-waves 3"},
		"--format=kokkos --bound=256,3": {"\nKokkos::LaunchBounds<256, 3>\n"},
		"--format=llvm --bound=256,3":   {`{ "amdgpu-flat-work-group-size"="1,256" "amdgpu-waves-per-eu"="3" }`},
		"--format=JSON --bound=256,3":   {`"min_blocks": null,` + "\n" + `      "min_waves": 3,`},
	} {
		w.wantExport(0, args, want[0], want[1])
	}
	w.wantExport(2, "--format=numba", "", "NVIDIA alone")
	w.wantExport(2, "--format=llvm", "", "--bound 256")
	w.wantExport(2, "--bound=256", "", "use --format llvm")
	w.wantExport(2, "--format=llvm --bound=256 -o "+s.Build.Source, "", "would be lost")
}

// wantExport wants silence on standard error where it is given no message.
func (w workbench) wantExport(status int, args, text, message string) {
	w.t.Helper()
	stdout, stderr := w.tune(status, "export", strings.Fields(args)...)
	if !strings.Contains(stdout, text) || !strings.Contains(stderr, message) || message == "" && stderr != "" {
		w.t.Errorf("export %s: want %q and %q in:\n%s%s", args, text, message, stdout, stderr)
	}
}

func TestExportedPTXIsTheRecordedCode(t *testing.T) {
	w := newWorkbench(t, "ptxas")
	s := w.study("--example=matmul_ptx", "--compile-only", "--arch=sm_90", "--min-blocks=0,16")
	for args, want := range map[string]string{
		"--format=julia --bound=32,16": "\n@cuda maxthreads=32 blocks_per_sm=16\n",
		"--format=numba --bound=32,16": "\n@cuda.jit(launch_bounds=(32, 16))\n",
		"--format=numba --bound=32":    "\n@cuda.jit(launch_bounds=32)\n",
		"--format=numba --bound=none":  "\n# Give it no bound.\n",
		"--format=llvm --bound=32,16":  `!{ptr @"matmul", !"maxntidx", i32 32, !"minctasm", i32 16}`,
	} {
		w.wantExport(0, args, want, "")
	}
	tuned := filepath.Join(w.dir, "tuned.ptx")
	w.wantExport(0, "--format=ptx --bound=32,16 -o "+tuned, "", "")
	again := w.study(tuned, "--block=16,2", "--arch=sm_90", "--min-blocks=0", "--", "--maxrregcount=64").Baseline()
	if want := s.Candidates[len(s.Candidates)-1]; again.Bound != want.Bound || again.CodeHash != want.CodeHash {
		t.Errorf("the exported file gives %+v, want %+v", again, want)
	}
	w.wantExport(2, "--format=ptx --bound=32", "", "choose with --arch, --kernel or --study")
	testenv.Write(t, w.dir, "tuned.ptx", strings.Replace(testenv.Read(t, tuned), "0f00000000", "0f3F800000", 1))
	w.wantExport(2, "--format=ptx --bound=32 --study=2", "", "not the code that was recorded")
}

func TestOneHeaderServesBothVendors(t *testing.T) {
	w := newWorkbench(t, "nvcc", "hipcc")
	text := "#ifdef __HIP__\n#include <hip/hip_runtime.h>\n#endif\n" + testenv.Read(t, testenv.Case(t, "gemm.cu"))
	source, header := testenv.Write(t, w.dir, "gemm.cu", text), filepath.Join(w.dir, "tuned_bounds.h")
	recorded := map[string]results.Candidate{}
	for arch, second := range map[string]string{"sm_80": "1", "sm_90": "3", "gfx942": "5"} {
		s := w.study(source, "--block=16,16", "--arch="+arch, "--max-threads=256", "--min-blocks="+second)
		recorded[arch] = s.Candidates[1]
		w.wantExport(0, "--arch="+arch+" --bound=256,"+second+" -o "+header, "", "")
	}
	w.wantExport(2, "--format=json --arch=sm_80 --bound=256,1 -o "+header, "", "would be lost")

	user := testenv.Write(t, w.dir, "user.cu", "#include \"tuned_bounds.h\"\n"+strings.Replace(text, "void gemm(", "void TUNED_BOUNDS_gemm gemm(", 1))
	for arch, want := range recorded {
		output := filepath.Join(w.dir, arch)
		build, read := exec.Command("nvcc", "-cubin", "-arch="+arch, user, "-o", output), compile.ReadCubin
		if arch == "gfx942" {
			build, read = exec.Command("hipcc", "--genco", "--no-gpu-bundle-output", "--offload-arch="+arch, user, "-o", output), compile.ReadCodeObject
			build.Env = append(build.Environ(), "HIP_PLATFORM=amd")
		}
		if log, err := build.CombinedOutput(); err != nil {
			t.Fatalf("%v\n%s", err, log)
		}
		m, err := read([]byte(testenv.Read(t, output)))
		if err != nil {
			t.Fatal(err)
		}
		if got := m.Kernels[0]; got.CodeHash != want.CodeHash || got.Bound.MaxThreads != 256 {
			t.Errorf("%s: a plain build gives %+v, want %+v", arch, got, want)
		}
	}
}

func TestHIPTemplatesTakeTheHeader(t *testing.T) {
	w := newWorkbench(t, "hipcc")
	source := testenv.Write(t, w.dir, "k.hip", `#include <hip/hip_runtime.h>
template <class T> __global__ void scale(T* x) { x[threadIdx.x] *= 3; }
template __global__ void scale<float>(float*);
template __global__ void scale<double>(double*);
`)
	w.study(source, "--kernel=scale<float>", "--block=128", "--arch=gfx90a:xnack-", "--min-waves=0")
	w.wantExport(0, "--bound=128", "defined(__gfx90a__)", "")
}

func TestGPUTuningRemovesTheMatmulsSpills(t *testing.T) {
	testenv.CUDA(t)
	for example, tool := range map[string]string{"matmul_ptx": "ptxas", "matmul_ir": "llc-19"} {
		t.Run(example, func(t *testing.T) {
			s := newWorkbench(t, tool).study("--example=" + example)
			baseline, winner, v := s.Baseline(), s.Winner(), s.Verdict
			if v.Kind != results.Improved || baseline.Resources.Spill() == 0 || winner.Resources.Spill() != 0 {
				t.Fatalf("the verdict is %+v", v)
			}
			t.Logf("%s, %s: %.4g ms at %d registers with %d bytes spilled; %s %.4g ms at %d; speed-up %.3f (%.3f to %.3f)",
				s.Device.Name, s.Build.CompilerVersion, baseline.TimeMS, baseline.Resources.Registers, baseline.Resources.Spill(),
				winner.Bound, winner.TimeMS, winner.Resources.Registers, v.Speedup, v.SpeedupLow, v.SpeedupHigh)
		})
	}
}
