package disasm

import (
	"context"
	"debug/elf"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"lbtune/internal/elfimage"
	"lbtune/internal/toolchain"
)

const (
	sassBytes     = 16   // of an instruction, from sm_70 on
	scheduleShift = 41   // in an instruction's second half
	entryPoint    = 0x10 // in a symbol's st_other
)

var specificTarget = regexp.MustCompile(`\.target\s+sm_\d+a|EF_CUDA_ACCELERATORS`)

func (t Tools) listNVIDIA(ctx context.Context, file *elf.File, path string, inspect bool) (*Listing, error) {
	nvdisasm, err := toolchain.CUDA("nvdisasm", t.Compiler)
	if err != nil {
		return nil, err
	}
	args := []string{"--print-code", path}
	if inspect {
		args = append(args, "--print-line-info-inline")
	}
	text, err := run(ctx, "", nvdisasm, args...)
	if err != nil {
		return nil, fmt.Errorf("%w; give --compiler the nvcc of the toolkit that built the code", err)
	}
	listing, err := readSASS(file, text)
	if err == nil && inspect {
		// nvdisasm prints lines or live ranges, never both.
		if text, err = run(ctx, "", nvdisasm, "--print-code", "--life-range-mode", "narrow", path); err != nil {
			return nil, err
		}
		err = readLiveRanges(listing, text)
	}
	if err != nil {
		return nil, fmt.Errorf("read the output of %s: %w", nvdisasm, err)
	}
	return listing, nil
}

// withFewerRegisters gives a copy of a cubin in which no function claims all 255 registers, since nvdisasm
// refuses to give live ranges for that count. The count includes two that the code never names.
func withFewerRegisters(file *elf.File, image []byte) []byte {
	const attrRegisterCount, most = 0x2f, 254
	s := file.Section(".nv.info")
	if s == nil || s.Offset+s.Size > uint64(len(image)) {
		return image
	}
	image = slices.Clone(image)
	for kind, value := range elfimage.Attributes(image[s.Offset : s.Offset+s.Size]) {
		if kind == attrRegisterCount && len(value) == 8 {
			le.PutUint32(value[4:], min(le.Uint32(value[4:]), most))
		}
	}
	return image
}

// readSASS joins nvdisasm's listing with the cubin that it was made from.
func readSASS(file *elf.File, text string) (*Listing, error) {
	sections, err := parseSASS(text)
	if err != nil {
		return nil, err
	}
	symbols, err := file.Symbols()
	if err != nil {
		return nil, err
	}
	cubin, err := newBanks(file, symbols)
	if err != nil {
		return nil, err
	}
	listing, names := &Listing{Functions: map[string]*Function{}}, map[string]string{}
	if heading, _, _ := strings.Cut(text, ".section"); specificTarget.MatchString(heading) {
		listing.Suffix = "a"
	}
	for _, s := range file.Sections {
		name, ok := strings.CutPrefix(s.Name, ".text.")
		if !ok {
			continue
		}
		code, err := s.Data()
		if err != nil {
			return nil, err
		}
		section := sections[name]
		if section == nil || len(section.code)*sassBytes != len(code) {
			return nil, fmt.Errorf("it does not list all %d bytes of %s", len(code), plainName(name))
		}
		f := section.function(name, names)
		for i := range f.Code {
			f.Code[i].Schedule = uint32(le.Uint64(code[i*sassBytes+8:]) >> scheduleShift)
		}
		info, err := cubin.data(".nv.info." + name)
		if err != nil {
			return nil, err
		}
		for at := range elfimage.SpillOffsets(info) {
			if at/sassBytes < len(f.Code) {
				f.Code[at/sassBytes].Spill = true
			}
		}
		if err := cubin.resolve(f); err != nil {
			return nil, err
		}
		listing.Functions[name] = f
	}
	for _, s := range symbols {
		if f := listing.Functions[s.Name]; f != nil && s.Other&entryPoint != 0 {
			f.Kernel = true
		}
	}
	return listing, nil
}

// readLiveRanges reads the table that nvdisasm prints to the right of the code. Its first cell is the
// count of live per-thread registers and then one column for each, headed by its number written downwards.
func readLiveRanges(listing *Listing, text string) error {
	var f *Function
	var numbers []int // of the register in each column, or -1
	for line := range strings.Lines(text) {
		left, table, _ := strings.Cut(line, "// |")
		cell, _, _ := strings.Cut(table, "|")
		address, _, isInstruction := cutAddress(strings.TrimSpace(left))
		name, isSection := sectionName(strings.TrimSpace(left))
		switch index := int(address / sassBytes); {
		case isSection:
			f, numbers = listing.Functions[name], nil
		case strings.TrimSpace(left) == "":
			numbers = addHeading(numbers, cell)
		case isInstruction && f != nil && index < len(f.Code):
			f.Code[index].Live = readUses(numbers, cell)
		}
	}
	for _, f := range listing.Functions {
		if len(f.Code) > 0 && f.Code[0].Live == nil {
			return fmt.Errorf("it has no live ranges for %s", plainName(f.Symbol))
		}
	}
	return nil
}

func addHeading(numbers []int, cell string) []int {
	for i := range len(cell) {
		if i == len(numbers) {
			numbers = append(numbers, -1)
		}
		if digit := cell[i]; digit >= '0' && digit <= '9' {
			numbers[i] = min(max(numbers[i], 0)*10+int(digit-'0'), 255)
		}
	}
	return numbers
}

func readUses(numbers []int, cell string) []Use {
	if len(numbers) == 0 {
		return nil
	}
	uses := slices.Repeat([]Use{Dead}, slices.Max(numbers)+1)
	for i := range min(len(cell), len(numbers)) {
		if numbers[i] >= 0 {
			uses[numbers[i]] = Use(cell[i])
		}
	}
	return uses
}
