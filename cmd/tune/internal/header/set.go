package header

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"

	"lbtune/cmd/tune/internal/source"
	"lbtune/cmd/tune/internal/spell"
	"lbtune/cmd/tune/internal/winners"
	"lbtune/compile"
	"lbtune/internal/fault"
)

// Macros is a set of macros in the order of their names.
type Macros []*Macro

func (set Macros) find(name string) *Macro {
	if i := slices.IndexFunc(set, func(m *Macro) bool { return m.Name == name }); i >= 0 {
		return set[i]
	}
	return nil
}

func (m *Macro) target(arch spell.Target) *Target {
	if i := slices.IndexFunc(m.Targets, func(t Target) bool { return t.Arch == arch }); i >= 0 {
		return &m.Targets[i]
	}
	return nil
}

// merge takes in a macro of one entry. It replaces what the set had for that kernel and target.
func (set *Macros) merge(add *Macro) error {
	i, found := slices.BinarySearchFunc(*set, add.Name, func(m *Macro, name string) int { return cmp.Compare(m.Name, name) })
	if !found {
		*set = slices.Insert(*set, i, add)
		return nil
	}
	m, target := (*set)[i], add.Targets[0]
	t, known := slices.BinarySearchFunc(m.Targets, target.Arch, func(t Target, arch spell.Target) int { return cmp.Compare(t.Arch, arch) })
	if m.Kernel != add.Kernel || known && m.Targets[t].File != target.File {
		other := m.Targets[min(t, len(m.Targets)-1)]
		return sharedName(m.Name, other.Bounds[0].Kernel, other.File, target.Bounds[0].Kernel, target.File)
	}
	if !slices.Equal(m.Args, add.Args) {
		return fault.Inputf("%s has other template parameters than when the header was written: delete the header and export again", add.Use())
	}
	m.Otherwise, m.MaxThreads, m.expanded, m.unreadable = add.Otherwise, add.MaxThreads, add.expanded, add.unreadable
	if m.Params = add.Params; !known {
		m.Targets = slices.Insert(m.Targets, t, target)
		return nil
	}
	old, entry := &m.Targets[t], target.Bounds[0]
	if old.Own, old.DefaultThreads = target.Own, target.DefaultThreads; !maps.Equal(old.Params, target.Params) {
		old.Params, old.Bounds = target.Params, nil
	}
	// Instantiations that the condition cannot tell apart may stay together only while they agree.
	old.Bounds = append(slices.DeleteFunc(old.Bounds, func(e Entry) bool {
		return e.Kernel == entry.Kernel || e.When == entry.When && (e.When == "" || e.MaxThreads != entry.MaxThreads || e.MinResident != entry.MinResident)
	}), entry)
	slices.SortFunc(old.Bounds, func(a, b Entry) int { return cmp.Compare(a.Kernel, b.Kernel) })
	return nil
}

func sharedName(macro, kernel, place, other, otherPlace string) error {
	if place == "" && otherPlace == "" {
		place, otherPlace = "one job", "another"
	}
	return spell.Inexpressiblef("%s in %s and %s in %s would share the macro %s: give one another name with the job key `macro`, or export it to a header of its own",
		kernel, place, other, otherPlace, macro)
}

// add merges the choices into the set, and gives the macro of each alone.
func (set *Macros) add(ctx context.Context, pool *compile.Pool, choices []winners.Choice) ([]*Macro, error) {
	singles := make([]*Macro, len(choices))
	macros := map[*compile.Unit]func() source.Macros{}
	for _, c := range choices {
		macros[c.Unit] = sync.OnceValue(func() source.Macros { return source.ReadMacros(c.Unit.Files()) })
	}
	conditions := make([]*spell.Instantiation, len(choices))
	err := winners.Each(ctx, choices, func(ctx context.Context, i int, c winners.Choice) (err error) {
		if singles[i], err = newMacro(ctx, pool, c, *set, macros[c.Unit]); err == nil {
			conditions[i] = &singles[i].instantiation
		}
		return err
	})
	if err == nil {
		err = cmp.Or(spell.Number(ctx, conditions)...)
	}
	if err != nil {
		return nil, err
	}
	for i := range singles {
		singles[i].setCondition(choices[i])
		for j := range i {
			if err := conflict(choices[j], choices[i], singles[j], singles[i]); err != nil {
				return nil, err
			}
		}
	}
	for _, m := range singles {
		if err := set.merge(m.clone()); err != nil {
			return nil, err
		}
	}
	return singles, nil
}

func (m *Macro) clone() *Macro {
	copied := *m
	copied.Targets = slices.Clone(m.Targets)
	for i := range copied.Targets {
		copied.Targets[i].Bounds = slices.Clone(copied.Targets[i].Bounds)
	}
	return &copied
}

// expandedFor gives the set with the source's own bound, in the macros of one unit's choices, as that unit expands it.
// That is the same code, and can be compiled from preprocessed text, where the source's macros are gone.
func (set Macros) expandedFor(singles []*Macro) Macros {
	set = slices.Clone(set)
	for _, single := range singles {
		i := slices.Index(set, set.find(single.Name))
		set[i] = set[i].clone()
		t := set[i].target(single.Targets[0].Arch)
		t.Own = single.expanded
		for j := range t.Bounds {
			t.Bounds[j].Guard = ""
		}
	}
	return set
}

// conflict says why two choices cannot both have their macros, m and n, if so.
func conflict(a, b winners.Choice, m, n *Macro) error {
	place := func(c winners.Choice, m *Macro) string {
		if c.Unit == nil {
			return c.Study.Job
		}
		return fmt.Sprintf("%s:%d", m.home.File, m.home.Line)
	}
	switch {
	case m.Name != n.Name || m.Targets[0].Arch != n.Targets[0].Arch:
	case place(a, m) != place(b, n):
		return sharedName(m.Name, a.Study.Kernel, place(a, m), b.Study.Kernel, place(b, n))
	case m.Kernel == n.Kernel && m.Targets[0].Bounds[0].When == n.Targets[0].Bounds[0].When && a.Label() != b.Label():
		return spell.Inexpressiblef("the preprocessor cannot tell %s on %s (study %d) from %s on %s (study %d), and their bounds differ: pick one with --study, or for lambdas use `tune apply`",
			a.Study.Kernel, a.Study.Arch, a.Study.ID, b.Study.Kernel, b.Study.Arch, b.Study.ID)
	}
	return nil
}
