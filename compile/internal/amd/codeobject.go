package amd

import (
	"bytes"
	"cmp"
	"debug/elf"
	"encoding/binary"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/vmihailenco/msgpack/v5"

	"lbtune/gpu"
	"lbtune/internal/code"
	"lbtune/internal/symbol"
)

// codeObject is AMD's linked ELF file, as LLVM's AMDGPU guide describes it for versions 3 and later.
type codeObject struct {
	image    []byte
	sections []*elf.Section
	// symbols are the functions and variables that have bytes, by address.
	symbols []elf.Symbol
	byName  map[string]elf.Symbol
}

// amdMetadata is the note that describes the kernels.
type amdMetadata struct {
	Target  string       `msgpack:"amdhsa.target"`
	Kernels []kernelNote `msgpack:"amdhsa.kernels"`
}

// kernelNote is a kernel's entry in the metadata note.
type kernelNote struct {
	Name         string `msgpack:".name"`
	Descriptor   string `msgpack:".symbol"`
	MaxThreads   int    `msgpack:".max_flat_workgroup_size"`
	Required     []int  `msgpack:".reqd_workgroup_size"`
	VGPRs        int    `msgpack:".vgpr_count"`
	AGPRs        int    `msgpack:".agpr_count"`
	SGPRs        int    `msgpack:".sgpr_count"`
	SpilledVGPRs int    `msgpack:".vgpr_spill_count"`
	SpilledSGPRs int    `msgpack:".sgpr_spill_count"`
	LDS          int    `msgpack:".group_segment_fixed_size"`
	Scratch      int    `msgpack:".private_segment_fixed_size"`
	DynamicStack bool   `msgpack:".uses_dynamic_stack"`
	WaveSize     int    `msgpack:".wavefront_size"`
	Args         []struct {
		Size int    `msgpack:".size"`
		Kind string `msgpack:".value_kind"`
	} `msgpack:".args"`
}

var le = binary.LittleEndian

const (
	metadataNote    = 32 // NT_AMDGPU_METADATA
	descriptorBytes = 64
	// The descriptor's word at resourceWord has this bit set when a block may span two compute units.
	resourceWord, wgpMode = 48, 1 << 29
	// These bits of it count the steps of VGPRs that a wave is given, less one.
	registerSteps = 0x3f
)

// ReadCodeObject lists the kernels and variables of an AMD code object, with their resources and code
// hashes. Each kernel's max-threads is the effective one; min-waves is not recorded there.
func ReadCodeObject(image []byte) (*code.Module, error) {
	m, err := readCodeObject(image)
	if err != nil {
		return nil, fmt.Errorf("read the AMD code object: %w; it may be cut short, so build it again", err)
	}
	return m, nil
}

func readCodeObject(image []byte) (*code.Module, error) {
	c, exported, err := openCodeObject(image)
	if err != nil {
		return nil, err
	}
	metadata, err := c.metadata()
	if err != nil {
		return nil, err
	}
	m := &code.Module{Image: image, Globals: map[string]string{}}
	for _, note := range metadata.Kernels {
		k, err := c.kernel(note, metadata.Target)
		if err != nil {
			return nil, err
		}
		m.Kernels = append(m.Kernels, k)
	}
	code.NameKernels(m.Kernels)
	for _, s := range exported {
		if elf.ST_TYPE(s.Info) == elf.STT_OBJECT && s.Size > 0 && !isDescriptor(s) && !strings.HasPrefix(s.Name, "__hip_cuid_") {
			name := symbol.Signature(s.Name)
			if m.Globals[name] != "" { // linked units may each have a static variable of one name
				name = s.Name
			}
			m.Globals[name] = s.Name
		}
	}
	return m, nil
}

// openCodeObject also gives the symbols that it exports.
func openCodeObject(image []byte) (*codeObject, []elf.Symbol, error) {
	f, err := elf.NewFile(bytes.NewReader(image))
	if err != nil {
		return nil, nil, err
	}
	if f.Machine != elf.EM_AMDGPU || f.Type != elf.ET_DYN {
		return nil, nil, fmt.Errorf("it is %s for %s, not linked AMDGPU code", f.Type, f.Machine)
	}
	exported, err := f.DynamicSymbols()
	if err != nil {
		return nil, nil, err
	}
	local, _ := f.Symbols() // absent from a stripped file
	return newCodeObject(image, f.Sections, slices.Concat(exported, local)), exported, nil
}

func newCodeObject(image []byte, sections []*elf.Section, symbols []elf.Symbol) *codeObject {
	c := &codeObject{image: image, sections: sections, byName: map[string]elf.Symbol{}}
	for _, s := range symbols {
		if _, seen := c.byName[s.Name]; !seen && s.Size > 0 {
			c.byName[s.Name], c.symbols = s, append(c.symbols, s)
		}
	}
	slices.SortStableFunc(c.symbols, func(a, b elf.Symbol) int { return cmp.Compare(a.Value, b.Value) })
	return c
}

