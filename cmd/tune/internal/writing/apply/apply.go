// Package apply writes winning bounds into the user's source, as a patch for a reviewer who has never heard of
// lbtune. No edit is offered until a copy of the project with that edit has compiled to the recorded code.
package apply

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"lbtune/cmd/tune/internal/launches"
	"lbtune/cmd/tune/internal/winners"
	"lbtune/compile"
	"lbtune/gpu"
	"lbtune/internal/fault"
	"lbtune/internal/guard"
	"lbtune/internal/order"
	"lbtune/internal/progress"
	"lbtune/internal/spelling"
	"lbtune/results"
	"lbtune/results/report"
)

// Style is a way of writing a winner.
type Style string

// The styles.
const (
	// Guarded writes the winner under an #if for the tuned target, and keeps the source's own text for all else.
	Guarded Style = "guarded"
	// Plain writes just the attribute, for every target.
	Plain Style = "plain"
)

// ParseStyle finds a style by name, in any letter case.
func ParseStyle(name string) (Style, error) {
	if s := Style(strings.ToLower(name)); s == Guarded || s == Plain {
		return s, nil
	}
	return "", fault.Inputf("choose guarded or plain")
}

// Options say which winners are written, and how.
type Options struct {
	Style Style
	// MinGain is the least speed-up that is worth an edit, in per cent.
	MinGain float64
	// RootNamed is set if the user has said where the project is, which may then be another checkout than this one.
	RootNamed bool
}

// Plan is the edits for a set of winners.
type Plan struct {
	// LeftOut says, for each winner that cannot be written for the user, what to change and where.
	LeftOut []string
	// Notes name the kernels that get no edit on purpose, and Warnings say where a bound reaches further than was tuned.
	Notes, Warnings []string

	options Options
	project *winners.Project
	// kept are the choices that need no edit, and changes those that the edits give their bounds.
	kept    []winners.Choice
	changes []*change
	edited  []editedFile
	// outdated counts the winners that were left out because the source is gone or is no longer the one tuned.
	outdated int
}

// New plans the edits, and checks them by compiling. A winner that cannot be written never holds up another,
// but it is an error if the source has changed under all of them.
func New(ctx context.Context, project *winners.Project, choices []winners.Choice, o Options) (*Plan, error) {
	defer progress.Begin(ctx, "making the patch").End()
	p := &Plan{options: o, project: project}
	choices = p.worthAnEdit(choices)
	changes, err := p.examine(ctx, choices)
	if err != nil {
		return nil, err
	}
	if err := p.admit(ctx, byPlace(changes)); err != nil {
		return nil, err
	}
	if p.outdated > 0 && p.outdated == len(choices) {
		return nil, fault.Inputf("%s", strings.Join(p.LeftOut, "\n"))
	}
	p.warn(ctx)
	return p, nil
}

// worthAnEdit sets aside, with no compile, the choices that need no edit, or that their study shows can have none.
func (p *Plan) worthAnEdit(choices []winners.Choice) (worthy []winners.Choice) {
	for _, c := range choices {
		s := c.Study
		if f, advised := s.Gain(results.Block); f != nil && c.Candidate != advised {
			way := fmt.Sprintf("`tune report --study %d` says what to change", s.ID)
			if s.Obstacle(advised) == results.NoObstacle {
				way = "add --launches to write it"
			}
			p.Notes = append(p.Notes, fmt.Sprintf("%s on %s is %.2fx faster with a block of %s, but launches are left alone: %s.", nameOf(s), s.Arch, f.Speedup, advised.Block, way))
		}
		switch {
		case c.Candidate.Baseline && !c.Named:
			p.keep(c)
		case !p.gainsTooLittle(c) && !p.settledByStudy(c):
			if worthy = append(worthy, c); c.Candidate.Output == results.Unchecked && !c.Candidate.Baseline {
				p.Warnings = append(p.Warnings, fmt.Sprintf("%s on %s: the winner's output was not compared, so run the program's own tests with it", nameOf(s), s.Arch))
			}
		}
	}
	return worthy
}

func (p *Plan) keep(c winners.Choice) {
	if p.kept = append(p.kept, c); c.Study.Verdict != nil && c.Study.Verdict.Kind == results.Open {
		p.Notes = append(p.Notes, fmt.Sprintf("%s on %s keeps its bound, though its verdict is open; tune it with a larger budget to settle that.", nameOf(c.Study), c.Study.Arch))
	}
}

func (p *Plan) gainsTooLittle(c winners.Choice) bool {
	gain := 100 * (c.Speedup() - 1)
	if c.Candidate.Baseline || c.Speedup() == 0 || p.options.MinGain == 0 || gain >= p.options.MinGain-1e-9 {
		return false
	}
	p.Notes = append(p.Notes, fmt.Sprintf("%s on %s keeps its bound, since %s gains %.1f%%, which is under --min-gain.", nameOf(c.Study), c.Study.Arch, c.Label(), gain))
	return true
}

