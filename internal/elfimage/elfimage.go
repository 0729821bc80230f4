// Package elfimage opens ELF files held in memory, including the cubins that package elf refuses.
package elfimage

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
)

// Open is elf.NewFile, but also takes the cubins of CUDA 12, which put the toolkit's version where the
// format's belongs. It leaves image as it is.
func Open(image []byte) (*elf.File, error) {
	const machineAt, versionAt = 18, 20
	le := binary.LittleEndian
	if len(image) >= versionAt+4 && elf.Machine(le.Uint16(image[machineAt:])) == elf.EM_CUDA && le.Uint32(image[versionAt:]) != uint32(elf.EV_CURRENT) {
		image = bytes.Clone(image)
		le.PutUint32(image[versionAt:], uint32(elf.EV_CURRENT))
	}
	return elf.NewFile(bytes.NewReader(image))
}
