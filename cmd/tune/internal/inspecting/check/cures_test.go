package check

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"lbtune/compile"
	"lbtune/gpu"
	"lbtune/internal/guard"
	"lbtune/internal/testenv"
	"lbtune/results"
)

var cureSeed = flag.Uint64("cure-seed", 1, "the seed of TestEachCureCures")

// generated is a kernel with random limits, and the block that it is launched with.
type generated struct {
	bound, attribute, body string
	block                  int
}

var (
	writes  = regexp.MustCompile(`^write (__launch_bounds__\([^)]*\))`)
	removes = regexp.MustCompile(`^remove |^write [^;]* in place of `)
	shrinks = regexp.MustCompile(`(?:^| and )launch at most (\d+) threads`)
)

// following does what a cure says, as a reader would, and reports whether it says to change anything.
func (g generated) following(cure string) (generated, bool) {
	was := g
	if m := writes.FindStringSubmatch(cure); m != nil {
		g.bound = m[1]
	}
	if removes.MatchString(cure) {
		g.attribute = ""
	}
	if m := shrinks.FindStringSubmatch(cure); m != nil {
		g.block, _ = strconv.Atoi(m[1])
	}
	return g, g != was
}

func generate(random *rand.Rand, hip, linked bool) generated {
	pick := func(choices ...int) int { return choices[random.IntN(len(choices))] }
	g := generated{body: fmt.Sprintf("mix<%d>(p, n)", pick(8, 40, 72, 100)), block: pick(128, 256, 512, 1024)}
	if linked && random.IntN(2) == 0 {
		g.body = "heavy(p, n)"
	}
	threads := pick(g.block, g.block, 256, 1024)
	switch form := random.IntN(7); {
	case form == 0:
	case form == 1:
		g.bound = fmt.Sprintf("__launch_bounds__(%d)", threads)
	case form == 2 && hip:
		g.attribute = fmt.Sprintf("__attribute__((amdgpu_num_vgpr(%d)))", pick(16, 32))
	case form == 2:
		g.attribute = fmt.Sprintf("__maxnreg__(%d)", pick(32, 48, 200))
	case form == 3 && hip:
		g.attribute = fmt.Sprintf("__attribute__((amdgpu_waves_per_eu(%d%s)))", pick(1, 4, 8), []string{"", ", 8"}[random.IntN(2)])
		if random.IntN(2) == 0 {
			g.bound = fmt.Sprintf("__launch_bounds__(%d)", threads)
		}
	case form == 3:
		g.bound = fmt.Sprintf("__launch_bounds__(%d, %d, 2)", threads, pick(2, 4, 8))
	default:
		g.bound = fmt.Sprintf("__launch_bounds__(%d, %d)", threads, pick(1, 2, 4, 8, 12))
	}
	if random.IntN(4) == 0 {
		g.body += " + staged(p)"
	}
	return g
}

const generatedHead = `#ifdef __HIP__
#include <hip/hip_runtime.h>
#endif
#include "mix.cuh"
__device__ float heavy(const float*, int);
__device__ __forceinline__ float staged(const float* p) {
  __shared__ float tile[12000];
  tile[threadIdx.x] = *p;
  __syncthreads();
  return tile[blockIdx.x];
}
`

