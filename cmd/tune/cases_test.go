package main

import (
	"database/sql"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"lbtune/cmd/tune/internal/winners"
	"lbtune/compile"
	"lbtune/gpu"
	"lbtune/internal/testenv"
	"lbtune/results"
	"lbtune/results/store"
)

// sweep runs one of testdata/cases, and gives the JSON of its studies.
func (w workbench) sweep(file, args string) []jsonStudy {
	w.t.Helper()
	out, _ := w.tune(0, "run", append([]string{testenv.Case(w.t, file), "--format=json"}, strings.Fields(args)...)...)
	return decodeReport(w.t, out)
}

// wantRows wants each row's status followed by its notes, as in "ok spills".
func (s jsonStudy) wantRows(t *testing.T, want map[string]string) {
	t.Helper()
	if s.Timed || s.Verdict.Kind != results.Shortlist || slices.ContainsFunc(s.Candidates, func(c jsonCandidate) bool { return c.TimeMS != nil }) {
		t.Errorf("nothing ran, yet: %+v", s)
	}
	for bound, words := range want {
		c := s.row(t, bound)
		got := string(c.Status)
		for _, note := range c.Notes {
			got += " " + string(note)
		}
		if got != words {
			t.Errorf("%s %s is %q, want %q", s.Kernel, bound, got, words)
		}
	}
}

// plainNVCC builds with nvcc as a user would, and gives the code and the log of ptxas.
func (w workbench) plainNVCC(args ...string) (*compile.Module, string) {
	w.t.Helper()
	cubin := filepath.Join(w.dir, "plain.cubin")
	log, err := exec.Command("nvcc", append([]string{"-cubin", "-Xptxas=-v", "-o", cubin}, args...)...).CombinedOutput()
	if err != nil {
		w.t.Fatalf("%v\n%s", err, log)
	}
	m, err := compile.ReadCubin([]byte(testenv.Read(w.t, cubin)))
	w.must(err)
	return m, string(log)
}

// wantFigures wants a row to have the code of a plain build, and the figures that ptxas printed for it.
func wantFigures(t *testing.T, got jsonCandidate, k *compile.Kernel, log string) {
	t.Helper()
	printed := regexp.MustCompile(`(?s)properties for ` + k.Symbol + `\n.*?(\d+) bytes spill stores.*?Used (\d+) registers`).FindStringSubmatch(log)
	if got.CodeHash != k.CodeHash || strconv.Itoa(got.Spills) != printed[1] || strconv.Itoa(got.Registers) != printed[2] {
		t.Errorf("%s: got %+v, and a plain build gives %s and %s", k.Name, got, k.CodeHash, printed[0])
	}
}

func TestCaseGEMM(t *testing.T) {
	w := newWorkbench(t, "nvcc")
	s := w.sweep("gemm.cu", "--block=16,16 --arch=sm_90 --max-threads=256,1024 --min-blocks=0,1,3,9")[0]
	s.wantRows(t, map[string]string{"baseline": "ok", "256,0": "ok", "256,1": "ok occupancy-loss", "256,3": "ok spills", "256,9": "ignored",
		"1024,0": "ok spills", "1024,1": "ok spills occupancy-loss"})
	if s.row(t, "256,0").Blocks != 2 || s.row(t, "256,1").Blocks != 1 || s.row(t, "1024,0").Registers >= s.row(t, "1024,1").Registers {
		t.Errorf("%+v", s.Candidates)
	}
	bounded := strings.Replace(testenv.Read(t, testenv.Case(t, "gemm.cu")), "void gemm(", "void __launch_bounds__(256, 3) gemm(", 1)
	m, log := w.plainNVCC("-arch=sm_90", testenv.Write(t, w.dir, "plain.cu", bounded))
	wantFigures(t, s.row(t, "256,3"), m.Kernels[0], log)
	w.wantExport(2, "--bound=256,9", "", "is ignored and cannot be exported")
	for _, flag := range []string{"-w", "-Werror=all-warnings"} {
		w.sweep("gemm.cu", "--block=16,16 --arch=sm_90 --max-threads=256 --min-blocks=0,9 -- "+flag)[0].wantRows(t, map[string]string{"256,9": "ignored"})
	}
}

func TestCaseGEMMAsPTX(t *testing.T) {
	w := newWorkbench(t, "nvcc")
	ptx := filepath.Join(w.dir, "gemm.ptx")
	w.must(exec.Command("nvcc", "-ptx", "-arch=sm_90", testenv.Case(t, "gemm.cu"), "-o", ptx).Run())
	s := w.study(ptx, "--block=16,16", "--arch=sm_90", "--max-threads=256", "--min-blocks=0", "--", "--maxrregcount", "64")
	own, first := s.Baseline().Resources, s.Candidate(s.Verdict.Shortlist[0])
	if own.Registers != 64 || own.Spill() == 0 || first.Bound != (gpu.Bound{MaxThreads: 256}) || first.Resources.Spill() != 0 {
		t.Errorf("as given %+v, and first %+v", own, first)
	}
}

