package benchmark

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"lbtune/cmd/tune/internal/inject"
	"lbtune/cmd/tune/internal/inject/injecttest"
	"lbtune/cmd/tune/internal/winners"
	"lbtune/internal/cachedir"
	"lbtune/internal/testenv"
	"lbtune/results"
	"lbtune/results/store"
)

// A unit repeats three kernels, with # for their number. On the stand-in GPU a bound wins for dot and a block for tile, and
// held has a bound that `tune check` finds fault with.
const (
	kernels = `__global__ void dot_#(float* y, const float* A, int n) {
  float s = #;
  for (int r = 0; r < n; r++) s += A[(long)r * n + threadIdx.x] * A[r];
  y[threadIdx.x] = s;
}

__global__ void tile_#(float* y, const float* A, int n) {
  int c = (blockIdx.y * blockDim.y + threadIdx.y) * n + blockIdx.x * blockDim.x + threadIdx.x;
  y[c] = A[c] * SCALE + #;
}

__global__ void __launch_bounds__(128, 1) held_#(float* y, const float* A, int n) {
  float s = # + 1;
  for (int r = 0; r < n; r++) s += A[(long)r * n + threadIdx.x] * A[r];
  y[threadIdx.x] = s;
}

`
	launches = `  dot_#<<<1024, 128>>>(y, A, 8);
  tile_#<<<dim3(64, 64), dim3(16, 2)>>>(y, A, 8);
  held_#<<<1024, 128>>>(y, A, 8);
`
	model = `if (strstr(name, "dot")) output = 2, ms = registers > 32 ? 1 : 2;
if (strstr(name, "tile")) output = 3, ms = p->blockDimX == 32 && p->blockDimY == 1 ? 1 : 2;`
)

// project is a generated CUDA program, built for the stand-in GPU.
type project struct {
	b         *testing.B
	tune, dir string
	gpu       injecttest.GPU
	sources   []string
	kernels   int
	// costs has what one run of a tool on every unit takes.
	costs map[tool]usage
}

func newProject(b *testing.B, tune string, gpu injecttest.GPU, units, each int) *project {
	p := &project{b: b, tune: tune, dir: b.TempDir(), gpu: gpu, kernels: units * each, costs: map[tool]usage{}}
	var entries []map[string]any
	var declarations, calls string
	for unit := range units {
		text, launcher := "#ifndef SCALE\n#define SCALE 2\n#endif\n\n", ""
		for i := range each / 3 {
			number := strings.NewReplacer("#", fmt.Sprint(unit*each/3+i))
			text, launcher = text+number.Replace(kernels), launcher+number.Replace(launches)
		}
		head := fmt.Sprintf("void launch_%d(float* y, const float* A)", unit)
		text += head + " {\n" + launcher + "}\n"
		declarations, calls = declarations+head+";\n", calls+fmt.Sprintf("  launch_%d(y, A);\n", unit)
		if unit == units-1 {
			text += declarations + "int main() {\n  float *A, *y, first;\n  cudaMalloc(&A, 4096), cudaMalloc(&y, 4096);\n" + calls +
				"  cudaMemcpy(&first, y, sizeof first, cudaMemcpyDeviceToHost);\n  return cudaGetLastError();\n}\n"
		}
		source := filepath.Base(testenv.Write(b, p.dir, fmt.Sprintf("unit%d.cu", unit), text))
		p.sources = append(p.sources, source)
		entries = append(entries, map[string]any{"directory": p.dir, "file": source, "arguments": []string{"nvcc", "-arch=sm_90", "-c", source, "-o", source + ".o"}})
	}
	database, _ := json.Marshal(entries)
	testenv.Write(b, p.dir, "compile_commands.json", string(database))

	p.costs[whole] = p.forEachUnit("nvcc -arch=sm_90 -Xfatbin=-compress=false -c # -o #.o")
	p.costs[device] = p.forEachUnit("nvcc -arch=sm_90 -cubin # -o #.cubin")
	p.costs[preprocess] = p.forEachUnit("nvcc -arch=sm_90 -E # -o #.ii")
	p.costs[disassemble] = p.forEachUnit("nvdisasm #.cubin")
	b.Setenv(cachedir.Variable, b.TempDir())
	p.costs[library] = timed(func() { _, _, err := inject.Build(b.Context(), ""); p.check(err) })
	p.link("main", ".o")
	return p
}

