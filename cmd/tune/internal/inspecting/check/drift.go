package check

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"lbtune/cmd/tune/internal/lock"
	"lbtune/compile"
	"lbtune/internal/proc"
	"lbtune/internal/symbol"
)

// Verdict is how a kernel stands against the lock.
type Verdict string

// The verdicts. Only Retune fails a check.
const (
	Unchanged Verdict = "unchanged"
	Harmless  Verdict = "harmless"
	Retune    Verdict = "retune"
	Added     Verdict = "added"
	Removed   Verdict = "removed"
)

// spillTolerance is how much spills that were there already may grow before the bound is in doubt.
const spillTolerance = 0.10

// Drift compares a kernel with the lock.
type Drift struct {
	Verdict Verdict `json:"verdict"`
	// Before is nil for a kernel that the lock lacks.
	Before *State `json:"before"`
	// Reason and Command are set under Retune.
	Reason  string `json:"reason,omitempty"`
	Command string `json:"command,omitempty"`
}

func stateOf(k *lock.Kernel, in *lock.Unit) *State {
	return &State{k.Bound, k.Registers, k.Spilled, k.Blocks, k.Occupancy, in.Compiler, k.Code, k.MaxRegisters}
}

// drift asks for retuning when the trade that a bound strikes between resident blocks and spills has moved.
// More blocks count too: some bounds win by giving blocks up.
func (s *subject) drift(k *Kernel) *Drift {
	if s.locked == nil {
		return &Drift{Verdict: Added}
	}
	before := stateOf(s.locked, s.target.locked)
	d := &Drift{Verdict: Retune, Before: before}
	blocks := k.Blocks
	if s.launchedInStudy { // which the lock may not have known
		blocks = s.arch.Occupancy(s.kernel.Resources, s.withBlock(s.locked.Launch())).Blocks
	}
	switch same := before.CodeHash == k.CodeHash; {
	case same && before.Bound == k.Bound && before.Blocks == blocks:
		d.Verdict = Unchanged
	case !same && before.MaxRegisters > 0 && before.MaxRegisters != k.MaxRegisters: // the first release's locks have no caps
		d.Reason = fmt.Sprintf("the lock has a cap of %d registers, which the kernel does not", before.MaxRegisters)
	case !same && before.Bound != k.Bound:
		d.Reason = fmt.Sprintf("the bound is %s and the lock has %s", k.Bound, before.Bound)
	case blocks < before.Blocks:
		d.Reason = "fewer blocks fit"
	case blocks > before.Blocks:
		d.Reason = "more blocks fit, so the best bound may be another"
	case float64(k.Spilled) > float64(before.Spilled)*(1+spillTolerance):
		d.Reason = "it spills more"
	default:
		d.Verdict = Harmless
	}
	if d.Verdict == Retune {
		d.Command = s.retuneCommand(k)
	}
	return d
}

func (s *subject) retuneCommand(k *Kernel) string {
	words := []string{"tune", "run"}
	option := func(name, value string) {
		if value != "" {
			words = append(words, name, value)
		}
	}
	if s.locked.Job != "" {
		words = append(words, display(s.lock.Resolve(s.locked.Job)))
	} else {
		words = append(words, display(s.spec.Source), "--kernel", s.kernel.Name, "--block", s.launch.Block.String())
		option("--compile-commands", display(s.database))
		if s.launch.SharedBytes > 0 {
			option("--shared-bytes", strconv.Itoa(s.launch.SharedBytes))
		}
	}
	option("--arch", k.Arch)
	option("--compiler", s.spec.Compiler)
	if s.locked.Job != "" || s.database != "" {
		return proc.Quote(words...)
	}
	for _, in := range s.spec.Link {
		option("--link", display(in.Source))
	}
	line := proc.Quote(words...)
	if len(s.spec.Flags) > 0 {
		line += " -- " + s.lock.Quote(s.spec.Input)
	}
	if dir := display(s.spec.Dir); dir != "." && lock.MayNamePaths(s.spec.Flags) {
		line += " # the flags' paths start from " + proc.Quote(dir)
	}
	return line
}

// pair finds each kernel's entry, and the entries that are left over. A new toolkit may change the template
// arguments of its own libraries' kernels, so under another compiler the leftovers of one template are
// paired in order, if there are as many on each side.
func pair(u *lock.Unit, unit *compile.Unit) (found map[*compile.Kernel]*lock.Kernel, left []*lock.Kernel) {
	if u == nil {
		return nil, nil
	}
	found = map[*compile.Kernel]*lock.Kernel{}
	byName := map[string]*compile.Kernel{}
	for _, k := range unit.Baseline.Kernels {
		byName[symbol.Unversioned(k.Name)] = k
		byName[symbol.Unversioned(strings.TrimPrefix(k.Signature, "void "))] = k // it had an overload then
		if _, isLoop := symbol.LoopOf(k.Symbol); isLoop {                        // earlier locks have the library's name for it
			byName[symbol.Instance(k.Symbol)] = k
		}
	}
	unpaired := map[string][]*lock.Kernel{}
	for _, old := range u.Kernels {
		if k := byName[old.Kernel]; k != nil && found[k] == nil {
			found[k] = old
		} else {
			unpaired[templateOf(old.Kernel)] = append(unpaired[templateOf(old.Kernel)], old)
		}
	}
	renamed := map[string][]*compile.Kernel{}
	for _, k := range unit.Baseline.Kernels {
		if found[k] == nil && u.Compiler != unit.CompilerVersion {
			renamed[templateOf(k.Name)] = append(renamed[templateOf(k.Name)], k)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(unpaired)) {
		if len(renamed[name]) != len(unpaired[name]) {
			left = append(left, unpaired[name]...)
			continue
		}
		for i, k := range renamed[name] {
			found[k] = unpaired[name][i]
		}
	}
	return found, left
}

// templateOf gives a readable name without its namespaces, template arguments and parameters.
func templateOf(name string) string {
	if i := strings.IndexAny(name, "<("); i >= 0 {
		name = name[:i]
	}
	return name[strings.LastIndex(name, ":")+1:]
}
