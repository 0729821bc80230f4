package tuner

import (
	"context"
	"os"
	"testing"

	"lbtune/compile"
	"lbtune/gpu"
	"lbtune/internal/testenv"
	"lbtune/results"
)

// cacheDir is shared by the tests, which mostly want the same few builds.
var cacheDir string

func TestMain(m *testing.M) {
	var err error
	if cacheDir, err = os.MkdirTemp("", "lbtune-test-"); err != nil {
		panic(err)
	}
	defer os.RemoveAll(cacheDir)
	m.Run()
}

func sharedPool(t testing.TB) *compile.Pool {
	t.Helper()
	testenv.Tool(t, "nvcc")
	return anyPool(t)
}

// anyPool is for a test that compiles nothing.
func anyPool(t testing.TB) *compile.Pool {
	t.Helper()
	pool, err := compile.NewPool(compile.Options{CacheDir: cacheDir})
	if err != nil {
		t.Fatal(err)
	}
	return pool
}

func mustArch(t testing.TB, name string) gpu.Arch {
	t.Helper()
	arch, err := gpu.Lookup(name)
	if err != nil {
		t.Fatal(err)
	}
	return arch
}

// nowhere is a store that keeps nothing.
type nowhere struct{ Store }

func (nowhere) SaveCandidates(context.Context, int64, ...*results.Candidate) error { return nil }
func (nowhere) AddSamples(context.Context, int64, []results.Sample) error          { return nil }

// columnDotJob takes the source's path and the number of rows.
const columnDotJob = `source: %q
workloads:
  - vars: {rows: %d, cols: 4096}
    block: 128
    grid: cols / 128
    args:
      - {name: A, type: float32, count: rows * cols, fill: random}
      - {name: x, type: float32, count: rows, fill: random}
      - {name: y, type: float32, count: cols}
      - {name: rows, type: int32, value: rows}
      - {name: cols, type: int32, value: cols}
`
