package diff

import (
	"fmt"
	"io"
	"maps"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"lbtune/cmd/tune/internal/inspecting/disasm"
	"lbtune/internal/fault"
	"lbtune/internal/testenv"
)

func cubin(t testing.TB, arch string, args ...string) string {
	t.Helper()
	return testenv.Build(t, "nvcc", append(args, "-cubin", "-arch="+arch)...)
}

// verdicts are by kernel, or by architecture and kernel where there are several architectures.
type verdicts map[string]Verdict

func wantVerdicts(t *testing.T, a, b string, want verdicts) *Report {
	t.Helper()
	r, err := Files(t.Context(), a, b, Options{})
	if err != nil {
		t.Fatal(err)
	}
	got := verdicts{}
	for _, d := range r.Kernels {
		if r.Kernels[0].Arch != r.Kernels[len(r.Kernels)-1].Arch {
			d.Kernel = d.Arch + " " + d.Kernel
		}
		got[d.Kernel] = d.Verdict
	}
	if !maps.Equal(got, want) {
		var text strings.Builder
		_ = r.WriteText(&text)
		t.Fatalf("want %v, got\n%s", want, &text)
	}
	return r
}

// elsewhere copies a case under another name, which changes its file-local symbols.
func elsewhere(t *testing.T, name string) string {
	return testenv.Write(t, t.TempDir(), "moved.cu", "// Moved.\n"+testenv.Read(t, testenv.Case(t, name)))
}

func TestAMovedSlotNeedsNoTiming(t *testing.T) {
	source := testenv.Case(t, "constant_bank.cu")
	plain, extra := cubin(t, "sm_90", source, "-DEXTRA=0"), cubin(t, "sm_90", source, "-DEXTRA=1")
	r := wantVerdicts(t, plain, extra, verdicts{"scale": OffsetsOnly, "shift": Added})
	if retime := r.Retime(); len(retime) != 1 || retime[0].Kernel != "shift" || !strings.Contains(r.Kernels[0].Excerpt[0], "gain") {
		t.Errorf("got %+v", r)
	}
	if r := wantVerdicts(t, extra, plain, verdicts{"scale": OffsetsOnly, "shift": Removed}); len(r.Retime()) > 0 {
		t.Errorf("nothing is new, yet %v needs timing", r.Retime())
	}
}

func TestReadingSomethingElseIsAChange(t *testing.T) {
	source := testenv.Write(t, t.TempDir(), "k.cu", `
__device__ float gain[64], bias[64];
__constant__ float first, second;
struct Options { int n[AFTER ? 4 : 2]; };
__global__ void both(float* x) { x[0] = gain[0] + bias[0] + first * second; }
__global__ void parameter(float* x, float a, float b) { x[0] = AFTER ? a : b; }
__global__ void global(float* x) { x[0] = (AFTER ? gain : bias)[threadIdx.x]; }
__global__ void constant(float* x) { x[0] = AFTER ? first : second; }
__global__ void pushed(float* x, Options, float a) { x[0] = a; }
#if AFTER
__global__ void retyped(double* x) { x[0] = 1; }
#else
__global__ void retyped(float* x) { x[0] = 1; }
#endif
`)
	wantVerdicts(t, cubin(t, "sm_86", source, "-DAFTER=0"), cubin(t, "sm_86", source, "-DAFTER=1"),
		verdicts{"both": Identical, "parameter": Changed, "global": Changed, "constant": Changed, "pushed": OffsetsOnly, "retyped": Changed})
}

func TestIndexedSlotsNamesAndConstants(t *testing.T) {
	source, moved := testenv.Case(t, "variables.cu"), elsewhere(t, "variables.cu")
	both := []string{"-c", "-gencode=arch=compute_86,code=sm_86", "-gencode=arch=compute_90a,code=sm_90a"}
	wantVerdicts(t, testenv.Build(t, "nvcc", append(both, source)...), testenv.Build(t, "nvcc", append(both, moved, "-DPAD=12", "-DEXTRA")...), verdicts{
		"sm_86 busy": OffsetsOnly, "sm_86 padded": Identical, "sm_86 extra": Added,
		"sm_90a busy": OffsetsOnly, "sm_90a padded": Identical, "sm_90a extra": Added,
	})
	// On sm_86 this constant is in bank 2, and no instruction shows it.
	wantVerdicts(t, cubin(t, "sm_86", source), cubin(t, "sm_86", source, "-DFACTOR=1.987654321"), verdicts{"busy": Changed, "padded": Identical})
}

