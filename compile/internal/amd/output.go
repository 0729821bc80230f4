package amd

import (
	"fmt"
	"os"
	"slices"

	"lbtune/compile/internal/tool"
	"lbtune/gpu"
	"lbtune/internal/code"
	"lbtune/internal/fault"
)

// Output is the accounts of a build, whose code object is the workspace's unit.co.
type Output struct {
	Log string
	// Asked gives a kernel with the limits that it has in the IR, which alone says what the source asked for.
	Asked func(symbol string) *code.Kernel
	// MachineIR compiles again with StopAtMachineIR, to the workspace's unit.mir.
	// It is called only where a callee may spill. If it is nil, the callees' spills are not counted.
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
	if o.MachineIR == nil || !slices.ContainsFunc(m.Kernels, func(k *code.Kernel) bool { return k.Resources.StackBytes > 0 }) { // a spill needs scratch memory
		return m, nil
	}
	return m, o.addCalleeSpills(w, m)
}

// addCalleeSpills takes a second compile. Callees such as printf's have the same code in many builds, so the cache
// notes those that do not spill.
func (o Output) addCalleeSpills(w *tool.Workspace, m *code.Module) error {
	clean, found := callees(m)
	if !found || clean != "" && w.Noted(clean) {
		return nil
	}
	if err := o.MachineIR(); err != nil {
		return err
	}
	text, err := os.ReadFile(w.Path("unit.mir"))
	if err != nil {
		return err
	}
	symbols := readMachineIR(string(text))
	for _, k := range m.Kernels {
		k.Resources.SpilledRegisters += calleeSpills(symbols, k.Symbol)
	}
	for name, s := range symbols {
		if s.spilled > 0 && !slices.ContainsFunc(m.Kernels, func(k *code.Kernel) bool { return k.Symbol == name }) {
			return nil
		}
	}
	if clean == "" {
		return nil
	}
	return w.Note(clean)
}

// addLimits believes the code where it disagrees with a max-threads that it could have had. A limit that the
// source did not ask for is the flag's.
func addLimits(k, asked *code.Kernel) {
	effective, b := k.Bound.MaxThreads, asked.Bound
	k.Bound, k.MaxResident, k.MaxRegisters, k.DynamicShared = b, asked.MaxResident, asked.MaxRegisters, asked.DynamicShared
	switch {
	case k.RequiredBlock != gpu.Dim{}, b.MaxThreads > 0 && b.MaxThreads <= gpu.MaxBlockThreads && b.MinThreads <= b.MaxThreads:
		k.Bound.MaxThreads = effective
	case b.MaxThreads == 0 && effective < gpu.MaxBlockThreads:
		k.ThreadFlag = code.Flag{Text: fmt.Sprintf("--gpu-max-threads-per-block=%d", effective), Limit: effective}
	}
}
