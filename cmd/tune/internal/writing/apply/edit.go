package apply

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/aymanbagabas/go-udiff"

	"lbtune/cmd/tune/internal/source"
	"lbtune/cmd/tune/internal/spell"
	"lbtune/compile"
	"lbtune/gpu"
	"lbtune/internal/symbol"
	"lbtune/results"
)

// editedFile is a file whose text a plan alters.
type editedFile struct {
	path, before, after string
	warnings            []string
}

// editor works out the text of the files for a set of changes.
type editor struct {
	style   Style
	files   map[string]*file
	kernels []*kernel
	lambdas []*lambda
	// launches has the change that gives each edited launch its block.
	launches map[results.Place]*change
}

// file is a source file and the edits to it.
type file struct {
	*source.File
	edits    []udiff.Edit
	warnings []string
	// declared has a mark for each helper that the edits declare.
	declared []string
}

func (f *file) replace(s source.Span, text string) {
	if e := (udiff.Edit{Start: s.Start, End: s.End, New: f.WithLineEnds(text)}); !slices.Contains(f.edits, e) {
		f.edits = append(f.edits, e)
	}
}

func (f *file) insert(at int, text string) { f.replace(source.Span{Start: at, End: at}, text) }

// kernel is a kernel or a template that takes new bounds. The first declaration that a target sees is the one that they are read from.
type kernel struct {
	identifier   string
	params       []compile.TemplateParam
	declarations []*declaration
	// targets are in the order of their first change. The plain style has one, which is empty.
	targets    []spell.Target
	attributes map[spell.Target]*spell.Attribute
	// inCall has the targets whose attribute stands in for the call of a macro.
	inCall map[spell.Target]bool
	// caps has the change of each target that gets a register cap, in the place of its attribute.
	caps    map[spell.Target]*change
	changes []*change
}

// declaration is one that the kernel's bounds are written on.
type declaration struct {
	*source.Head
	file *file
	// taken is the index of the branch that each target takes now.
	taken map[spell.Target]int
	// read is that branch as each target reads it, since a macro in it may be another for each.
	read map[spell.Target]source.Branch
}

// errStartAgain says that earlier changes must be written in another way.
var errStartAgain = errors.New("start again")

// edit gives the files as they are with the changes. An error is a *refusal, unless a file cannot be read.
func edit(changes []*change, style Style) ([]editedFile, error) {
	e := &editor{style: style, files: map[string]*file{}, launches: map[results.Place]*change{}}
	for _, c := range changes {
		if err := e.add(c); errors.Is(err, errStartAgain) {
			return edit(changes, style)
		} else if err != nil {
			return nil, err
		}
	}
	// What the kernels need goes in first, since it comes first where two edits begin at one place.
	e.declareHelpers()
	for _, k := range e.kernels {
		for _, d := range k.declarations {
			e.writeBounds(k, d)
		}
	}
	for _, l := range e.lambdas {
		l.wrap(e.style)
	}
	var edited []editedFile
	for _, path := range slices.Sorted(maps.Keys(e.files)) {
		f := e.files[path]
		after, err := udiff.Apply(f.Text, f.edits)
		if err != nil {
			return nil, &refusal{why: "its edit overlaps another in " + path}
		}
		if after = f.Wrap(after); after != f.Text {
			edited = append(edited, editedFile{path, f.Text, after, f.warnings})
		}
	}
	return edited, nil
}

// targetOf gives the target that a change is written for.
func (e *editor) targetOf(c *change) spell.Target {
	if e.style == Plain {
		return ""
	}
	return c.target
}

func (e *editor) add(c *change) error {
	if c.Relaunch != nil {
		if err := e.relaunch(c); err != nil || c.keepsItsBound() {
			return err
		}
	}
	k, err := e.kernelOf(c)
	if err != nil {
		return err
	}
	target := e.targetOf(c)
	for _, other := range k.changes {
		if e.targetOf(other) != target || !other.sameEdit(c) {
			continue
		}
		if other.Label() != c.Label() {
			return c.refuse("the same edit would have to give %s on %s (study %d) the bound %s; choose between them with --arch or --study",
				other.Study.Kernel, other.Study.Arch, other.Study.ID, other.Label())
		}
		return nil
	}
	a, call := k.attributes[target], k.callFor(c, target)
	if a != nil && !k.inCall[target] {
		call = nil
	}
	if why := e.whyKeepMacro(k, c); call == nil && why != nil {
		return why
	}
	if call == nil && k.inCall[target] {
		giveUpArguments(slices.DeleteFunc(slices.Clone(k.changes), func(other *change) bool { return e.targetOf(other) != target })...)
		return errStartAgain
	}
	c.macro.inArguments, c.macro.fitted = call != nil, call != nil && call.Slots[1].Computed
	if a == nil {
		own := k.own(target).Attribute
		if k.inCall[target] = call != nil; call != nil {
			own = call.Attribute
		}
		if len(k.params) > 0 && !c.Capped() && strings.Contains(source.Blank(own), "__maxnreg__") {
			return c.refuse("its template has __maxnreg__, which the other instantiations would lose to a bound")
		}
		a = spell.Parse(own, k.params)
		k.targets, k.attributes[target] = append(k.targets, target), a
	}
	if k.changes = append(k.changes, c); c.Capped() {
		k.caps[target] = c
		return nil
	}
	if len(c.lambdas) > 0 {
		a.ReadLambda(c.lambdas[0].Param, target, k.layout(target))
		return e.addLambdas(c, k)
	}
	a.Respell(c.instantiation, k.params)
	if now := (spell.Kernel{Declaration: c.home, Tests: c.instantiation.Tests, Now: c.Kernel.Bound}); call != nil {
		setArguments(a, call, now, c)
	} else {
		a.Set(now, c.Candidate.Bound, c.note())
	}
	return nil
}