// TestEachCureCures checks generated kernels, writes a copy of each kernel for each cure that is printed, and checks those.
func TestEachCureCures(t *testing.T) {
	for name, c := range map[string]struct {
		compiler, arch, flags string
		kernels               int
	}{
		"nvcc":  {"nvcc", "sm_90", "", 16},
		"flags": {"nvcc", "sm_90", "-rdc=true -maxrregcount=64", 6},
		"hipcc": {"hipcc", "gfx90a", "-O3", 10},
	} {
		t.Run(name, func(t *testing.T) {
			testenv.Tool(t, c.compiler)
			dir, pool, random := t.TempDir(), newPool(t), rand.New(rand.NewPCG(*cureSeed, uint64(c.kernels)))
			testenv.Write(t, dir, "mix.cuh", testenv.Read(t, testenv.Case(t, "mix.cuh")))
			r := request(t, c.arch, dir+"/k.cpp")
			if r.Flags = strings.Fields(c.flags); name == "flags" {
				r.Link = []string{testenv.Write(t, dir, "callee.cu", "#include \"mix.cuh\"\n__device__ float heavy(const float* p, int n) { return mix<48>(p, n); }\n")}
			}
			var kernels, cured []generated
			for range c.kernels {
				kernels = append(kernels, generate(random, c.compiler == "hipcc", r.Link != nil))
			}
			var found []Finding
			report := checkGenerated(t, pool, r, kernels)
			for i, g := range kernels {
				for _, f := range named(t, report, fmt.Sprint("k", i)).Findings {
					after, changed := g.following(f.Cure)
					if changed {
						cured, found = append(cured, after), append(found, f)
					} else if f.Kind != guard.OccupancyLoss {
						t.Errorf("%+v has %+v, which says nothing to change", g, f)
					}
					if strings.Count(g.bound, ",") == 2 && !strings.HasSuffix(after.bound, ", 2)") {
						t.Errorf("%q loses the third argument of %s", f.Cure, g.bound)
					}
				}
			}
			if len(cured) < c.kernels/3 {
				t.Fatalf("only %d cures were printed", len(cured))
			}
			report = checkGenerated(t, pool, r, cured)
			for i, f := range found {
				left := named(t, report, fmt.Sprint("k", i)).Findings
				if slices.ContainsFunc(left, func(g Finding) bool { return g.Kind == f.Kind || g.Kind == breaksBuild }) {
					t.Errorf("%+v follows %q, and has %+v", cured[i], f.Cure, left)
				}
			}
		})
	}
}

// checkGenerated gives each kernel its own block through a study.
func checkGenerated(t *testing.T, pool *compile.Pool, r Request, kernels []generated) *Report {
	source := generatedHead
	for i, g := range kernels {
		source += fmt.Sprintf("extern \"C\" __global__ void %s %s k%d(float* p, int n) { p[threadIdx.x] = %s; }\n", g.bound, g.attribute, i, g.body)
		r.Studies = append(r.Studies, results.Study{Symbol: fmt.Sprint("k", i), Arch: r.Archs[0].Name(), Build: results.Build{Source: r.Sources[0]},
			Workloads: []results.Workload{{Launch: gpu.Launch{Block: gpu.Dim{g.block}}}}})
	}
	testenv.Write(t, "", r.Sources[0], source)
	return mustRun(t, pool, r)
}

// sized is a template whose instantiations have other block sizes, and so other cures.
const sized = generatedHead + `template <int T> __global__ void __launch_bounds__(T, 4) k(float* p, int n) { p[threadIdx.x] = mix<72>(p, n); }
template __global__ void k<320>(float*, int);
template __global__ void k<384>(float*, int);
template __global__ void k<448>(float*, int);
`

func TestInstantiationsWithOtherBlocksShareACompile(t *testing.T) {
	for compiler, arch := range map[string]string{"nvcc": "sm_90", "hipcc": "gfx90a"} {
		t.Run(compiler, func(t *testing.T) {
			testenv.Tool(t, compiler)
			dir := t.TempDir()
			testenv.Write(t, dir, "mix.cuh", testenv.Read(t, testenv.Case(t, "mix.cuh")))
			unit, err := newPool(t).Open(t.Context(), compile.Spec{Arch: request(t, arch).Archs[0],
				Compiler: testenv.Script(t, dir, compiler, fmt.Sprintf(`echo "$@" >> '%s/calls'; exec %s "$@"`, dir, compiler)),
				Input:    compile.Input{Source: testenv.Write(t, dir, "k.cpp", sized), Flags: []string{"-O3"}}})
			if err != nil {
				t.Fatal(err)
			}
			var attempts []*compile.Attempt
			for i, k := range unit.Baseline.Kernels[1:] {
				attempts = append(attempts, &compile.Attempt{Kernel: k, Bound: gpu.Bound{MaxThreads: k.Bound.MaxThreads + 64, MinResident: 2 * i}})
			}
			testenv.Write(t, dir, "calls", "")
			if err := unit.References(t.Context()).Try(t.Context(), attempts); err != nil {
				t.Fatal(err)
			}
			if compiles := regexp.MustCompile(`(?m)unit\.(cubin|co)$`).FindAllString(testenv.Read(t, dir+"/calls"), -1); len(compiles) != 1 {
				t.Errorf("%d bounds took %d compiles", len(attempts), len(compiles))
			}
			for _, a := range attempts {
				if alone, err := unit.Build(t.Context(), a.Kernel, a.Bound); err != nil || a.Built == nil || a.Built.CodeHash != alone.Kernel.CodeHash {
					t.Errorf("%s under %s is not the code that it has alone: %v", a.Kernel.Name, a.Bound, err)
				}
			}
		})
	}
}

