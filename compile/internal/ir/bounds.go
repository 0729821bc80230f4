package ir

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"lbtune/compile/internal/draft"
	"lbtune/gpu"
	"lbtune/internal/code"
)

const (
	amdThreads   = "amdgpu-flat-work-group-size"
	amdWaves     = "amdgpu-waves-per-eu"
	amdRegisters = "amdgpu-num-vgpr"

	// NVVMThreads is the function attribute for max-threads.
	NVVMThreads = "nvvm.maxntid"
	nvvmBlocks  = "nvvm.minctasm"
	// FirstNVVMAttributeLLVM is the first version known to read both. Older ones ignore them in silence.
	FirstNVVMAttributeLLVM = 21
)

// AMDLimits gives a kernel with only what its attributes ask of the AMDGPU back end. A max-threads equal to unbounded
// counts as none.
func (m *Module) AMDLimits(symbol string, unbounded int) *code.Kernel {
	attributes := m.attributes(m.Functions[symbol])
	pair := func(key string) (first, second int) {
		a, b, _ := strings.Cut(attributes[key], ",")
		first, _ = strconv.Atoi(strings.TrimSpace(a))
		second, _ = strconv.Atoi(strings.TrimSpace(b))
		return first, second
	}
	k := &code.Kernel{Symbol: symbol, DynamicShared: m.reachesDynamicLDS(symbol)}
	k.MaxRegisters, _ = pair(amdRegisters)
	k.Bound.MinResident, k.MaxResident = pair(amdWaves)
	if least, most := pair(amdThreads); most != unbounded {
		k.Bound.MinThreads, k.Bound.MaxThreads = least, most
	}
	if k.Bound.MinResident > 0 {
		k.Bound.MaxThreads = cmp.Or(k.Bound.MaxThreads, gpu.MaxBlockThreads)
	}
	if k.Bound.MinThreads == 1 { // which says nothing
		k.Bound.MinThreads = 0
	}
	return k
}

// SetAMD puts b on f. Where b has no min-threads, f keeps its own.
func (m *Module) SetAMD(f *Function, b gpu.Bound) []draft.Edit {
	least := max(cmp.Or(b.MinThreads, min(m.AMDLimits(f.symbol, 0).Bound.MinThreads, b.MaxThreads)), 1)
	var added string
	if b.MaxThreads > 0 {
		added = fmt.Sprintf(`"%s"="%d,%d" `, amdThreads, least, b.MaxThreads)
	}
	if b.MinResident > 0 {
		added += fmt.Sprintf(`"%s"="%d" `, amdWaves, b.MinResident)
	}
	return m.setAttributes(f, added, amdThreads, amdWaves, amdRegisters)
}

var nvvmBoundPairs = regexp.MustCompile(`,\s*!"(?:maxntid[xyz]|minctasm)"\s*,\s*i\d+\s+\d+`)

// SetNVPTX puts b on f in the one spelling that this version of LLVM honours, and takes the old bound off
// in both, since metadata would prevail over a new attribute.
func (m *Module) SetNVPTX(f *Function, b gpu.Bound, llvmMajor int) []draft.Edit {
	var attributes, pairs string
	for _, part := range []struct {
		attribute, annotation string
		value                 int
	}{{NVVMThreads, "maxntidx", b.MaxThreads}, {nvvmBlocks, "minctasm", b.MinResident}} {
		switch {
		case part.value == 0:
		case llvmMajor >= FirstNVVMAttributeLLVM:
			attributes += fmt.Sprintf(`"%s"="%d" `, part.attribute, part.value)
		default:
			pairs += fmt.Sprintf(`, !"%s", i32 %d`, part.annotation, part.value)
		}
	}
	edits := m.setAttributes(f, attributes, NVVMThreads, nvvmBlocks)
	// An existing node spells the function's type, which typed pointers need.
	subject := "ptr " + f.name
	for _, node := range m.nodes[f.symbol] {
		text := m.Text[node.Start:node.End]
		subject, _, _ = strings.Cut(text, `!"`)
		subject = strings.TrimRight(subject, ", \t\r\n")
		edits = append(edits, draft.Replace(node.Start, node.End, nvvmBoundPairs.ReplaceAllString(text, "")))
	}
	if pairs != "" { // a second definition of a named list adds to it
		edits = append(edits, m.appended("!nvvm.annotations = !{!%[1]d}\n!%[1]d = !{%s%s}", f.fresh, subject, pairs))
	}
	return edits
}

// setAttributes gives f a group of its own, so that functions that shared its group stay as they were. The
// group has the old attributes less those with the removed keys, and the added ones.
func (m *Module) setAttributes(f *Function, added string, removed ...string) []draft.Edit {
	without := func(text string) string {
		return irStrings.ReplaceAllStringFunc(text, func(attribute string) string {
			if attribute[0] == '#' || slices.Contains(removed, irStrings.FindStringSubmatch(attribute)[1]) {
				return ""
			}
			return attribute
		})
	}
	own := m.Text[f.Start:f.End]
	var group string
	for _, reference := range irStrings.FindAllString(own, -1) {
		group += without(m.groups[reference])
	}
	if group = strings.TrimSpace(strings.TrimSpace(group) + " " + added); group == "" {
		return []draft.Edit{draft.Replace(f.Start, f.End, without(own))}
	}
	return []draft.Edit{
		draft.Replace(f.Start, f.End, fmt.Sprintf(" #%d %s", f.fresh, strings.TrimLeft(without(own), " "))),
		m.appended("attributes #%d = { %s }", f.fresh, group),
	}
}

func (m *Module) appended(format string, args ...any) draft.Edit {
	return draft.Replace(len(m.Text), len(m.Text), "\n"+fmt.Sprintf(format, args...)+"\n")
}
