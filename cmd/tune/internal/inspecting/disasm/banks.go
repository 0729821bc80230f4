package disasm

import (
	"debug/elf"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"lbtune/internal/elfimage"
)

// banks knows what lies in a cubin's constant banks. Bank 0 holds a kernel's parameters and bank 2 the
// constants that the compiler made for a function. Bank 3 holds the file's __constant__ variables and
// bank 4 the addresses of its globals, so one kernel's offsets into those move when another changes.
type banks struct {
	sections map[string]*elf.Section
	shared   map[string]spans // by the bank's number as printed
}

func newBanks(file *elf.File, symbols []elf.Symbol) (*banks, error) {
	b := &banks{map[string]*elf.Section{}, map[string]spans{}}
	for _, s := range file.Sections {
		b.sections[s.Name] = s
		if s.Name == ".rel.nv.constant4" || s.Name == ".rela.nv.constant4" {
			slots, err := relocated(s, symbols)
			if err != nil {
				return nil, err
			}
			b.shared["0x4"] = append(b.shared["0x4"], slots...)
		}
	}
	for _, s := range symbols {
		if int(s.Section) < len(file.Sections) && file.Sections[s.Section].Name == ".nv.constant3" && s.Size > 0 {
			b.shared["0x3"] = append(b.shared["0x3"], span{plainName(s.Name), s.Value, s.Size})
		}
	}
	for _, bank := range b.shared {
		bank.sort()
	}
	return b, nil
}

func (b *banks) data(section string) ([]byte, error) {
	if s := b.sections[section]; s != nil {
		return s.Data()
	}
	return nil, nil
}

// parameters reads the attributes of .nv.info.KERNEL that place the parameters in bank 0.
func (b *banks) parameters(kernel string) (spans, error) {
	const attrParameterBank, attrParameter = 0x0a, 0x17
	info, err := b.data(".nv.info." + kernel)
	var parameters spans
	var base uint64
	for kind, value := range elfimage.Attributes(info) {
		switch {
		case kind == attrParameterBank && len(value) == 8:
			base = uint64(le.Uint16(value[4:]))
		case kind == attrParameter && len(value) == 12:
			name := fmt.Sprintf("parameter %d", le.Uint16(value[4:]))
			parameters = append(parameters, span{name, uint64(le.Uint16(value[6:])), uint64(le.Uint32(value[8:]) >> 18)})
		}
	}
	for i := range parameters {
		parameters[i].start += base
	}
	parameters.sort()
	return parameters, err
}

var (
	// bankOperand matches c[0x3][0x10], c[0x3][R2+0x10] and c[0x3][R2], and else a plain number.
	bankOperand  = regexp.MustCompile(`\bc\[(0x\w+)\] ?\[(?:(U?R\w+)\+?)?(0x\w+)?\]|\b0x[0-9a-f]+\b`)
	sassRegister = regexp.MustCompile(`\bU?R\d+\b`)
)

// resolve gives f its slots and its constants. It walks backwards, since an offset that reaches a bank
// through a register is a plain number in an earlier instruction.
func (b *banks) resolve(f *Function) error {
	parameters, err := b.parameters(f.Symbol)
	if err != nil {
		return err
	}
	banks := map[string]spans{"0x0": parameters, "0x3": b.shared["0x3"], "0x4": b.shared["0x4"]}
	feeds := map[string]spans{} // the bank whose index a register goes into
	indexed := false
	for i := len(f.Code) - 1; i >= 0; i-- {
		in := &f.Code[i]
		fed := traceIndex(in, feeds)
		if fed == nil && !strings.Contains(in.Text, "c[") {
			continue
		}
		in.Shape = bankOperand.ReplaceAllStringFunc(in.Text, func(operand string) string {
			m := bankOperand.FindStringSubmatch(operand)
			bank, register, number, guessed := banks[m[1]], m[2], m[3], m[2] != "" && !strings.HasSuffix(m[2], "RZ")
			if m[1] == "" {
				bank, number, guessed = fed, operand, true
			} else if guessed && m[1] != "0x0" && bank != nil {
				feeds[register], indexed = bank, indexed || m[1] == "0x3"
			}
			offset, _ := strconv.ParseUint(number, 0, 64)
			slot := Slot{offset, bank.describe(offset), guessed}
			if bank == nil || slot.Symbol == "" && !guessed {
				return operand
			}
			in.Slots = append(in.Slots, slot)
			if guessed {
				return "?" + m[1] + register
			}
			return "?" + m[1]
		})
	}
	return b.addConstants(f, indexed)
}

// traceIndex gives the bank whose index this instruction computes, if it does, and then looks to its inputs.
func traceIndex(in *Instruction, feeds map[string]spans) spans {
	if len(feeds) == 0 {
		return nil
	}
	registers := sassRegister.FindAllString(in.Text, -1)
	if len(registers) == 0 || feeds[registers[0]] == nil || !strings.Contains(in.Text, " "+registers[0]+",") {
		return nil
	}
	bank := feeds[registers[0]]
	switch strings.TrimPrefix(in.Opcode, "U") {
	case "ISETP", "FSETP", "DSETP", "SHFL":
		return nil // these write a predicate first
	case "MOV", "IMAD", "IADD", "IADD3", "VIADD", "LEA", "SEL":
		delete(feeds, registers[0])
		for _, input := range registers[1:] {
			feeds[input] = bank
		}
		return bank
	}
	delete(feeds, registers[0])
	return nil
}

// addConstants lists bank 2. Where the function indexes bank 3, the compiler may keep offsets into it here.
func (b *banks) addConstants(f *Function, indexed bool) error {
	data, err := b.data(".nv.constant2." + f.Symbol)
	for ; len(data) >= 4; data = data[4:] {
		value := uint64(le.Uint32(data))
		text := fmt.Sprintf(".word %#x", value)
		word := Instruction{Text: text, Shape: text}
		if indexed {
			word.Shape, word.Slots = ".word ?", []Slot{{value, b.shared["0x3"].describe(value), true}}
		}
		f.Constants = append(f.Constants, word)
	}
	return err
}
