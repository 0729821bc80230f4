package main

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"strings"
	"testing"

	"lbtune/compile"
	"lbtune/internal/testenv"
)

var patchSeeds = flag.Int("patch-seeds", 2, "how many generated sources are patched")

// generator writes a source of kernels in the many ways that people declare them.
type generator struct {
	*rand.Rand
	kernels, launches strings.Builder
}

func (g *generator) pick(choices ...string) string { return choices[g.IntN(len(choices))] }

// declare writes a kernel. Each name that ends in _bs has a max-threads that follows the macro BS.
func (g *generator) declare(name, template, parameters, body string, ownBounds ...string) string {
	own := g.pick(append(ownBounds, "", "__launch_bounds__(256)", "__launch_bounds__(256, 2)", "__launch_bounds__(BS)", "__launch_bounds__(2 * BS, MIN_BLOCKS)",
		"__launch_bounds__(block,\n                  2)", "SHARED_BOUNDS(BS)", "\n#ifdef __CUDACC__\n__launch_bounds__(BS, 2)\n#else\n__launch_bounds__(1024)\n#endif\n")...)
	if strings.Contains(own, "BS") {
		name += "_bs"
	}
	head := g.pick("__global__ void OWN ", "OWN\nstatic __global__ void ", "static __global__ OWN void\n", "OWN __global__ void ")
	if strings.Contains(own, "#") {
		head = "OWN__global__ void "
	}
	fmt.Fprintf(&g.kernels, "%s%s%s%s%s(%s) { %s }\n\n", g.pick("", "// A comment, with a brace }.\n"), template, g.pick(" ", "\n"), strings.Replace(head, "OWN", own, 1), name, parameters, body)
	return name
}

func (g *generator) source() string {
	for i := range 2 {
		name := g.declare(fmt.Sprint("plain", i), "", "int* x", fmt.Sprintf("*x = %d;", i), "__maxnreg__(40)")
		fmt.Fprintf(&g.launches, "  %s<<<1, 1>>>(x);\n", name)
	}
	name := g.declare("generic", "template <class T, int N, Mode M, layout L, bool Fused>", "int* x", "*x = sizeof(T) + N + int(M) + L + Fused;", "__launch_bounds__(N * 64, Fused ? 2 : 1)")
	for n := range 3 {
		fmt.Fprintf(&g.launches, "  %s<%s, %d, %s, %s, %s><<<1, 1>>>(x);\n", name, g.pick("float", "Early", "Late", "Late::Inner", "const char*"), n+1,
			g.pick("Mode::slow", "Mode::fast"), g.pick("by_rows", "by_columns"), g.pick("true", "false"))
	}
	name = g.declare("mapped", "template <int (*Op)(int), class... Rest>", "int* x, Rest...", "*x = Op(sizeof...(Rest));")
	for _, rest := range []string{"", ", x"} {
		fmt.Fprintf(&g.launches, "  %s<%s><<<1, 1>>>(x%s);\n", name, g.pick("twice", "thrice"), rest)
	}
	name = g.declare("each", "template <class Body>", "Body body", "body(threadIdx.x);")
	fmt.Fprintf(&g.kernels, "template <class F>\nvoid forward(%s f) {\n  %s<<<1, 1>>>([=] __device__(int i) { f(i + 1); });\n}\n", g.pick("F", "const F&", "F&&"), name)
	for n := range 3 {
		lambda := fmt.Sprintf("%s(%s i) {%sx[i] = %d; }", g.pick("[=] __device__", "LAMBDA"), g.pick("int", "int", "Index"), g.pick(" ", "\n    "), n)
		g.launches.WriteString(strings.NewReplacer("EACH", name, "BODY", lambda, "HELD", fmt.Sprint("held", n)).Replace(
			g.pick("  EACH<<<1, 1>>>(BODY);\n", "  auto HELD = BODY;\n  EACH<<<1, 1>>>(HELD);\n", "  forward(BODY);\n",
				"  const auto HELD = BODY;\n  forward(HELD);\n",
				"  if (x != nullptr && x + 1 != nullptr && x + 2 != nullptr) EACH<<<1, 1>>>(\n      BODY);\n", "  /* "+strings.Repeat("-", 50)+" */ EACH<<<1, 1>>>(BODY);\n")))
	}
	text := `#ifndef BS
#define BS 128
#endif
#define MIN_BLOCKS 2
#define SHARED_BOUNDS(threads) __launch_bounds__(threads, 3)
#define LAMBDA [=] __host__ __device__
namespace app {
constexpr int block = 192;
typedef int Index;
enum class Mode { slow = -1, fast };
enum layout { by_rows = 4, by_columns };
struct Early { char c[3]; };
__device__ int twice(int a) { return 2 * a; }
static __device__ int thrice(int a) { return 3 * a; }

` + g.kernels.String() + "struct Late { struct Inner { char c[5]; }; };\nvoid launch(int* x) {\n" + g.launches.String() + "}\n}\n"
	return strings.ReplaceAll(text, "\n", g.pick("\n", "\n", "\r\n"))
}

