package check

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"lbtune/cmd/tune/internal/lock"
	"lbtune/cmd/tune/internal/units"
	"lbtune/compile"
	"lbtune/gpu"
	"lbtune/internal/fault"
	"lbtune/internal/testenv"
)

func wantDrift(t *testing.T, r *Report, want map[string]Verdict) {
	t.Helper()
	got := map[string]Verdict{}
	for _, k := range r.Kernels {
		got[k.Name] = k.Drift.Verdict
	}
	if !maps.Equal(got, want) {
		t.Fatalf("got %v, want %v", got, want)
	}
}

// update writes the lock for a request, and gives the request that checks against it.
func update(t *testing.T, pool *compile.Pool, r Request, lock string) Request {
	t.Helper()
	r.Lock, r.Update = lock, true
	if mustRun(t, pool, r).Found() {
		t.Error("an update fails the check")
	}
	return Request{Lock: lock}
}

func TestEachVerdict(t *testing.T) {
	dir, pool := t.TempDir(), newPool(t)
	testenv.Write(t, dir, "mix.cuh", testenv.Read(t, testenv.Case(t, "mix.cuh")))
	write := func(after int) string {
		return testenv.Write(t, dir, "k.cu", fmt.Sprintf(`#include "mix.cuh"
#define AFTER %d
#define KERNEL(name, n, ...) __global__ void __launch_bounds__(__VA_ARGS__) name(float* x) { x[threadIdx.x] = mix<n>(x, 9); }
KERNEL(same, 8, 128, 99)
__global__ void tweaked(float* x) { x[0] += 2 + AFTER; }
KERNEL(grown, AFTER ? 64 : 24, 128, 1)
KERNEL(spilling, AFTER ? 96 : 8, 128, 16)
KERNEL(rebound, 64, 128, AFTER ? 12 : 4)
#if AFTER
__global__ void fresh() {}
#else
__global__ void gone() {}
#endif
`, after))
	}
	t.Chdir(dir)
	r := request(t, "sm_90", write(0))
	r.Flags = []string{"-DNOTE=two words"}
	r = update(t, pool, r, "tune.lock")
	if report := mustRun(t, pool, r); report.Found() || !named(t, report, "same").Findings[0].Accepted {
		t.Error("a finding that the lock accepts fails the check")
	}
	write(1)
	report := mustRun(t, pool, r)
	wantDrift(t, report, map[string]Verdict{
		"same": Unchanged, "tweaked": Harmless, "grown": Retune, "spilling": Retune, "rebound": Retune, "fresh": Added, "gone": Removed,
	})
	grown := named(t, report, "grown")
	if d := grown.Drift; d.Before.Registers >= grown.Registers || d.Before.Occupancy <= grown.Occupancy || grown.Line != 6 ||
		d.Command != "tune run k.cu --kernel grown --block 128 --arch sm_90 -- '-DNOTE=two words'" {
		t.Errorf("%+v became %+v at line %d; run %s", d.Before, grown.State, grown.Line, d.Command)
	}
	var sarif strings.Builder
	if err := report.WriteSARIF(&sarif); err != nil || !report.Found() ||
		strings.Count(sarif.String(), `"ruleId": "retune"`) != 3 || strings.Contains(sarif.String(), `"ruleId": "ignored"`) {
		t.Errorf("%v\n%s", err, &sarif)
	}
	if report = mustRun(t, pool, update(t, pool, r, r.Lock)); report.Found() || len(report.Kernels) != 6 {
		t.Error("the update did not accept the new code")
	}
}

// The case has file-local symbols, whose names change with the path.
func TestACommentOrAMovedCheckoutChangesNothing(t *testing.T) {
	for arch, compiler := range map[string]string{"sm_90": "nvcc", "gfx90a": "hipcc"} {
		t.Run(arch, func(t *testing.T) {
			testenv.Tool(t, compiler)
			pool, here, there := newPool(t), filepath.Join(t.TempDir(), "here"), filepath.Join(t.TempDir(), "over there")
			header := testenv.Read(t, testenv.Case(t, "variables.cu"))
			testenv.Write(t, here, "include/kernels.h", header)
			r := request(t, arch, testenv.Write(t, here, "src/k.cu", "#include <kernels.h>\n"))
			r.Flags = []string{"-I" + lock.Absolute(here) + "/include"}
			update(t, pool, r, here+"/tune.lock")
			written := testenv.Read(t, here+"/tune.lock")

			if err := os.Rename(here, there); err != nil {
				t.Fatal(err)
			}
			testenv.Write(t, there, "include/kernels.h", "// A new comment.\n\n"+header)
			r = Request{Lock: there + "/tune.lock"}
			wantDrift(t, mustRun(t, pool, r), map[string]Verdict{"busy": Unchanged, "padded": Unchanged})
			if update(t, pool, r, r.Lock); testenv.Read(t, r.Lock) != written {
				t.Errorf("the lock was\n%s\nand is\n%s", written, testenv.Read(t, r.Lock))
			}
		})
	}
}

