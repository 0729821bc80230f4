package check

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"lbtune/cmd/tune/internal/units"
	"lbtune/compile"
	"lbtune/gpu"
	"lbtune/internal/fault"
	"lbtune/internal/testenv"
)

func newPool(t testing.TB) *compile.Pool {
	t.Helper()
	testenv.Slow(t)
	pool, err := compile.NewPool(compile.Options{CacheDir: t.TempDir()})
	if err != nil {
		t.Fatal(err)
	}
	return pool
}

func request(t testing.TB, archs string, sources ...string) Request {
	t.Helper()
	parsed, err := units.ParseArchs(strings.Split(archs, ","))
	if err != nil {
		t.Fatal(err)
	}
	for _, arch := range parsed {
		testenv.Tool(t, map[gpu.Vendor]string{gpu.NVIDIA: "nvcc", gpu.AMD: "hipcc"}[arch.Vendor()])
	}
	return Request{Sources: sources, Options: units.Options{Archs: parsed}}
}

func mustRun(t *testing.T, pool *compile.Pool, r Request) *Report {
	t.Helper()
	report, err := Run(t.Context(), pool, r)
	var text strings.Builder
	if err != nil || report.WriteText(&text) != nil {
		t.Fatal(err)
	}
	t.Log("\n" + text.String())
	return report
}