func TestExecutablesAndTheirCallees(t *testing.T) {
	link := func(args ...string) string {
		return testenv.Build(t, "nvcc", append(args, "-rdc=true", "-arch=sm_90")...)
	}
	source := testenv.Case(t, "variables.cu")
	program := link(source) // which drops the kernel that nothing launches
	wantVerdicts(t, program, link(elsewhere(t, "variables.cu")), verdicts{"busy": Identical})
	wantVerdicts(t, program, link(source, "-DCALLEE_TERM=2"), verdicts{"busy": Changed})
}

func TestAChangeComesWithResourcesMixAndExcerpt(t *testing.T) {
	source := testenv.Case(t, "descriptors.cu")
	d := wantVerdicts(t, cubin(t, "sm_100a", source, "-DSPLIT=0"), cubin(t, "sm_100a", source, "-DSPLIT=1"), verdicts{"mma_loop": Changed}).Kernels[0]
	if r := d.Resources[0]; r.Name != "registers" || r.After < 4*r.Before {
		t.Errorf("resources: %v", d.Resources)
	}
	if m := d.Mix[0]; m.Name != "R2UR" || m.After < 100 || d.Arch != "sm_100a" || len(d.Excerpt) == 0 || len(d.Excerpt) > 2*excerptLines+2 {
		t.Errorf("got %+v", d)
	}
}

func TestCubinsOfAnotherToolkit(t *testing.T) {
	source := testenv.Case(t, "gemm.cu")
	old := testenv.Build(t, testenv.OtherNVCC(t), "-cubin", "-arch=sm_90", source)
	wantVerdicts(t, old, old, verdicts{"gemm": Identical})
	r, err := Files(t.Context(), old, cubin(t, "sm_90", source), Options{})
	if err != nil || len(r.Kernels) != 1 || slices.ContainsFunc(r.Kernels[0].Resources, func(c Change) bool { return c.Name == "barriers" || c.Name == "shared_bytes" }) {
		t.Errorf("the source fixes barriers and shared memory: %+v, %v", r, err)
	}
}

func TestAMD(t *testing.T) {
	build := func(args ...string) string {
		return testenv.Build(t, "hipcc", append([]string{"-c", "--offload-arch=gfx90a", "--offload-arch=gfx1030", "-x", "hip"}, args...)...)
	}
	source := testenv.Case(t, "variables.cu")
	plain := build(source)
	wantVerdicts(t, plain, build(elsewhere(t, "variables.cu"), "-DPAD=12", "-DEXTRA"), verdicts{
		"gfx90a busy": Identical, "gfx90a padded": Identical, "gfx90a extra": Added,
		"gfx1030 busy": Identical, "gfx1030 padded": Identical, "gfx1030 extra": Added,
	})
	wantVerdicts(t, plain, build(source, "-DCALLEE_TERM=2"), verdicts{
		"gfx90a busy": Changed, "gfx90a padded": Identical, "gfx1030 busy": Changed, "gfx1030 padded": Identical,
	})
}

func TestNamesakesArePairedByTheirCode(t *testing.T) {
	of := func(text string, schedule uint32) *kernel {
		return &kernel{name: "k", signature: "k()", code: []disasm.Instruction{{Opcode: text, Text: text, Shape: text, Schedule: schedule}}}
	}
	got := pairUp([]*kernel{of("FADD", 1), of("FMUL", 1)}, []*kernel{of("FMUL", 2), of("FADD", 1)})
	if len(got) != 2 || got[0].Verdict != Identical || got[1].Verdict != Changed || !strings.Contains(got[1].Excerpt[0], "scheduled") {
		t.Errorf("got %+v", got)
	}
}

