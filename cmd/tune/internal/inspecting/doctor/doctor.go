// Package doctor says which of the tools and devices that the tuner uses are on this machine, and what
// each is needed for. It finds them the way a run does.
package doctor

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"

	"github.com/dustin/go-humanize"

	"lbtune/cmd/tune/internal/inject"
	"lbtune/compile"
	"lbtune/gpu"
	"lbtune/internal/cachedir"
	"lbtune/internal/fault"
	"lbtune/internal/progress"
	"lbtune/internal/toolchain"
	"lbtune/measure"
)

// check looks for one thing, and describes it or says how to get it.
type check struct {
	name, purpose string
	// compiler marks those of which a run needs at least one.
	compiler bool
	find     func() (string, error)
}

// Examine prints a line for each tool. It fails only if there is no compiler at all.
func Examine(ctx context.Context, pool *compile.Pool, w io.Writer) error {
	versioned := func(find func(context.Context, string) (string, string, error)) func() (string, error) {
		return func() (string, error) {
			path, version, err := find(ctx, "")
			return version + ", " + path, err
		}
	}
	cudaTool := func(name string) func() (string, error) {
		return func() (string, error) { return toolchain.CUDA(name, "") }
	}
	checks := []check{
		{"GPU", "timing", false, func() (string, error) { return describeGPUs(ctx) }},
		{"nvcc", "CUDA C++", true, func() (string, error) { return tryNVCC(ctx, pool) }},
		{"ptxas", "PTX, and LLVM IR for NVIDIA", true, cudaTool("ptxas")},
		{"nvdisasm", "tune diff and tune explain", false, cudaTool("nvdisasm")},
		{"cuobjdump", "tune diff of objects and programs", false, cudaTool("cuobjdump")},
		{"CUPTI", "tune app", false, func() (string, error) { return tryCUPTI(ctx) }},
		{"hipcc", "HIP", true, versioned(pool.HIPCC)},
		{"llc", "LLVM IR", true, versioned(pool.LLC)},
		{"sbatch", "--slurm", false, func() (string, error) { return exec.LookPath("sbatch") }},
	}
	step := progress.Count(ctx, "trying the tools", len(checks))
	defer step.End()
	for i, c := range checks { // all at once
		checks[i].find = sync.OnceValues(func() (string, error) { defer step.Advance(); return c.find() })
		go func() { _, _ = checks[i].find() }()
	}
	canCompile := false
	for _, c := range checks {
		found, err := c.find()
		if err != nil {
			fmt.Fprintf(w, "%-8s %-10s needed for %s\n%20s%s\n", "missing", c.name, c.purpose, "", indent(err.Error()))
			continue
		}
		fmt.Fprintf(w, "%-8s %-10s %s\n", "ok", c.name, indent(found))
		canCompile = canCompile || c.compiler
	}
	if !canCompile {
		return fault.Toolf("no GPU compiler works here: install the CUDA toolkit or ROCm")
	}
	return nil
}

func indent(text string) string { return strings.ReplaceAll(text, "\n", "\n"+strings.Repeat(" ", 20)) }

func describeGPUs(ctx context.Context) (string, error) {
	devices, err := measure.Devices(ctx)
	var lines []string
	for _, d := range devices {
		lines = append(lines, fmt.Sprintf("%d: %s, %s, %s, driver %s", d.Index, d.Name, d.Arch, humanize.IBytes(uint64(d.MemoryBytes)), d.Driver))
	}
	return strings.Join(lines, "\n"), err
}

// tryNVCC compiles a kernel, since an nvcc that lacks or dislikes its host compiler still tells its version.
func tryNVCC(ctx context.Context, pool *compile.Pool) (string, error) {
	dir, remove, err := cachedir.Scratch("")
	if err != nil {
		return "", err
	}
	defer func() { _ = remove() }() // the next run sweeps what is left
	source := filepath.Join(dir, "empty.cu")
	arch, archErr := gpu.Lookup("sm_80") // every toolkit since 11.0 has it
	if err := errors.Join(archErr, os.WriteFile(source, []byte("__global__ void empty() {}\n"), 0o600)); err != nil {
		return "", err
	}
	unit, err := pool.Open(ctx, compile.Spec{Input: compile.Input{Source: source}, Arch: arch})
	if err != nil {
		return "", err
	}
	return unit.CompilerVersion + ", " + unit.Compiler, nil
}

// tryCUPTI builds the injection library, which also needs a C compiler and headers that agree.
func tryCUPTI(ctx context.Context) (string, error) {
	_, cupti, err := inject.Build(ctx, "")
	return cupti.Library, err
}
