package main

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"os/exec"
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

// blockWin is a block that won, with the bound that goes with it if that is not the source's.
type blockWin struct {
	from, to gpu.Dim
	bound    gpu.Bound
}

// winBlocks stores a study for each kernel, in which no bound gains and another block does.
func (w workbench) winBlocks(source string, wins map[string]blockWin) {
	w.t.Helper()
	ctx, kept := w.t.Context(), bounds{}
	for name := range wins {
		kept[name] = "keep"
	}
	w.win(source, "sm_90", kept, func(s *results.Study) {
		s.Workloads[0].Launch = gpu.Launch{Block: wins[s.Kernel].from.Axes(), Grid: gpu.Dim{96, 96, 96}}
	})
	pool, err := compile.NewPool(compile.Options{})
	w.must(err)
	db, err := store.Open(ctx, w.db)
	w.must(err)
	defer db.Close()
	studies, err := db.Studies(ctx, store.Filter{})
	w.must(err)
	for _, s := range studies {
		win, c := wins[s.Kernel], new(*s.Baseline())
		if c.ID, c.Baseline, c.Block = 0, false, win.to.Axes(); !win.bound.IsZero() {
			choices := []winners.Choice{{Study: &s, Candidate: c}}
			w.must(winners.Reopen(ctx, pool, choices, ""))
			c.Bound = win.bound
			built, err := choices[0].Build(ctx)
			w.must(err)
			c.CodeHash, c.Resources = built.Kernel.CodeHash, &built.Kernel.Resources
		}
		w.must(db.SaveCandidates(ctx, s.ID, c))
		s.Further = []results.Further{{Lever: results.Block, Winner: c.ID, Speedup: 2, FromBlock: win.from.Axes(), FromGrids: []gpu.Dim{{12, 12, 12}}, Sites: []results.Place{{File: source, Line: 1}}}}
		w.must(db.SaveStudy(ctx, &s))
	}
}

const independent = "(float* y) { y[blockIdx.x * blockDim.x + threadIdx.x] = 1; }\n"

var launchSeed = flag.Uint64("launch-seed", 1, "the seed of the launches that are edited")

// launchStandIn takes the runtime's place. It prints each launch, with how often its arguments have been evaluated, and starts none.
const launchStandIn = `#include <cstdio>
int calls, tuned_grid;
unsigned counted(unsigned n) { calls++; return n; }
extern "C" unsigned __wrap___cudaPushCallConfiguration(dim3 g, dim3 b, size_t shared, void* stream) {
  printf("%u %u %u %u %u %u %zu,%p,%d\n", g.x, g.y, g.z, b.x, b.y, b.z, shared, stream, calls);
  return 1;
}
#define UP(n, block) (((n) + (block) - 1) / (block))
#define TWICE(i) for (int i = 0; i < 2; i++)
`

// randomLaunch gives a function that launches a kernel for the sizes x, y and z.
func randomLaunch(random *rand.Rand, kernel string) (text string, win blockWin) {
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	sizes := [][][]int{{{32, 64, 96, 128, 192, 256, 1024}}, {{4, 8, 24, 32}, {1, 2, 6, 32}}, {{4, 8, 16}, {1, 3, 8}, {1, 2, 8}}}[random.IntN(3)]
	for win.from == win.to {
		for axis, choices := range sizes {
			win.from[axis], win.to[axis] = choices[random.IntN(len(choices))], choices[random.IntN(len(choices))]
		}
	}
	var blocks, grids []string
	for axis := range sizes {
		n, size := "xyz"[axis:axis+1], fmt.Sprint(win.from[axis])
		blocks = append(blocks, size)
		grids = append(grids, pick(n, n, "counted("+n+")", "UP("+n+", "+size+")", n+" < 3 ? 1 : "+n+" >> 1"))
	}
	var before string
	spell := func(name string, axes []string) string {
		list := strings.Join(axes, ", ")
		switch form := random.IntN(5); {
		case form == 0:
			before += fmt.Sprintf("  dim3 %s(%s);\n", name, list)
			return name
		case form == 1:
			name = strings.ToUpper(kernel + name)
			before += fmt.Sprintf("#define %s dim3(%s)\n", name, list)
			return name
		case form == 2:
			return "{" + list + "}"
		case len(axes) == 1:
			return list
		}
		return "dim3(" + list + ")"
	}
	launch := kernel + pick("<<<", " <<< ") + spell("grid", grids) + pick(", ", ",\n      ") + spell("block", blocks) +
		pick("", "", ", x % 7 * sizeof(float)", ", 0, (cudaStream_t)(size_t)y") + ">>>(" + pick("", "\n      ") + "nullptr);"
	statement := pick("  @", "  @ // a note", "  TWICE(i) @", "  for (int i = 0; i < 2; i++)\n    @", "  for (int i = 0; i < 2; i++) {\n    @\n  }", "  if (x % 5) @ else calls++;",
		"  if (x % 5 == 0) calls++;\n  else\n    ::@", "  [&] { @ }();", "  switch (x % 2) {\n  case 0:\n    @\n  default: calls++;\n  }", "  do @ while (0);", "  calls++; @ calls++;")
	return fmt.Sprintf("__global__ void %s%svoid launch_%[1]s(unsigned x, unsigned y, unsigned z) {\n%[3]s%s\n}\n", kernel, independent, before, strings.Replace(statement, "@", launch, 1)), win
}

