package apply

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/aymanbagabas/go-udiff"

	"lbtune/cmd/tune/internal/source"
	"lbtune/cmd/tune/internal/spell"
	"lbtune/compile"
)

// lambda is a lambda expression that takes a wrapper.
type lambda struct {
	file *file
	span source.Span
	// bounds are the changes that it carries, each for another target, and kernels are theirs.
	bounds  []*change
	kernels []*kernel
	// passesOn is the template parameter whose bound it carries, where it only calls a lambda of its function's caller.
	passesOn string
}

// addLambdas has the user's lambda carry the change's bound, and each lambda between that and the kernel pass it on.
func (e *editor) addLambdas(c *change, k *kernel) error {
	for i, at := range c.lambdas {
		l, why := e.lambdaAt(c, at)
		if why != nil {
			return why
		}
		if i+1 < len(c.lambdas) {
			l.passesOn = c.lambdas[i+1].Param
			continue
		}
		j := slices.IndexFunc(l.bounds, func(other *change) bool { return e.targetOf(other) == e.targetOf(c) })
		if j < 0 {
			l.bounds, l.kernels = append(l.bounds, c), append(l.kernels, k)
		} else if other := l.bounds[j]; other.Candidate.Bound != c.Candidate.Bound {
			return c.refuse("%s runs the same lambda under %s, and a lambda carries one bound", nameOf(other.Study), other.Candidate.Bound)
		}
	}
	return nil
}

func (e *editor) lambdaAt(c *change, at compile.Lambda) (*lambda, *refusal) {
	f, why := e.open(c, at.File)
	if why != nil {
		return nil, why
	}
	span, err := f.FindLambda(at, c.macros)
	if err != nil {
		return nil, c.refuse("%v", err)
	}
	for _, l := range e.lambdas {
		if l.file == f && l.span == span {
			return l, nil
		}
	}
	e.lambdas = append(e.lambdas, &lambda{file: f, span: span})
	return e.lambdas[len(e.lambdas)-1], nil
}

// wrap puts a call around the lambda for each target, or rewrites the one that an earlier patch put there.
func (l *lambda) wrap(style Style) {
	f, open := l.file, ""
	if l.passesOn != "" && len(f.Wrappers(spell.WithBoundsOf, l.span)) == 0 {
		open = spell.WithBoundsOf + "<" + l.passesOn + ">("
	}
	old := f.Wrappers(spell.WithBounds, l.span)
	outer := l.span
	if len(old) > 0 {
		outer = source.Span{Start: old[len(old)-1].Open.Start, End: old[len(old)-1].Close.End}
	}
	for n, c := range l.bounds {
		k, target := l.kernels[n], c.target
		if style == Plain {
			target = ""
		}
		// A kernel that has the lambda's bound already does not show its own.
		own, i := c.Kernel.Bound.MaxThreads, slices.IndexFunc(old, func(w source.Wrapper) bool {
			tag, _ := spell.ReadWrapper(w.Args)
			return tag == target.Tag() || tag == c.target.Tag()
		})
		if i >= 0 && old[i].Args[0] == strconv.Itoa(own) {
			_, own = spell.ReadWrapper(old[i].Args)
		}
		call := spell.Wrapper(c.Candidate.Bound, target, k.attributes[target].OwnThreads(own), k.layout(target))
		if i < 0 {
			open = call + open
		} else if written := strings.TrimSpace(f.Text[old[i].Open.Start:old[i].Open.End]); source.Squeeze(written) != call {
			f.replace(source.Span{Start: old[i].Open.Start, End: old[i].Open.Start + len(written)}, call)
		}
		if style == Guarded {
			l.note(outer.Start, c, i < 0)
		}
	}
	if strings.Contains(open, ",") && f.IsMacroArgument(outer.Start, l.bounds[0].macros) {
		open = "(" + open
	}
	if open != "" {
		f.insert(outer.Start, open)
		f.edits = append(f.edits, udiff.Edit{Start: outer.End, End: outer.End, New: strings.Repeat(")", strings.Count(open, "("))})
	}
}

// note writes the change's gain in a comment above the line of an offset, in the place of an earlier one for its target.
// A wrapper that is not new gets no new comment.
func (l *lambda) note(at int, c *change, isNew bool) {
	f, prefix := l.file, fmt.Sprintf("// Launch bounds for %s: ", c.target.Identifier())
	text := fmt.Sprintf("%.*s\n", source.Columns, f.Indent(at)+prefix+spell.Comment(c.Evidence()))
	above := f.Above(at)
	if i := strings.Index(f.Text[above:at], prefix); i >= 0 {
		f.replace(source.Span{Start: f.LineStart(above + i), End: f.LineEnd(above + i)}, text)
	} else if start := f.LineStart(at); isNew && (start == 0 || f.Code[start-1] == '\n') { // not inside a comment, nor after a backslash
		f.insert(start, text)
	}
}