// sameEdit reports whether nothing in the source tells apart the kernels of two changes to one template.
func (c *change) sameEdit(other *change) bool {
	if len(c.lambdas) > 0 || len(other.lambdas) > 0 {
		return len(c.lambdas) > 0 && len(other.lambdas) > 0 && c.lambda() == other.lambda()
	}
	return slices.Equal(c.instantiation.Tests, other.instantiation.Tests) && (c.target != other.target || c.Kernel.Bound == other.Kernel.Bound)
}

// kernelOf reads the declarations that take the change's bound: its home, and each that has a bound. HIP needs it on
// all of them, since clang instantiates a template's attributes from the declaration that a launch sees.
func (e *editor) kernelOf(c *change) (*kernel, error) {
	var k *kernel
	for i, d := range append([]compile.Declaration{c.home}, c.declarations...) {
		alike := slices.Equal(d.TemplateParams, c.home.TemplateParams)
		needed := i == 0 || d.BoundLine > 0 || alike && c.Study.Vendor == gpu.AMD
		f, head, why := e.readDeclaration(c, d)
		switch {
		case !needed && (why != nil || !alike || head.Bound.Start == head.Bound.End):
			continue
		case !alike && len(d.TemplateParams) == 0:
			why = c.refuse("this instantiation has a bound of its own")
		case !alike || len(d.Bound) > 0 && !slices.Equal(d.Bound, c.home.Bound):
			why = c.refuse("this declaration and the one at %s spell their bounds or template parameters differently", where(c.home))
		case why == nil && e.style == Plain && slices.ContainsFunc(head.Branches, func(b source.Branch) bool { return b.If != "" && !spell.IsTargetTest(b.If) }):
			why = c.refuse("an #if of the project's own chooses its bound, and only --style guarded can keep that")
		case why == nil && e.style == Plain && head.Only != "":
			why = c.refuse("an #if chooses its name or its template's parameters, and only --style guarded can keep the bound from the other choices")
		}
		if why != nil {
			if len(c.lambdas) == 0 {
				why.place = where(d)
			} else {
				why.why = fmt.Sprintf("its kernel at %s cannot be edited: %s", where(d), why.why)
			}
			return nil, why
		}
		if i == 0 {
			k = e.kernelAt(c, f, head)
		}
		on, taken := k.declare(f, head), f.Taken(head, d, c.target.IsTestedBy)
		on.taken[e.targetOf(c)], on.read[e.targetOf(c)] = taken, head.Branches[taken]
	}
	return k, nil
}

func (e *editor) readDeclaration(c *change, d compile.Declaration) (*file, *source.Head, *refusal) {
	f, why := e.open(c, d.File)
	if why != nil {
		return nil, nil, why
	}
	head, err := c.readHead(f.File, d)
	if err != nil {
		why = c.refuse("%v", err)
		if errors.Is(err, source.ErrFirstRelease) {
			why.advice = "Take that patch out, so that the kernel has its own bound again, and run `tune apply` once more."
		}
		return nil, nil, why
	}
	return f, head, nil
}

func (e *editor) open(c *change, path string) (*file, *refusal) {
	f, err := source.Read(path)
	if err != nil {
		return nil, c.refuse("a #line directive puts it in a file that cannot be read")
	}
	if refused := c.notOwn(path); refused != nil {
		return nil, refused
	}
	if e.files[f.Path] == nil {
		e.files[f.Path] = &file{File: f}
	}
	return e.files[f.Path], nil
}

func (e *editor) kernelAt(c *change, f *file, home *source.Head) *kernel {
	for _, k := range e.kernels {
		if slices.ContainsFunc(k.declarations, func(d *declaration) bool { return d.file == f && d.Name == home.Name }) {
			return k
		}
	}
	k := &kernel{identifier: symbol.Identifier(c.Kernel.Symbol), params: c.home.TemplateParams, attributes: map[spell.Target]*spell.Attribute{},
		inCall: map[spell.Target]bool{}, caps: map[spell.Target]*change{}}
	e.kernels = append(e.kernels, k)
	return k
}

func (k *kernel) declare(f *file, head *source.Head) *declaration {
	for _, d := range k.declarations {
		if d.file == f && d.Name == head.Name && d.Bound == head.Bound {
			return d
		}
	}
	d := &declaration{head, f, map[spell.Target]int{}, map[spell.Target]source.Branch{}}
	k.declarations = append(k.declarations, d)
	return d
}

// layout gives the way that the kernel's attribute for a target is written.
func (k *kernel) layout(t spell.Target) spell.Layout {
	if i := slices.IndexFunc(k.changes, func(c *change) bool { return c.target == t || t == "" && c.target.IsAMD() }); i >= 0 {
		return spell.LayoutFor(k.changes[i].Unit)
	}
	return spell.Layout{HIP: true}
}
