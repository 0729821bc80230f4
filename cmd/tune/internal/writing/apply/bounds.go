package apply

import (
	"fmt"
	"slices"
	"strings"

	"lbtune/cmd/tune/internal/source"
	"lbtune/cmd/tune/internal/spell"
)

// writeBounds puts the kernel's attributes on one of its declarations, in the way that suits what is there.
func (e *editor) writeBounds(k *kernel, d *declaration) {
	switch {
	case d.Form == source.Overridable:
		d.redefine(k)
	case e.style == Plain:
		d.writePlain(k)
	case d.Form == source.Conditional:
		d.extendLadder(k)
	default:
		d.writeLadder(k)
	}
}

// lines gives the text of an attribute that has lines to itself.
func (d *declaration) lines(k *kernel, a *spell.Attribute, t spell.Target) string {
	layout := k.layout(t)
	layout.Indent, layout.Kernel = d.file.Indent(d.Specifiers), k.identifier
	if k.inCall[t] { // any macro splits its arguments as HIP's does
		layout.Kernel, layout.HIP = "", true
	}
	var text strings.Builder
	for _, line := range a.Lines(layout) {
		text.WriteString(line + "\n")
	}
	if k.inCall[t] {
		return d.read[t].Call.Text(text.String())
	}
	return text.String()
}

// tunedLines is lines for what the kernel is to have on a target.
func (d *declaration) tunedLines(k *kernel, t spell.Target) string {
	if c := k.caps[t]; c != nil {
		return strings.Join(spell.Layout{Indent: d.file.Indent(d.Specifiers)}.CapLines(c.Candidate.MaxRegisters, c.Evidence()), "\n") + "\n"
	}
	return d.lines(k, k.attributes[t], t)
}

// hasBranch reports whether a branch is the target's own, and can take what the kernel is to have there.
func (k *kernel) hasBranch(t spell.Target, b source.Branch) bool {
	return t.IsTestedBy(b.If) && (k.caps[t] == nil || strings.Contains(b.If, spell.HasCaps))
}

// test gives the condition of a target's branch.
func (k *kernel) test(t spell.Target) string {
	c := k.changes[slices.IndexFunc(k.changes, func(c *change) bool { return c.target == t })]
	if k.caps[t] != nil {
		return t.ShortTest(c.Unit.CompilerVersion) + " && (" + spell.HasCaps + ")"
	}
	return t.ShortTest(c.Unit.CompilerVersion)
}

// guard is test for a branch on this declaration.
func (d *declaration) guard(k *kernel, t spell.Target) string {
	test := k.test(t)
	if d.Only != "" {
		test += " && (" + d.Only + ")"
	}
	if only := d.read[t].Only; only != "" && !k.inCall[t] {
		test += " && (" + only + ")"
	}
	return test
}

// targets gives those of the kernel's that see the declaration.
func (d *declaration) targets(k *kernel) []spell.Target {
	return slices.DeleteFunc(slices.Sorted(slices.Values(k.targets)), func(t spell.Target) bool { _, ok := d.taken[t]; return !ok })
}

// writePlain changes the one line that has the bound, or the name, unless the attribute needs more room.
func (d *declaration) writePlain(k *kernel) {
	f, a := d.file, k.attributes[""].WithoutNotes()
	if a.LeavesUnbounded() && k.layout("").Unbounded == 0 && d == k.declarations[0] {
		f.warnings = append(f.warnings, fmt.Sprintf("%s: its other instantiations get a max-threads of 0, which nvcc takes for none and hipcc refuses; "+
			"if hipcc builds this source too, use --style guarded", k.identifier))
	}
	text := d.lines(k, a, "")
	if c := k.caps[""]; c != nil {
		text = f.Indent(d.Specifiers) + c.Label() + "\n"
		f.warnings = append(f.warnings, fmt.Sprintf("%s: only nvcc 12.4 and later know __maxnreg__; if another compiler builds this source too, use --style guarded", k.identifier))
	}
	inline, at := strings.TrimSpace(text), d.Bound
	if at.Start == at.End {
		at, inline = source.Span{Start: d.Name, End: d.Name}, inline+" "
	}
	line := f.Text[f.LineStart(at.Start):at.Start] + inline + strings.TrimRight(f.Text[at.End:f.LineEnd(at.End)], "\r\n")
	if text != "" && d.Form != source.Conditional && strings.Count(text, "\n") == 1 && source.Fits(line) &&
		(at.Start < at.End || len(f.AlignedLines(d.Name)) == 0 || !f.BeginsLine(d.Specifiers)) {
		f.replace(at, inline)
	} else {
		d.putLines(text)
	}
}

