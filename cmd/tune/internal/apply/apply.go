// Package apply writes winning bounds into the user's source. Each kernel gets a macro, defined just
// above it, that is the winner on the tuned architectures and the source's own text on all others.
package apply

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/aymanbagabas/go-udiff"

	"lbtune/cmd/tune/internal/header"
	"lbtune/cmd/tune/internal/winners"
	"lbtune/compile"
	"lbtune/gpu"
	"lbtune/internal/fault"
	"lbtune/internal/symbol"
)

// Plan is the edits for a set of winners.
type Plan struct {
	// Warnings say what to change and where for each winner that cannot be written for the user, and
	// where the build carries a bound to other GPUs.
	Warnings []string

	pool     *compile.Pool
	compiler string
	choices  []winners.Choice
	files    map[string]*file
}

// New plans the edits, and checks by compiling that the macros give the measured code. The choices that
// keep the baseline need none.
func New(ctx context.Context, pool *compile.Pool, choices []winners.Choice, compiler string) (*Plan, error) {
	p := &Plan{pool: pool, compiler: compiler, files: map[string]*file{}}
	choices = slices.DeleteFunc(slices.Clone(choices), func(c winners.Choice) bool { return c.Candidate.Baseline })
	if err := winners.Reopen(ctx, pool, choices, compiler); err != nil {
		return nil, err
	}
	// A source has room for namesakes, so each declaration is planned apart from the rest.
	var groups []*group
	for _, c := range choices {
		if why := unfit(c); why != "" {
			p.byHand(c, cmp.Or(c.Study.Build.Source, c.Study.Job), why)
			continue
		}
		declarations, err := c.Unit.Declarations(ctx, c.Kernel)
		if err != nil {
			return nil, err
		}
		own := &group{home: header.Home(declarations), identifier: symbol.Identifier(c.Kernel.Symbol)}
		i := slices.IndexFunc(groups, func(g *group) bool { return where(g.home) == where(own.home) && g.identifier == own.identifier })
		if i < 0 {
			i, groups = len(groups), append(groups, own)
		}
		groups[i].choices, groups[i].declarations = append(groups[i].choices, c), append(groups[i].declarations, declarations...)
	}
	for _, g := range groups {
		err := p.add(ctx, g)
		if limit, ok := errors.AsType[header.Inexpressible](err); ok {
			err = &cannotEdit{g.home, limit.Error()}
		}
		if refusal, ok := errors.AsType[*cannotEdit](err); ok {
			for _, c := range g.choices {
				p.byHand(c, where(refusal.at), refusal.why)
			}
		} else if err != nil {
			return nil, err
		}
	}
	for _, c := range p.choices {
		p.Warnings = append(p.Warnings, c.Warnings()...)
	}
	return p, nil
}

// group is the choices that share one kernel or template, with the declarations of them all.
type group struct {
	home         compile.Declaration
	identifier   string
	choices      []winners.Choice
	declarations []compile.Declaration
}

func where(d compile.Declaration) string { return fmt.Sprintf("%s:%d", d.File, d.Line) }

func unfit(c winners.Choice) string {
	switch {
	case c.Unit == nil:
		return "it was tuned without its source; use `tune export`"
	case compile.LanguageOf(c.Unit.Source) != compile.CXX:
		return "it is not C++; use `tune export --format`"
	case len(c.Candidate.Params) > 0:
		return fmt.Sprintf("it also needs %s, which the header of `tune export` sets", c.Candidate.Params)
	}
	return ""
}

func (p *Plan) byHand(c winners.Choice, place, why string) {
	change := "give it __launch_bounds__(" + c.Candidate.Bound.Arguments() + ")"
	if c.Candidate.Bound.IsZero() {
		change = "take its bound off"
	}
	p.Warnings = append(p.Warnings, fmt.Sprintf("%s: %s on %s is not changed, since %s. By hand, %s.", place, c.Study.Kernel, c.Study.Arch, why, change))
}