// launchesOf builds a program around the stand-in, and gives the lines that it prints for each kernel.
func (w workbench) launchesOf(source string) []string {
	w.t.Helper()
	program := filepath.Join(w.t.TempDir(), "main")
	out, err := exec.Command("nvcc", "-arch=sm_90", "-Xlinker=--wrap=__cudaPushCallConfiguration", source, "-o", program).CombinedOutput()
	if err == nil {
		out, err = exec.Command(program).CombinedOutput()
	}
	if err != nil {
		w.t.Fatalf("%v\n%.2000s", err, out)
	}
	return strings.Split(string(out), "next\n")
}

func TestAnEditedLaunchRunsTheSameThreadsForEverySize(t *testing.T) {
	w, random := newWorkbench(t, "nvcc"), rand.New(rand.NewPCG(*launchSeed, 0))
	text, calls, wins := launchStandIn, "", map[string]blockWin{}
	const kernels = 40
	for i := range kernels {
		name := fmt.Sprint("k", i)
		launch, win := randomLaunch(random, name)
		text, calls, wins[name] = text+launch, calls+"launch_"+name+", ", win
	}
	// The sizes are small ones, and those on either side of each limit over each ratio of two blocks.
	source := testenv.Write(t, w.dir, "k.cu", text+`int main() {
  unsigned sizes[200] = {0, 1, 2, 3, 5, 6, 12, 96, 100, 768, 4096, 1u << 30, 3u << 30, ~0u}, n = 14;
  for (unsigned limit : {65535u, 0x7fffffffu}) for (unsigned ratio : {1, 2, 3, 4, 6, 8, 16, 32}) for (int off : {-1, 0, 1, 2}) sizes[n++] = limit / ratio + off;
  for (auto launch : {`+calls+`}) {
    for (unsigned i = 0; i < n; i++) launch(sizes[i], 96, 24), launch(768, sizes[i], 24), launch(768, 96, sizes[i]), launch(sizes[i], sizes[i], sizes[i]);
    puts("next");
  }
}
`)
	before := w.launchesOf(source)
	w.winBlocks(source, wins)
	patch, _ := w.tune(0, "apply", "--launches", "--write")
	t.Log(patch)
	for i, after := range w.launchesOf(source)[:kernels] {
		win, was, now, changed := wins[fmt.Sprint("k", i)], strings.Split(before[i], "\n"), strings.Split(after, "\n"), 0
		for j := range max(len(was), len(now)) - 1 {
			var l [2]gpu.Launch
			var rest [2]string
			for side, line := range []string{was[j], now[j]} {
				g, b := &l[side].Grid, &l[side].Block
				_, err := fmt.Sscan(line, &g[0], &g[1], &g[2], &b[0], &b[1], &b[2], &rest[side])
				w.must(err)
			}
			want, ok := l[0].WithBlock(win.to)
			switch starts := l[0].Validate() == nil && min(l[0].Grid[0], l[0].Grid[1], l[0].Grid[2]) > 0; {
			case !starts && (l[1].Validate() != nil || min(l[1].Grid[0], l[1].Grid[1], l[1].Grid[2]) == 0) && rest[0] == rest[1]:
			case !starts || ok && l[1] != want || !ok && l[1] != l[0] || rest[0] != rest[1]:
				t.Fatalf("k%d, for a block of %s: %q became %q", i, win.to, was[j], now[j])
			case ok:
				changed++
			}
		}
		if changed == 0 {
			t.Errorf("k%d never got its block", i)
		}
	}
	if again, _ := w.tune(0, "apply", "--launches"); again != "" {
		t.Errorf("a second patch:\n%s", again)
	}
}

