package compile

import (
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"lbtune/gpu"
	"lbtune/internal/testenv"
)

func example(t testing.TB, name string) string {
	return filepath.Join(testenv.Root(t), "configs", "examples", name)
}

func plainPTX(t *testing.T, text string, flags ...string) *Kernel {
	t.Helper()
	m, err := ReadCubin(runTool(t, "plain.ptx", text, "ptxas", append(flags, "-arch=sm_90")...))
	if err != nil {
		t.Fatal(err)
	}
	return m.Kernels[0]
}

func TestPTXCandidatesEqualPlainBuilds(t *testing.T) {
	t.Parallel()
	text := string(runTool(t, "gemm.cu", testenv.Read(t, testenv.Case(t, "gemm.cu")), "nvcc", "-ptx", "-arch=sm_90"))
	u := mustOpen(t, testenv.Write(t, t.TempDir(), "gemm.PTX", "\ufeff"+strings.ReplaceAll(text, "\n", "\r\n")+"\x00"), "sm_90", "--maxrregcount", "64")
	k := mustFind(t, u, "gemm")
	for b, directives := range map[gpu.Bound]string{{}: "", {MaxThreads: 256}: ".maxntid 256", {MaxThreads: 256, MinResident: 3}: ".maxntid 256 .minnctapersm 3"} {
		want := plainPTX(t, strings.Replace(text, ")\n{", ")\n"+directives+"\n{", 1), "--maxrregcount", "64")
		if got := mustBuild(t, u, k, b).Kernel; got.CodeHash != want.CodeHash {
			t.Errorf("%s: got %+v, a plain build gives %+v", b, got, want)
		}
	}
	if tuned := mustBuild(t, u, k, gpu.Bound{MaxThreads: 256}).Kernel.Resources; k.Resources.Registers != 64 || k.Resources.Spill() == 0 || tuned.Spill() != 0 {
		t.Errorf("as given %+v, and under (256) %+v", k.Resources, tuned)
	}
}

const awkwardPTX = `.version 8.0
.target sm_90a
.address_size 64
// .entry fixed() {
.visible .entry bounded(.param .u64 p) .maxntid 16, 16 /* { */ .pragma "nounroll"; .minnctapersm 2 { ret; }
.visible .entry fixed() .reqntid 16, 2 { ret; }
.visible .entry capped()
.maxnreg 40
{ ret; }
`

func TestPTXKeepsItsOtherDirectives(t *testing.T) {
	t.Parallel()
	testenv.Tool(t, "ptxas")
	u := mustOpen(t, testenv.Write(t, t.TempDir(), "k.ptx", awkwardPTX), "sm_90")
	bounded, fixed, capped := mustFind(t, u, "bounded"), mustFind(t, u, "fixed"), mustFind(t, u, "capped")
	if got := fmt.Sprint(u.Arch.Name(), bounded.Bound, fixed.Bound, capped.Bound); got != "sm_90a(256,2) (32) none" {
		t.Errorf("as written: %s", got)
	}
	if _, err := u.Build(t.Context(), fixed, gpu.Bound{MaxThreads: 64}); !errors.As(err, new(*Error)) || !strings.Contains(err.Error(), "can only be 32") {
		t.Errorf("another max-threads beside .reqntid: %v", err)
	}
	_, m, err := u.Rewrite(t.Context(), variants(map[*Kernel]gpu.Bound{bounded: {}, fixed: {MaxThreads: 32, MinResident: 4}, capped: {MaxThreads: 64}}, nil))
	if err != nil {
		t.Fatal(err)
	}
	bounded, fixed, capped = m.Kernel("bounded"), m.Kernel("fixed"), m.Kernel("capped")
	if got := fmt.Sprint(bounded.Bound, fixed.Bound, fixed.RequiredBlock, capped.Bound, capped.MaxRegisters); got != "none (32,4) 16x2 (64) 40" {
		t.Errorf("rewritten: %s", got)
	}
}

