// Package elfimage opens ELF files held in memory, including the cubins that package elf refuses, and reads
// the parts of a cubin that several packages need.
package elfimage

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"iter"
)

var le = binary.LittleEndian

// Open is elf.NewFile, but also takes the cubins of CUDA 12, which put the toolkit's version where the
// format's belongs. It leaves image as it is.
func Open(image []byte) (*elf.File, error) {
	if h := header(image); elf.Machine(h.Machine) == elf.EM_CUDA && h.Version != uint32(elf.EV_CURRENT) {
		image, h.Version = bytes.Clone(image), uint32(elf.EV_CURRENT)
		_, _ = binary.Encode(image, le, h) // it was read from there
	}
	return elf.NewFile(bytes.NewReader(image))
}

// header is all zeros for an image that is too short to have one.
func header(image []byte) (h elf.Header64) {
	_, _ = binary.Decode(image, le, &h)
	return h
}

// Capability gives the 90 of a cubin for sm_90. It moved up a byte with ABI version 8.
func Capability(cubin []byte) int {
	h := header(cubin)
	if h.Ident[elf.EI_ABIVERSION] >= 8 {
		h.Flags >>= 8
	}
	return int(h.Flags & 0xff)
}

// Attributes yields the kind and value of each record in a .nv.info section. A record is a format byte, a kind
// and two more bytes, which are the value or, in format 4, the length of the value that follows. Values alias info.
func Attributes(info []byte) iter.Seq2[byte, []byte] {
	const withLength = 4
	return func(yield func(byte, []byte) bool) {
		for len(info) >= 4 {
			value, size := info[2:4], 4
			if info[0] == withLength {
				size = min(len(info), 4+int(le.Uint16(value)))
				value = info[4:size]
			}
			if !yield(info[1], value) {
				return
			}
			info = info[size:]
		}
	}
}

// SpillOffsets yields where a function's spills and reloads lie in its code, from its .nv.info section.
// Nothing else tells a spill to shared memory from the kernel's own use of it.
func SpillOffsets(info []byte) iter.Seq[int] {
	const annotations, spillOrReload = 0x55, 1
	return func(yield func(int) bool) {
		for kind, marks := range Attributes(info) {
			for ; kind == annotations && len(marks) >= 8 && le.Uint32(marks) == spillOrReload; marks = marks[8:] {
				if !yield(int(le.Uint32(marks[4:]))) {
					return
				}
			}
		}
	}
}
