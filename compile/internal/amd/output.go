package amd

import (
	"fmt"
	"os"

	"lbtune/compile/internal/ir"
	"lbtune/compile/internal/tool"
	"lbtune/gpu"
	"lbtune/internal/code"
	"lbtune/internal/fault"
)

// Output is the accounts of a build, whose code object is the workspace's unit.co.
type Output struct {
	Log string
	// Asked gives a kernel's attributes in the IR, which alone says what the source asked for.
	Asked func(symbol string) ir.Limits
	// MachineIR compiles again with StopAtMachineIR, to the workspace's unit.mir.
	// It is called only where a callee may spill.
	MachineIR func() error
}

// Read joins the accounts.
func (o Output) Read(w *tool.Workspace) (*code.Module, error) {
	image, err := os.ReadFile(w.Path("unit.co"))
	if err != nil {
		return nil, fault.Toolf("the compiler wrote no code object: %w\n%s", err, o.Log)
	}
	m, err := ReadCodeObject(image)
	if err != nil {
		return nil, fault.Tool(err)
	}
	m.Log = o.Log
	for _, k := range m.Kernels {
		addLimits(k, o.Asked(k.Symbol))
	}
	if !mayHideSpills(m) {
		return m, nil
	}
	if err := o.MachineIR(); err != nil {
		return nil, err
	}
	text, err := os.ReadFile(w.Path("unit.mir"))
	symbols := readMachineIR(string(text))
	for _, k := range m.Kernels {
		k.Resources.SpilledRegisters += calleeSpills(symbols, k.Symbol)
	}
	return m, err
}

// addLimits believes the code where it disagrees with a max-threads that it could have had. A limit that the
// source did not ask for is the flag's.
func addLimits(k *code.Kernel, asked ir.Limits) {
	effective, b := k.Bound.MaxThreads, asked.Bound
	k.Bound, k.MaxResident, k.MaxRegisters, k.DynamicShared = b, asked.MaxResident, asked.MaxRegisters, asked.DynamicLDS
	switch {
	case k.RequiredBlock != gpu.Dim{}, b.MaxThreads > 0 && b.MaxThreads <= gpu.MaxBlockThreads && b.MinThreads <= b.MaxThreads:
		k.Bound.MaxThreads = effective
	case b.MaxThreads == 0 && effective < gpu.MaxBlockThreads:
		k.ThreadFlag = code.Flag{Text: fmt.Sprintf("--gpu-max-threads-per-block=%d", effective), Limit: effective}
	}
}