// needsEdit sorts out a choice that has been settled on the source as it is now.
func (p *Plan) needsEdit(c *winners.Choice) bool {
	if c.Passed != nil && !c.Passed.KeepsLaunches() && !c.Candidate.Baseline { // it was asked for by name, so a bound is no substitute
		p.LeftOut = append(p.LeftOut, c.PassedOver()+".")
		c.Passed = nil
	}
	switch {
	case c.Passed != nil && c.Candidate.Baseline:
		p.LeftOut, p.kept = append(p.LeftOut, c.PassedOver()+"."), append(p.kept, *c)
	case c.Candidate.Baseline && (c.Kernel == nil || c.Kernel.Bound == c.Candidate.Bound && c.Kernel.MaxRegisters == c.Candidate.MaxRegisters):
		p.keep(*c) // or else the user has asked for a bound that the source had when it was tuned, and has no longer
	default:
		return !p.gainsTooLittle(*c)
	}
	return false
}

// byPlace groups the changes that are one edit, because one lambda is behind them all: that of a function template,
// or one that a macro repeats.
func byPlace(changes []*change) (groups [][]*change) {
	isAlike := func(a, b compile.Lambda) bool { a.Twins = b.Twins; return a == b }
	for _, c := range changes {
		i := slices.IndexFunc(groups, func(g []*change) bool {
			return len(c.lambdas) > 0 && len(g[0].lambdas) > 0 && isAlike(g[0].lambda(), c.lambda()) && g[0].target == c.target
		})
		if i < 0 {
			i, groups = len(groups), append(groups, nil)
		}
		groups[i] = append(groups[i], c)
	}
	return groups
}

// admit adds to the plan those of the groups that work beside its changes so far. It tries all at once, and only
// where a failure does not show whose it is, each half.
func (p *Plan) admit(ctx context.Context, groups [][]*change) error {
	if len(groups) == 0 {
		return nil
	}
	added := slices.Concat(groups...)
	edited, err := p.try(ctx, slices.Concat(p.changes, added))
	refused, isRefusal := errors.AsType[*refusal](err)
	switch {
	case err == nil:
		p.changes, p.edited = append(p.changes, added...), edited
		return nil
	case !isRefusal:
		return err
	case refused.change != nil && giveUpArguments(refused.change), refused.change == nil && len(groups) == 1 && giveUpArguments(added...):
		return p.admit(ctx, groups)
	case slices.Contains(added, refused.change):
		p.leaveOut(refused.change, refused)
		return p.admit(ctx, byPlace(slices.DeleteFunc(added, func(c *change) bool { return c == refused.change })))
	case len(groups) == 1:
		for _, c := range added {
			p.leaveOut(c, refused)
		}
		return nil
	}
	if err := p.admit(ctx, groups[:len(groups)/2]); err != nil {
		return err
	}
	return p.admit(ctx, groups[len(groups)/2:])
}

// refusal says why a winner cannot be written.
type refusal struct {
	// change is the one at fault, or nil if that is not known.
	change *change
	// why ends the sentence "It is not changed, since ...".
	why string
	// place and advice are set where they are not the change's own place, and writing its bound by hand.
	place, advice string
	// outdated is set where the source is no longer the one that was tuned.
	outdated bool
}

func (r *refusal) Error() string { return r.why }

func (p *Plan) leaveOut(c *change, r *refusal) {
	place, advice := cmp.Or(r.place, c.place()), r.advice
	switch b := c.Candidate.Bound; {
	case r.outdated:
		why := ": " + r.why // which may be a compiler's whole log
		if slices.ContainsFunc(p.LeftOut, func(said string) bool { return strings.HasSuffix(said, why) }) {
			why = ", for the same reason."
		}
		p.outdated++
		p.LeftOut = append(p.LeftOut, fmt.Sprintf("%s: %s on %s is not changed%s", place, nameOf(c.Study), c.Study.Arch, why))
		return
	case c.Candidate.Lever() == results.Block:
		advice = report.BlockAdvice(c.Study)
	case advice != "":
	case len(c.lambdas) > 0 && !c.Capped() && !b.IsZero():
		advice = "By hand, launch this lambda from a kernel of its own, with " + spelling.CXX(b, c.Study.ClusterBlocks) + "."
	default:
		advice = "By hand, " + c.byHand() + "."
	}
	p.LeftOut = append(p.LeftOut, fmt.Sprintf("%s: %s on %s is not changed, since %s. %s", place, nameOf(c.Study), c.Study.Arch, r.why, advice))
}

