package main

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"lbtune/cmd/tune/internal/winners"
	"lbtune/compile"
	"lbtune/gpu"
	"lbtune/internal/testenv"
	"lbtune/results"
	"lbtune/results/store"
)

// winCaps lets the real code of a cap beat the winner of each stored study, and advises a block beside it.
func (w workbench) winCaps(registers int) {
	w.t.Helper()
	ctx := w.t.Context()
	pool, err := compile.NewPool(compile.Options{})
	w.must(err)
	db, err := store.Open(ctx, w.db)
	w.must(err)
	defer db.Close()
	studies, err := db.Studies(ctx, store.Filter{})
	w.must(err)
	for _, s := range studies {
		capped, shaped := &results.Candidate{MaxRegisters: registers, Status: results.OK}, &results.Candidate{Block: gpu.Dim{16, 1, 1}, Bound: gpu.Bound{MaxThreads: 16}, Status: results.OK}
		choices := []winners.Choice{{Study: &s, Candidate: capped}}
		w.must(winners.Reopen(ctx, pool, choices, ""))
		built, err := choices[0].Build(ctx)
		w.must(err)
		capped.CodeHash, capped.Resources = built.Kernel.CodeHash, &built.Kernel.Resources
		w.must(db.SaveCandidates(ctx, s.ID, capped, shaped))
		s.Further = []results.Further{{Lever: results.Registers, Winner: capped.ID, Speedup: 3}, {Lever: results.Block, Winner: shaped.ID, Speedup: 4}}
		w.must(db.SaveStudy(ctx, &s))
	}
}

// hungry is a body that wants more registers than any bound of these tests leaves it.
const hungry = `(float* p) {
  float v[60], s = 0;
  for (int i = 0; i < 60; i++) v[i] = p[i * 99 + threadIdx.x];
  for (int r = 0; r < p[0]; r++) for (int i = 0; i < 60; i++) v[i] = v[i] * v[(i + 3) % 60] + 1;
  for (int i = 0; i < 60; i++) s += v[i];
  *p = s;
}
`

const hipPrelude = "#ifdef __HIP__\n#include <hip/hip_runtime.h>\n#endif\n"

// wantOwnBoundElsewhere compiles a source with a cap for sm_90 as another GPU and an nvcc without caps see it.
func (w workbench) wantOwnBoundElsewhere(source, own string) {
	w.t.Helper()
	older := testenv.Write(w.t, w.t.TempDir(), "older.h", "#undef __maxnreg__\n")
	for name, m := range map[string]*compile.Module{
		"sm_80": w.compiled(source, "sm_80"), "gfx90a": w.compiled(source, "gfx90a", "-x", "hip"), "no caps": w.compiled(source, "sm_90", "-include", older),
	} {
		if k := m.Kernels[0]; k.Bound.String() != own || k.MaxRegisters != 0 {
			w.t.Errorf("%s: got %s and a cap of %d in:\n%s", name, k.Bound, k.MaxRegisters, testenv.Read(w.t, source))
		}
	}
}

func TestACapIsAppliedCheckedAndLocked(t *testing.T) {
	w := newWorkbench(t, "nvcc", "hipcc")
	original := hipPrelude + "__global__ void __launch_bounds__(256) step" + hungry
	source, lock := testenv.Write(t, w.dir, "k.cu", original), filepath.Join(w.dir, "tune.lock")
	w.win(source, "sm_90", bounds{"step": "256,2"})
	w.tune(0, "apply", "--write") // an earlier patch, which older compilers keep
	patched := testenv.Read(t, source)
	w.winCaps(56)
	if plain, _ := w.tune(0, "apply", "--write"); !strings.Contains(plain, "+__maxnreg__(56)") || !strings.Contains(testenv.Read(t, source), "(256, 2)") {
		t.Errorf("after %s\ngot:\n%s", patched, plain)
	}
	testenv.Write(t, w.dir, "k.cu", original)

	patch, said := w.tune(0, "apply", "--style=plain")
	wantAll(t, patch+said, "+__global__ void __maxnreg__(56) step(", "only nvcc 12.4 and later", "launches are left alone")
	w.tune(0, "apply", "--write", "--lock", lock)
	if k := w.compiled(source, "sm_90").Kernels[0]; k.MaxRegisters != 56 || k.Resources.Spill() == 0 || strings.Contains(testenv.Read(t, source), "(16)") {
		t.Fatalf("got %+v from:\n%s", k, testenv.Read(t, source))
	}
	w.wantOwnBoundElsewhere(source, "(256)")
	if again, _ := w.tune(0, "apply"); again != "" {
		t.Errorf("a second patch:\n%s", again)
	}

	if back, _ := w.tune(0, "apply", "--kernel=step", "--bound=256"); !strings.Contains(back, "+__launch_bounds__(256)") || !strings.Contains(back, "_ALL)\n") {
		t.Errorf("the way back from the cap:\n%s", back)
	}
	wantAll(t, testenv.Read(t, lock), "max_registers: 56")
	w.tune(0, "check", source, "--arch=sm_90", "--", "--extended-lambda") // its spills were measured to win
	w.withoutDB(0, "check", "--lock", lock)
	testenv.Write(t, w.dir, "k.cu", original)
	wantAll(t, w.withoutDB(1, "check", "--lock", lock), "the lock has a cap of 56 registers")
	_, said = w.tune(0, "apply", "--kernel=step", "--bound=256,2", "--write")
	wantAll(t, said, "compile to the recorded code") // it may never have been timed
}

