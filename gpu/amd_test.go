package gpu

import (
	"fmt"
	"math/rand/v2"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"lbtune/internal/testenv"
)

// amdKernel is a kernel made to use given resources: its assembly claims the last of each kind of register.
type amdKernel struct {
	bound             Bound
	vgprs, sgprs, lds int
}

func (k amdKernel) ir(id int) string {
	waves := ""
	if k.bound.MinResident > 0 {
		waves = fmt.Sprintf(`"amdgpu-waves-per-eu"="%d"`, k.bound.MinResident)
	}
	return fmt.Sprintf(`@lds%[1]d = internal addrspace(3) global [%[2]d x i8] undef
define amdgpu_kernel void @k%[1]d() "amdgpu-flat-work-group-size"="%[7]d,%[3]d" "amdgpu-agpr-alloc"="0" %[4]s {
  call void asm sideeffect "s_nop 0", "v,~{v%[5]d},~{s%[6]d}"(ptr addrspace(3) @lds%[1]d)
  ret void
}
`, id, k.lds, k.bound.MaxThreads, waves, k.vgprs-1, k.sgprs-1, max(k.bound.MinThreads, 1))
}

// askLLVM compiles the kernels, and gives its assembly and its warnings.
func askLLVM(t *testing.T, kernels []amdKernel, target string) string {
	var ir strings.Builder
	for i, k := range kernels {
		ir.WriteString(k.ir(i))
	}
	llc := "llc-22"
	if target == "gfx940" || target == "gfx941" { // gone since LLVM 21
		llc = "llc-19"
	}
	cmd := exec.Command(testenv.Tool(t, llc), strings.Fields("-mtriple=amdgcn-amd-amdhsa -mcpu="+target)...)
	var warnings strings.Builder
	cmd.Stdin, cmd.Stderr = strings.NewReader(ir.String()), &warnings
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%v\n%s", err, &warnings)
	}
	return string(out) + warnings.String()
}

func llvmFigures(t *testing.T, output, name string, want int) []int {
	var figures []int
	for _, m := range regexp.MustCompile(`(?m)^; `+name+`: (\d+)`).FindAllStringSubmatch(output, -1) {
		n, _ := strconv.Atoi(m[1])
		figures = append(figures, n)
	}
	if len(figures) != want {
		t.Fatalf("LLVM gave %s for %d kernels of %d", name, len(figures), want)
	}
	return figures
}

// forAMDTargets runs a test on each processor, and on RDNA's other modes.
func forAMDTargets(t *testing.T, test func(t *testing.T, a amd, target string, random *rand.Rand)) {
	modes := map[string]Resources{"gfx1100 -mattr=+wavefrontsize64": {WaveSize: 64}, "gfx1010 -mattr=+wavefrontsize64": {WaveSize: 64}, "gfx1030 -mattr=+cumode": {WaveSize: 32, CUMode: true}}
	for _, name := range archNames()[len(nvidiaArchs):] {
		modes[name] = Resources{}
	}
	for target, mode := range modes {
		t.Run(target, func(t *testing.T) {
			t.Parallel()
			arch, err := Lookup(strings.Fields(target)[0])
			if err != nil {
				t.Fatal(err)
			}
			test(t, AsCompiled(arch, mode).(amd), target, rand.New(rand.NewPCG(1, 2)))
		})
	}
}

func TestEveryProcessorOfLLVMIsKnownWithItsModes(t *testing.T) {
	llc := testenv.Tool(t, "llc-22")
	processors := regexp.MustCompile(`Select the (gfx[189]\S+) processor`).FindAllStringSubmatch(output(t, "", llc, "-mtriple=amdgcn", "-mcpu=help"), -1)
	if len(processors) < 40 {
		t.Fatalf("llc lists %q", processors)
	}
	for _, m := range processors {
		assembly := output(t, amdKernel{Bound{MaxThreads: 64}, 1, 1, 4}.ir(0), llc, "-mtriple=amdgcn-amd-amdhsa", "-mcpu="+m[1], "-mattr=+xnack,+sramecc")
		for _, mode := range []string{":xnack+", ":sramecc+"} {
			if _, err := Lookup(m[1] + mode); (err == nil) != strings.Contains(assembly, mode) {
				t.Errorf("%s%s: %v", m[1], mode, err)
			}
		}
		if arch, err := Lookup(m[1]); err != nil || !strings.Contains(assembly, fmt.Sprint(".wavefront_size: ", arch.WarpSize())) {
			t.Errorf("%s is unknown or has another wave: %v", m[1], err)
		}
	}
}