// A source is tuned and patched twice over. Each time the winners get the recorded code, and all else keeps its own.
func TestOnlyWhatWasTunedChanges(t *testing.T) {
	for seed := range *patchSeeds {
		t.Run(fmt.Sprint("seed", seed), func(t *testing.T) {
			w, g := newWorkbench(t, "nvcc"), &generator{Rand: rand.New(rand.NewPCG(uint64(seed), 11))}
			source := testenv.Write(t, w.dir, "k.cu", g.source())
			otherBlock := w.compiled(source, "sm_90", "-DBS=64")
			plain := seed%3 == 1
			for round := range 2 {
				w.db = filepath.Join(w.dir, fmt.Sprint(round, ".db"))
				w.patchAtRandom(g, source, plain)
			}
			for _, k := range w.compiled(source, "sm_90", "-DBS=64").Kernels {
				if want := otherBlock.Kernel(k.Signature); strings.Contains(k.Name, "_bs") && k.Bound != want.Bound {
					t.Errorf("with another BS, %s has %s in place of %s", k.Name, k.Bound, want.Bound)
				}
			}
			if t.Failed() {
				t.Log(testenv.Read(t, source))
			}
		})
	}
}

func (w workbench) patchAtRandom(g *generator, source string, plain bool) {
	t, archs, args := w.t, []string{"sm_80", "sm_90", "sm_90a"}, []string{"--write"}
	tuned := archs[g.IntN(2):2]
	if plain {
		archs, tuned, args = archs[1:2], archs[1:2], append(args, "--style=plain")
	}
	text := testenv.Read(t, source)
	before, winners, hashes := map[string]*compile.Module{}, map[string]bounds{}, map[string]map[string]string{}
	for _, arch := range archs {
		before[arch] = w.compiled(source, arch)
	}
	for _, arch := range tuned {
		winners[arch] = bounds{}
		for _, k := range before[arch].Kernels {
			// The plain style leaves an #if of the source's alone.
			if g.IntN(2) == 0 && (!plain || !strings.Contains(text, "#ifdef __CUDACC__") || !strings.Contains(k.Name, "_bs")) {
				winners[arch][k.Name] = g.pick("128,1", "128,4", "256,1", "256", "96,5", "none")
			}
		}
		hashes[arch] = w.win(source, arch, winners[arch])
	}
	t.Logf("winners: %v", winners)
	defer func() {
		if t.Failed() {
			t.Logf("before the patch:\n%s", text)
		}
	}()
	w.tune(0, "apply", args...)
	for _, arch := range archs {
		after := w.compiled(source, arch)
		for _, old := range before[arch].Kernels {
			k, bound, hash := after.Kernel(old.Signature), old.Bound.String(), old.CodeHash
			if won, ok := winners[arch][old.Name]; ok {
				bound, hash = won, hashes[arch][old.Signature]
			}
			if k == nil || k.CodeHash != hash || strings.Trim(k.Bound.String(), "()") != strings.Trim(bound, "()") {
				t.Errorf("%s on %s is not its code under %s: %+v", old.Name, arch, bound, k)
			}
		}
	}
	for line := range strings.Lines(testenv.Read(t, source)) {
		if len(strings.TrimRight(line, "\r\n")) > 120 && !strings.Contains(text, line) || strings.HasSuffix(line, "\r\n") != strings.Contains(text, "\r\n") {
			t.Errorf("too wide, or with the wrong ending: %q", line)
		}
	}
	if again, _ := w.tune(0, "apply", args...); again != "" {
		t.Errorf("the same winners again give:\n%s", again)
	}
}
