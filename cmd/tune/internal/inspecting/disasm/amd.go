package disasm

import (
	"cmp"
	"context"
	"debug/elf"
	"errors"
	"fmt"
	"math"
	"math/big"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"lbtune/internal/fault"
	"lbtune/internal/toolchain"
)

// listAMD tries each llvm-objdump in turn, since one that is older than the target cannot read it.
func (t Tools) listAMD(ctx context.Context, file *elf.File, path string, inspect bool) (*Listing, error) {
	if file.Type == elf.ET_REL {
		return nil, fault.Inputf("the AMD code object is not linked, so its calls and addresses are unknown: compare linked code")
	}
	args := []string{"--disassemble", "--disassemble-zeroes", path}
	if inspect {
		args = append(args, "--line-numbers")
	}
	var first error
	for _, objdump := range t.objdumps() {
		text, err := run(ctx, "", objdump, args...)
		if err == nil {
			var listing *Listing
			if listing, err = readAMD(file, text); err == nil {
				return listing, nil
			}
			err = fmt.Errorf("read the output of %s: %w", objdump, err)
		}
		first = cmp.Or(first, err)
	}
	first = cmp.Or(first, errors.New("llvm-objdump is not on PATH or under ROCM_PATH"))
	return nil, fmt.Errorf("%w; install an LLVM as new as the compiler", first)
}

// objdumps lists ROCm's llvm-objdump, and then the system's from the newest down.
func (t Tools) objdumps() []string {
	const name, newest, oldest = "llvm-objdump", 40, 14
	var places []string
	if compiler, err := exec.LookPath(t.Compiler); err == nil {
		places = append(places, filepath.Join(filepath.Dir(compiler), "..", "llvm", "bin", name))
	}
	places = append(places, filepath.Join(cmp.Or(os.Getenv("ROCM_PATH"), "/opt/rocm"), "llvm", "bin", name))
	for version := newest; version >= oldest; version-- {
		places = append(places, name+"-"+strconv.Itoa(version))
	}
	return toolchain.Programs(append(places, name))
}

// amdLine is an instruction as llvm-objdump prints it.
type amdLine struct {
	text  string
	size  uint64
	lines []Position
}

// parseAMD reads the output of `llvm-objdump --disassemble`, by address. Lines that hold no instruction
// are passed over: a function is understood only if its every byte is found here.
func parseAMD(text string) map[uint64]amdLine {
	code := map[uint64]amdLine{}
	var lines []Position
	for line := range strings.Lines(text) {
		line = strings.TrimSpace(line)
		if comment, ok := strings.CutPrefix(line, "; "); ok {
			colon := strings.LastIndex(comment, ":")
			if n, err := strconv.Atoi(comment[colon+1:]); err == nil && colon > 0 {
				lines = []Position{{comment[:colon], n}}
			}
			continue
		}
		instruction, comment, _ := strings.Cut(line, "// ")
		digits, encoding, _ := strings.Cut(comment, ":")
		encoding, _, _ = strings.Cut(encoding, "<")
		encoding, _, _ = strings.Cut(encoding, ";")
		address, err := strconv.ParseUint(digits, 16, 64)
		if size := 4 * len(strings.Fields(encoding)); err == nil && size > 0 && line[0] >= 'a' && line[0] <= 'z' {
			code[address] = amdLine{strings.Join(strings.Fields(instruction), " "), uint64(size), lines}
		}
	}
	return code
}

// codeObject is an AMD ELF file with its listing.
type codeObject struct {
	file      *elf.File
	code      map[uint64]amdLine
	named     spans
	functions map[uint64]string // symbols by address
	imports   spans             // the slots of the global offset table
}

func readAMD(file *elf.File, text string) (*Listing, error) {
	symbols, err := file.Symbols()
	dynamic, dynamicErr := file.DynamicSymbols()
	if err != nil { // stripped
		if symbols = dynamic; dynamicErr != nil {
			return nil, dynamicErr
		}
	}
	o := &codeObject{file: file, code: parseAMD(text), functions: map[uint64]string{}}
	if relocations := file.Section(".rela.dyn"); relocations != nil {
		if o.imports, err = relocated(relocations, dynamic); err != nil {
			return nil, err
		}
	}
	symbols = slices.DeleteFunc(symbols, func(s elf.Symbol) bool { return s.Size == 0 || int(s.Section) >= len(file.Sections) })
	for _, s := range symbols {
		o.named = append(o.named, span{plainName(s.Name), s.Value, s.Size})
		if elf.ST_TYPE(s.Info) == elf.STT_FUNC {
			o.functions[s.Value] = s.Name
		}
	}
	o.named.sort()
	o.imports.sort()
	listing := &Listing{Functions: map[string]*Function{}}
	for _, s := range symbols {
		if elf.ST_TYPE(s.Info) == elf.STT_FUNC {
			if listing.Functions[s.Name], err = o.function(s); err != nil {
				return nil, err
			}
		}
	}
	for _, s := range symbols {
		if name, ok := strings.CutSuffix(s.Name, ".kd"); ok && listing.Functions[name] != nil {
			listing.Functions[name].Kernel = true
			if listing.Functions[name].Constants, err = o.descriptor(s); err != nil {
				return nil, err
			}
		}
	}
	return listing, nil
}