func TestAnExcerptStopsWhereTheCodeRejoins(t *testing.T) {
	code := func(text string) (code []disasm.Instruction) {
		for word := range strings.FieldsSeq(text) {
			code = append(code, disasm.Instruction{Text: word, Shape: word})
		}
		return code
	}
	got := excerpt(code("MOV NOP BAR FADD FMUL NOP EXIT"), code("MOV BAR FADD FMUL EXIT"), Changed)
	if want := []string{"  MOV", "- NOP", "  ..."}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestWhatCannotBeReadIsNeverNoChange(t *testing.T) {
	source, dir := testenv.Case(t, "constant_bank.cu"), t.TempDir()
	good := cubin(t, "sm_90", source)
	image := testenv.Read(t, good)
	for want, path := range map[string]string{
		"not machine code":    source,
		"no such file":        dir + "/absent",
		"not a file":          dir,
		"damaged":             testenv.Write(t, dir, "half.cubin", image[:len(image)/2]),
		"no GPU machine code": testenv.Build(t, "nvcc", "-fatbin", "-arch=compute_90", source),
	} {
		if _, err := Files(t.Context(), path, path, Options{}); !fault.IsInput(err) || !strings.Contains(err.Error(), want) {
			t.Errorf("want bad input that says %q, got %v", want, err)
		}
	}
	for _, o := range []Options{{Arch: []string{"sm_80"}}, {Kernel: "absent"}} {
		if _, err := Files(t.Context(), good, good, o); !fault.IsInput(err) {
			t.Errorf("%+v: %v", o, err)
		}
	}
	mute := Options{Tools: disasm.Tools{Compiler: testenv.Script(t, dir, "nvcc", "")}}
	testenv.Script(t, dir, "nvdisasm", "exit 0")
	if _, err := Files(t.Context(), good, good, mute); fault.ExitStatus(err) != 3 {
		t.Errorf("a disassembler that prints nothing: %v", err)
	}
}

// longCubin has 100 kernels of 2,000 instructions that each read a constant, which is the dearest kind to
// compare. They follow a variable of pad words. It is written as PTX, since the C++ front end would take minutes.
func longCubin(b *testing.B, pad int) string {
	var ptx strings.Builder
	fmt.Fprintf(&ptx, ".version 8.0\n.target sm_86\n.address_size 64\n.visible .const .f32 pad[%d];\n.visible .const .f32 c[2000];\n", 1+pad)
	for k := range 100 {
		fmt.Fprintf(&ptx, ".visible .entry k%d(.param .u64 x) {\n.reg .u64 p;\n.reg .f32 v, w;\nld.param.u64 p, [x];\nld.global.f32 v, [p];\n", k)
		for i := range 2000 {
			fmt.Fprintf(&ptx, "ld.const.f32 w, [c+%d];\nfma.rn.f32 v, v, w, v;\n", 4*i)
		}
		ptx.WriteString("st.global.f32 [p], v;\nret;\n}\n")
	}
	return cubin(b, "sm_86", testenv.Write(b, b.TempDir(), "long.ptx", ptx.String()))
}

// BenchmarkLongListing compares two cubins whose listings have over 200,000 lines each, and reports the
// processor time of this process, and apart from it the disassembler's.
func BenchmarkLongListing(b *testing.B) {
	before, after := longCubin(b, 0), longCubin(b, 4)
	listing, err := exec.Command("nvdisasm", "-c", before).Output()
	if err != nil {
		b.Fatal(err)
	}
	var own, all time.Duration
	for b.Loop() {
		start := testenv.OwnCPUTime()
		all += testenv.CPUTime(func() {
			r, err := Files(b.Context(), before, after, Options{})
			if err != nil || r.WriteText(io.Discard) != nil || r.Kernels[0].Verdict != OffsetsOnly {
				b.Fatal(r, err)
			}
		})
		own += testenv.OwnCPUTime() - start
	}
	b.ReportMetric(float64(strings.Count(string(listing), "\n")), "lines")
	b.ReportMetric(own.Seconds()/float64(b.N), "own-cpu-s")
	b.ReportMetric((all-own).Seconds()/float64(b.N), "nvdisasm-cpu-s")
}