func TestWhatAnAMDGPURuns(t *testing.T) {
	for pair, want := range map[string]bool{
		"gfx90a:sramecc+:xnack- gfx90a": true, "gfx90a:sramecc+:xnack- gfx90a:xnack-": true, "gfx90a:sramecc+:xnack- gfx90a:xnack+": false,
		"gfx90a gfx90a:xnack+": true, "gfx942:sramecc+ gfx9-4-generic:sramecc-": false, "gfx1151 gfx11-generic": true, "gfx1100 gfx1101": false,
		"gfx908 gfx9-generic": false, "gfx11-generic gfx1100": false, "sm_90 gfx90a": false,
	} {
		names := strings.Fields(pair)
		device, _ := Lookup(names[0])
		if target, _ := Lookup(names[1]); device == nil || target == nil || Runs(device, target) != want {
			t.Errorf("%s: want %t", pair, want)
		}
	}
}

func TestRDNAGivesOutLDSInKiB(t *testing.T) {
	for name, want := range map[string]int{"gfx1010": 28, "gfx1030": 25, "gfx1201": 25} {
		arch, _ := Lookup(name)
		if got := arch.Occupancy(Resources{SharedBytes: 4100}, Launch{Block: Dim{32}}); got.Blocks != want || got.Limit != LimitShared {
			t.Errorf("%s: %+v, want %d blocks", name, got, want)
		}
	}
}

// LLVM counts waves on the fullest SIMD, whether or not registers leave room for whole blocks of them.
// So the two must be equal where blocks divide a multiprocessor evenly or registers are not the limit,
// and elsewhere one block more must pass LLVM's figure.
func TestAMDOccupancyAgreesWithLLVM(t *testing.T) {
	forAMDTargets(t, func(t *testing.T, a amd, target string, random *rand.Rand) {
		kernels := make([]amdKernel, 60)
		for i := range kernels {
			b := Bound{MaxThreads: 1 + random.IntN(MaxBlockThreads>>random.IntN(4))}
			b.MinThreads = b.MaxThreads // or LLVM gives the best of all smaller blocks
			vgprs := 1 + random.IntN(min(a.RegisterCap(b), 256)>>random.IntN(3))
			kernels[i] = amdKernel{b, vgprs, 1 + random.IntN(88), a.ldsStep * (1 + random.IntN(1+(a.ldsKiB<<10/a.ldsStep-1)>>random.IntN(8)))}
		}
		output := askLLVM(t, kernels, target)
		vgprs, sgprs := llvmFigures(t, output, "NumVgprs", len(kernels)), llvmFigures(t, output, "(?:Total)?NumSgprs", len(kernels))
		for i, want := range llvmFigures(t, output, "Occupancy", len(kernels)) {
			threads, r := kernels[i].bound.MaxThreads, Resources{Registers: vgprs[i], ScalarRegisters: sgprs[i], SharedBytes: kernels[i].lds}
			o := a.Occupancy(r, Launch{Block: Dim{threads}})
			got, partial := a.wavesFor(threads, o.Blocks), o.Limit == LimitRegisters && a.simds()%ceilDiv(threads, a.wave) != 0
			if got != want && (!partial || got > want || a.wavesFor(threads, o.Blocks+1) <= want) {
				t.Errorf("%d threads, %+v: %+v is %d waves, and LLVM says %d", threads, r, o, got, want)
			}
		}
	})
}