// wantFindings compares each kernel's open findings, written as "kind kind".
func wantFindings(t *testing.T, r *Report, want map[string]string) {
	t.Helper()
	got := map[string]string{}
	for _, k := range r.Kernels {
		got[k.Name] = ""
		for _, f := range k.open() {
			if got[k.Name] = strings.TrimSpace(got[k.Name] + " " + string(f.Kind)); f.Cure == "" || f.Detail == "" {
				t.Errorf("%s: %+v lacks its arithmetic or its cure", k.Name, f)
			}
		}
	}
	if !maps.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func named(t *testing.T, r *Report, name string) *Kernel {
	t.Helper()
	i := slices.IndexFunc(r.Kernels, func(k *Kernel) bool { return k.Name == name })
	if i < 0 {
		t.Fatalf("the report lacks %s", name)
	}
	return r.Kernels[i]
}

// underBounds writes a case's kernel once for each bound, as k_256_1 for "256, 1".
func underBounds(t testing.TB, name, head string, bounds ...string) string {
	var source strings.Builder
	for _, bound := range bounds {
		kernel := fmt.Sprintf("__launch_bounds__(%s) k_%s", bound, strings.ReplaceAll(bound, ", ", "_"))
		source.WriteString(strings.Replace(testenv.Read(t, testenv.Case(t, name)), head, "void "+kernel, 1))
	}
	dir := t.TempDir()
	testenv.Write(t, dir, "mix.cuh", testenv.Read(t, testenv.Case(t, "mix.cuh")))
	return testenv.Write(t, dir, name, source.String())
}

func TestGemmsBounds(t *testing.T) {
	r := request(t, "sm_90", underBounds(t, "gemm.cu", "void gemm", "256", "256, 1", "256, 2", "256, 3", "256, 9", "1024, 1"))
	r.Flags = []string{"-w"}
	report := mustRun(t, newPool(t), r)
	wantFindings(t, report, map[string]string{
		"k_256": "", "k_256_1": "occupancy-loss", "k_256_2": "", "k_256_3": "spills", "k_256_9": "ignored", "k_1024_1": "spills",
	})
	if !report.Found() {
		t.Error("the check passes")
	}
}

func TestSharedMemoryPutsABoundOutOfReach(t *testing.T) {
	report := mustRun(t, newPool(t), request(t, "sm_86", testenv.Case(t, "shared_limit.cu")))
	wantFindings(t, report, map[string]string{"staged": "unreachable spills over-constrained"})
	if k := report.Kernels[0]; k.Line != 4 || k.Findings[0].Cure != "write __launch_bounds__(128, 2)" {
		t.Errorf("got %+v", k)
	}
}

func TestCUBsScanWithMinBlocksOfOne(t *testing.T) {
	source := testenv.Write(t, t.TempDir(), "scan.cu", `#undef __launch_bounds__
#define __launch_bounds__(threads) __attribute__((launch_bounds(threads, 1)))
`+testenv.Read(t, testenv.Case(t, "scan16.cu")))
	r := request(t, "sm_90", source, testenv.Case(t, "scan16.cu"))
	r.Kernel = "DeviceScanKernel"
	r.Compiler = testenv.Script(t, t.TempDir(), "nvcc", fmt.Sprintf(`case " $* " in *" -c "*) touch '%s.host';; esac; exec nvcc "$@"`, source))
	report := mustRun(t, newPool(t), r)
	if _, err := os.Stat(source + ".host"); err == nil {
		t.Error("the host code was compiled to find CUB's launches")
	}
	k, asShipped := report.Kernels[0], report.Kernels[1]
	if asShipped.Bound != "(128)" || len(asShipped.Findings) > 0 {
		t.Errorf("the cure has findings of its own: %+v", asShipped)
	}
	if k.Bound != "(128,1)" || len(k.Findings) != 1 || k.Findings[0].Kind != "occupancy-loss" {
		t.Fatalf("got %+v", k)
	}
	if line := strings.Split(testenv.Read(t, k.File), "\n")[k.Line-1]; !strings.Contains(line, "__launch_bounds__") {
		t.Errorf("%s:%d reads %q", k.File, k.Line, line)
	}
}

func TestSetMaxNReg(t *testing.T) {
	source := underBounds(t, "setmaxnreg.cu", "void __launch_bounds__(256, 1) specialised", "256", "256, 1", "256, 2")
	wantFindings(t, mustRun(t, newPool(t), request(t, "sm_90a", source)), map[string]string{"k_256": "unsafe", "k_256_1": "", "k_256_2": "unsafe"})
}

func TestKernelsThatCannotLaunch(t *testing.T) {
	pool, r := newPool(t), request(t, "sm_90", testenv.Case(t, "gemm.cu"))
	for launch, want := range map[gpu.Launch]string{
		{}:                       "",
		{Block: gpu.Dim{16, 16}}: "",
		{Block: gpu.Dim{32, 32}}: "launch-error",
		{Block: gpu.Dim{256}, SharedBytes: 230000}: "launch-error",
	} {
		r.Launch = launch
		wantFindings(t, mustRun(t, pool, r), map[string]string{"gemm": want})
	}
}

func TestAMD(t *testing.T) {
	testenv.Tool(t, "hipcc")
	source := underBounds(t, "gemm.hip", "void gemm", "256", "256, 4", "256, 9", "1024, 2")
	report := mustRun(t, newPool(t), request(t, "gfx90a,sm_90", source, testenv.Case(t, "gemm.hip")))
	wantFindings(t, report, map[string]string{"gemm": "spills", "k_256": "", "k_256_4": "spills", "k_256_9": "ignored", "k_1024_2": "ignored spills"})
	if cure := named(t, report, "k_1024_2").Findings[0].Cure; !strings.Contains(cure, "; or write __launch_bounds__(1024, 8) if it means 2 blocks, as in CUDA, which spills") {
		t.Errorf("a bound ported from CUDA has the cure %q", cure)
	}
}

func TestRegisterLimitsOtherThanTheBound(t *testing.T) {
	dir := t.TempDir()
	testenv.Write(t, dir, "mix.cuh", testenv.Read(t, testenv.Case(t, "mix.cuh")))
	r := request(t, "sm_90", testenv.Write(t, dir, "k.cu", `#include "mix.cuh"
__global__ void __maxnreg__(40) attribute(float* p) { *p = mix<64>(p, 9); }
__global__ void flag(float* p) { *p = mix<64>(p, 9); }
__global__ void __launch_bounds__(128) bounded(float* p) { *p = mix<64>(p, 9); }`))
	r.Flags = []string{"-maxrregcount=48"}
	report := mustRun(t, newPool(t), r)
	wantFindings(t, report, map[string]string{"attribute": "spills", "flag": "spills", "bounded": ""})
	for name, limit := range map[string]string{"attribute": "__maxnreg__(40)", "flag": "-maxrregcount=48"} {
		if f := named(t, report, name).Findings[0]; !strings.Contains(f.Detail, limit) {
			t.Errorf("%+v does not name %s", f, limit)
		}
	}
}

func TestARemarkOfTheCompilerIsAFinding(t *testing.T) {
	r := request(t, "sm_90a", testenv.Case(t, "setmaxnreg.cu"))
	r.Flags = []string{"-rdc=true"}
	wantFindings(t, mustRun(t, newPool(t), r), map[string]string{"specialised": "compiler-remark"})
}

func TestABoundThatStopsTheBuildIsNeverLocked(t *testing.T) {
	dir, pool := t.TempDir(), newPool(t)
	r := request(t, "sm_86", testenv.Write(t, dir, "k.cu", "__global__ void fine() {}\n__global__ void __launch_bounds__(256, 8) k() {}\n"))
	r.Flags = []string{"-Xptxas", "-Werror"}
	report := mustRun(t, pool, r)
	wantFindings(t, report, map[string]string{"fine": "", "k": "ignored"})
	if k := named(t, report, "k"); k.Line != 2 || !strings.Contains(k.Findings[0].Detail, "stops the build") {
		t.Errorf("got %+v", k)
	}
	r.Lock, r.Update = filepath.Join(dir, "tune.lock"), true
	if _, err := Run(t.Context(), pool, r); !fault.IsInput(err) || !strings.Contains(err.Error(), "A launch bound may be the cause") {
		t.Errorf("the update gave %v", err)
	}
}

func TestATargetThatIsNotKnownFailsTheCheck(t *testing.T) {
	testenv.Tool(t, "nvcc")
	r := Request{Sources: []string{testenv.Case(t, "column_dot.cu")}}
	r.Flags = strings.Fields("-gencode arch=compute_80,code=compute_80 -gencode arch=compute_990,code=sm_990")
	report, err := Run(t.Context(), newPool(t), r)
	if !fault.IsInput(err) || !strings.Contains(err.Error(), "sm_990") || !report.Incomplete || len(report.Kernels) != 1 || report.Kernels[0].Arch != "sm_80" {
		t.Errorf("got %+v, %v", report, err)
	}
}

func TestPTX(t *testing.T) {
	ptx := testenv.Read(t, testenv.Build(t, "nvcc", "-ptx", "-arch=sm_86", testenv.Case(t, "shared_limit.cu")))
	report := mustRun(t, newPool(t), request(t, "sm_86", testenv.Write(t, t.TempDir(), "k.ptx", ptx)))
	wantFindings(t, report, map[string]string{"staged": "unreachable spills over-constrained"})
	if line := strings.Split(ptx, "\n")[report.Kernels[0].Line-1]; !strings.Contains(line, ".entry staged") {
		t.Errorf("the finding is at %q", line)
	}
}

// namesakes has kernels that only the compiler can tell apart, each with a finding. Their lines are marked.
const namesakes = `#include "mix.cuh"
#define BODY(n) { out[threadIdx.x] = mix<n>(in, 9); }
namespace a { __global__ void __launch_bounds__(1024, 1) k(const float* in, float* out) BODY(96) }  // a::k
namespace b { __global__ void __launch_bounds__(128, 99) k(const float* in, float* out) BODY(8) }  // b::k
__global__ void __launch_bounds__(128, 12) k(const float* in, float* out, int);  // k(float const*, float*, int)
__global__ void __launch_bounds__(64, 99) k(const float* in, float* out) BODY(8)  // k(float const*, float*)
__global__ void k(const float* in, float* out, int) BODY(64)
template <int N> __global__ void
__launch_bounds__(N, 16)  // t<128> t<256>
t(const float* in, float* out) BODY(64)
template __global__ void t<128>(const float*, float*);
template __global__ void t<256>(const float*, float*);
`

func writeNamesakes(t testing.TB, dir string) string {
	testenv.Write(t, dir, "mix.cuh", testenv.Read(t, testenv.Case(t, "mix.cuh")))
	return testenv.Write(t, dir, "namesakes.cu", namesakes)
}

func TestEveryKernelIsPlacedAndCuredWithinFourCompiles(t *testing.T) {
	dir := t.TempDir()
	r := request(t, "sm_90", writeNamesakes(t, dir))
	r.Compiler = testenv.Script(t, dir, "nvcc", fmt.Sprintf(`echo "$@" >> '%s/calls'; exec nvcc "$@"`, dir))
	report := mustRun(t, newPool(t), r)
	for _, k := range report.Kernels {
		if len(k.Findings) == 0 {
			t.Fatalf("%s has no finding", k.Name)
		}
		if _, mark, _ := strings.Cut(strings.Split(namesakes, "\n")[k.Line-1], "//"); !strings.Contains(mark+" ", " "+k.Name+" ") {
			t.Errorf("%s is placed at line %d", k.Name, k.Line)
		}
	}
	calls := testenv.Read(t, dir+"/calls")
	if compiles := strings.Count(calls, " -cubin ") - strings.Count(calls, " --dryrun -cubin "); len(report.Kernels) != 6 || compiles > 4 {
		t.Errorf("%d kernels took %d compiles", len(report.Kernels), compiles)
	}
}

func TestSARIF(t *testing.T) {
	dir := t.TempDir()
	source := writeNamesakes(t, filepath.Join(dir, "my kernels"))
	t.Chdir(dir)
	r := request(t, "sm_90", source)
	r.Kernel = "b::k"
	var text strings.Builder
	if err := mustRun(t, newPool(t), r).WriteSARIF(&text); err != nil {
		t.Fatal(err)
	}
	var log struct {
		Version string
		Runs    []struct {
			Tool struct {
				Driver struct{ Rules []struct{ ID string } }
			}
			Results []struct {
				RuleID              string
				RuleIndex           int
				PartialFingerprints struct{ PrimaryLocationLineHash string }
				Locations           []struct {
					PhysicalLocation struct {
						ArtifactLocation struct{ URI string }
						Region           struct{ StartLine int }
					}
				}
			}
		}
	}
	if err := json.Unmarshal([]byte(text.String()), &log); err != nil || log.Version != "2.1.0" || len(log.Runs[0].Results) != 1 {
		t.Fatalf("%v\n%s", err, &text)
	}
	result := log.Runs[0].Results[0]
	at := result.Locations[0].PhysicalLocation
	if result.RuleID != "ignored" || log.Runs[0].Tool.Driver.Rules[result.RuleIndex].ID != "ignored" ||
		at.ArtifactLocation.URI != "my%20kernels/namesakes.cu" || at.Region.StartLine != 4 ||
		result.PartialFingerprints.PrimaryLocationLineHash != hashLines("// A new line.\r\n" + namesakes)[4] {
		t.Errorf("got %s", &text)
	}
}

// The expected values are from the tests of github/codeql-action.
func TestLinesHashAsGitHubsDo(t *testing.T) {
	if got := hashLines(""); !slices.Equal(got, []string{"c129715d7a2bc9a3:1"}) {
		t.Errorf("an empty file gives %q", got)
	}
	if got := hashLines("x = 2\nx = 1\nprint(x)\nx = 3\nprint(x)\nx = 4\nprint(x)\n"); len(got) != 8 || got[0] != "e54938cc54b302f1:1" || got[1] != "bb609acbe9138d60:1" {
		t.Errorf("got %q", got)
	}
	if got := hashLines(strings.Repeat("test\r\n", 30)); got[1] != strings.TrimSuffix(got[0], "1")+"2" {
		t.Errorf("equal lines give %q", got[:2])
	}
}

func TestFindingsAreGroupedByLine(t *testing.T) {
	source := testenv.Write(t, t.TempDir(), "k.cu", `template <int N> __global__ void __launch_bounds__(128, 99) k(float* p) { *p = N; }
void launch() { k<1><<<1, 1>>>(0); k<2><<<1, 1>>>(0); k<3><<<1, 1>>>(0); }`)
	report := mustRun(t, newPool(t), request(t, "sm_80,sm_90", source))
	var text, sarif strings.Builder
	if err := errors.Join(report.WriteText(&text), report.WriteSARIF(&sarif)); err != nil {
		t.Fatal(err)
	}
	if out := text.String(); strings.Count(out, ": ignored: ") != 1 || !strings.Contains(out, "the same for 5 more builds") || !strings.Contains(out, "6 findings") {
		t.Errorf("got\n%s", out)
	}
	if out := sarif.String(); strings.Count(out, `"ruleId": "ignored"`) != 1 || strings.Count(out, " on sm_") < 6 {
		t.Errorf("got\n%s", out)
	}
}

func TestOneBrokenSourceHidesNoOtherAndWritesNoLock(t *testing.T) {
	dir := t.TempDir()
	r := request(t, "sm_90", testenv.Write(t, dir, "broken.cu", "__global__ void k( {"), testenv.Case(t, "column_dot.cu"))
	r.Lock, r.Update = filepath.Join(dir, "tune.lock"), true
	report, err := Run(t.Context(), newPool(t), r)
	if !fault.IsInput(err) || !strings.Contains(err.Error(), "broken.cu") || len(report.Kernels) != 1 || !report.Incomplete {
		t.Errorf("got %+v, %v", report, err)
	}
	if _, err := os.Stat(r.Lock); err == nil {
		t.Error("a lock was written")
	}
}

// inBuild writes the files in a new working folder, and a compile_commands.json of commands that end in their sources.
func inBuild(t *testing.T, files map[string]string, commands ...string) Request {
	dir := t.TempDir()
	t.Chdir(dir)
	for name, text := range files {
		testenv.Write(t, dir, name, text)
	}
	var entries []map[string]string
	for _, command := range commands {
		entries = append(entries, map[string]string{"directory": dir, "command": command, "file": command[strings.LastIndex(command, " ")+1:]})
	}
	text, _ := json.Marshal(entries)
	return Request{Options: units.Options{CompileCommands: testenv.Write(t, dir, "compile_commands.json", string(text))}}
}

func TestEachFailureIsGivenOnceWithItsSourcesAndArchitectures(t *testing.T) {
	testenv.Tool(t, "nvcc")
	pool := newPool(t)
	const two = "nvcc -gencode arch=compute_80,code=sm_80 -gencode arch=compute_90,code=sm_90 -c "
	r := inBuild(t, map[string]string{"bare.cu": "", "a.cu": "", "b.cu": "", "broken.cu": "__global__ void k( {",
		"cluster.cu": "__global__ void __launch_bounds__(128, 32, 2) k() {}"},
		"nvcc -c bare.cu", "nvcc -arch=sm_90 -dlto -dc a.cu", "nvcc -arch=sm_90 -dlto -dc b.cu", two+"broken.cu", two+"cluster.cu")
	r.DefaultArch = func() ([]gpu.Arch, error) { return nil, fault.Inputf("there is no GPU") }
	r.Lock, r.Update = "tune.lock", true
	report, err := Run(t.Context(), pool, r)
	if report == nil || !fault.IsInput(err) {
		t.Fatalf("got %+v, %v", report, err)
	}
	for _, want := range []string{"bare.cu name no architecture, and there is no GPU", "a.cu, b.cu: link-time", "broken.cu does not compile", "for sm_80"} {
		if strings.Count(err.Error(), want) != 1 {
			t.Errorf("want %q once in %v", want, err)
		}
	}
	wantSaid(t, report, map[string][]string{"k": {"no lock is written"}})
}

func TestTheOtherVendorsSourcesAreNamed(t *testing.T) {
	pool := newPool(t)
	r := inBuild(t, map[string]string{"k.cu": "__global__ void k() {}", "k.hip": ""}, "nvcc -c k.cu", "hipcc -c k.hip")
	r.Archs = request(t, "sm_90").Archs
	if report := mustRun(t, pool, r); !strings.Contains(fmt.Sprint(report.Warnings), "not checked (k.hip)") {
		t.Errorf("got %q", report.Warnings)
	}
}

func TestLinkedSourcesAreLinkedOnce(t *testing.T) {
	testenv.Tool(t, "nvcc")
	pool := newPool(t)
	r := inBuild(t, map[string]string{"k.cu": "__device__ int far(); __global__ void k(int* p) { *p = far(); }", "far.cu": "__device__ int far() { return 1; }"},
		"nvcc -arch=sm_90 -dc k.cu")
	r.Link = []string{"k.cu", "far.cu", "./far.cu"}
	update(t, pool, r, "tune.lock")
	wantDrift(t, mustRun(t, pool, Request{Lock: "tune.lock"}), map[string]Verdict{"k": Unchanged})

	named := request(t, "sm_90", "k.cu", "far.cu")
	named.Link = r.Link
	wantFindings(t, mustRun(t, pool, named), map[string]string{"k": ""})
	named.Link = []string{"far.o"}
	if _, err := Run(t.Context(), pool, named); !fault.IsInput(err) || !strings.Contains(err.Error(), "far.o is compiled already") {
		t.Errorf("got %v", err)
	}
}

// BenchmarkCheck reports the processor time of a check with an empty cache, in plain compiles of the same file:
// `nvcc -c`, as a build runs it, and `nvcc -cubin`, which leaves out the host's code. Every kernel of the
// file has findings, and both reference builds and one for cures are needed.
func BenchmarkCheck(b *testing.B) {
	for _, copies := range []int{1, 20} {
		b.Run(fmt.Sprintf("kernels=%d", 6*copies), func(b *testing.B) {
			dir, source := b.TempDir(), `#include "mix.cuh"`+"\n"
			writeNamesakes(b, dir)
			for i := range copies {
				source += fmt.Sprintf("namespace n%d {\n%s}\n", i, namesakes)
			}
			r := request(b, "sm_90", testenv.Write(b, dir, "many.cu", source))
			var object, cubin, checking time.Duration
			for b.Loop() {
				object += testenv.CPUTime(func() { testenv.Build(b, "nvcc", "-c", "-arch=sm_90", r.Sources[0]) })
				cubin += testenv.CPUTime(func() { testenv.Build(b, "nvcc", "-cubin", "-arch=sm_90", r.Sources[0]) })
				checking += testenv.CPUTime(func() {
					if _, err := Run(b.Context(), newPool(b), r); err != nil {
						b.Fatal(err)
					}
				})
			}
			b.ReportMetric(checking.Seconds()/float64(b.N), "cpu-s")
			b.ReportMetric(checking.Seconds()/object.Seconds(), "compiles")
			b.ReportMetric(checking.Seconds()/cubin.Seconds(), "cubin-compiles")
		})
	}
}