func TestCaseColumnDot(t *testing.T) {
	s := newWorkbench(t, "nvcc").sweep("column_dot.cu", "--block=128 --arch=sm_90 --max-threads=128 --min-blocks=0,1")[0]
	s.wantRows(t, map[string]string{"baseline": "ok", "128,0": "ok", "128,1": "ok occupancy-loss"})
	if own, one, two := s.row(t, "baseline"), s.row(t, "128,0"), s.row(t, "128,1"); own.Registers != one.Registers || two.Registers <= one.Registers {
		t.Errorf("%+v", s.Candidates)
	}
}

func TestCaseSharedLimit(t *testing.T) {
	w := newWorkbench(t, "nvcc")
	s := w.sweep("shared_limit.cu", "--block=128 --arch=sm_86 --max-threads=128,768 --min-blocks=2,12")[0]
	s.wantRows(t, map[string]string{"baseline": "unreachable over-constrained", "128,2": "ok", "768,2": "ok over-constrained"})
	own, fitting := s.row(t, "baseline"), s.row(t, "128,2")
	if own.Blocks != 2 || own.Spills == 0 || fitting.Blocks != 2 || fitting.Spills != 0 || s.row(t, "768,2").CodeHash != own.CodeHash || s.row(t, "128,12").Status != results.Unreachable {
		t.Errorf("%+v", s.Candidates)
	}
	wantAll(t, s.Verdict.Reason, "(128,12)", "shared memory", "fits is 2")
	w.wantExport(2, "--bound=128,12", "", "is unreachable and cannot be exported")
}

func TestCaseSpellings(t *testing.T) {
	w := newWorkbench(t, "nvcc")
	studies := w.sweep("spellings.cu", "--block=128 --arch=sm_90 --max-threads=128 --min-blocks=0")
	m, log := w.plainNVCC("-arch=sm_90", testenv.Case(t, "spellings.cu"))
	var names []string
	for _, s := range studies {
		names = append(names, s.Kernel)
		if row := s.row(t, "128,0"); row.Status != results.OK || row.Spills != 0 {
			t.Errorf("%s: %+v", s.Kernel, row)
		}
		wantFigures(t, s.row(t, "baseline"), m.Match(s.Kernel)[0], log)
	}
	slices.Sort(names)
	if want := []string{"behind_macros", "declared_apart", "generated_48", "overloaded(float const*, float*)", "overloaded(float const*, float*, int)",
		"templated<24>", "templated<96>", "unnamed_namespace"}; !slices.Equal(names, want) {
		t.Errorf("kernels %q", names)
	}
}

func TestCaseRelocatable(t *testing.T) {
	w := newWorkbench(t, "nvcc")
	callee := testenv.Case(t, "rdc_callee.cu")
	s := w.sweep("rdc_kernel.cu", "--block=256 --arch=sm_90 --max-threads=256 --min-blocks=0,4 --link="+callee+" -- -rdc=true")[0]
	m, _ := w.plainNVCC("-arch=sm_90", "-rdc=true", "-dlink", testenv.Case(t, "rdc_kernel.cu"), callee)
	own := s.row(t, "baseline")
	if own.Registers < 128 || own.Registers != m.Kernels[0].Resources.Registers || own.CodeHash != m.Kernels[0].CodeHash || s.row(t, "256,4").Status != results.CompileError {
		t.Errorf("%+v", s.Candidates)
	}
	w.wantExport(0, "--bound=256", "__launch_bounds__(256)", "")
}

func TestCaseSetmaxnreg(t *testing.T) {
	w := newWorkbench(t, "nvcc")
	s := w.sweep("setmaxnreg.cu", "--block=256 --arch=sm_90a --max-threads=256 --min-blocks=0,2")[0]
	if s.row(t, "baseline").Status != results.OK || s.row(t, "256,0").Status != results.Unsafe || s.row(t, "256,2").Status != results.Unsafe {
		t.Errorf("%+v", s.Candidates)
	}
	w.wantExport(2, "--bound=256,2", "", "would hang")
	w.wantExport(2, "--bound=256", "", "drops setmaxnreg")
}

