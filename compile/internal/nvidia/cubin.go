package nvidia

import (
	"crypto/sha256"
	"debug/elf"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"strings"

	"lbtune/gpu"
	"lbtune/internal/code"
	"lbtune/internal/elfimage"
	"lbtune/internal/order"
	"lbtune/internal/symbol"
)

// The attributes of a cubin's .nv.info sections that are read here, as `cuobjdump -elf` numbers them.
const (
	attrMaxThreads    = 0x05
	attrFrameSize     = 0x11
	attrMinStackSize  = 0x12
	attrMaxRegisters  = 0x1b
	attrRegisterCount = 0x2f
	attrBarriers      = 0x4c
)

const (
	entryPoint          = 0x10 // in a symbol's st_other
	reservedSharedBytes = 1024
)

var le = binary.LittleEndian

// cubin is NVIDIA's ELF file. Symbols are numbered as in the file, from 1.
type cubin struct {
	image      []byte
	capability int
	// linked is set once the file is no longer relocatable.
	linked   bool
	sections []*elf.Section
	byName   map[string]*elf.Section
	symbols  []elf.Symbol
	// facts holds the attributes of .nv.info, by attribute and symbol.
	facts map[[2]uint32]uint32
	calls map[uint32][]uint32
}

// ReadCubin lists the kernels and variables of any cubin, with their code hashes. A cubin does not record
// min-blocks or spills, and parameters are left out.
func ReadCubin(image []byte) (*code.Module, error) {
	c, err := parseCubin(image)
	if err != nil {
		return nil, err
	}
	return c.module(), nil
}

func parseCubin(image []byte) (*cubin, error) {
	f, err := elfimage.Open(image)
	if err != nil {
		return nil, fmt.Errorf("read the cubin: %w", err)
	}
	if f.Machine != elf.EM_CUDA || f.Class != elf.ELFCLASS64 {
		return nil, fmt.Errorf("read the cubin: it holds %s code", f.Machine)
	}
	symbols, err := f.Symbols()
	if err != nil {
		return nil, fmt.Errorf("read the cubin's symbols: %w", err)
	}
	c := &cubin{image, elfimage.Capability(image), f.Type != elf.ET_REL, f.Sections, map[string]*elf.Section{}, append([]elf.Symbol{{}}, symbols...), map[[2]uint32]uint32{}, map[uint32][]uint32{}}
	for _, s := range f.Sections {
		c.byName[s.Name] = s
		if s.Type == elf.SHT_PROGBITS && s.FileSize > 0 && c.data(s.Name) == nil {
			return nil, fmt.Errorf("read the cubin: it ends inside %s", s.Name)
		}
	}
	for attribute, value := range elfimage.Attributes(c.data(".nv.info")) {
		if len(value) == 8 {
			c.facts[[2]uint32{uint32(attribute), le.Uint32(value)}] = le.Uint32(value[4:])
		}
	}
	c.readCallGraph()
	return c, nil
}

// data gives a section's bytes, or nil if there are none.
func (c *cubin) data(name string) []byte {
	s, size := c.byName[name], uint64(len(c.image))
	if s == nil || s.Type == elf.SHT_NOBITS || s.Offset > size || s.FileSize > size-s.Offset {
		return nil
	}
	return c.image[s.Offset : s.Offset+s.FileSize]
}

// readCallGraph reads pairs of numbers in parts, each opened by the pair (0, -part). Part 1 has callers
// and callees; part 2 functions whose address is taken, and part 3 callers through a pointer, each
// with the number of a prototype.
func (c *cubin) readCallGraph() {
	var part int32
	byPrototype := map[uint32][]uint32{}
	for b := c.data(".nv.callgraph"); len(b) >= 8; b = b[8:] {
		switch first, second := le.Uint32(b), le.Uint32(b[4:]); {
		case first == 0:
			part = -int32(second)
		case part == 1:
			c.calls[first] = append(c.calls[first], second)
		case part == 2:
			byPrototype[second] = append(byPrototype[second], first)
		case part == 3:
			c.calls[first] = append(c.calls[first], byPrototype[second]...)
		}
	}
}