func isDescriptor(s elf.Symbol) bool { return strings.HasSuffix(s.Name, ".kd") }

// sectionAt gives the loaded section that holds an address, or nil.
func (c *codeObject) sectionAt(address uint64) *elf.Section {
	for _, s := range c.sections {
		if s.Flags&elf.SHF_ALLOC != 0 && address-s.Addr < s.Size {
			return s
		}
	}
	return nil
}

// at gives size bytes from an address, or nil if the file does not hold them all.
func (c *codeObject) at(address, size uint64) []byte {
	s := c.sectionAt(address)
	if s == nil || s.Type == elf.SHT_NOBITS || size > s.Size-(address-s.Addr) {
		return nil
	}
	start, end := s.Offset+address-s.Addr, uint64(len(c.image))
	if start > end || size > end-start {
		return nil
	}
	return c.image[start : start+size]
}

// metadata finds its notes among notes of three words, a name and a body, each padded to a word. A link that
// generates its code in parts, as ROCm 7's does under -fgpu-rdc, leaves one for each.
func (c *codeObject) metadata() (*amdMetadata, error) {
	padded := func(n uint64) uint64 { return (n + 3) &^ 3 }
	var all *amdMetadata
	for _, s := range c.sections {
		for b := c.at(s.Addr, s.Size); s.Type == elf.SHT_NOTE && len(b) >= 12; {
			start, size := 12+padded(uint64(le.Uint32(b))), uint64(le.Uint32(b[4:]))
			if start+size > uint64(len(b)) {
				break
			}
			if le.Uint32(b[8:]) == metadataNote && bytes.HasPrefix(b[12:start], []byte("AMDGPU\x00")) {
				part, err := decodeMetadata(b[start : start+size])
				if err != nil {
					return nil, err
				}
				if all != nil {
					part.Kernels = append(all.Kernels, part.Kernels...)
				}
				all = part
			}
			b = b[min(start+padded(size), uint64(len(b))):]
		}
	}
	if all == nil {
		return nil, errors.New("it has no metadata of code object version 3 or later")
	}
	return all, nil
}

func decodeMetadata(body []byte) (*amdMetadata, error) {
	// The decoder allocates what a list claims to hold, so first see that all of it is there.
	if err := msgpack.NewDecoder(bytes.NewReader(body)).Skip(); err != nil {
		return nil, err
	}
	metadata := &amdMetadata{}
	return metadata, msgpack.Unmarshal(body, metadata)
}

func (c *codeObject) kernel(n kernelNote, target string) (*code.Kernel, error) {
	entry, descriptor := c.byName[n.Name], c.at(c.byName[n.Descriptor].Value, descriptorBytes)
	if len(descriptor) == 0 || len(c.at(entry.Value, entry.Size)) == 0 {
		return nil, fmt.Errorf("it lacks the code of %s", n.Name)
	}
	k := &code.Kernel{Symbol: n.Name, Bound: gpu.Bound{MaxThreads: n.MaxThreads}, CodeHash: c.hash(entry, descriptor, n.DynamicStack)}
	k.Resources = gpu.Resources{
		Registers: n.VGPRs, AccumulatorRegisters: n.AGPRs, ScalarRegisters: n.SGPRs,
		SpilledRegisters: n.SpilledVGPRs, SpilledScalarRegisters: n.SpilledSGPRs,
		SharedBytes: n.LDS, StackBytes: n.Scratch, WaveSize: n.WaveSize,
		CUMode: strings.Contains(target, "-gfx1") && !strings.Contains(target, "-gfx125") && le.Uint32(descriptor[resourceWord:])&wgpMode == 0,
	}
	step := descriptorStep(target, n.WaveSize)
	if given := step * int(1+le.Uint32(descriptor[resourceWord:])&registerSteps); given >= max(n.VGPRs, 1)+step {
		k.Resources.ReservedRegisters = given
	}
	copy(k.RequiredBlock[:], n.Required)
	for _, arg := range n.Args {
		if !strings.HasPrefix(arg.Kind, "hidden_") {
			k.Params = append(k.Params, code.Param{Size: arg.Size})
		}
	}
	return k, nil
}

var unifiedRegisters = regexp.MustCompile(`-gfx(90a|94|95|9-4)`)

// descriptorStep is the unit in which a kernel's descriptor counts VGPRs.
func descriptorStep(target string, waveSize int) int {
	switch {
	case strings.Contains(target, "-gfx125"):
		return 16
	case waveSize == 32, unifiedRegisters.MatchString(target):
		return 8
	}
	return 4
}
