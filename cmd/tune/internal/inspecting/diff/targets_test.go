package diff

import (
	"fmt"
	"os/exec"
	"testing"

	"lbtune/internal/testenv"
)

func TestNewAMDTargetsFollowCalleesAndNotAddresses(t *testing.T) {
	const module = `target triple = "amdgcn-amd-amdhsa"
@g = protected addrspace(1) global i32 0
define internal i32 @callee(i32 %%x) noinline { %%y = mul i32 %%x, %d
  ret i32 %%y }
%s
define amdgpu_kernel void @k(i32 %%x) { %%y = call i32 @callee(i32 %%x)
  store i32 %%y, ptr addrspace(1) @g
  ret void }`
	for _, arch := range []string{"gfx12-generic", "gfx1201", "gfx1250"} {
		build := func(factor int, between string) string {
			source := testenv.Write(t, t.TempDir(), "k.ll", fmt.Sprintf(module, factor, between))
			for _, command := range [][]string{{"llc-22", "-mcpu=" + arch, "-filetype=obj", source, "-o", source + ".o"}, {"ld.lld-19", "-shared", source + ".o", "-o", source + ".co"}} {
				if out, err := exec.Command(testenv.Tool(t, command[0]), command[1:]...).CombinedOutput(); err != nil {
					t.Fatalf("%v\n%s", err, out)
				}
			}
			return source + ".co"
		}
		first := build(77, "")
		for second, want := range map[string]Verdict{build(79, ""): Changed, build(77, "define amdgpu_kernel void @other() { ret void }"): Identical} {
			if r, err := Files(t.Context(), first, second, Options{Kernel: "k"}); err != nil || r.Kernels[0].Verdict != want {
				t.Errorf("%s: got %+v, %v; want %s", arch, r, err, want)
			}
		}
	}
}

func TestAModeChoosesAmongATargetsCode(t *testing.T) {
	o := Options{Arch: []string{"gfx90a:xnack-"}}
	if !o.wants("gfx90a") || !o.wants("gfx90a:xnack-") || o.wants("gfx90a:xnack+") || o.wants("sm_90") {
		t.Error("--arch gfx90a:xnack- takes the wrong code")
	}
}
