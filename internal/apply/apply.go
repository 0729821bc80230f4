// Package apply writes winning bounds into the user's source. Each kernel gets a macro, defined just
// above it, that is the winner on the tuned architectures and the source's own text on all others.
package apply

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/aymanbagabas/go-udiff"

	"lbtune/compile"
	"lbtune/internal/export"
	"lbtune/internal/fault"
	"lbtune/internal/symbol"
	"lbtune/results"
)

// Plan is the edits for a set of winners.
type Plan struct {
	// Manual says, for each winner that cannot be written for the user, what to change and where.
	Manual []string

	pool     *compile.Pool
	compiler string
	choices  []export.Choice
	files    map[string]*file
}

// New plans the edits, and checks by compiling that the macros give the measured code. The choices that
// keep the baseline need none.
func New(ctx context.Context, pool *compile.Pool, choices []export.Choice, compiler string) (*Plan, error) {
	p := &Plan{pool: pool, compiler: compiler, files: map[string]*file{}}
	choices = slices.DeleteFunc(slices.Clone(choices), func(c export.Choice) bool { return c.Candidate.Baseline })
	if err := export.Reopen(ctx, pool, choices, compiler); err != nil {
		return nil, err
	}
	// A source has room for namesakes, so each declaration is planned apart from the rest.
	var places []compile.Declaration
	groups := map[string][]export.Choice{}
	for _, c := range choices {
		if why := unfit(c); why != "" {
			p.byHand(c, c.Study.Build.Source, why)
			continue
		}
		declarations, err := c.Unit.Declarations(ctx, c.Kernel)
		if err != nil {
			return nil, err
		}
		first := export.Primary(declarations)[0]
		if groups[where(first)] == nil {
			places = append(places, first)
		}
		groups[where(first)] = append(groups[where(first)], c)
	}
	for _, place := range places {
		if err := p.add(ctx, place, groups[where(place)]); err != nil {
			return nil, err
		}
	}
	return p, nil
}

func where(d compile.Declaration) string { return fmt.Sprintf("%s:%d", d.File, d.Line) }

func unfit(c export.Choice) string {
	switch {
	case c.Unit == nil:
		return "it was tuned without its source; use `tune export`"
	case !c.Unit.IsCXX():
		return "it is not C++; use `tune export --format`"
	case len(c.Candidate.Params) > 0:
		return fmt.Sprintf("it also needs %s, which the header of `tune export` sets", c.Candidate.Params)
	}
	return ""
}

func (p *Plan) byHand(c export.Choice, place, why string) {
	change := "give it __launch_bounds__(" + c.Candidate.Bound.Arguments() + ")"
	if c.Candidate.Bound.IsZero() {
		change = "take its bound off"
	}
	p.Manual = append(p.Manual, fmt.Sprintf("%s: %s on %s is not changed, since %s. By hand, %s.", place, c.Study.Kernel, c.Study.Arch, why, change))
}

// add plans the choices that share one kernel or template, which is first declared at place.
func (p *Plan) add(ctx context.Context, place compile.Declaration, choices []export.Choice) error {
	first, err := p.file(place.File)
	if err != nil {
		return err
	}
	name := first.macroName(place, export.MacroName(choices[0].Study.Macro, choices[0].Study.Symbol))
	var declarations []compile.Declaration
	for i, c := range choices {
		named := *c.Study
		named.Macro = name
		choices[i].Study = &named
		own, err := c.Unit.Declarations(ctx, c.Kernel)
		if err != nil {
			return err
		}
		declarations = append(declarations, own...)
	}
	var set export.Macros
	macros, err := set.Build(ctx, choices)
	if err != nil {
		return err
	}
	edits, err := p.edits(choices[0], set, declarations)
	if refusal, ok := errors.AsType[*cannotEdit](err); ok {
		for _, c := range choices {
			p.byHand(c, where(refusal.at), refusal.why)
		}
		return nil
	}
	if err != nil {
		return err
	}
	definitions := set.Preamble()
	for _, t := range set[0].Targets {
		definitions += set[0].Definition(t)
	}
	if err := export.Verify(ctx, []byte(definitions), choices, macros); err != nil {
		return err
	}
	for f, more := range edits {
		f.edits = append(f.edits, more...)
		f.macros = append(f.macros, set[0])
	}
	p.choices = append(p.choices, choices...)
	return nil
}

