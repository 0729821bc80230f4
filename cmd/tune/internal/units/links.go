package units

import (
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"lbtune/internal/fspath"
	"lbtune/internal/order"
)

// link is a step that joins objects into a program, a library or another object.
type link struct {
	output string
	inputs []string
	// device is set if the step links relocatable device code.
	device bool
}

func (c command) link() (link, bool) {
	if c.stage != linked || c.tool == unknownTool || len(c.inputs)+len(c.sources) == 0 {
		return link{}, false
	}
	device := (c.tool == nvcc || c.tool == nvccWrapper) && !c.options.Has("-lib", "-nodlink") || c.options.Has("-fgpu-rdc")
	return link{c.output, c.inputs, device}, true
}

// fileSet holds absolute paths.
type fileSet map[string]bool

func (s fileSet) holds(u Entry) bool { return s[u.Object] || u.Object == "" && s[u.Binary] }

var sharedLibrary = regexp.MustCompile(`\.so(\.\d+)*$`)

func (db *Database) inputsByOutput() map[string][]string {
	inputs := map[string][]string{}
	for _, l := range db.links {
		inputs[l.output] = append(inputs[l.output], l.inputs...)
	}
	return inputs
}

// contents gives a link's output and every file that goes into it. Device code is not linked across shared libraries,
// so those are entered only if shared is set.
func (l link) contents(inputs map[string][]string, shared bool) fileSet {
	files := fileSet{l.output: true}
	for queue := slices.Clone(l.inputs); len(queue) > 0; queue = queue[1:] {
		file := queue[0]
		if files[file] || !shared && sharedLibrary.MatchString(file) {
			continue
		}
		files[file], queue = true, append(queue, inputs[file]...)
	}
	return files
}

// Link gives the other units whose device code is linked with u's: those of the first device link that takes u in,
// or where the build shows none, those of u's target. It is empty unless u is relocatable.
func (db *Database) Link(u Entry) []Entry {
	if !u.Relocatable {
		return nil
	}
	together := func(other Entry) bool { return other.Binary == u.Binary }
	db.deviceLinksOnce.Do(func() {
		inputs := db.inputsByOutput()
		for _, l := range db.links {
			if l.device {
				db.deviceLinks = append(db.deviceLinks, l.contents(inputs, false))
			}
		}
	})
	if i := slices.IndexFunc(db.deviceLinks, func(files fileSet) bool { return files.holds(u) }); i >= 0 {
		together = db.deviceLinks[i].holds
	}
	var units []Entry
	seen := map[string]bool{u.Source: true}
	for _, other := range db.Entries {
		if other.Relocatable && other.HIP == u.HIP && together(other) && other.Stale == nil && !seen[other.Source] {
			seen[other.Source] = true
			units = append(units, other)
		}
	}
	return units
}

// filesOf gives every file that the build links into a program, and is empty if the build shows no such link.
func (db *Database) filesOf(program string) fileSet {
	inputs := db.inputsByOutput()
	for _, l := range db.links {
		if fspath.Same(program, l.output) {
			return link{output: l.output, inputs: inputs[l.output]}.contents(inputs, true)
		}
	}
	return nil
}

// prefer puts first the units and links of the given programs, since several targets may compile one source with
// different flags. A target that is named like a program counts as that program's.
func (db *Database) prefer(programs []string) {
	for _, program := range slices.Backward(programs) {
		files := db.filesOf(program)
		moveToFront(db.links, func(l link) bool { return files[l.output] })
		moveToFront(db.Entries, func(u Entry) bool {
			target := filepath.Base(u.Binary)
			return files.holds(u) || strings.TrimSuffix(target, filepath.Ext(target)) == filepath.Base(program)
		})
	}
}

func moveToFront[T any](list []T, first func(T) bool) {
	slices.SortStableFunc(list, func(a, b T) int { return order.FalseFirst(first(b), first(a)) })
}