func TestALaunchThatCannotBeEditedIsLeftOutWithItsReason(t *testing.T) {
	w := newWorkbench(t, "nvcc")
	text, wins := "", map[string]blockWin{}
	reasons := map[string]string{
		"input": "not known until the program runs", "inMacro": "a macro writes the launch", "passed": "does not name the kernel", "byCall": "not written with <<< >>>",
		"returned": "part of a larger expression", "packed": "a macro gives several", "counting": "change a variable", "split": "directive stands inside",
		"unused": "no known unit launches it", "partly": "this launch of partly is not changed",
	}
	for name := range reasons {
		text, wins[name] = text+"__global__ void "+name+independent, blockWin{from: gpu.Dim{256}, to: gpu.Dim{64}}
	}
	text += "__global__ void __launch_bounds__(256) bounded" + independent + `template <int N> __global__ void sized(float* y) { y[blockIdx.x * blockDim.x + threadIdx.x] = N ? threadIdx.x : 0; }
template <int N> void both() { sized<N><<<4, 256>>>(0); }
#define START(k) k<<<4, 256>>>(0)
#define SHAPE 4, 256
template <class K> static inline void start(K k) { k<<<4, 256>>>(0); }
void all(int n, cudaStream_t* streams) {
  both<0>(), both<1>();
  input<<<4, n>>>(0);
  START(inMacro);
  start(passed);
  cudaLaunchKernel(byCall, 4, 256, (void**)0);
  packed<<<SHAPE, 0>>>(0);
  counting<<<n, 256, 0, streams[n++]>>>(0);
  split<<<4, 256>>>(
#if 1
    0
#endif
  );
  bounded<<<4, 256>>>(0);
  partly<<<4, n>>>(0);
  partly<<<4, 256>>>(0);
  return returned<<<4, 256>>>(0);
}
`
	wins["sized<0>"], reasons["sized<0>"] = wins["input"], "sized<1> shares its launch, and it uses threadIdx.x"
	wins["bounded"], reasons["bounded"] = blockWin{gpu.Dim{256}, gpu.Dim{512}, gpu.Bound{MaxThreads: 512}}, "another GPU keeps its bound (256)"
	w.winBlocks(testenv.Write(t, w.dir, "k.cu", text), wins)
	patch, said := w.tune(1, "apply", "--launches")
	if strings.Count(patch, "<<<tuned_grid") != 1 || !strings.Contains(patch, "+    partly<<<tuned_grid, tuned_block>>>") || strings.Contains(patch, "(512)") {
		t.Errorf("got the patch\n%s", patch)
	}
	for name, why := range reasons {
		found := false
		for line := range strings.Lines(said) {
			found = found || strings.Contains(line, " "+name+" ") && strings.Contains(line, why) && (strings.Contains(line, "change the block from 256") || name == "partly")
		}
		if !found {
			t.Errorf("%s lacks its advice, or the reason %q, in:\n%s", name, why, said)
		}
	}
}