func (p *Plan) add(ctx context.Context, g *group) error {
	home, err := p.file(g.home)
	if err != nil {
		return err
	}
	name := p.macroName(home, g.home, header.MacroName(g.choices[0].Study.Macro, g.choices[0].Study.Symbol))
	for i, c := range g.choices {
		named := *c.Study
		named.Macro = name
		g.choices[i].Study = &named
	}
	// A declaration that cannot be edited is the plainer reason, and costs no compile to find.
	if _, err := p.edits(g, &header.Macro{Name: name}); err != nil {
		return err
	}
	var set header.Macros
	uses, err := set.Build(ctx, g.choices)
	if err != nil {
		return err
	}
	if err := set.Verify(ctx, []byte(set.Preamble()+definitions(set[0])), g.choices, uses); err != nil {
		return err
	}
	edits, err := p.edits(g, set[0])
	for f, more := range edits {
		f.edits, f.macros = append(f.edits, more...), append(f.macros, set[0])
	}
	p.choices = append(p.choices, g.choices...)
	return err
}

// macroName gives the macro that the declaration already has, or else name, numbered if a namesake has it.
func (p *Plan) macroName(home *file, d compile.Declaration, name string) string {
	head, _ := home.head(d)
	if has := regexp.MustCompile(`\b` + regexp.QuoteMeta(name) + `(_\d+)?\b`).FindString(head); has != "" {
		return has
	}
	free := name
	for n := 2; word(free).MatchString(home.code) || slices.ContainsFunc(p.choices, func(c winners.Choice) bool { return c.Study.Macro == free }); n++ {
		free = name + "_" + strconv.Itoa(n)
	}
	return free
}

// edits puts the macro on the group's home and on each declaration that has a bound. HIP needs it on all
// of them, since clang instantiates a template's attributes from the declaration that a launch sees.
func (p *Plan) edits(g *group, m *header.Macro) (map[*file][]udiff.Edit, error) {
	edits, done := map[*file][]udiff.Edit{}, map[string]bool{}
	hip := slices.ContainsFunc(g.choices, func(c winners.Choice) bool { return c.Study.Vendor == gpu.AMD })
	capped := slices.ContainsFunc(g.choices, func(c winners.Choice) bool { return c.Kernel.MaxRegisters > 0 })
	for _, d := range g.declarations {
		f, err := p.file(d)
		if err != nil {
			return nil, err
		}
		head, _ := f.head(d)
		bounded := len(d.Bound) > 0 || word(m.Name).MatchString(head) || literalBound.MatchString(head)
		alike := slices.Equal(d.TemplateParams, g.home.TemplateParams)
		switch {
		case done[where(d)], !bounded && where(d) != where(g.home) && (!hip || !alike):
			continue
		case isSystemHeader(f.path, g.choices[0].Unit):
			return nil, &cannotEdit{d, "it is declared in a system header"}
		case !alike && len(d.TemplateParams) == 0:
			return nil, &cannotEdit{d, "this instantiation has a bound of its own"}
		case !alike, len(d.Bound) > 0 && !slices.Equal(d.Bound, g.home.Bound) && !word(m.Name).MatchString(head):
			return nil, &cannotEdit{d, "this declaration and the one at " + where(g.home) + " spell their bounds or template parameters differently"}
		}
		done[where(d)] = true
		more, err := f.bind(d, g.identifier, m, edits[f] == nil)
		if err != nil {
			return nil, err
		}
		edits[f], capped = append(edits[f], more...), capped && !bounded
	}
	if capped {
		return nil, &cannotEdit{g.home, "a macro gives it __maxnreg__, which must make way for the bound"}
	}
	return edits, nil
}

// isSystemHeader reports whether path belongs to the toolkit, the system, or a library named with -isystem.
func isSystemHeader(path string, u *compile.Unit) bool {
	dirs := []string{"/usr/include", "/usr/local/include", "/usr/local/cuda", "/opt/rocm"}
	target, _ := filepath.EvalSymlinks(u.Compiler)
	for _, compiler := range []string{u.Compiler, target} {
		toolkit := filepath.Dir(filepath.Dir(compiler))
		dirs = append(dirs, filepath.Join(toolkit, "include"), filepath.Join(toolkit, "targets"))
	}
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

func (p *Plan) file(d compile.Declaration) (*file, error) {
	path, err := filepath.EvalSymlinks(d.File)
	if err != nil {
		return nil, &cannotEdit{d, "a #line directive puts it in a file that is not there"}
	}
	if p.files[path] == nil {
		text, err := os.ReadFile(path)
		if err != nil {
			return nil, fault.Input(err)
		}
		p.files[path] = newFile(path, string(text))
	}
	return p.files[path], nil
}
