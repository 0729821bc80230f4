package nvidia

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"

	"lbtune/compile/internal/draft"
	"lbtune/compile/internal/shape"
	"lbtune/compile/internal/tool"
	"lbtune/gpu"
	"lbtune/internal/code"
	"lbtune/internal/fault"
	"lbtune/internal/spelling"
	"lbtune/internal/symbol"
)

// PTXText is PTX with the places of its kernels, to examine and to edit.
type PTXText struct {
	Text *draft.Text
	// blanked is the text with spaces for its comments and strings.
	blanked string
	heads   map[string]ptxHead // by symbol
}

// ptxHead is a kernel's parameters, and where its directives stand: between those and its body.
type ptxHead struct {
	draft.Span
	params string
}

var (
	ptxUnread        = regexp.MustCompile(`(?s)"[^"\n]*"|//[^\n]*|/\*.*?\*/`)
	ptxDefinition    = regexp.MustCompile(`\.entry\s+([\w$%]+)\s*((?:\([^)]*\))?)((?:\.pragma[^;]*;|[^{;])*)\{`)
	ptxBound         = regexp.MustCompile(`\s*\.(?:maxntid|minnctapersm)\s+\w+(?:\s*,\s*\w+)*`)
	ptxRegisterLimit = regexp.MustCompile(`\.maxnreg\s+\w+`)
)

func indexPTX(src []byte) *PTXText {
	blanked := string(ptxUnread.ReplaceAllFunc(src, func(b []byte) []byte { return bytes.Repeat([]byte{' '}, len(b)) }))
	p := &PTXText{draft.NewText(src), blanked, map[string]ptxHead{}}
	for _, i := range ptxDefinition.FindAllStringSubmatchIndex(blanked, -1) {
		p.heads[blanked[i[2]:i[3]]] = ptxHead{draft.Span{Start: i[6], End: i[7]}, blanked[i[4]:i[5]]}
	}
	return p
}

// PTX gives the PTX that src compiles to. The baseline's compile leaves that in the cache.
func (n *NVCC) PTX(ctx context.Context, src *draft.Text) (*PTXText, error) {
	if n.plan.ptxas == "" {
		return nil, fault.Toolf("%s --dryrun shows no call of ptxas: give --compiler the toolkit's nvcc", n.path)
	}
	ptx, err := n.pool.CachedText(ctx, n.key(src.With(), "ptx"), func(w *tool.Workspace) ([]byte, error) {
		if _, err := n.toCubin(w, src.With()); err != nil {
			return nil, err
		}
		return os.ReadFile(w.Path("unit.ptx"))
	})
	return indexPTX(ptx), err
}

// headOf gives the head of k's entry, or an error and the zero head.
func (p *PTXText) headOf(k *code.Kernel) (at ptxHead, err error) {
	at, found := p.heads[k.Symbol]
	if !found { // the cache may hold a cubin and PTX of two compiles, whose file-local names differ
		at, found = p.heads[symbol.ReplaceMark(symbol.FileMark(k.Symbol), symbol.FileMark(p.blanked)).Replace(k.Symbol)]
	}
	if !found {
		err = &tool.Error{Summary: fmt.Sprintf("the .entry of %s was not found", k.Name)}
	}
	return at, err
}

func (p *PTXText) directives(at ptxHead) string { return p.blanked[at.Start:at.End] }
func (p *PTXText) body(at ptxHead) string       { return ptxBody(p.blanked[at.End:]) }

// Apply rewrites the directives of k. A bound leaves any .maxnreg, and a cap takes the place of both.
func (p *PTXText) Apply(_ context.Context, k *code.Kernel, v gpu.Variant) (edits []draft.Edit, err error) {
	at, err := p.headOf(k)
	if err != nil {
		return nil, err
	}
	var added string
	if p.blanked[at.End-1] != '\n' {
		added = "\n"
	}
	if v.MaxRegisters > 0 {
		v.Bound, edits = gpu.Bound{}, p.DropRegisterLimit(k)
	} else {
		v.Bound, err = AssemblerBound(k, v.Bound)
	}
	if directives := strings.TrimSpace(spelling.Kernel{Variant: v}.PTX()); directives != "" {
		added += directives + "\n"
	}
	return slices.Concat([]draft.Edit{draft.Replace(at.End, at.End, added)}, p.drop(at, ptxBound), edits), err
}

// DropRegisterLimit gives the edits that take .maxnreg off k. They do not overlap those of a bound.
func (p *PTXText) DropRegisterLimit(k *code.Kernel) []draft.Edit {
	at, _ := p.headOf(k)
	return p.drop(at, ptxRegisterLimit)
}

func (p *PTXText) drop(at ptxHead, directive *regexp.Regexp) (edits []draft.Edit) {
	for _, i := range directive.FindAllStringIndex(p.directives(at), -1) {
		edits = append(edits, draft.Replace(at.Start+i[0], at.Start+i[1], ""))
	}
	return edits
}

// BlockDependence gives, for each axis, how k depends on its block's size there, or nothing where it does not.
func (p *PTXText) BlockDependence(k *code.Kernel) ([3]string, error) {
	at, err := p.headOf(k)
	if err != nil { // a symbol can hold the targets of its build, or a mark of its text
		for name, head := range p.heads {
			if strings.Contains(name, symbol.Identifier(k.Symbol)) && symbol.Signature(name) == k.Signature {
				at, err = head, nil
			}
		}
	}
	if err != nil {
		return [3]string{}, err
	}
	var functions map[string]string
	if strings.Contains(p.body(at), "call") {
		functions = ptxFunctions(p.blanked)
	}
	return shape.Dependence(p.directives(at), p.body(at), functions), nil
}