// edits puts the macro on each declaration that has a bound, or on the first if none has.
func (p *Plan) edits(c export.Choice, set export.Macros, declarations []compile.Declaration) (map[*file][]udiff.Edit, error) {
	primary, edits, done := export.Primary(declarations), map[*file][]udiff.Edit{}, map[string]bool{}
	bounded := slices.ContainsFunc(primary, func(d compile.Declaration) bool { return len(d.Bound) > 0 })
	for _, d := range declarations {
		isPrimary := slices.ContainsFunc(primary, func(other compile.Declaration) bool { return where(other) == where(d) })
		f, err := p.file(d.File)
		switch {
		case err != nil:
			return nil, err
		case done[where(d)]:
			continue
		case !isPrimary && len(d.Bound) > 0:
			return nil, &cannotEdit{d, "this instantiation has a bound of its own"}
		case !isPrimary, bounded && len(d.Bound) == 0 && !f.uses(d, set[0].Name), !bounded && where(d) != where(primary[0]):
			continue
		case isSystemHeader(f.path, c.Unit):
			return nil, &cannotEdit{d, "it is declared in a system header"}
		}
		more, err := f.bind(d, symbol.Identifier(c.Kernel.Symbol), set[0], edits[f] == nil)
		if err != nil {
			return nil, err
		}
		edits[f], done[where(d)] = append(edits[f], more...), true
	}
	return edits, nil
}

// isSystemHeader reports whether path belongs to the toolkit, the system, or a library named with -isystem.
func isSystemHeader(path string, u *compile.Unit) bool {
	toolkit := filepath.Dir(filepath.Dir(u.Compiler))
	dirs := []string{filepath.Join(toolkit, "include"), filepath.Join(toolkit, "targets"), "/usr/include", "/usr/local/include", "/usr/local/cuda", "/opt/rocm"}
	for i, flag := range u.Flags {
		if dir, ok := strings.CutPrefix(flag, "-isystem"); ok && dir == "" && i+1 < len(u.Flags) {
			dirs = append(dirs, u.Flags[i+1])
		} else if ok {
			dirs = append(dirs, strings.TrimPrefix(dir, "="))
		}
	}
	return slices.ContainsFunc(dirs, func(dir string) bool {
		if !filepath.IsAbs(dir) {
			dir = filepath.Join(u.Dir, dir)
		}
		dir, err := filepath.EvalSymlinks(dir)
		return err == nil && strings.HasPrefix(path, dir+"/")
	})
}

func (p *Plan) file(path string) (*file, error) {
	path, err := filepath.EvalSymlinks(path)
	if err != nil {
		return nil, fault.Input(err)
	}
	if p.files[path] == nil {
		text, err := os.ReadFile(path)
		if err != nil {
			return nil, fault.Input(err)
		}
		p.files[path] = &file{path: path, text: string(text)}
	}
	return p.files[path], nil
}

// change is a file whose text the plan alters.
type change struct{ path, before, after string }

func (p *Plan) changes() ([]change, error) {
	var changes []change
	for _, path := range slices.Sorted(maps.Keys(p.files)) {
		after, err := p.files[path].result()
		if err != nil {
			return nil, err
		}
		if after != p.files[path].text {
			changes = append(changes, change{path, p.files[path].text, after})
		}
	}
	return changes, nil
}

// Patch gives the edits as a unified diff for `patch -p1` in dir. It is empty if there are none.
func (p *Plan) Patch(dir string) (string, error) {
	changes, err := p.changes()
	if real, err := filepath.EvalSymlinks(dir); err == nil {
		dir = real
	}
	var patch string
	for _, c := range changes {
		name, err := filepath.Rel(dir, c.path)
		if err != nil {
			return "", err
		}
		patch += udiff.Unified("a/"+name, "b/"+name, c.before, c.after)
	}
	return patch, err
}

// Write edits the files and compiles them as they then are. If that is not the measured code, it puts
// them back. It gives warnings.
func (p *Plan) Write(ctx context.Context) ([]string, error) {
	changes, err := p.changes()
	var written []change
	for _, c := range changes {
		if err == nil {
			if err = export.Save(c.path, []byte(c.after)); err == nil {
				written = append(written, c)
			}
		}
	}
	var warnings []string
	if err == nil {
		warnings, err = p.confirm(ctx)
	}
	if err != nil {
		for _, c := range written {
			err = errors.Join(err, export.Save(c.path, []byte(c.before)))
		}
		return nil, fmt.Errorf("%w; the files are as they were", err)
	}
	return warnings, nil
}

func (p *Plan) confirm(ctx context.Context) (warnings []string, err error) {
	if err := export.Reopen(ctx, p.pool, p.choices, p.compiler); err != nil {
		return nil, err
	}
	for _, c := range p.choices {
		err := c.Confirm(c.Unit.Baseline)
		// The macros gave the very code when they moved no line, so only __LINE__ can differ now.
		if err != nil && sameBuild(c.Kernel, c.Candidate) {
			warnings, err = append(warnings, c.Study.Kernel+" has its bound and resources as measured, but holds line numbers (an assert, say), which have moved"), nil
		}
		if err != nil {
			return nil, err
		}
	}
	return warnings, nil
}

func sameBuild(k *compile.Kernel, c *results.Candidate) bool {
	return k.Bound == c.Bound && k.Resources.Registers == c.Resources.Registers && k.Resources.Spill() == c.Resources.Spill()
}