func (o *codeObject) function(s elf.Symbol) (*Function, error) {
	f := &Function{Symbol: s.Name}
	indexes := map[uint64]int{}
	for address := s.Value; address-s.Value < s.Size; {
		line, ok := o.code[address]
		if !ok {
			return nil, fmt.Errorf("it has no instruction for byte %#x of %s", address-s.Value, plainName(s.Name))
		}
		opcode, _, _ := strings.Cut(line.text, " ")
		indexes[address] = len(f.Code)
		f.Code = append(f.Code, Instruction{Address: address, Opcode: opcode, Text: line.text, Lines: line.lines,
			Ends: opcode == "s_endpgm" || opcode == "s_branch" || opcode == "s_setpc_b64" || opcode == "s_set_pc_i64"})
		address += line.size
	}
	named := map[int]bool{}
	holdsCallee := map[string]bool{} // by register pair
	for i := range f.Code {
		switch in := &f.Code[i]; {
		case in.Opcode == "s_getpc_b64", in.Opcode == "s_get_pc_i64":
			if callee, ok := o.functions[o.nameAddress(f.Code[i:])]; ok {
				f.Callees, holdsCallee[lastOperand(in.Text)] = append(f.Callees, callee), true
			}
		case in.Opcode == "s_swappc_b64", in.Opcode == "s_swap_pc_i64":
			f.Indirect = f.Indirect || !holdsCallee[lastOperand(in.Text)]
		case in.Opcode == "s_branch" || strings.HasPrefix(in.Opcode, "s_cbranch"):
			// The operand counts words from the next instruction, and is printed without its sign.
			words, err := strconv.Atoi(lastOperand(in.Text))
			if target, ok := indexes[in.Address+4+uint64(4*int(int16(words)))]; ok && err == nil {
				in.Targets, named[target] = []int{target}, true
			}
		}
	}
	labelAMD(f.Code, named)
	return f, nil
}

func lastOperand(text string) string { return text[strings.LastIndex(text, " ")+1:] }

func labelAMD(code []Instruction, named map[int]bool) {
	local := labels{}
	for i := range code {
		in, prefix := &code[i], ""
		if named[i] {
			prefix = local.name(i) + ": "
		}
		if in.Targets != nil {
			in.Text = in.Opcode + " " + local.name(in.Targets[0])
		}
		in.Text = prefix + in.Text
		in.Shape = in.Text
	}
}

var (
	amdLowHalf  = regexp.MustCompile(`^(s_add(?:_co)?_u32 s\d+, s\d+, |s_add_nc_u64 \S+ \S+ )(?:lit(?:64)?\()?([^\s)]+)\)?$`)
	amdHighHalf = regexp.MustCompile(`^(s_add(?:c|_co_ci)_u32 s\d+, s\d+, )(\S+)$`)
)

// nameAddress rewrites the additions that turn the program counter, which code reads first, into an
// address. It gives that address, or zero.
func (o *codeObject) nameAddress(code []Instruction) (address uint64) {
	const window = 6 // newer targets put waits and a sign extension between them
	for i := range code[:min(len(code), window)] {
		in := &code[i]
		if m := amdLowHalf.FindStringSubmatch(in.Text); m != nil && address == 0 {
			distance, ok := new(big.Int).SetString(m[2], 0) // printed with a sign, or as 64 bits without one
			if !ok {
				break
			}
			address = code[0].Address + 4 + uint64(int32(distance.And(distance, big.NewInt(math.MaxUint32)).Uint64()))
			in.Text = m[1] + "lo(" + o.describe(address) + ")"
		} else if m := amdHighHalf.FindStringSubmatch(in.Text); m != nil && address != 0 {
			in.Text = m[1] + "hi"
			break
		}
	}
	return address
}

// describe names an address. Strings and the compiler's tables have no symbol, and go by their section.
func (o *codeObject) describe(address uint64) string {
	if name := cmp.Or(o.named.describe(address), o.imports.describe(address)); name != "" {
		return name
	}
	for _, s := range o.file.Sections {
		if s.Flags&elf.SHF_ALLOC != 0 && s.Flags&elf.SHF_EXECINSTR == 0 && address-s.Addr < s.Size {
			return s.Name
		}
	}
	return fmt.Sprintf("%#x", address)
}

// descriptor gives the words of a kernel's descriptor that set up its waves. Those before them are sizes,
// which show as resources, and the distance to the code.
func (o *codeObject) descriptor(s elf.Symbol) ([]Instruction, error) {
	const first, size = 44, 64
	section := o.file.Sections[s.Section]
	data, err := section.Data()
	start := s.Value - section.Addr
	if err != nil || start > uint64(len(data)) || uint64(len(data))-start < size {
		return nil, fmt.Errorf("the descriptor %s lies outside its section", s.Name)
	}
	var words []Instruction
	for at := uint64(first); at < size; at += 4 {
		text := fmt.Sprintf(".descriptor[%d] %#x", at, le.Uint32(data[start+at:]))
		words = append(words, Instruction{Text: text, Shape: text})
	}
	return words, nil
}
