package caught

import (
	"bytes"
	"cmp"
	"fmt"
	"regexp"
	"strings"

	"lbtune/gpu"
	"lbtune/internal/compilation"
	"lbtune/internal/spelling"
	"lbtune/internal/symbol"
)

// framework is a system that makes kernels at run time.
type framework struct {
	name string
	// cache is the variable that moves its disk cache, and autotunes tells whether it times variants while that is cold.
	cache     string
	autotunes bool
	made      func(c *compilation.Compilation, symbol string) bool
	// how says where to write what spell gives. That is a cap on registers, or a bound too if takesBound. It is nil where there is no way.
	how        string
	spell      func(spelling.Kernel) string
	takesBound bool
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
		how: "pass `%s` where the kernel is launched", spell: spelling.Kernel.Triton,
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
		how:  "set `%s` in the environment (it caps every Halide kernel of the program; Halide has that variable up to release 21, and after that use `tune exec`)", spell: spelling.Kernel.Halide,
		capFlag: true, capsProgram: true,
	},
	{
		name: "Numba", cache: "NUMBA_CACHE_DIR",
		made: func(c *compilation.Compilation, _ string) bool { return mentions(c, "NumbaEnv") },
		how:  "give its `@cuda.jit` the argument `%s`", spell: spelling.Kernel.NumbaArgument, takesBound: true,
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
		how:  "write `%s` after its `__global__`", spell: spelling.Kernel.CXX, takesBound: true,
	},
}

// advise says what to write for a bound or a cap.
func (f framework) advise(v gpu.Variant, clusterBlocks int) string {
	return fmt.Sprintf(f.how, f.spell(spelling.Kernel{Variant: v, ClusterBlocks: clusterBlocks}))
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
