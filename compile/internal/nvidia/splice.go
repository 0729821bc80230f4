package nvidia

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"

	"lbtune/compile/internal/cxx"
	"lbtune/compile/internal/draft"
	"lbtune/compile/internal/tool"
	"lbtune/gpu"
	"lbtune/internal/code"
	"lbtune/internal/symbol"
)

// Entry is a kernel's directives and body in PTX. The front end reads a bound too, so the entry that it makes
// under one, put in the place of the baseline's, gives the code of the source with that bound on that kernel alone.
type Entry struct {
	Text  string
	Bound gpu.Bound
	// MaxRegisters is its .maxnreg, or zero.
	MaxRegisters int
}

// Stub stands in for a kernel that is never launched, and spares ptxas its work.
var Stub = Entry{Text: "\n{\ntrap;\n}"}

// ptxLocation is a line of -lineinfo. It names labels that are numbered anew in each compile, and changes no code.
var ptxLocation = regexp.MustCompile(`(?m)^\s*\.loc\s.*\n`)

// Entries runs the front end alone on d, and gives the entries of the wanted signatures, with the file-local names of p.
func (n *NVCC) Entries(ctx context.Context, d draft.Draft, p *PTX, wanted func(signature string) bool) (map[string]Entry, error) {
	made, err := n.pool.Cached(ctx, n.key(d, "front end"), func(w *tool.Workspace) (*code.Module, error) {
		if err := d.Write(w.Path("unit.cup")); err != nil {
			return nil, err
		}
		if _, err := n.run(w, "-ptx", w.Path("unit.cup"), "-o", w.Path("unit.ptx")); err != nil {
			return nil, err
		}
		ptx, err := os.ReadFile(w.Path("unit.ptx"))
		return &code.Module{Image: ptx}, err
	})
	if err != nil {
		return nil, err
	}
	return p.entriesOf(made.Image, wanted), nil
}

// entriesOf gives the wanted entries of another compile of p's source, with the file-local names of p.
func (p *PTX) entriesOf(other []byte, wanted func(signature string) bool) map[string]Entry {
	ptx := string(other)
	if mark := symbol.FileMark(ptx); mark != "" {
		ptx = symbol.ReplaceMark(mark, symbol.FileMark(string(p.blanked))).Replace(ptx)
	}
	blanked, directives := indexPTX([]byte(ptx))
	entries := map[string]Entry{}
	for name, at := range directives {
		if signature := symbol.Signature(name); wanted(signature) {
			e := readPTXEntries(fmt.Appendf(nil, ".entry k()%s{}", blanked[at.Start:at.End]))["k"]
			entries[signature] = Entry{ptxLocation.ReplaceAllString(ptx[at.Start:entryEnd(blanked, at)], ""), e.bound, e.maxRegisters}
		}
	}
	return entries
}

// entryEnd gives the place after the brace that closes the body which follows a kernel's directives.
func entryEnd(blanked []byte, directives draft.Span) int {
	depth := 0
	for i := directives.End; i < len(blanked); i++ {
		switch blanked[i] {
		case '{':
			depth++
		case '}':
			if depth--; depth == 0 {
				return i + 1
			}
		}
	}
	return len(blanked)
}

// Splice gives the edit that puts e in the place of k's own entry.
func (p *PTX) Splice(k *code.Kernel, e Entry) draft.Edit {
	at := p.directivesOf(k)
	return draft.Replace(at.Start, entryEnd(p.blanked, at), e.Text)
}

func (p *PTX) directivesOf(k *code.Kernel) draft.Span {
	at, found := p.directives[k.Symbol]
	if !found { // the cache may hold a cubin and PTX of two compiles, whose file-local names differ
		at = p.directives[symbol.ReplaceMark(symbol.FileMark(k.Symbol), symbol.FileMark(string(p.blanked))).Replace(k.Symbol)]
	}
	return at
}

// Copy gives the edit that adds k's entry in t once more, with a prefix to its name.
func (p *PTX) Copy(t *draft.Text, k *code.Kernel, prefix string) draft.Edit {
	const keyword = ".entry"
	at := p.directivesOf(k)
	end := entryEnd(p.blanked, at)
	entry := strings.TrimSpace(string(t.Bytes[bytes.LastIndex(p.blanked[:at.Start], []byte(keyword))+len(keyword) : end]))
	entry = strings.ReplaceAll(ptxLocation.ReplaceAllString(entry, ""), "$L__", "$L__"+prefix) // line tables name labels too
	return draft.Replace(end, end, "\n.visible .entry "+prefix+entry+"\n")
}

// BindEach gives the edits that put bounds on the kernels of one declaration. Instantiations are told apart by the
// max-threads that the source gives them, which is the key of the map and zero for none. Any others get no useful bound.
func (n *NVCC) BindEach(s *cxx.Site, bounds map[int]gpu.Bound) []draft.Edit {
	own, args := slices.Sorted(maps.Keys(bounds)), n.Arguments(s.Attributes)
	switch {
	case len(own) == 1:
		return s.Replace(n.IsBound, n.Spell(bounds[own[0]], s.Attributes))
	case len(args) == 0:
		return s.Replace(n.IsBound, n.Spell(bounds[0], s.Attributes))
	}
	var threads, blocks string
	for _, t := range own {
		threads += fmt.Sprintf("(%s) == %d ? %d : ", args[0], t, bounds[t].MaxThreads)
		blocks += fmt.Sprintf("(%s) == %d ? %d : ", args[0], t, bounds[t].MinResident)
	}
	list := append([]string{threads + "0", blocks + "0"}, args[min(len(args), 2):]...)
	return s.Replace(n.IsBound, "__attribute__((launch_bounds("+strings.Join(list, ", ")+")))")
}
