package lock

import (
	"fmt"
	"reflect"
	"slices"
)

// merge gives theirs with the changes that lead from base to ours, kernel by kernel.
func merge(base, ours, theirs []*Unit) []*Unit {
	inBase, inOurs, inTheirs := byIdentity(base), byIdentity(ours), byIdentity(theirs)
	var merged []*Unit
	for i, id := range identities(theirs) {
		if inOurs[id] == nil && inBase[id] == nil {
			merged = append(merged, theirs[i])
		}
	}
	for i, id := range identities(ours) {
		switch u, was, other := ours[i], inBase[id], inTheirs[id]; {
		case reflect.DeepEqual(u, was):
			if other != nil {
				merged = append(merged, other)
			}
		case other == nil:
			merged = append(merged, u)
		default:
			u.Kernels = mergeKernels(was, u, other)
			merged = append(merged, u)
		}
	}
	return merged
}

// mergeKernels is merge within one unit. The base may be nil.
func mergeKernels(base, ours, theirs *Unit) []*Kernel {
	changed := func(name string) bool { return !reflect.DeepEqual(base.kernel(name), ours.kernel(name)) }
	return slices.Concat(
		slices.DeleteFunc(slices.Clone(theirs.Kernels), func(k *Kernel) bool { return changed(k.Kernel) }),
		slices.DeleteFunc(slices.Clone(ours.Kernels), func(k *Kernel) bool { return !changed(k.Kernel) }))
}

func (u *Unit) kernel(name string) *Kernel {
	for i := 0; u != nil && i < len(u.Kernels); i++ {
		if u.Kernels[i].Kernel == name {
			return u.Kernels[i]
		}
	}
	return nil
}

// identities names each unit by how it is built. Several targets of a build may compile one source, and their
// units differ only in their order.
func identities(units []*Unit) []string {
	var ids []string
	seen := map[string]int{}
	for _, u := range units {
		id := fmt.Sprintf("%q", []any{u.Source, u.Arch, u.CompileCommands, u.Watched, u.Flags})
		seen[id]++
		ids = append(ids, fmt.Sprint(id, seen[id]))
	}
	return ids
}

func byIdentity(units []*Unit) map[string]*Unit {
	found := map[string]*Unit{}
	for i, id := range identities(units) {
		found[id] = units[i]
	}
	return found
}