func TestCaseLibraryScan(t *testing.T) {
	w := newWorkbench(t, "nvcc")
	s := w.sweep("scan16.cu", "--kernel=DeviceScanKernel --block=128 --arch=sm_90 --max-threads=128 --min-blocks=0,1,12")[0]
	one, two, tight := s.row(t, "128,0"), s.row(t, "128,1"), s.row(t, "128,12")
	if s.wantRows(t, map[string]string{"128,0": "ok", "128,1": "ok occupancy-loss"}); two.Registers <= one.Registers || tight.Status != results.OK || tight.Blocks < 12 {
		t.Errorf("%+v", s.Candidates)
	}
	_, advice := w.tune(1, "apply", "--bound=128,1", "--write")
	wantAll(t, advice, "scan16.cu:5: ", "belongs to Thrust and CUB")
	// A copy of the kernel's header, with the bound written in, comes first on the include path.
	studies, err := winners.Stored(t.Context(), w.db, store.Filter{})
	w.must(err)
	place := regexp.MustCompile(`(/.+)/(cub/device/.+)`).FindStringSubmatch(studies[0].Defined.File)
	if place == nil {
		t.Fatal(studies[0].Defined)
	}
	header, own := testenv.Read(t, filepath.Join(place[1], place[2])), regexp.MustCompile(`(?s)__launch_bounds__\([^;{]*?\)(\s+CUB_DETAIL_KERNEL_ATTRIBUTES void DeviceScanKernel)`)
	for _, row := range []jsonCandidate{one, two, tight} {
		b := gpu.Bound{MaxThreads: row.MaxThreads, MinResident: row.MinBlocks}
		testenv.Write(t, w.dir, place[2], own.ReplaceAllString(header, "__launch_bounds__("+b.Arguments()+")$1"))
		m, log := w.plainNVCC("-arch=sm_90", "-I", w.dir, testenv.Case(t, "scan16.cu"))
		wantFigures(t, row, m.Match("DeviceScanKernel")[0], log)
	}
}

func TestBadInputLeavesTheDatabaseWhole(t *testing.T) {
	w := newWorkbench(t, "nvcc")
	t.Chdir(w.dir)
	testenv.Write(t, w.dir, "k.cu", `__global__ void __launch_bounds__(128) fill(float* x, int n) { x[n] = 1; }
__global__ void twin(int* x) { *x = 1; }
__global__ void twin(float* x) { *x = 1; }
`)
	testenv.Write(t, w.dir, "broken.cu", "\n__global__ void k() { oops; }\n")
	const job = "source: k.cu\nkernel: fill\nworkloads:\n  - block: 128\n    grid: 1\n    args:\n      - {type: float32, count: 8}\n      - {type: int32, value: 1}\n"
	for name, change := range map[string][]string{"good": nil, "key": {"kernel:", "kernal:"}, "gone": {"k.cu", "gone.cu"},
		"few": {"      - {type: int32, value: 1}\n", ""}, "wide": {"int32", "int64"}} {
		testenv.Write(t, w.dir, name+".yaml", strings.NewReplacer(change...).Replace(job))
	}
	const quick = " --compile-only --arch=sm_90 --max-threads=256 --min-blocks=0"
	w.tune(0, "run", strings.Fields("good.yaml"+quick)...)
	before, _ := w.tune(0, "report", "--study=1", "--format=json")
	for args, want := range map[string][]string{
		"absent.yaml" + quick:                            {"absent.yaml"},
		"absent.cu --block=128" + quick:                  {"absent.cu"},
		"gone.yaml" + quick:                              {"gone.cu"},
		"key.yaml" + quick:                               {"key.yaml:2", "kernal", "kernel"},
		"good.yaml --kernel=nothing" + quick:             {"nothing", "fill", "twin(int*)"},
		"k.cu --block=128 --kernel=twin" + quick:         {"ambiguous", "twin(int*)", "twin(float*)"},
		"few.yaml" + quick:                               {"few.yaml:", "2"},
		"wide.yaml" + quick:                              {"wide.yaml:8", "int"},
		"k.cu --block=64,32" + quick:                     {"1024"},
		"k.cu --block=32 --shared-bytes=300000" + quick:  {"shared memory"},
		"broken.cu --block=128" + quick:                  {"broken.cu(2)", `identifier "oops" is undefined`},
		"k.cu --block=128 --arch=sm_99":                  {"sm_99", "sm_90"},
		"k.cu --block=128 --arch=sm_90 --min-blocks=3-x": {"--min-blocks"},
	} {
		_, refusal := w.tune(2, "run", strings.Fields(args)...)
		t.Log(refusal)
		wantAll(t, refusal, want...)
	}
	db, err := sql.Open("sqlite3", w.db)
	w.must(err)
	defer db.Close()
	var integrity string
	w.must(db.QueryRow("PRAGMA integrity_check").Scan(&integrity))
	if after, _ := w.tune(0, "report", "--format=json"); after != before || integrity != "ok" {
		t.Errorf("the database is %s, and its report went from:\n%s\nto:\n%s", integrity, before, after)
	}
}
