package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"lbtune/internal/fit"
	"lbtune/internal/order"
	"lbtune/internal/phrase"
	"lbtune/internal/proc"
	"lbtune/results"
)

const (
	// A summary has at most shortScreen lines for up to fewKernels, and longScreen for more.
	fewKernels, shortScreen, longScreen = 15, 30, 40
	// fewestRows stay in its table however many notes there are.
	fewestRows = 6
)

// screen is the summary of a program, or of the kernels that were tuned on their own.
type screen struct {
	title string
	views []*view
	// lead is what limits the program more than any bound, and next the commands that put the winners to use.
	lead, total, notes, warnings, next []string
}

// writeSummary writes the screens that a report opens with. It takes the warnings that it gives out of the views.
func writeSummary(l layout, views []*view, programs []*program, o Options) {
	for _, p := range programs {
		own := filter(views, func(v *view) bool { return p.has(v.Study) })
		slices.SortStableFunc(own, func(a, b *view) int { return cmp.Compare(b.Application.Share, a.Application.Share) })
		s := screen{title: p.name() + " on " + deviceOf(own, p.arch), views: own, lead: limitsOf(own), warnings: p.Gaps, next: nextCommands(own, p.command, o)}
		if !o.Partial {
			s.total = p.total(own)
		}
		s.write(l, o)
	}
	if alone := filter(views, func(v *view) bool { return v.Application == nil }); len(alone) > 0 {
		s := screen{views: alone}
		if len(programs) > 0 {
			s.title = "Kernels tuned on their own"
		}
		s.write(l, o)
	}
}

func deviceOf(views []*view, arch string) string {
	for _, v := range views {
		if v.Device != nil {
			return fmt.Sprintf("%s (%s)", v.Device.Name, arch)
		}
	}
	return arch
}

func (s screen) write(l layout, o Options) {
	rows := filter(s.views, func(v *view) bool { return v.gained() || v.is(results.Shortlist) && v.choice != nil })
	slices.SortStableFunc(rows, func(a, b *view) int { return cmp.Compare(b.mostSaved(), a.mostSaved()) })
	warnings, unseen := summaryWarnings(s.views)
	shown, left := s.fill(len(rows), warnings, summaryNotes(s.views))
	if s.title != "" {
		l.title(s.title)
	}
	l.paragraphs(strong, s.lead...)
	if shown > 0 {
		l.table(gainGrid(rows[:shown]))
	}
	l.paragraphs(strong, s.total...)
	l.paragraphs(neutral, s.notes...)
	l.paragraphs(caution, s.warnings...)
	if o.Detail != Full {
		l.paragraphs(neutral, append(s.next, restLine(len(rows)-shown, left+unseen, o))...)
		return
	}
	l.paragraphs(neutral, s.next...)
	if others := filter(s.views, func(v *view) bool { return !slices.Contains(rows[:shown], v) }); len(others) > 0 && len(s.views) > 1 {
		l.caption(map[bool]string{true: "The other kernels", false: "Each kernel"}[shown > 0])
		l.table(verdictGrid(others))
		l.paragraphs(neutral, filter(omissions(filter(others, (*view).skipped)), func(line string) bool { return !slices.Contains(s.notes, line) })...)
	}
}

// fill takes the warnings and notes that the screen has room for, and then the rows. It gives how many rows those are, and
// how many of the others were left out.
func (s *screen) fill(rows int, warnings []sharedWarning, notes []string) (shown, left int) {
	room := longScreen
	if len(s.views) <= fewKernels {
		room = shortScreen
	}
	const heads = 2 + 3 // the table's and the last line, and the blank lines before those, the notes and the warnings
	room -= heads + linesOf(s.title) + linesOf(s.lead...) + linesOf(s.total...) + linesOf(s.next...) + linesOf(s.warnings...) + min(rows, fewestRows)
	fits := func(text string) bool {
		if need := linesOf(text) - 1; need <= room {
			room -= need
			return true
		}
		left++
		return false
	}
	for _, w := range warnings {
		if fits(w.line) {
			s.warnings = append(slices.Clip(s.warnings), w.line)
			w.take()
		}
	}
	s.notes = filter(notes, fits)
	return min(rows, fewestRows+max(room, 0)), left
}

// linesOf counts the lines that paragraphs take on a terminal, with the blank one before them.
func linesOf(texts ...string) (lines int) {
	for _, text := range texts {
		lines += len(fit.Wrap(clean(text), pageWidth-len(gutter)))
	}
	return lines + min(lines, 1)
}

func restLine(rows, notes int, o Options) string {
	var rest string
	if rows > 0 {
		rest = phrase.Count(rows, "more row") + ", "
	}
	if notes > 0 {
		rest += phrase.Count(notes, "more note") + ", "
	}
	return fmt.Sprintf("`tune report%s` has %severy verdict and every bound tried.", o.Flags, rest)
}