func TestACureFitsTheLaunchesAndTheTemplateThatItIsFor(t *testing.T) {
	testenv.Tool(t, "nvcc")
	dir := t.TempDir()
	testenv.Write(t, dir, "mix.cuh", testenv.Read(t, testenv.Case(t, "mix.cuh")))
	report := mustRun(t, newPool(t), request(t, "sm_90", testenv.Write(t, dir, "k.cu", generatedHead+`
#define HEAVY(more) (float* p, int n) { p[threadIdx.x] = mix<100>(p, n) + more; }
__global__ void __maxnreg__(32) constant HEAVY(0)
__global__ void __maxnreg__(32) small HEAVY(0)
__global__ void __maxnreg__(32) unknown HEAVY(0)
__global__ void __maxnreg__(32) mixed HEAVY(0)
__global__ void __launch_bounds__(128, 16) failing HEAVY(0)
__global__ void __launch_bounds__(1024, 4) dropped HEAVY(0)
__global__ void __launch_bounds__(256, 8) crowded HEAVY(staged(p))
template <int T> __global__ void __launch_bounds__(T, 4) sized HEAVY(0)
void launch(float* p, int n) {
  constant<<<1, 1024>>>(p, n), small<<<1, 128>>>(p, n), unknown<<<1, n>>>(p, n), mixed<<<1, 192>>>(p, n), mixed<<<1, n>>>(p, n);
  failing<<<1, 1024>>>(p, n), sized<256><<<1, 256>>>(p, n), sized<320><<<1, 320>>>(p, n), sized<1024><<<1, 1024>>>(p, n);
}
`)))
	const smaller = `write __launch_bounds__\(\d+(, 1)?\)[^,;]* and launch at most \d+ threads, since 1024 leave`
	for name, want := range map[string][]string{
		"constant":    {smaller},
		"small":       {`remove __maxnreg__\(32\); or`},
		"unknown":     {`remove __maxnreg__\(32\) if no block has more than \d+ threads; or`},
		"mixed":       {`remove __maxnreg__\(32\) if no block has more than \d+ threads; or`},
		"failing":     {`write __launch_bounds__\(1024\), which still spills \d+ bytes$`, smaller},
		"dropped":     {`write __launch_bounds__\(1024\), which still spills \d+ bytes$`, smaller},
		"crowded":     {`write __launch_bounds__\(256(, 1)?\); or write __launch_bounds__\(256, 4\), which still spills`},
		"sized<256>":  {`write __launch_bounds__\(T(, 1)?\); or`},
		"sized<320>":  {`write __launch_bounds__\(T(, 1)?\); or`},
		"sized<1024>": {`write __launch_bounds__\(T\), which still spills`, `write __launch_bounds__\(\d+(, 1)?\) and launch at most \d+ threads for this instantiation`},
	} {
		findings := named(t, report, name).Findings
		for i, pattern := range want {
			if i >= len(findings) || !regexp.MustCompile("^"+pattern).MatchString(findings[i].Cure) {
				t.Errorf("%s has %+v, want cure %d to match %s", name, findings, i+1, pattern)
			}
		}
	}
}