// twoKernels gives a module whose kernels "a" and "b" share an attribute group.
func twoKernels(triple, convention, attributes, metadata string) string {
	return fmt.Sprintf(`; define void @a() #0 {
target triple = %q
define %[2]s void @"\61"(ptr addrspace(1) align(4) %%p) local_unnamed_addr #0 "note"="{; #0" {
  store i32 1, ptr addrspace(1) %%p
  ret void
}
  define %[2]s void @b(
    ptr addrspace(1) %%p) #0 {
  store i32 2, ptr addrspace(1) %%p
  ret void
}
attributes #0 = { nounwind %s }
%s`, triple, convention, attributes, metadata)
}

func TestIRChangesTheChosenKernelAlone(t *testing.T) {
	const annotations = `!nvvm.annotations = !{!0, !1, !2}
!0 = !{ptr @a, !"kernel", i32 1, !"maxntidx", i32 16, !"minctasm", i32 2}
!1 = !{ptr @a, !"maxntidy", i32 8}
!2 = !{ptr @b, !"kernel", i32 1, !"maxntidx", i32 128, !"minctasm", i32 2}`
	const nvptx, amdgcn = "nvptx64-nvidia-cuda", "amdgcn-amd-amdhsa"
	attributes := twoKernels(nvptx, "ptx_kernel", `"nvvm.maxntid"="16,8" "nvvm.minctasm"="2"`, "")
	amd := twoKernels(amdgcn, "amdgpu_kernel", `"amdgpu-flat-work-group-size"="32,128" "amdgpu-waves-per-eu"="2,8"`, "")
	for _, c := range []struct{ llc, arch, text, want, spelling string }{
		{"llc-19", "sm_80", twoKernels(nvptx, "", "", annotations), "(128,2)", `!"minctasm", i32 3`},
		{"llc-22", "sm_80", twoKernels(nvptx, "", "", annotations), "(128,2)", `"nvvm.minctasm"="3"`},
		{"llc-19", "sm_80", attributes, "none", `!"minctasm", i32 3`},
		{"llc-22", "sm_80", attributes, "(128,2)", `"nvvm.minctasm"="3"`},
		{"llc-19", "gfx90a:xnack-", amd, "(32-128,2)", `"32,256"`},
		{"llc-22", "gfx950", amd, "(32-128,2)", `"amdgpu-waves-per-eu"="3"`},
	} {
		t.Run(c.llc+" "+c.arch, func(t *testing.T) {
			t.Parallel()
			testenv.Tool(t, "ptxas")
			source := testenv.Write(t, t.TempDir(), "k.ll", strings.ReplaceAll(c.text, "\n", "\r\n"))
			u := mustOpenSpec(t, Spec{Input: Input{Source: source}, Arch: testArch(t, c.arch), Compiler: testenv.Tool(t, c.llc)})
			a, b := mustFind(t, u, "a"), mustFind(t, u, "b")
			if a.Bound.String() != c.want || (len(u.Warnings) > 0) != (c.want == "none") {
				t.Errorf("as written: %s, with warnings %q", a.Bound, u.Warnings)
			}
			for _, bound := range []gpu.Bound{{}, {MaxThreads: 64}, {MaxThreads: 256, MinResident: 3}} {
				if other := mustBuild(t, u, a, bound).Module.Kernel("b"); other.Bound != b.Bound || other.CodeHash != b.CodeHash {
					t.Errorf("%s on a changed b to %+v", bound, other)
				}
			}
			text, m, err := u.Rewrite(t.Context(), variants(map[*Kernel]gpu.Bound{a: {MaxThreads: 256, MinResident: 3}, b: {MaxThreads: 512}}, nil))
			if err != nil || !strings.Contains(string(text), c.spelling) || m.Kernel("a").Bound.MaxThreads != 256 || m.Kernel("b").Bound.MaxThreads != 512 {
				t.Errorf("both at once: %v\n%s", err, text)
			}
		})
	}
}