func TestAHeaderCarriesACap(t *testing.T) {
	w := newWorkbench(t, "nvcc", "hipcc")
	before, after := withMacros(hipPrelude + "__global__ void «TUNED_BOUNDS_step|__launch_bounds__(256)» step" + hungry)
	source := testenv.Write(t, w.dir, "k.cu", before)
	w.win(source, "sm_90", bounds{"step": "256,2"})
	w.winCaps(56)
	w.wantExport(0, "--format=numba", "@cuda.jit(max_registers=56) instead.\n@cuda.jit(launch_bounds=(256, 2))", "cannot keep")
	w.wantExport(0, "--format=json", `"max_registers": 56`, "")
	w.wantExport(0, "--bound=256,2", "__launch_bounds__(256, 2)", "")
	w.wantExport(0, "-o "+filepath.Join(w.dir, "tuned_bounds.h"), "", "")
	testenv.Write(t, w.dir, "k.cu", after)
	if k := w.compiled(source, "sm_90").Kernels[0]; k.MaxRegisters != 56 {
		t.Errorf("got %+v", k)
	}
	w.wantOwnBoundElsewhere(source, "(256)")
	w.wantExport(0, "", "__maxnreg__(56)", "")
}

func TestACapThatWouldReachOtherKernelsGivesWayToTheBestBound(t *testing.T) {
	w := newWorkbench(t, "nvcc")
	source := testenv.Write(t, w.dir, "k.cu", "#define BLOCK 256\n__global__ void __launch_bounds__(BLOCK) named"+hungry+
		"template <int N> __global__ void one"+hungry+"template <int N> __global__ void two"+hungry+
		"void launch() { one<1><<<1, 1>>>(0); two<1><<<1, 1>>>(0); two<2><<<1, 1>>>(0); }\n")
	w.win(source, "sm_90", bounds{"named": "256,2", "one": "keep", "two<1>": "128,4"})
	w.winCaps(56)
	w.wantExport(0, "", "__maxnreg__(56)", "would reach every instantiation")
	_, said := w.tune(0, "apply", "--write")
	wantAll(t, said, "would reach every instantiation", "its own bound is an expression", "only instantiation")
	if m := w.compiled(source, "sm_90"); boundsOf(m) != "(256,2) none (128,4) none" || m.Kernels[1].MaxRegisters != 56 || m.Kernels[3].MaxRegisters != 0 {
		t.Errorf("got %s from:\n%s", boundsOf(m), testenv.Read(t, source))
	}
	w.win(source, "sm_80", bounds{"two<2>": "keep"})
	w.winCaps(56)
	_, said = w.tune(1, "apply", "--arch=sm_80")
	wantAll(t, said, "1 winner was left out")
}

func TestLeversWithoutAGPUListCapsAndTimeNothing(t *testing.T) {
	w := newWorkbench(t, "nvcc")
	out, _ := w.tune(0, "run", testenv.Case(t, "gemm.cu"), "--block=16,16", "--arch=sm_90", "--min-blocks=1,2", "--levers=ALL", "--format=json")
	var report struct {
		Studies []struct {
			Verdict struct {
				Further   []any
				NoFurther []struct{ Lever, Reason string } `json:"no_further"`
			}
			Caps []struct {
				MaxRegisters int `json:"max_registers"`
				Registers    int
				TimeMS       *float64 `json:"time_ms"`
			} `json:"further_candidates"`
		}
	}
	w.must(json.Unmarshal([]byte(out), &report))
	s := report.Studies[0]
	if len(s.Verdict.Further) > 0 || len(s.Verdict.NoFurther) != 2 || !strings.Contains(s.Verdict.NoFurther[1].Reason, "No other block was tried") || len(s.Caps) == 0 {
		t.Fatalf("got %+v", s)
	}
	for _, c := range s.Caps {
		if c.Registers == 0 || c.Registers > c.MaxRegisters || c.TimeMS != nil {
			t.Errorf("got %+v", c)
		}
	}
	_, said := w.tune(2, "run", "k.cu", "--levers=grid")
	wantAll(t, said, "choose bounds, block, registers or all")
}

func TestExportedPTXCarriesACap(t *testing.T) {
	w := newWorkbench(t, "nvcc")
	ptx, err := os.ReadFile(filepath.Join(testenv.Root(t), "configs", "examples", "matmul_ptx", "matmul.ptx"))
	w.must(err)
	w.win(testenv.Write(t, w.dir, "k.ptx", string(ptx)), "sm_90", bounds{"matmul": "keep"})
	w.winCaps(40)
	w.wantExport(0, "--format=ptx", ".maxnreg 40", "")
}
