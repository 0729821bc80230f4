package apply

import (
	"slices"

	"lbtune/cmd/tune/internal/source"
	"lbtune/cmd/tune/internal/spell"
	"lbtune/compile"
)

// A project's own macro for a bound may fit it to each GPU or vendor. So a winner goes into the macro's arguments, and
// an attribute takes the macro's place only where they cannot give it.

// macroUse is how a change is written where a macro stands for its kernel's bound.
type macroUse struct {
	// inArguments is set once an edit has put it in the macro's arguments, and ruledOut once that is known not to work.
	inArguments, ruledOut bool
	// fitted is set where the macro then works out its own second argument.
	fitted bool
}

// own gives the bound that the kernel has on a target, as written.
func (k *kernel) own(t spell.Target) source.Branch {
	return k.declarations[slices.IndexFunc(k.declarations, func(d *declaration) bool { _, sees := d.read[t]; return sees })].read[t]
}

// callFor gives the call whose arguments can take the change on each of the kernel's declarations, or nil.
func (k *kernel) callFor(c *change, t spell.Target) *source.Call {
	home := k.own(t)
	if home.Call == nil || c.macro.ruledOut || c.Capped() || c.home.BoundLine == 0 || c.Candidate.Bound.MaxThreads == 0 {
		return nil
	}
	for _, d := range k.declarations {
		if b, sees := d.read[t]; sees && (b.Call == nil || b.Macro != home.Macro) {
			return nil
		}
	}
	now, want := c.Kernel.Bound, c.Candidate.Bound
	for i, stays := range []bool{now.MaxThreads == want.MaxThreads, now.MinResident == want.MinResident} {
		if slot := home.Call.Slots[i]; !slot.Set && (len(c.lambdas) > 0 || !stays && !slot.Computed) {
			return nil
		}
	}
	return home.Call
}

// whyKeepMacro refuses a change that would need an attribute in the place of a macro which other builds depend on.
func (e *editor) whyKeepMacro(k *kernel, c *change) *refusal {
	for _, d := range k.declarations {
		switch b := d.read[e.targetOf(c)]; {
		case b.Irreplaceable != nil:
			return c.refuse("%v, and no argument of it gives the winner", b.Irreplaceable)
		case e.style == Plain && (b.Varies || b.Call != nil && b.Call.Slots[1].Computed):
			return c.refuse("no argument of the macro %s gives the winner, and only --style guarded can keep that macro for other builds and GPUs", b.Macro)
		}
	}
	return nil
}

// setArguments is Set for the attribute that stands in for a call. An argument that the call does not have is the
// macro's business, and one that is the same constant in every build needs no test.
func setArguments(a *spell.Attribute, call *source.Call, k spell.Kernel, c *change) {
	want := c.Candidate.Bound
	if !call.Slots[0].Set {
		want.MaxThreads = k.Now.MaxThreads
	}
	if !call.Slots[1].Set {
		want.MinResident = k.Now.MinResident
	}
	k.Constant = [2]bool{c.macros.IsConstant(a.Own[0]), c.macros.IsConstant(a.Own[1])}
	a.Set(k, want, c.note())
}

// macroAlters reports whether a macro has made another bound of the change's, which may be the same code all the same.
func (c *change) macroAlters(built *compile.Kernel) bool {
	want := c.Candidate.Bound
	return c.macro.inArguments && built != nil && (built.Bound.MaxThreads != want.MaxThreads || built.Bound.MinResident != want.MinResident)
}

// giveUpArguments rules out a macro's arguments for those of the changes that were put there, and reports whether any was.
func giveUpArguments(changes ...*change) bool {
	tried := slices.DeleteFunc(slices.Clone(changes), func(c *change) bool { return !c.macro.inArguments })
	for _, c := range tried {
		c.macro = macroUse{ruledOut: true}
	}
	return len(tried) > 0
}