// LLVM reserves the registers past the cap, and warns of assembly that claims one. On gfx908 it also keeps
// the last one within the cap for itself.
func TestAMDRegisterCapAgreesWithLLVM(t *testing.T) {
	forAMDTargets(t, func(t *testing.T, a amd, target string, random *rand.Rand) {
		var within, beyond []amdKernel
		for range 40 {
			b := Bound{MaxThreads: 1 + random.IntN(MaxBlockThreads), MinResident: random.IntN(a.waves + 3)}
			if limit := a.RegisterCap(b); limit < 256 {
				within, beyond = append(within, amdKernel{b, limit - 1, 9, 4}), append(beyond, amdKernel{b, limit + 1, 9, 4})
			}
		}
		const warning = "warning: inline asm clobber list contains reserved registers: v"
		tooHigh, right := strings.Count(askLLVM(t, within, target), warning), strings.Count(askLLVM(t, beyond, target), warning)
		if tooHigh > 0 || right != len(beyond) || right == 0 {
			t.Errorf("of %d caps, %d are too high and %d too low", len(within), tooHigh, len(beyond)-right)
		}
	})
}

func TestAMDTargetIDs(t *testing.T) {
	for name, want := range map[string]string{
		"GFX90A:xnack-": "gfx90a:xnack-", "gfx942:xnack+:sramecc-": "gfx942:sramecc-:xnack+", "gfx950": "gfx950",
		"gfx90a:xnack": "", "gfx90a:xnack+:xnack-": "", "gfx1100:xnack-": "", "gfx9420": "", "gfx90a:$(id)": "",
	} {
		if arch, err := Lookup(name); (err == nil) != (want != "") || err == nil && arch.Name() != want {
			t.Errorf("Lookup(%q) = %v, %v; want %q", name, arch, err, want)
		}
	}
}

func TestAMDSilentCases(t *testing.T) {
	a, _ := Lookup("gfx942")
	for b, want := range map[Bound]string{
		{MaxThreads: 256, MinResident: 9}: "the most is 8", {MaxThreads: 1024, MinResident: 2}: "the least is 4",
		{MaxThreads: 64, MinThreads: 128}: "drops both", {MaxThreads: 2048}: "1024", {MaxThreads: 256, MinResident: 1}: "", {}: "",
	} {
		if got := a.Ignored(b); !strings.Contains(got, want) || (got == "") != (want == "") {
			t.Errorf("Ignored%s = %q, want %q", b, got, want)
		}
	}
	r, l := Resources{Registers: 200, SharedBytes: 8192}, Launch{Block: Dim{16, 16}, SharedBytes: 16384}
	if fits, beyond := a.Unreachable(Bound{MaxThreads: 256, MinResident: 2}, r, l), a.Unreachable(Bound{MaxThreads: 256, MinResident: 3}, r, l); fits != "" ||
		!strings.Contains(beyond, "24576 bytes of LDS") || !strings.HasSuffix(beyond, "fits is 2") {
		t.Errorf("two waves: %q; three: %q", fits, beyond)
	}
	if got := fmt.Sprint(a.BoundForBlocks(512, 3), a.BoundForBlocks(64, 5), a.BoundForBlocks(64, 0), a.Bounds(1024)); got !=
		"(512,6) (64,2) (64) [(1024) (1024,4) (1024,5) (1024,6) (1024,7) (1024,8)]" {
		t.Error(got)
	}
}

func TestBoundsReadBackAsPrinted(t *testing.T) {
	for _, b := range []Bound{{}, {MaxThreads: 256}, {MaxThreads: 256, MinResident: 2, MinThreads: 64}} {
		if got, err := ParseBound(b.String()); got != b || err != nil {
			t.Errorf("%s reads back as %s, %v", b, got, err)
		}
	}
	for _, bad := range []string{"", "0", "-1", "64-", "1,2-3", "1-2-3", "1,2,3"} {
		if b, err := ParseBound(bad); err == nil {
			t.Errorf("%q reads as %s", bad, b)
		}
	}
}