// writeLadder writes an #if with a branch for each target, and the source's own text in its #else.
func (d *declaration) writeLadder(k *kernel) {
	f, own := d.file, d.Branches[0].Text
	var ladder strings.Builder
	keyword := "#if "
	for _, t := range d.targets(k) {
		ladder.WriteString(keyword + d.guard(k, t) + "\n" + d.tunedLines(k, t))
		keyword = "#elif "
	}
	switch lines, alone := d.boundsLines(); {
	case own == "":
		d.putLines(ladder.String() + "#endif\n")
	case alone:
		f.insert(lines.Start, ladder.String()+"#else\n")
		f.insert(lines.End, "#endif\n")
	default:
		d.putLines(ladder.String() + "#else\n" + f.Indent(d.Specifiers) + own + "\n#endif\n")
	}
}

// extendLadder rewrites each target's own branch of an #if, or adds one that holds only where the branch that the
// target takes now does.
func (d *declaration) extendLadder(k *kernel) {
	for i, b := range d.Branches {
		keyword := "#elif "
		if i == 0 {
			keyword = "#if "
		}
		added := ""
		for _, t := range d.targets(k) {
			switch body := d.tunedLines(k, t); {
			case d.taken[t] != i:
			case k.hasBranch(t, b):
				if k.caps[t] == nil && strings.Contains(b.If, spell.HasCaps) { // a bound needs no newer compiler
					d.file.replace(b.Directive, keyword+d.guard(k, t)+"\n")
				}
				d.file.replace(b.Body, body)
			case b.If == "" || t.IsTestedBy(b.If) && !strings.Contains(b.If, "&& ("):
				added, keyword = added+keyword+d.guard(k, t)+"\n"+body, "#elif "
			default:
				added, keyword = added+keyword+d.guard(k, t)+" && ("+b.If+")\n"+body, "#elif "
			}
		}
		if i == 0 && added != "" {
			d.file.replace(b.Directive, added+"#elif "+b.If+"\n")
		} else if added != "" {
			d.file.insert(b.Directive.Start, added)
		}
	}
}

// redefine gives the kernel's own macro a definition for each target, and so leaves a build free to define it first,
// as the builds of a command workload do.
func (d *declaration) redefine(k *kernel) {
	use := strings.ReplaceAll(source.Squeeze(d.file.Code[d.Bound.Start:d.Bound.End]), "...", "_pack")
	name, _, _ := strings.Cut(use, "(")
	for _, t := range d.targets(k) {
		layout := k.layout(t)
		body := strings.Join(k.attributes[t].WithoutNotes().Lines(layout), " \\\n")
		if c := k.caps[t]; c != nil {
			body = c.Label()
		}
		definition := strings.TrimSpace("#define "+use+" "+strings.NewReplacer("...>", "_pack>", "...)", "_pack)").Replace(body)) + "\n#endif\n"
		if t == "" {
			d.file.replace(d.Definitions, "#ifndef "+name+"\n"+definition)
			continue
		}
		text := fmt.Sprintf("#if !defined(%s) && %s\n%s", name, d.guard(k, t), definition)
		if b := d.Branches[d.taken[t]]; t.IsTestedBy(b.If) {
			d.file.replace(b.Body, text)
		} else {
			d.file.insert(d.Branches[len(d.Branches)-1].Body.Start, text)
		}
	}
}

// boundsLines gives the whole lines of the bound, and whether it has them to itself before the kernel's name.
func (d *declaration) boundsLines() (lines source.Span, alone bool) {
	f, b := d.file, d.Bound
	if b.Start == b.End {
		return b, false
	}
	lines = source.Span{Start: f.LineStart(b.Start), End: f.LineEnd(b.End - 1)}
	return lines, f.BeginsLine(b.Start) && b.End <= d.Name && strings.TrimSpace(f.Code[b.End:lines.End]) == ""
}

// putLines takes the bound off, and gives text lines of its own where the bound's were, or else before the specifiers.
func (d *declaration) putLines(text string) {
	f, b, at := d.file, d.Bound, d.Specifiers
	if lines, alone := d.boundsLines(); alone {
		if comment := strings.TrimSpace(f.Text[b.End:lines.End]); comment != "" {
			text = f.Indent(b.Start) + comment + "\n" + text
		}
		f.replace(lines, text)
		return
	}
	switch before := len(strings.TrimRight(f.Text[:at], " \t")); {
	case text == "":
	case f.BeginsLine(at):
		f.insert(f.AboveLinterNote(at), text)
	default:
		f.replace(source.Span{Start: before, End: at}, "\n"+text+f.Indent(at))
	}
	if b.Start == b.End {
		return
	}
	// The bound takes one of the gaps beside it along.
	if after := strings.TrimLeft(f.Text[b.End:], " \t"); b.Start == at || after != "" && !strings.ContainsAny(after[:1], ";\r\n") {
		b.End = len(f.Text) - len(after)
	} else {
		b.Start = len(strings.TrimRight(f.Text[:b.Start], " \t\r\n"))
	}
	if f.replace(b, ""); f.BeginsLine(at) && b.Start >= f.LineStart(d.Name) && b.End <= d.Name {
		for _, line := range f.AlignedLines(d.Name) {
			f.replace(source.Span{Start: line, End: line + b.End - b.Start}, "")
		}
	}
}