func TestABlocksBoundMayRefuseTheOldBlockOnlyIfNoInputKeepsThat(t *testing.T) {
	w := newWorkbench(t, "nvcc", "hipcc")
	source := testenv.Write(t, w.dir, "k.cu", hipPrelude+"__global__ void counted"+independent+"__global__ void wide"+independent+"__global__ void larger"+independent+`void all(int n, size_t many) {
  counted<<<(n + 255) / 256, 256>>>(0);
  wide<<<(many + 255) / 256, 256>>>(0);
  larger<<<n, 256>>>(0);
}
`)
	smaller := blockWin{gpu.Dim{256}, gpu.Dim{64}, gpu.Bound{MaxThreads: 64}}
	w.winBlocks(source, map[string]blockWin{"counted": smaller, "wide": smaller, "larger": {gpu.Dim{256}, gpu.Dim{512}, gpu.Bound{MaxThreads: 512}}})
	if patch, said := w.tune(0, "apply"); patch != "" || strings.Count(said, "launches are left alone") != 3 {
		t.Errorf("without --launches:\n%s%s", patch, said)
	}
	lock := filepath.Join(w.dir, "tune.lock")
	patch, _ := w.tune(0, "apply", "--launches", "--write", "--lock", lock)
	w.tune(0, "check", source, "--arch=sm_90", "--", "--extended-lambda")
	w.withoutDB(0, "check", "--lock", lock)
	if got := boundsOf(w.compiled(source, "sm_90")); got != "(64) (512) none" || strings.Count(patch, "+#ifndef __HIP__\n+    if (tuned_block.x == 256") != 3 {
		t.Errorf("got the bounds %s from\n%s", got, patch)
	}
	if got := boundsOf(w.compiled(source, "gfx90a", "-x", "hip")); got != "none none none" {
		t.Errorf("hipcc has the bounds %s", got)
	}
	if again, said := w.tune(0, "apply"); again != "" || strings.Contains(said, "left alone") {
		t.Errorf("a later patch:\n%s%s", again, said)
	}
}

func TestALaunchInAHeaderIsProvedForEveryUnitThatHasIt(t *testing.T) {
	w := newWorkbench(t, "nvcc")
	header := testenv.Write(t, w.dir, "k.cuh", strings.ReplaceAll(`#define I (blockIdx.x * blockDim.x + threadIdx.x)
template <int N> __global__ void fill(float* y) { y[I] = N; }
template <int N> __global__ void count(float* y) { y[I] = N ? threadIdx.x : 0; }
template <int N> void both(int n) {
	fill<N><<<n, 256>>>(0); // first
	count<N><<<n, 256>>>(0);
}
`, "\n", "\r\n"))
	source := testenv.Write(t, w.dir, "k.cu", "#include \"k.cuh\"\ntemplate void both<0>(int);\n")
	testenv.Write(t, w.dir, "other.cu", "#include \"k.cuh\"\ntemplate void both<1>(int);\n")
	win := blockWin{from: gpu.Dim{256}, to: gpu.Dim{64}}
	w.winBlocks(source, map[string]blockWin{"fill<0>": win, "count<0>": win})
	_, said := w.tune(1, "apply", "--launches", "--write")
	wantAll(t, said, "count<1> shares the launch, and it uses threadIdx.x", "fill<0> shares its launch with fill<1>, for which a block of 64 is right too")
	text := testenv.Read(t, header)
	wantAll(t, text, "\t\tfill<N><<<tuned_grid, tuned_block>>>(0); // first\r\n\t}\r\n\tcount<N><<<n, 256>>>(0);")
	if strings.Count(text, "\n") != strings.Count(text, "\r\n") {
		t.Errorf("the line ends are mixed:\n%q", text)
	}
}

func TestALambdaGetsABlockOnlyWhereItsLaunchIsItsOwn(t *testing.T) {
	w := newWorkbench(t, "nvcc")
	source := testenv.Write(t, w.dir, "k.cu", `template <class F> __global__ void each(F f) { f(blockIdx.x * blockDim.x + threadIdx.x); }
template <class F> void forall(int n, F f) { each<<<n, 256>>>(f); }
void alone(int n, float* y) { each<<<n, 256>>>([=] __device__(int i) {
  y[i] = 1;
}); }
void first(int n, float* y) { forall(n, [=] __device__(int i) { y[i] = 2; }); }
void second(int n, float* y) { forall(n, [=] __device__(int i) { y[i] = 3; }); }
`)
	win := blockWin{gpu.Dim{256}, gpu.Dim{64}, gpu.Bound{MaxThreads: 256, MinResident: 1}}
	w.winBlocks(source, map[string]blockWin{"each<alone(int, float*)::{lambda(int)#1}>": win, "each<first(int, float*)::{lambda(int)#1}>": win})
	patch, said := w.tune(1, "apply", "--launches", "--write")
	wantAll(t, patch+said, "each<<<tuned_grid, tuned_block>>>(with_launch_bounds<256, 1", "another lambda may be slower")
	wantAll(t, testenv.Read(t, source), "{ each<<<n, 256>>>(f); }")
}
