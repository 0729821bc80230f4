package nvidia

import (
	"cmp"
	"os"
	"slices"
	"strings"

	"lbtune/gpu"
	"lbtune/internal/cflags"
	"lbtune/internal/code"
	"lbtune/internal/fault"
	"lbtune/internal/order"
)

// output is the three accounts of a build: the cubin has the code and the registers, the PTX what the source
// asked for, and the log of `ptxas -v` the spills.
type output struct {
	cubinPath, ptxPath, log string
	arch                    gpu.Arch
	// flags are those that ptxas was given.
	flags       []string
	relocatable bool
}

// read joins the accounts. Kernels that were linked in from other units are left out.
func (o output) read() (m *code.Module, ptx []byte, err error) {
	image, err := os.ReadFile(o.cubinPath)
	if err != nil {
		return nil, nil, fault.Toolf("the compiler reported success and wrote no cubin: %w", err)
	}
	if ptx, err = os.ReadFile(o.ptxPath); err != nil {
		return nil, nil, fault.Toolf("the compiler reported success and kept no PTX: %w", err)
	}
	c, err := parseCubin(image)
	if err != nil {
		return nil, nil, fault.Tool(err)
	}
	m, entries, usage := c.module(), readPTXEntries(ptx), readPtxasLog(o.log)
	m.Log = o.log
	m.Kernels = slices.DeleteFunc(m.Kernels, func(k *code.Kernel) bool { return entries[k.Symbol] == nil })
	indexes := map[string]uint32{}
	c.eachKernel(func(index uint32, symbol string) { indexes[symbol] = index })
	for _, k := range m.Kernels {
		if usage.kernels[k.Symbol] == nil {
			return nil, nil, fault.Toolf("ptxas -v did not report on %s; this toolkit's output is not understood", k.Name)
		}
		o.addLimits(k, entries[k.Symbol], c.registerLimit(k.Symbol))
		o.addUsage(k, usage, c.reach(indexes[k.Symbol]), c.sharedSpillBytes(k.Symbol))
	}
	return m, ptx, nil
}

// addLimits says what the source asked of k. Where the cubin has a tighter limit, that is a flag's doing.
func (o output) addLimits(k, e *code.Kernel, registerLimit int) {
	if e.Bound.MaxThreads == 0 && k.Bound.MaxThreads > 0 {
		k.ThreadFlag = code.Flag{Text: cmp.Or(o.flag("maxntid"), "a flag of ptxas"), Limit: k.Bound.MaxThreads}
	}
	k.Bound, k.MaxClusterBlocks, k.MaxRegisters, k.RequiredBlock, k.Params = e.Bound, e.MaxClusterBlocks, e.MaxRegisters, e.RequiredBlock, e.Params
	k.DynamicShared = e.DynamicShared
	if k.Reallocation == nil && e.Reallocation != nil {
		k.Reallocation = &code.Reallocation{Release: e.Reallocation.Release, Claim: e.Reallocation.Claim, Dropped: true}
	}
	asked := e.Bound
	if e.RequiredBlock != (gpu.Dim{}) {
		asked.MaxThreads = e.RequiredBlock.Count()
	}
	allowed := o.arch.RegisterCap(asked)
	if e.MaxRegisters > 0 {
		allowed = min(allowed, o.arch.RegisterCapFor(e.MaxRegisters))
	}
	if text := cmp.Or(o.flag("maxrregcount"), o.flag("minnctapersm")); text != "" && registerLimit > 0 && registerLimit < allowed {
		k.RegisterFlag = code.Flag{Text: text, Limit: registerLimit}
	}
}

// flag gives the last of ptxas's flags with that name, as in "-maxrregcount=32", or nothing.
func (o output) flag(name string) string {
	spellings := []string{"-" + name, "--" + name}
	if value := cflags.SplitOther(o.flags, spellings).Value(spellings...); value != "" {
		return "-" + name + "=" + value
	}
	return ""
}

// addUsage takes in what the log says of k and of the functions that it reaches.
func (o output) addUsage(k *code.Kernel, usage ptxasLog, reached []string, sharedSpills int) {
	used, r := usage.kernels[k.Symbol], &k.Resources
	spilled := used.spills
	if o.relocatable {
		spilled = spills{}
		for _, name := range reached {
			spilled.add(usage.functions[name])
		}
	} else {
		r.SharedBytes, reached = used.shared, append(reached, used.callees...)
	}
	r.SpillStoreBytes, r.SpillLoadBytes, r.SharedSpillBytes = spilled.stores+sharedSpills, spilled.loads, sharedSpills
	r.Barriers = max(r.Barriers, used.barriers)
	if k.Reallocation != nil && k.Reallocation.Dropped {
		k.Remarks = slices.DeleteFunc(slices.Clone(usage.remarks[""]), func(remark string) bool { return !strings.Contains(remark, "setmaxnreg") })
		if len(k.Remarks) == 0 {
			k.Remarks = []string{"ptxas left setmaxnreg out of the code"}
		}
	}
	for _, name := range reached {
		if name != "" {
			k.Remarks = append(k.Remarks, usage.remarks[name]...)
		}
	}
	k.Remarks = order.Distinct(k.Remarks)
}