func (p *Plan) warn(ctx context.Context) {
	lowered := map[int][]string{}
	for _, c := range p.changes {
		if c.Relaunch != nil {
			p.tellOfLaunches(c)
		}
		p.Warnings = append(p.Warnings, c.instantiation.Warnings(nameOf(c.Study))...)
		if c.inGenericHeader() {
			p.Warnings = append(p.Warnings, fmt.Sprintf("%s: %s is in a template in a header, so an instantiation in a file that is not known gets its bound too", c.place(), nameOf(c.Study)))
		}
		if c.Candidate.Resources == nil {
			continue
		}
		if most := guard.MostThreads(c.Unit.Arch, c.Candidate.Bound, *c.Candidate.Resources); most < guard.MostThreads(c.Unit.Arch, c.Kernel.Bound, c.Kernel.Resources) {
			lowered[most] = append(lowered[most], nameOf(c.Study))
		}
	}
	for _, most := range slices.Sorted(maps.Keys(lowered)) {
		names := slices.Compact(slices.Sorted(slices.Values(lowered[most])))
		p.Notes = append(p.Notes, fmt.Sprintf("The patch lowers the largest block that can be launched, to %d threads for %s.", most, strings.Join(names, ", ")))
	}
	if p.options.Style == Guarded {
		p.Warnings = append(p.Warnings, winners.Warnings(p.applied())...)
		p.sayWhichBuildsGain(ctx)
		return
	}
	var archs []string
	for _, c := range p.changes {
		if archs = append(archs, c.Study.Arch); c.Passed != nil {
			p.Warnings = append(p.Warnings, c.PassedOver())
		}
	}
	if slices.Sort(archs); len(p.edited) > 0 {
		p.Notes = append(p.Notes, fmt.Sprintf("The plain style gives these bounds to every target, though they were tuned only on %s.", strings.Join(slices.Compact(archs), " and ")))
	}
	for _, f := range p.edited {
		p.Warnings = append(p.Warnings, f.warnings...)
	}
	if dropped, where := p.droppedElsewhere(); len(dropped) > 0 && len(p.edited) > 0 {
		p.Warnings = append(p.Warnings, fmt.Sprintf("%s cannot hold the blocks of %s, so ptxas warns and drops min-blocks there; "+
			"if the project builds for those GPUs, use --style guarded", strings.Join(where, ", "), strings.Join(dropped, " or ")))
	}
}

// sayWhichBuildsGain names the flag that a build needs, where none that is known meets a winner's #if.
func (p *Plan) sayWhichBuildsGain(ctx context.Context) {
	for _, c := range p.changes {
		listed := p.project.Units(func(u *launches.Unit) bool {
			return u.Listed && u.Source == c.Unit.Source && u.Vendor == c.Study.Vendor
		})
		meets := func(u *launches.Unit) bool {
			read, err := p.project.Read(ctx, compile.Spec{Input: u.Input, Link: u.Link, Compiler: u.Compiler, Arch: c.Unit.Arch})
			if err != nil {
				return false
			}
			virtual, built := read.Target()
			return built && virtual == c.Unit.VirtualArch
		}
		flag := winners.ArchFlag(c.Unit.Arch)
		switch _, built := c.Unit.Read.Target(); {
		case len(p.edited) == 0 || c.keepsItsBound() || slices.ContainsFunc(listed, meets):
		case len(listed) > 0:
			p.Warnings = append(p.Warnings, fmt.Sprintf("%s: the build never compiles it for %s, so the patch has no effect until the build has %s; or tune it again with the build's flags",
				filepath.Base(c.Unit.Source), c.target.Identifier(), flag))
		case !built && c.Study.Application == nil:
			p.Notes = append(p.Notes, fmt.Sprintf("The bounds for %s take effect in a build with %s.", c.Study.Arch, flag))
		}
	}
	p.Warnings, p.Notes = order.Distinct(p.Warnings), order.Distinct(p.Notes)
}

// droppedElsewhere gives the NVIDIA bounds that some common GPUs have no room for, and those GPUs.
func (p *Plan) droppedElsewhere() (bounds, archs []string) {
	for _, name := range []string{"sm_75", "sm_80", "sm_86", "sm_89", "sm_90", "sm_100", "sm_120"} {
		arch, _ := gpu.Lookup(name)
		for _, c := range p.changes {
			if b := c.Candidate.Bound; !c.target.IsAMD() && !c.macro.fitted && arch.Ignored(b) != "" {
				bounds, archs = append(bounds, b.String()), append(archs, name)
			}
		}
	}
	slices.Sort(bounds)
	return slices.Compact(bounds), slices.Compact(archs)
}

func (p *Plan) applied() (choices []winners.Choice) {
	for _, c := range p.changes {
		choices = append(choices, c.Choice)
	}
	return choices
}