func TestAMDGPUBitcodeEqualsAPlainBuild(t *testing.T) {
	t.Parallel()
	text := string(runTool(t, "gemm.hip", testenv.Read(t, testenv.Case(t, "gemm.hip")), "hipcc", "--offload-arch=gfx942", "--genco", "-S", "-emit-llvm"))
	with := func(attributes string) string {
		return regexp.MustCompile(`"amdgpu-flat-work-group-size"="1,1024"`).ReplaceAllString(text, attributes)
	}
	source := testenv.Write(t, t.TempDir(), "gemm.bc", string(runTool(t, "gemm.ll", with(""), "llvm-as-19")))
	u := mustOpenSpec(t, Spec{Input: Input{Source: source}, Arch: testArch(t, "gfx942"), Compiler: "llc-19"})
	k := mustFind(t, u, "gemm")
	got := mustBuild(t, u, k, gpu.Bound{MinThreads: 256, MaxThreads: 256, MinResident: 2}).Kernel
	object := runTool(t, "plain.ll", with(`"amdgpu-flat-work-group-size"="256,256" "amdgpu-waves-per-eu"="2"`), "llc-19", "-mcpu=gfx942", "-filetype=obj")
	want, err := ReadCodeObject(runTool(t, "plain.o", string(object), "ld.lld-19", "-shared"))
	if err != nil || got.CodeHash != want.Kernels[0].CodeHash || !k.Bound.IsZero() || k.Resources.Spill() == 0 || got.Resources.Spill() != 0 {
		t.Errorf("as given %+v, bounded %+v: %v", k, got, err)
	}
}

func TestNVPTXEqualsAPlainBuild(t *testing.T) {
	t.Parallel()
	testenv.Tool(t, "llc-19")
	testenv.Tool(t, "ptxas")
	source := example(t, "matmul_ir/matmul.ll")
	u := mustOpen(t, source, "sm_90", "--maxrregcount", "64")
	k := mustFind(t, u, "")
	if params, err := u.Params(t.Context(), k); err != nil || fmt.Sprint(params) != "[{8 A const void*} {8 B const void*} {8 C void*} {4 n int}]" {
		t.Errorf("parameters: %v, %v", params, err)
	}
	written := strings.Replace(testenv.Read(t, source), `!"kernel", i32 1`, `!"kernel", i32 1, !"maxntidx", i32 32`, 1)
	want := plainPTX(t, string(runTool(t, "plain.ll", written, u.Compiler, "-mcpu=sm_90")), "--maxrregcount", "64")
	if got := mustBuild(t, u, k, gpu.Bound{MaxThreads: 32}).Kernel; got.CodeHash != want.CodeHash || k.Resources.Spill() == 0 || got.Resources.Spill() != 0 {
		t.Errorf("as given %+v, bounded %+v, a plain build %+v", k, got, want)
	}
}

func TestIntermediateErrors(t *testing.T) {
	t.Parallel()
	testenv.Tool(t, "ptxas")
	testenv.Tool(t, "llc-19")
	amd := twoKernels("amdgcn-amd-amdhsa", "amdgpu_kernel", `"target-cpu"="gfx942"`, "")
	calling := strings.Replace(amd, "ret void", "call void @f()\nret void", 1) + "declare void @f()"
	for _, c := range []struct{ name, text, arch, compiler, want string }{
		{"k.ptx", "", "sm_90", "", "no .target"},
		{"k.ptx", awkwardPTX, "gfx942", "", "only NVIDIA"},
		{"k.ptx", awkwardPTX, "sm_80", "", "older sm_80"},
		{"k.ptx", awkwardPTX + "oops;", "sm_90", "nvcc", "k.ptx, line 10"},
		{"k.ll", "", "gfx942", "", "names no target"},
		{"k.ll", twoKernels("x86_64-pc-linux-gnu", "", "", ""), "gfx942", "", "is IR for x86_64"},
		{"k.ll", amd, "sm_90", "", "needs nvptx64"},
		{"k.ll", amd, "gfx90a", "", "use --arch gfx942"},
		{"k.ll", amd, "gfx950", "llc-19", "no llc knows gfx950"},
		{"k.ll", amd, "gfx942", "gcc", "is not llc"},
		{"k.ll", amd + "oops", "gfx942", "", "k.ll:13:1"},
		{"k.ll", calling, "gfx942", "", "llvm-link"},
		{"k.bc", string(runTool(t, "k.ll", amd, "llvm-as-19")[:400]), "gfx942", "", "k.bc does not compile"},
	} {
		source := testenv.Write(t, t.TempDir(), c.name, c.text)
		wantOpenError(t, Spec{Input: Input{Source: source}, Arch: testArch(t, c.arch), Compiler: c.compiler}, 2, c.want)
	}
}
