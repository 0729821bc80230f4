package compile

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"lbtune/gpu"
)

const (
	amdThreads   = "amdgpu-flat-work-group-size"
	amdWaves     = "amdgpu-waves-per-eu"
	amdRegisters = "amdgpu-num-vgpr"

	nvvmThreads = "nvvm.maxntid"
	nvvmBlocks  = "nvvm.minctasm"
	// firstNVVMAttributeLLVM is the first version known to read both. Older ones ignore them in silence.
	firstNVVMAttributeLLVM = 21
)

// irLimits is what a function's attributes ask of the AMDGPU back end.
type irLimits struct {
	bound        gpu.Bound
	maxRegisters int
}

// normal leaves out a min-threads of one, which says nothing.
func (l irLimits) normal() irLimits {
	if l.bound.MinThreads == 1 {
		l.bound.MinThreads = 0
	}
	return l
}

// amdLimits reads a kernel's attributes. A max-threads equal to unbounded counts as none.
func (m *irModule) amdLimits(symbol string, unbounded int) irLimits {
	attributes := m.attributes(m.functions[symbol])
	pair := func(key string) (first, second int) {
		a, b, _ := strings.Cut(attributes[key], ",")
		first, _ = strconv.Atoi(strings.TrimSpace(a))
		second, _ = strconv.Atoi(strings.TrimSpace(b))
		return first, second
	}
	var l irLimits
	l.maxRegisters, _ = pair(amdRegisters)
	l.bound.MinResident, _ = pair(amdWaves)
	if least, most := pair(amdThreads); most != unbounded {
		l.bound.MinThreads, l.bound.MaxThreads = least, most
	}
	if l.bound.MinResident > 0 {
		l.bound.MaxThreads = cmp.Or(l.bound.MaxThreads, gpu.MaxBlockThreads)
	}
	return l.normal()
}

// setAMD puts b on f. Where b has no min-threads, f keeps its own.
func (m *irModule) setAMD(f *irFunction, b gpu.Bound) []edit {
	least := max(cmp.Or(b.MinThreads, min(m.amdLimits(f.symbol, 0).bound.MinThreads, b.MaxThreads)), 1)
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

// setNVPTX puts b on f in the one spelling that this version of LLVM honours, and takes the old bound off
// in both, since metadata would prevail over a new attribute.
func (m *irModule) setNVPTX(f *irFunction, b gpu.Bound, llvmMajor int) []edit {
	var attributes, pairs string
	for _, part := range []struct {
		attribute, annotation string
		value                 int
	}{{nvvmThreads, "maxntidx", b.MaxThreads}, {nvvmBlocks, "minctasm", b.MinResident}} {
		switch {
		case part.value == 0:
		case llvmMajor >= firstNVVMAttributeLLVM:
			attributes += fmt.Sprintf(`"%s"="%d" `, part.attribute, part.value)
		default:
			pairs += fmt.Sprintf(`, !"%s", i32 %d`, part.annotation, part.value)
		}
	}
	edits := m.setAttributes(f, attributes, nvvmThreads, nvvmBlocks)
	// An existing node spells the function's type, which typed pointers need.
	subject := "ptr " + f.name
	for _, node := range m.nodes[f.symbol] {
		text := m.text[node.start:node.end]
		subject, _, _ = strings.Cut(text, `!"`)
		subject = strings.TrimRight(subject, ", \t\r\n")
		edits = append(edits, edit{node.start, node.end, nvvmBoundPairs.ReplaceAllString(text, "")})
	}
	if pairs != "" { // a second definition of a named list adds to it
		edits = append(edits, m.appended("!nvvm.annotations = !{!%[1]d}\n!%[1]d = !{%s%s}", f.fresh, subject, pairs))
	}
	return edits
}

// setAttributes gives f a group of its own, so that functions that shared its group stay as they were. The
// group has the old attributes less those with the removed keys, and the added ones.
func (m *irModule) setAttributes(f *irFunction, added string, removed ...string) []edit {
	without := func(text string) string {
		return irStrings.ReplaceAllStringFunc(text, func(attribute string) string {
			if attribute[0] == '#' || slices.Contains(removed, irStrings.FindStringSubmatch(attribute)[1]) {
				return ""
			}
			return attribute
		})
	}
	own := m.text[f.start:f.end]
	var group string
	for _, reference := range irStrings.FindAllString(own, -1) {
		group += without(m.groups[reference])
	}
	if group = strings.TrimSpace(strings.TrimSpace(group) + " " + added); group == "" {
		return []edit{{f.start, f.end, without(own)}}
	}
	return []edit{
		{f.start, f.end, fmt.Sprintf(" #%d %s", f.fresh, strings.TrimLeft(without(own), " "))},
		m.appended("attributes #%d = { %s }", f.fresh, group),
	}
}

func (m *irModule) appended(format string, args ...any) edit {
	return edit{len(m.text), len(m.text), "\n" + fmt.Sprintf(format, args...) + "\n"}
}
