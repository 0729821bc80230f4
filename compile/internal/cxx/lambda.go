package cxx

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"slices"
	"strings"

	"lbtune/compile/internal/draft"
	"lbtune/internal/code"
	"lbtune/internal/elfimage"
	"lbtune/internal/symbol"
)

// Lambda is a lambda expression.
type Lambda struct {
	// File is as the line markers give it.
	File string
	Line int
	// Text is the whole expression. Twins counts the lambdas with the same tokens that come before it on its line.
	Text  []byte
	Twins int
	// TemplateParams are the names of those of the function that it is written in.
	TemplateParams []string

	body
	// types are those of its parameters, as written.
	types []string
	// device is set if it is marked __device__, start is its offset, and inside the one after its opening brace.
	device        bool
	start, inside int
}

// readLambda gives the lambda whose body the brace opens, or nil if the tokens before it do not end in the head of one.
func readLambda(ts tokens, brace token) *Lambda {
	depth, end := 0, 0
	for i := len(ts.list) - 1; i >= 0 && depth >= 0; i-- {
		switch ts.src[ts.list[i].start] {
		case ')', ']':
			if depth++; depth == 1 {
				end = i
			}
		case '(':
			depth--
		case '[':
			if depth--; depth == 0 && introduces(ts, i, end) {
				return newLambda(ts, i, end, brace)
			}
		case '}', '=':
			if depth == 0 {
				return nil
			}
		}
	}
	return nil
}

// introduces reports whether the brackets at open and end hold captures, and not a subscript or an attribute.
func introduces(ts tokens, open, end int) bool {
	afterValue := open > 0 && (ts.isIdentifier(open-1) && !ts.is(open-1, "return") || ts.is(open-1, ")") || ts.is(open-1, "]") || ts.is(open-1, ">"))
	return !afterValue && !ts.is(open+1, "[") && !ts.is(end+1, ":")
}

func newLambda(ts tokens, open, end int, brace token) *Lambda {
	l := &Lambda{File: ts.list[open].file, Line: ts.list[open].line, start: ts.list[open].start, inside: brace.end}
	for i, read := end+1, false; i < len(ts.list); i++ {
		switch {
		case ts.is(i, "__attribute__") && ts.is(i+1, "("):
			l.device = l.device || strings.Contains(ts.inside(i+1).String(), "device")
			i = ts.closing(i + 1)
		case ts.is(i, "(") && !read:
			for _, p := range describe(ts.inside(i).split()) {
				if p.Type != "void" {
					l.types = append(l.types, p.Type)
				}
			}
			i, read = ts.closing(i), true
		case ts.opens(i):
			i = ts.closing(i)
		}
	}
	return l
}

// tokens gives the lambda's text without its spacing and line markers.
func (l *Lambda) tokens() string {
	var text strings.Builder
	lex := lexer{src: l.Text}
	for t, ok := lex.next(); ok; t, ok = lex.next() {
		text.Write(l.Text[t.start:t.end])
	}
	return text.String()
}

// suspects gives the lambdas that could be the one that a symbol names, in the order of the text.
func (o *Outline) suspects(want symbol.Lambda) (found []*Lambda) {
	name, _, isOperator := strings.Cut(want.Function, "operator")
	if isOperator && (name == "" || strings.HasSuffix(name, "::")) {
		want.Function = name + "operator"
	}
	scopes := strings.Split(o.written(want.Function), "::")
	last := len(scopes) - 1
	for _, function := range o.functions[strings.TrimPrefix(scopes[last], "~")] {
		if last > 0 && !slices.Contains(function.context, scopes[last-1]) {
			continue
		}
		for _, l := range function.follow(want.Path) {
			named := *l
			named.TemplateParams = function.templateParams
			found = append(found, &named)
		}
	}
	if onDevice := slices.DeleteFunc(slices.Clone(found), func(l *Lambda) bool { return !l.device }); len(onDevice) > 0 {
		return onDevice
	}
	return found
}

// follow gives the lambdas that the path could end at. The linker numbers the lambdas whose parameters have the same
// types. Those that are spelled alike are among them, and any with as many parameters may be.
func (b *body) follow(path []symbol.Closure) (found []*Lambda) {
	alike, asMany := map[string]int{}, 0
	for _, l := range b.lambdas {
		if len(l.types) != path[0].Params {
			continue
		}
		spelling := strings.Join(l.types, ",")
		switch {
		case path[0].Number > asMany || path[0].Number < alike[spelling] && !b.discards:
		case len(path) == 1:
			found = append(found, l)
		default:
			found = append(found, l.follow(path[1:])...)
		}
		alike[spelling]++
		asMany++
	}
	return found
}

// lambdaMark, plus a lambda's number, is a constant that no kernel is likely to hold.
const lambdaMark = 0x6c2b0000

// FindLambda gives the expression of one of k's lambdas, or nil if it is not found. Where the text leaves several, it
// has each store a constant of its own, and looks for those in k's code. One such compile serves all of the unit's kernels.
func (c *Source) FindLambda(ctx context.Context, all []*code.Kernel, k *code.Kernel, want symbol.Lambda) (*Lambda, error) {
	suspects := c.Outline().suspects(want)
	if len(suspects) == 0 {
		return nil, nil
	}
	if len(suspects) == 1 {
		return suspects[0], nil
	}
	var marked []int
	var edits []draft.Edit
	for _, other := range all {
		for _, named := range symbol.Lambdas(other.Symbol) {
			if doubtful := c.Outline().suspects(named); len(doubtful) > 1 {
				for _, l := range doubtful {
					if !slices.Contains(marked, l.inside) {
						edits = append(edits, draft.Replace(l.inside, l.inside, fmt.Sprintf(" *(volatile int*)16 = %d; ", lambdaMark+len(marked))))
						marked = append(marked, l.inside)
					}
				}
			}
		}
	}
	m, err := c.Compile(ctx, c.Text.With(edits...))
	if err != nil {
		return nil, fmt.Errorf("find the lambda of %s: %w", k.Name, err)
	}
	instructions := instructionsOf(m, k.Signature)
	// A lambda that k's own captures is in k's code too, but comes earlier, so the last one there is k's.
	for _, l := range slices.Backward(suspects) {
		if bytes.Contains(instructions, binary.LittleEndian.AppendUint32(nil, uint32(lambdaMark+slices.Index(marked, l.inside)))) {
			return l, nil
		}
	}
	return nil, nil
}

// instructionsOf gives a kernel's machine code, or nothing if the module does not show it.
func instructionsOf(m *code.Module, signature string) []byte {
	k := m.Kernel(signature)
	file, err := elfimage.Open(m.Image)
	if k == nil || err != nil {
		return nil
	}
	symbols, _ := file.Symbols()
	for _, s := range symbols {
		if s.Name == k.Symbol && int(s.Section) < len(file.Sections) {
			section := file.Sections[s.Section]
			data, _ := section.Data()
			start := min(s.Value-section.Addr, uint64(len(data)))
			return data[start:min(start+s.Size, uint64(len(data)))]
		}
	}
	return nil
}