// nextCommands names the commands that put a program's winners to use.
func nextCommands(views []*view, command []string, o Options) (lines []string) {
	var patch, launches, swap bool
	for _, v := range views {
		written := v.WrittenWithLaunches()
		if v.NoPatch != "" {
			written = nil
		}
		patch, launches = patch || written != nil, launches || written != nil && !written.KeepsLaunches()
		confirmed := v.Best(func(g results.Gain) bool { return g.InProgram })
		swap = swap || confirmed != nil && (written == nil || confirmed.Candidate != written.Candidate)
	}
	if launches {
		lines = append(lines, "`tune apply --launches"+o.Flags+"` shows the patch with the blocks, and with --write makes it.")
	} else if patch {
		lines = append(lines, "`tune apply"+o.Flags+"` shows the patch, and with --write makes it.")
	}
	if swap || launches {
		const longest = 60
		program := proc.Quote(command...)
		if len(program) > longest {
			program = "PROGRAM ARGS"
		}
		lines = append(lines, "`tune exec"+o.Flags+" -- "+program+"` runs the program with every winner, and needs no edit.")
	}
	return lines
}

// atMost marks the speed-up of an open verdict.
const atMost = "≤"

// gainGrid has a row for each kernel, with its fastest gain or else the head of its shortlist. A program's architecture is in its title.
func gainGrid(views []*view) grid {
	g := grid{Columns: []heading{
		{Title: "study", Numeric: true}, {Title: "kernel", Name: true}, {Title: "source", Place: true}, {Title: "arch"}, {Title: "change", Wraps: true},
		{Title: "speed-up", Numeric: true}, {Title: "share", Numeric: true}, {Title: "needs"},
	}}
	for _, v := range views {
		arch, share := v.archAndShare()
		what, gain, needs := change(v), v.gain(), "timing"
		if best := v.Gains(); len(best) > 0 {
			needs = v.needs(best[0])
		}
		if len(v.gains) > 0 {
			what, gain = v.gains[0].change(), times(v.gains[0].Speedup)
		}
		g.add(v.tone(), v.id(), v.short, v.place, arch, what, gain, share, needs)
		g.nameLast(v)
	}
	return g.trim()
}

// verdictGrid has a row for each kernel, whatever became of it.
func verdictGrid(views []*view) grid {
	g := grid{Columns: []heading{
		{Title: "study", Numeric: true}, {Title: "kernel", Name: true}, {Title: "source", Place: true}, {Title: "arch"}, {Title: "verdict"},
		{Title: "bound", Wraps: true}, {Title: "speed-up", Numeric: true}, {Title: "share", Numeric: true},
	}}
	for _, v := range views {
		arch, share := v.archAndShare()
		g.add(v.tone(), v.id(), v.short, v.place, arch, v.kind(), change(v), v.gain(), share)
		g.nameLast(v)
	}
	return g.trim()
}

func (g *grid) nameLast(v *view) {
	last := &g.Rows[len(g.Rows)-1]
	last.Anchor, last.LongName = v.anchor, v.name
}

func (v *view) archAndShare() (arch, share string) {
	if v.Application == nil {
		return v.Arch, ""
	}
	return "", percent(v.Application.Share)
}

// needs says what a gain takes beyond a plain `tune apply`.
func (v *view) needs(g results.Gain) string {
	const byHand = "your edit"
	switch obstacle := v.Obstacle(g.Candidate); {
	case v.NoPatch != "":
		return byHand
	case obstacle == results.Lowers && v.Blocks.Largest <= v.MostThreads(g.Candidate):
		return fmt.Sprint("--max-block ", v.MostThreads(g.Candidate))
	case obstacle != results.NoObstacle:
		return byHand
	case !g.KeepsLaunches():
		return "--launches"
	}
	return ""
}

// change gives the source's bound and the one to put in its place. A question mark follows one that is not confirmed.
func change(v *view) string {
	var own string
	if v.baseline != nil {
		own = v.baseline.Bound.String()
	}
	switch c := v.choice; {
	case c == nil || c.Baseline:
		return own
	case v.is(results.Improved):
		return join(" -> ", own, label(c))
	default:
		return join(" -> ", own, label(c)) + "?"
	}
}

// nameList names kernels inside a sentence: as many as fit in a part of a line, and the count of the rest.
func nameList(views []*view) string {
	const room = 48
	names := order.Map(views, func(v *view) string { return v.short })
	for i, v := range views {
		if v.ID != 0 {
			names[i] += fmt.Sprintf(" (study %d)", v.ID)
		}
	}
	named := 1
	for named < len(names) && fit.Width(strings.Join(names[:named+1], ", ")) <= room {
		named++
	}
	if named < len(names) {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:named], ", "), len(names)-named)
	}
	return strings.Join(names, ", ")
}
