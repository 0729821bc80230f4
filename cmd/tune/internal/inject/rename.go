package inject

import (
	"bytes"
	"cmp"
	"debug/elf"
	"encoding/binary"
	"fmt"
	"maps"
	"slices"
	"strings"

	"lbtune/internal/elfimage"
	"lbtune/internal/symbol"
)

// Fit gives a rebuilt cubin the symbols of the one that ran. The program looks its kernels and variables up by name, and
// nvcc names the file-local ones anew in each compile.
func (*CUDA) Fit(rebuilt, ran []byte, wanted []string) ([]byte, error) {
	file, ours, err := definedIn(rebuilt)
	if err != nil {
		return nil, err
	}
	_, theirs, err := definedIn(ran)
	if err != nil {
		return nil, err
	}
	names := matchNames(ours, theirs, symbol.FileMark)
	for _, name := range wanted {
		if !slices.ContainsFunc(ours, func(old string) bool { return cmp.Or(names[old], old) == name }) {
			return nil, errNotInSource(name)
		}
	}
	if len(names) == 0 {
		return rebuilt, nil
	}
	var pairs []string
	for _, old := range slices.SortedFunc(maps.Keys(names), func(a, b string) int { return cmp.Or(len(b)-len(a), strings.Compare(a, b)) }) {
		pairs = append(pairs, old, names[old])
	}
	return rewriteNames(rebuilt, file, strings.NewReplacer(pairs...)), nil
}

func errNotInSource(name string) error {
	return fmt.Errorf("the program loads it together with %s, which its source does not have; rebuild the program, or name the other units of its device link", symbol.Name(name))
}

// definedIn lists a cubin's functions and variables.
func definedIn(cubin []byte) (*elf.File, []string, error) {
	file, err := elfimage.Open(cubin)
	if err != nil {
		return nil, nil, fmt.Errorf("read a cubin: %w", err)
	}
	symbols, err := file.Symbols()
	var names []string
	for _, s := range symbols {
		if elf.ST_TYPE(s.Info) != elf.STT_SECTION && s.Section != elf.SHN_UNDEF && s.Name != "" && s.Name[0] != '$' {
			names = append(names, s.Name)
		}
	}
	return file, names, err
}

// matchNames gives, for each of our symbols that differs from theirs, the one that means the same. A linked module may have
// a name once for each of its units, so units are paired first: each of ours with the one that has most of its names.
func matchNames(ours, theirs []string, markOf func(string) string) map[string]string {
	byUnit := func(symbols []string) map[string]map[string]string {
		units := map[string]map[string]string{}
		for _, s := range symbols {
			mark := markOf(s)
			if units[mark] == nil {
				units[mark] = map[string]string{}
			}
			units[mark][symbol.Signature(s)] = s
		}
		return units
	}
	type pair struct {
		ours, theirs string
		shared       int
	}
	our, their := byUnit(ours), byUnit(theirs)
	var pairs []pair
	for _, a := range slices.Sorted(maps.Keys(our)) {
		for _, b := range slices.Sorted(maps.Keys(their)) {
			p := pair{a, b, 0}
			for signature := range our[a] {
				if their[b][signature] != "" && (a == "") == (b == "") {
					p.shared++
				}
			}
			pairs = append(pairs, p)
		}
	}
	slices.SortStableFunc(pairs, func(a, b pair) int { return b.shared - a.shared })
	names, has := map[string]string{}, map[string]bool{}
	for _, s := range ours {
		has[s] = true
	}
	for _, p := range pairs {
		if p.shared == 0 || our[p.ours] == nil || their[p.theirs] == nil {
			continue
		}
		for signature, old := range our[p.ours] {
			if name := their[p.theirs][signature]; name != "" && !has[name] {
				names[old] = name
			}
		}
		our[p.ours], their[p.theirs] = nil, nil
	}
	return names
}

// rewriteNames appends longer string tables, and after them the headers of the sections and segments, from whose end the
// driver learns the size of a cubin. Nothing else moves, and the old strings keep their places in the tables.
func rewriteNames(cubin []byte, file *elf.File, replacer *strings.Replacer) []byte {
	out, header := bytes.Clone(cubin), decode[elf.Header64](cubin, 1)[0]
	sections, segments := decode[elf.Section64](cubin[header.Shoff:], len(file.Sections)), decode[elf.Prog64](cubin[header.Phoff:], len(file.Progs))
	tables := map[uint32][]byte{}
	rename := func(at *uint32, table uint32) {
		if tables[table] == nil {
			tables[table], _ = file.Sections[table].Data() // its names were read
		}
		old, _, _ := bytes.Cut(tables[table][*at:], []byte{0})
		if name := replacer.Replace(string(old)); name != string(old) {
			*at, tables[table] = uint32(len(tables[table])), append(append(tables[table], name...), 0)
		}
	}
	for i, s := range file.Sections {
		rename(&sections[i].Name, uint32(header.Shstrndx))
		if strings.HasSuffix(s.Name, ".symtab") { // from sm_100 on there is a second one
			symbols := decode[elf.Sym64](cubin[s.Offset:], int(s.Size/elf.Sym64Size))
			for j := range symbols {
				rename(&symbols[j].Name, s.Link)
			}
			copy(out[s.Offset:], encode(symbols))
		}
	}
	align := func() uint64 {
		out = append(out, make([]byte, -len(out)&7)...)
		return uint64(len(out))
	}
	for _, table := range slices.Sorted(maps.Keys(tables)) {
		sections[table].Off, sections[table].Size = align(), uint64(len(tables[table]))
		out = append(out, tables[table]...)
	}
	header.Shoff = align()
	out = append(out, encode(sections)...)
	for i := range segments {
		if segments[i].Off == header.Phoff { // a segment that holds these headers
			segments[i].Off = uint64(len(out))
		}
	}
	if len(segments) > 0 {
		header.Phoff = uint64(len(out))
	}
	copy(out, encode(header))
	return append(out, encode(segments)...)
}

// decode reads structures that package elf has found to be whole.
func decode[T any](data []byte, count int) []T {
	list := make([]T, count)
	_, _ = binary.Decode(data, binary.LittleEndian, list)
	return list
}

func encode(structures any) []byte {
	data, _ := binary.Append(nil, binary.LittleEndian, structures) // all have a fixed size
	return data
}
