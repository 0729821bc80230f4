package caught

import (
	"bytes"
	"cmp"
	"fmt"
	"regexp"
	"strings"

	"lbtune/gpu"
	"lbtune/internal/compilation"
	"lbtune/internal/symbol"
)

// framework is a system that makes kernels at run time.
type framework struct {
	name string
	// cache is the variable that moves its disk cache, and autotunes tells whether it times variants while that is cold.
	cache     string
	autotunes bool
	made      func(c *compilation.Compilation, symbol string) bool
	// bound and cap say what to write for a bound, and for a cap on registers. Each is nil where there is no way.
	bound func(b gpu.Bound, clusterBlocks int) string
	cap   func(registers int) string
	// capFlag is set where that cap is an option of the assembler, and not a directive on the kernel, and capsProgram
	// where it holds for all of the framework's kernels.
	capFlag, capsProgram bool
}

var inductorKernel = regexp.MustCompile(`^triton_(poi|red|per|tem|for|spl|unk)_`)

// frameworks are tried in order.
var frameworks = []framework{
	{
		name: "torch.compile", cache: "TORCHINDUCTOR_CACHE_DIR", autotunes: true,
		made: func(_ *compilation.Compilation, symbol string) bool { return inductorKernel.MatchString(symbol) },
	},
	{
		name: "Triton", cache: "TRITON_CACHE_DIR",
		made: func(c *compilation.Compilation, _ string) bool {
			return c.Front == nil && (strings.Contains(c.Back.Path, "/triton/") || mentions(c, ".reqntid") && mentions(c, `.py"`))
		},
		cap: func(n int) string { return fmt.Sprintf("pass `maxnreg=%d` where the kernel is launched", n) },
	},
	{
		name: "XLA", // JAX's compiler
		made: func(c *compilation.Compilation, _ string) bool {
			return strings.Contains(c.Source().Name, "/tempfile-")
		},
	},
	{
		name: "Halide",
		made: func(_ *compilation.Compilation, name string) bool { return symbol.IsHalide(name) },
		cap: func(n int) string {
			return fmt.Sprintf("set `HL_CUDA_JIT_MAX_REGISTERS=%d` in the environment (it caps every Halide kernel of the program)", n)
		},
		capFlag: true, capsProgram: true,
	},
	{
		name: "Numba", cache: "NUMBA_CACHE_DIR",
		made: func(c *compilation.Compilation, _ string) bool { return mentions(c, "NumbaEnv") },
		bound: func(b gpu.Bound, clusterBlocks int) string {
			value := arguments(b, clusterBlocks)
			if strings.Contains(value, ",") {
				value = "(" + value + ")"
			}
			return "give its `@cuda.jit` the argument `launch_bounds=" + value + "`"
		},
		cap:     func(n int) string { return fmt.Sprintf("give its `@cuda.jit` the argument `max_registers=%d`", n) },
		capFlag: true,
	},
	{
		name: "CuPy", cache: "CUPY_CACHE_DIR", // its elementwise kernels and reductions; a RawKernel is plain NVRTC
		made: func(c *compilation.Compilation, _ string) bool {
			return mentions(c, "cupy/carray.cuh") && (mentions(c, "CUPY_FOR(") || mentions(c, "#define REDUCE(") || mentions(c, "_type_reduce"))
		},
	},
	{
		name: "PyTorch", cache: "PYTORCH_KERNEL_CACHE_PATH",
		made: func(c *compilation.Compilation, _ string) bool { return mentions(c, "TrivialOffsetCalculator") },
	},
	{
		name: "NVRTC",
		made: func(c *compilation.Compilation, _ string) bool { return c.Source().Kind == compilation.CXX },
		bound: func(b gpu.Bound, clusterBlocks int) string {
			return fmt.Sprintf("write `__launch_bounds__(%s)` after its `__global__`", arguments(b, clusterBlocks))
		},
		cap: func(n int) string { return fmt.Sprintf("write `__maxnreg__(%d)` after its `__global__`", n) },
	},
}

func arguments(b gpu.Bound, clusterBlocks int) string {
	if clusterBlocks > 0 {
		return fmt.Sprintf("%d, %d, %d", b.MaxThreads, b.MinResident, clusterBlocks)
	}
	return b.Arguments()
}

func mentions(c *compilation.Compilation, text string) bool {
	return bytes.Contains(c.Source().Data, []byte(text))
}

// Origin names the framework that made a kernel, or else its compiler.
func Origin(c *compilation.Compilation, symbol string) string {
	return cmp.Or(frameworkOf(c, symbol).name, string(c.Calls()[0].Tool))
}

// IsPlainPTX reports whether a kernel came as PTX from no framework that is known, as when the program's own build made it.
func IsPlainPTX(c *compilation.Compilation, symbol string) bool {
	return c.Front == nil && frameworkOf(c, symbol).name == ""
}

// frameworkOf gives one with no spelling for a source that is not known.
func frameworkOf(c *compilation.Compilation, symbol string) framework {
	for _, f := range frameworks {
		if f.made(c, symbol) {
			return f
		}
	}
	return framework{}
}
