package ir

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	"lbtune/compile/internal/draft"
)

var (
	// Debug information belongs to one function alone, and a comdat is named after its function.
	notCopied = regexp.MustCompile(`(?m),? !dbg !\d+|^\s*(?:#dbg_|(?:tail )?call void @llvm\.dbg\.).*$| comdat\b(?:\([^)]*\))?`)
	irCalled  = regexp.MustCompile(irName + `\(`)
)

// Copy gives the edits that add a copy of each AMDGPU kernel, with a prefix to its symbol, and with the given edits made in the
// copies alone. Variables are shared. What a function's callers are decides whether it is inlined, so all that may be are copied too.
func (m *Module) Copy(prefix string, edits []draft.Edit) []draft.Edit {
	copied := maps.Clone(m.Functions)
	maps.DeleteFunc(copied, func(_ string, f *Function) bool { return !m.isKernelOrInlined(f) })
	added := slices.DeleteFunc(slices.Clone(edits), func(e draft.Edit) bool { return e.Start < len(m.Text) })
	var all strings.Builder
	for _, f := range slices.SortedFunc(maps.Values(copied), func(a, b *Function) int { return a.defined - b.defined }) {
		all.WriteString(m.definition(f, edits))
	}
	text := irCalled.ReplaceAllStringFunc(notCopied.ReplaceAllString(all.String(), ""), func(call string) string {
		if name := strings.TrimSuffix(call, "("); copied[irSymbol(name)] != nil {
			return `@"` + prefix + strings.Trim(name[1:], `"`) + `"(`
		}
		return call
	})
	return append(added, m.appended("%s", text))
}

func (m *Module) isKernelOrInlined(f *Function) bool {
	head := strings.Fields(m.Text[f.defined:f.Start])
	for _, word := range strings.Fields(m.Text[f.Start:f.End]) {
		head = append(head, strings.Fields(m.groups[word])...)
	}
	return slices.Contains(head, "amdgpu_kernel") || !slices.Contains(head, "noinline") && !slices.Contains(head, "available_externally")
}

// definition gives the text of f, with those of the edits that lie in it.
func (m *Module) definition(f *Function, edits []draft.Edit) string {
	body, _, _ := strings.Cut(m.Text[f.End:], "\n}")
	var own []draft.Edit
	for _, e := range edits {
		if e.Start >= f.defined && e.End <= f.End {
			own = append(own, draft.Replace(e.Start-f.defined, e.End-f.defined, e.With))
		}
	}
	return string(draft.NewText([]byte(m.Text[f.defined:f.End] + body + "\n}\n")).With(own...).Bytes())
}
