package apply

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"lbtune/cmd/tune/internal/source"
	"lbtune/cmd/tune/internal/spell"
	"lbtune/results"
)

// keepsItsBound reports whether the change is to the kernel's launches alone.
func (c *change) keepsItsBound() bool {
	return c.Relaunch != nil && c.Candidate.Variant().Code() == c.Kernel.Variant()
}

// relaunch gives the change's block to its launches. One that several kernels share can have only one.
func (e *editor) relaunch(c *change) error {
	for _, at := range c.Relaunch.Edited {
		if other := e.launches[at]; other != nil {
			if other.Relaunch.From != c.Relaunch.From || other.Relaunch.To != c.Relaunch.To {
				return c.refuse("its launch at %s:%d gets a block of %s for %s on %s (study %d); choose between them with --arch or --study",
					at.File, at.Line, other.Relaunch.To, nameOf(other.Study), other.Study.Arch, other.Study.ID)
			}
			continue
		}
		f, refused := e.open(c, at.File)
		if refused != nil {
			return refused
		}
		if e.launches[at] = c; f.RelaunchAt(at.Line) != nil {
			continue
		}
		l, err := f.LaunchAt(at.Line)
		if err != nil {
			return c.refuse("%v", err)
		}
		f.relaunch(l, c.Relaunch, "The same threads run "+c.Evidence()+".")
	}
	return nil
}

// relaunch puts the statements that change the block before a launch, in braces that hold nothing else.
func (f *file) relaunch(l source.Launch, r *results.Relaunch, note string) {
	grid, block := l.Arguments[0], l.Arguments[1]
	text := spell.Relaunch{From: r.From, To: r.To, Grid: f.Text[grid.Start:grid.End], Block: f.Text[block.Start:block.End], Suffix: f.unusedSuffix(), Note: note, NotForHIP: r.NotForHIP}
	gridName, blockName := text.Names()
	between := f.Text[grid.End:block.Start]
	if strings.TrimSpace(between) == "," {
		between = ", "
	}
	f.replace(source.Span{Start: grid.Start, End: block.End}, gridName+between+blockName)

	own, step := f.Indent(l.Start), f.indentStep()
	if !f.BeginsLine(l.Start) { // it gets lines of its own
		open, gap := "{", source.Span{Start: l.Start, End: l.Start}
		if l.HasBraces {
			open, gap.Start = "", len(strings.TrimRight(f.Text[:l.Start], " \t"))
		}
		f.replace(gap, open+"\n"+text.Text(own+step, step)+own+step)
		f.indentRest(l, step)
		f.close(l, own)
		return
	}
	at := f.Above(l.Start)
	switch outer := f.Indent(l.Before); {
	case l.HasBraces:
		f.insert(at, text.Text(own, step))
	case l.IsBody && len(outer) < len(own) && strings.TrimSpace(f.Code[l.Before:l.Start]) == "":
		f.insert(l.Before, " {")
		f.insert(at, text.Text(own, step))
		f.close(l, outer)
	default:
		f.insert(f.LineStart(l.Start), own+"{\n"+text.Text(own+step, step)+step)
		f.indentRest(l, step)
		f.close(l, own)
	}
}

// close puts a closing brace on the line after a launch, or moves there the one that it has.
func (f *file) close(l source.Launch, indent string) {
	rest := strings.TrimRight(f.Text[l.End:f.LineEnd(l.End)], "\r\n")
	switch code := strings.TrimSpace(f.Code[l.End : l.End+len(rest)]); {
	case l.HasBraces && code != "":
		f.replace(source.Span{Start: l.End, End: l.End + len(rest) - len(strings.TrimLeft(rest, " \t"))}, "\n"+indent)
	case l.HasBraces:
	case strings.HasPrefix(strings.TrimSpace(rest), "//") && !strings.HasSuffix(rest, `\`):
		f.insert(l.End+len(rest), "\n"+indent+"}")
	default:
		f.insert(l.End, "\n"+indent+"}")
	}
}

// indentRest moves in the lines of a launch's kernel arguments, unless a literal goes on over one.
func (f *file) indentRest(l source.Launch, step string) {
	if text := f.Text[l.Start:l.End]; strings.Contains(text, `R"`) || strings.Contains(text, "\\\n") || strings.Contains(text, "\\\r") {
		return
	}
	for at := f.LineEnd(l.Arguments[1].End); at < l.End; at = f.LineEnd(at) {
		if strings.TrimSpace(f.Text[at:f.LineEnd(at)]) != "" {
			f.insert(at, step)
		}
	}
}

// indentStep gives the indent of the first line that follows an opening brace at the margin.
func (f *file) indentStep() string {
	for at := 0; at < len(f.Text); at = f.LineEnd(at) {
		if next := f.LineEnd(at); f.Indent(at) == "" && strings.HasSuffix(strings.TrimSpace(f.Code[at:next]), "{") && f.Indent(next) != "" {
			return f.Indent(next)
		}
	}
	return "  "
}

// unusedSuffix makes the variables' names differ from all that the file has, but for those of launches that are edited already.
func (f *file) unusedSuffix() (suffix string) {
	edited := f.Relaunches()
	isUsed := func(name string) bool {
		return slices.ContainsFunc(source.Word(name).FindAllStringIndex(f.Code, -1), func(at []int) bool {
			return !slices.ContainsFunc(edited, func(r source.Relaunch) bool { return r.Holds(at[0]) })
		})
	}
	for n := 2; isUsed(source.TunedGrid+suffix) || isUsed(source.TunedBlock+suffix); n++ {
		suffix = strconv.Itoa(n)
	}
	return suffix
}

// tellOfLaunches names the launches that keep their block, and the kernels that get one without having been timed with it.
func (p *Plan) tellOfLaunches(c *change) {
	for _, l := range c.Relaunch.Left {
		p.LeftOut = append(p.LeftOut, fmt.Sprintf("%s:%d: this launch of %s is not changed, since %s. By hand, give it a block of %s where it has %s, over the same threads.",
			l.File, l.Line, nameOf(c.Study), l.Why, c.Relaunch.To, c.Relaunch.From))
	}
	untimed := slices.DeleteFunc(slices.Clone(c.Relaunch.Shared), func(name string) bool {
		return slices.ContainsFunc(p.changes, func(other *change) bool { return other.Relaunch != nil && other.Kernel.Name == name })
	})
	if len(untimed) > 0 {
		p.Warnings = append(p.Warnings, fmt.Sprintf("%s shares its launch with %s, for which a block of %s is right too but was not timed",
			nameOf(c.Study), strings.Join(untimed, " and "), c.Relaunch.To))
	}
}