// forEachUnit runs a command, in which # stands for the source.
func (p *project) forEachUnit(command string) usage {
	var commands [][]string
	for _, source := range p.sources {
		commands = append(commands, strings.Fields(strings.ReplaceAll(command, "#", source)))
	}
	return runAll(p.b, p.dir, commands)
}

func (p *project) must(args ...string) { run(p.b, p.dir, 0, args...) }

func (p *project) link(program, ending string) {
	args := append([]string{"nvcc", "-o", program}, p.gpu.Flags...)
	for _, source := range p.sources {
		args = append(args, source+ending)
	}
	p.must(args...)
}

// buildOther builds the program again, with other code in a third of its kernels.
func (p *project) buildOther() {
	p.forEachUnit("nvcc -arch=sm_90 -DSCALE=n -c # -o #.other.o")
	p.link("other", ".other.o")
}

// cost gives what some work takes, one tool after another.
func (p *project) cost(w work) (total usage) {
	for t, runs := range w {
		total.wall, total.cpu = total.wall+time.Duration(runs)*p.costs[t].wall, total.cpu+time.Duration(runs)*p.costs[t].cpu
	}
	return total
}

func (p *project) appArgs() []string {
	return []string{"app", "--compile-commands=compile_commands.json", "--coverage=100", "--max-threads=128", "--min-blocks=1", "--levers=block", "--fresh", "--", "./main"}
}

// tuned gives the studies of `tune app`, which it runs if the benchmark has not.
func (p *project) tuned() []results.Study {
	db := filepath.Join(p.dir, "tune.db")
	if _, err := os.Stat(db); err != nil {
		p.must(append([]string{p.tune}, p.appArgs()...)...)
	}
	studies, err := winners.Stored(p.b.Context(), db, store.Filter{})
	p.check(err)
	bounds, blocks := 0, 0
	for _, s := range studies {
		if s.Written() != nil {
			bounds++
		} else if s.WrittenWithLaunches() != nil {
			blocks++
		}
	}
	if bounds != p.kernels/3 || blocks != p.kernels/3 {
		p.b.Fatalf("%d bounds and %d blocks won, want %d of each", bounds, blocks, p.kernels/3)
	}
	return studies
}

// database gives a file with that many copies of a tuned study, each with the candidates and samples of a default sweep.
func (p *project) database(studies int) string {
	const candidates, samples = 19, 200
	name, ctx := fmt.Sprint(studies, ".db"), p.b.Context()
	db, err := store.Open(ctx, filepath.Join(p.dir, name))
	p.check(err)
	defer db.Close()
	tuned := p.tuned()
	won := tuned[slices.IndexFunc(tuned, func(s results.Study) bool { return s.Written() != nil })]
	for i := range studies {
		s, verdict := won, *won.Verdict
		s.ID, s.Key, s.Verdict, s.Further = 0, fmt.Sprint(i), nil, nil
		s.Kernel, s.Symbol = fmt.Sprintf("dot_%03d", i), fmt.Sprintf("_Z7dot_%03dPfPKfi", i)
		p.check(db.SaveStudy(ctx, &s))
		rows := []*results.Candidate{new(*won.Baseline())}
		for j := 1; j < candidates; j++ {
			c := *won.Written().Candidate
			c.Bound.MinResident, c.CodeHash, c.TimeMS = j, fmt.Sprint(j), c.TimeMS*(1+float64(j-1)/20)
			rows = append(rows, &c)
		}
		for _, c := range rows {
			c.ID = 0
		}
		p.check(db.SaveCandidates(ctx, s.ID, rows...))
		p.check(db.AddSamples(ctx, s.ID, slices.Repeat([]results.Sample{{Candidate: rows[1].ID, Workload: s.Workloads[0].Name, Phase: results.Race, MS: 1}}, samples)))
		verdict.Winner, s.Verdict = rows[1].ID, &verdict
		p.check(db.SaveStudy(ctx, &s))
	}
	return name
}

func (p *project) check(err error) {
	if p.b.Helper(); err != nil {
		p.b.Fatal(err)
	}
}