// reach gives the names of a function and of all that it calls in this file. Code hashes depend on their order.
func (c *cubin) reach(function uint32) (names []string) {
	for _, index := range order.Reach(function, func(caller uint32) []uint32 { return c.calls[caller] }) {
		if int(index) < len(c.symbols) {
			names = append(names, c.symbols[index].Name)
		}
	}
	return names
}

// eachKernel visits the entry points that the file defines.
func (c *cubin) eachKernel(visit func(index uint32, name string)) {
	for i, s := range c.symbols {
		if elf.ST_TYPE(s.Info) == elf.STT_FUNC && s.Other&entryPoint != 0 && s.Section != elf.SHN_UNDEF {
			visit(uint32(i), s.Name)
		}
	}
}

func (c *cubin) module() *code.Module {
	m := &code.Module{Image: c.image, Globals: map[string]string{}}
	c.eachKernel(func(index uint32, name string) { m.Kernels = append(m.Kernels, c.kernel(index, name)) })
	code.NameKernels(m.Kernels)
	for _, s := range c.symbols {
		if int(s.Section) >= len(c.sections) || s.Size == 0 || strings.HasPrefix(s.Name, "$") || elf.ST_TYPE(s.Info) == elf.STT_SECTION {
			continue
		}
		if in := c.sections[s.Section].Name; in == ".nv.constant3" || strings.HasPrefix(in, ".nv.global") {
			m.Globals[symbol.Signature(s.Name)] = s.Name
		}
	}
	return m
}

func (c *cubin) kernel(index uint32, name string) *code.Kernel {
	k := &code.Kernel{Symbol: name, Reallocation: c.reallocation(index)}
	fact := func(attribute uint32) int { return int(int32(c.facts[[2]uint32{attribute, index}])) }
	// Recursion makes the whole stack unknown, which is written as -1.
	k.Resources = gpu.Resources{Registers: fact(attrRegisterCount), StackBytes: max(fact(attrMinStackSize), fact(attrFrameSize))}
	if s := c.byName[".nv.shared."+name]; s != nil {
		k.Resources.SharedBytes = int(s.Size)
		if c.linked && c.capability >= 90 { // every toolkit then lays the reserved KiB out with the kernel's own
			k.Resources.SharedBytes = max(int(s.Size)-reservedSharedBytes, 0)
		}
	}
	if s := c.byName[".text."+name]; s != nil { // CUDA 12 counts barriers in the section's flags
		k.Resources.Barriers = int(s.Flags >> 20 & 0x1f)
	}
	for attribute, value := range elfimage.Attributes(c.data(".nv.info." + name)) {
		switch {
		case attribute == attrMaxThreads && len(value) == 12:
			k.Bound.MaxThreads = int(le.Uint32(value) * le.Uint32(value[4:]) * le.Uint32(value[8:]))
		case attribute == attrBarriers && len(value) > 0:
			k.Resources.Barriers = int(value[0])
		}
	}
	// The hash covers the resources, and the instructions and compiler-made constants of the kernel and its callees.
	h := sha256.New()
	fmt.Fprintln(h, k.Resources.Registers, k.Resources.SharedBytes, k.Resources.StackBytes)
	for _, function := range c.reach(index) {
		// Bank 2 holds the constants that the compiler made for a function.
		code, constants := c.data(".text."+function), c.data(".nv.constant2."+function)
		fmt.Fprintf(h, "%d %d\n%s%s", len(code), len(constants), code, constants)
	}
	k.CodeHash = hex.EncodeToString(h.Sum(nil)[:16])
	return k
}

// registerLimit is the most registers that ptxas allowed a kernel, or zero if the file does not say.
func (c *cubin) registerLimit(kernel string) int {
	for attribute, value := range elfimage.Attributes(c.data(".nv.info." + kernel)) {
		if attribute == attrMaxRegisters && len(value) == 2 {
			return int(le.Uint16(value))
		}
	}
	return 0
}
