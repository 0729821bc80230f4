package nvidia

import (
	"context"
	"fmt"
	"strings"

	"lbtune/compile/internal/cxx"
	"lbtune/compile/internal/draft"
	"lbtune/compile/internal/shape"
	"lbtune/compile/internal/tool"
	"lbtune/gpu"
	"lbtune/internal/code"
	"lbtune/internal/symbol"
)

// Cap gives the edits that put __maxnreg__ on one declaration, in the place of any bound.
func (n *NVCC) Cap(s *cxx.Site, registers int) []draft.Edit {
	return s.Replace(n.IsBound, fmt.Sprintf("__attribute__((maxnreg(%d)))", registers))
}

// Cap gives the edits that put .maxnreg on k, in the place of any bound or limit.
func (p *PTX) Cap(ctx context.Context, k *code.Kernel, registers int) ([]draft.Edit, error) {
	edits, err := p.Apply(ctx, k, gpu.Bound{MaxThreads: k.Bound.MaxThreads * min(k.RequiredBlock[0], 1)})
	if err != nil {
		return nil, err
	}
	edits[0].With += fmt.Sprintf(".maxnreg %d\n", registers)
	return append(edits, p.DropRegisterLimit(k)...), nil
}

// BlockDependence gives, for each axis, how k depends on its block's size there, or nothing where it does not.
func (p *PTX) BlockDependence(k *code.Kernel) ([3]string, error) {
	at, found := p.directives[k.Symbol]
	if !found {
		at, found = p.directives[symbol.ReplaceMark(symbol.FileMark(k.Symbol), symbol.FileMark(string(p.blanked))).Replace(k.Symbol)]
	}
	if !found {
		return [3]string{}, &tool.Error{Summary: fmt.Sprintf("the .entry of %s was not found", k.Name)}
	}
	body := string(p.blanked[at.End:entryEnd(p.blanked, at)])
	var functions map[string]string
	if strings.Contains(body, "call") {
		functions = ptxFunctions(string(p.blanked))
	}
	return shape.Dependence(string(p.blanked[at.Start:at.End]), body, functions), nil
}