func TestAnotherLLVMSpillsMore(t *testing.T) {
	pool, r := newPool(t), request(t, "gfx90a", testenv.Case(t, "gemm.hip"))
	r.Compiler, r.Launch.Block = testenv.OtherHIPCC(t), gpu.Dim{16, 16}
	k := mustRun(t, pool, update(t, pool, r, t.TempDir()+"/tune.lock")).Kernels[0]
	if d := k.Drift; d.Verdict != Retune || d.Before.Spilled >= k.Spilled || d.Before.Compiler == k.Compiler || !strings.Contains(d.Command, "--block 16") {
		t.Errorf("%+v became %+v: %+v", d.Before, k.State, d)
	}
}

func TestAnotherNVCCChangesTheCodeHarmlessly(t *testing.T) {
	pool, r := newPool(t), request(t, "sm_90", testenv.Case(t, "shared_limit.cu"))
	r.Compiler = testenv.OtherNVCC(t)
	report := mustRun(t, pool, update(t, pool, r, t.TempDir()+"/tune.lock"))
	if k := report.Kernels[0]; k.Drift.Verdict != Harmless || k.Drift.Before.Compiler == k.Compiler || report.Found() {
		t.Errorf("%+v became %+v: %+v", k.Drift.Before, k.State, k.Drift)
	}
}

func TestOnlyAnotherCompilerMayRenameATemplatesArguments(t *testing.T) {
	locked := &lock.Unit{Compiler: "old", Kernels: []*lock.Kernel{{Kernel: "cub::Scan<Policy900>"}}}
	k := &compile.Kernel{Name: "cub::detail::Scan<Policy1000>"}
	for compiler, want := range map[string]int{"old": 0, "new": 1} {
		found, left := pair(locked, &compile.Unit{CompilerVersion: compiler, Baseline: &compile.Module{Kernels: []*compile.Kernel{k}}})
		if len(found) != want || len(left) != 1-want {
			t.Errorf("%s: %d paired and %d left", compiler, len(found), len(left))
		}
	}
}

func TestTheLockFollowsTheBuildsFlags(t *testing.T) {
	testenv.Tool(t, "nvcc")
	dir, pool := t.TempDir(), newPool(t)
	testenv.Write(t, dir, "gemm.cu", testenv.Read(t, testenv.Case(t, "gemm.cu")))
	configure := func(flags string) string {
		return testenv.Write(t, dir, "build/compile_commands.json",
			fmt.Sprintf(`[{"directory": %q, "file": "../gemm.cu", "command": "nvcc -arch=sm_90 %s -c ../gemm.cu -o gemm.o"}]`, dir+"/build", flags))
	}
	var r Request
	r.CompileCommands = configure("-O3")
	r = update(t, pool, r, dir+"/tune.lock")
	wantDrift(t, mustRun(t, pool, r), map[string]Verdict{"gemm": Unchanged})
	configure("-O3 -maxrregcount=64")
	report := mustRun(t, pool, r)
	if wantDrift(t, report, map[string]Verdict{"gemm": Retune}); !strings.Contains(report.Kernels[0].Drift.Command, "--compile-commands") {
		t.Errorf("got %+v", report.Kernels[0].Drift)
	}
}

func TestALockInAFreshClone(t *testing.T) {
	dir, pool := t.TempDir(), newPool(t)
	testenv.Write(t, dir, "include/n.h", "#define N 1\n")
	testenv.Write(t, dir, "build/config.h", "")
	testenv.Write(t, dir, "plain.cu", "#include <n.h>\n__global__ void plain(int* p) { *p = N; }\n")
	testenv.Write(t, dir, "configured.cu", "#include <config.h>\n")
	testenv.Write(t, dir, "build/compile_commands.json", `[{"directory": ".", "file": "../plain.cu", "command": "nvcc -arch=sm_90 -I../include -c ../plain.cu"}]`)
	t.Chdir(dir + "/build")
	for name, words := range map[string][]string{"flags.lock": {"../plain.cu", "-I../include"}, "configured.lock": {"../configured.cu", "-I.", "-I../include", "-include", "../plain.cu"}} {
		r := request(t, "sm_90", words[0])
		r.Flags = words[1:]
		update(t, pool, r, "../"+name)
	}
	t.Chdir(dir)
	update(t, pool, Request{Options: units.Options{CompileCommands: "build"}}, "following.lock")

	clone := filepath.Join(t.TempDir(), "clone")
	if err := errors.Join(os.RemoveAll("build"), os.Rename(dir, clone)); err != nil {
		t.Fatal(err)
	}
	t.Chdir(clone)
	wantDrift(t, mustRun(t, pool, Request{Lock: "flags.lock"}), map[string]Verdict{"plain": Unchanged})
	for name, want := range map[string]string{"following.lock": "cmake -B build", "configured.lock": "with build, which this checkout lacks: configure and build"} {
		if _, err := Run(t.Context(), pool, Request{Lock: name}); !fault.IsInput(err) || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gave %v, want %q", name, err, want)
		}
	}
}
