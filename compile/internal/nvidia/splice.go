package nvidia

import (
	"context"
	"regexp"
	"strings"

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
func (n *NVCC) Entries(ctx context.Context, d draft.Draft, p *PTXText, wanted func(signature string) bool) (map[string]Entry, error) {
	made, err := n.pool.CachedText(ctx, n.key(d, "front end"), func(w *tool.Workspace) ([]byte, error) { return n.toPTX(w, d) })
	return p.entriesOf(made, wanted), err
}

// entriesOf gives the wanted entries of another compile of p's source, with the file-local names of p.
func (p *PTXText) entriesOf(other []byte, wanted func(signature string) bool) map[string]Entry {
	ptx := string(other)
	if mark := symbol.FileMark(ptx); mark != "" {
		ptx = symbol.ReplaceMark(mark, symbol.FileMark(p.blanked)).Replace(ptx)
	}
	made, entries := indexPTX([]byte(ptx)), map[string]Entry{}
	for name, at := range made.heads {
		if signature := symbol.Signature(name); wanted(signature) {
			e := readDirectives(made.directives(at))
			entries[signature] = Entry{ptxLocation.ReplaceAllString(ptx[at.Start:at.End+len(made.body(at))], ""), e.Bound, e.MaxRegisters}
		}
	}
	return entries
}

// Splice gives the edit that puts e in the place of k's own entry.
func (p *PTXText) Splice(k *code.Kernel, e Entry) draft.Edit {
	at, _ := p.headOf(k)
	return draft.Replace(at.Start, at.End+len(p.body(at)), e.Text)
}

// Copy gives the edit that adds k's entry once more, with a prefix to its name.
func (p *PTXText) Copy(k *code.Kernel, prefix string) draft.Edit {
	const keyword = ".entry"
	at, _ := p.headOf(k)
	end := at.End + len(p.body(at))
	entry := strings.TrimSpace(string(p.Text.Bytes[strings.LastIndex(p.blanked[:at.Start], keyword)+len(keyword) : end]))
	entry = strings.ReplaceAll(ptxLocation.ReplaceAllString(entry, ""), "$L__", "$L__"+prefix) // line tables name labels too
	return draft.Replace(end, end, "\n.visible .entry "+prefix+entry+"\n")
}
