package source

import (
	"bytes"
	"errors"
	"regexp"
	"slices"
	"strings"

	"lbtune/compile"
)

// Head is a kernel's declaration up to its body, and the bound that is written on it.
type Head struct {
	// Start is where the declaration begins, and Name where its name does, qualifiers included. Specifiers is where
	// the likes of "static __global__ void" begin, after any template parameters and extern "C". Where an #if chooses
	// the bound or the name and not those words, it is the place of that, so a new bound always belongs there.
	Start, Specifiers, Name int
	// Bound is all the text that gives the bound. It is empty, at Specifiers, if there is none.
	Bound Span
	Form  Form
	// Branches are the alternatives that the preprocessor chooses from. The last has no condition.
	Branches []Branch
	// Only is a preprocessor expression for the builds that give the kernel this name and these template parameters,
	// where others that read the bound give it other ones. It is usually empty.
	Only string
	// Definitions are the lines that define the macro of an Overridable bound.
	Definitions Span
}

// Form is a way of writing a bound.
type Form int

// The forms.
const (
	// Direct is one attribute, or one macro that stands for an attribute, or nothing.
	Direct Form = iota
	// Conditional is an #if among the declaration's lines, with a Direct bound in each branch.
	Conditional
	// Overridable is the kernel's own macro, which the file defines unless the build has.
	Overridable
)

// The reasons that a head cannot be read. Each ends the sentence "It is not changed, since ...".
var (
	errSkipped   = errors.New("it has a bound in a branch of an #if that this build skips, and a new one would clash with that in other builds")
	errTwoBounds = errors.New("its declaration has more than one bound")
	errInside    = errors.New("an #if stands among the arguments of its bound")
	errMacro     = errors.New("its bound comes from a macro that is defined on the command line, or whose definition could not be followed")
	// ErrAttribute is for a bound such as __attribute__((amdgpu_waves_per_eu(2))).
	ErrAttribute = errors.New("its bound is an attribute of the compiler's own, and not a __launch_bounds__")
	// ErrFirstRelease is for the kernel's own macro with an #undef before it, which is how that release wrote a bound.
	ErrFirstRelease = errors.New("its bound is in a patch from lbtune's first release, which begins with #undef TUNED_BOUNDS_")
	// ErrExported is for a kernel that takes its bound from an exported header.
	ErrExported = errors.New("it takes its bound from an exported header; run `tune export -o` on that")
)

var (
	attribute  = regexp.MustCompile(`\b(__launch_bounds__|__maxnreg__)\s*\(`)
	identifier = regexp.MustCompile(`\b[A-Za-z_]\w*`)
	specifiers = regexp.MustCompile(`((@|\b(static|inline|__forceinline__|__inline__|void))\s+)*\b__global__\b`)
	// expandedBound matches what __launch_bounds__ stands for under nvcc and hipcc.
	expandedBound = regexp.MustCompile(`\b(launch_bounds|amdgpu_flat_work_group_size|amdgpu_waves_per_eu)\s*\(`)
	// ConditionMacro matches the #define or #undef of a name that a patch gives to a condition.
	ConditionMacro = regexp.MustCompile(`(?m)^[ \t]*#[ \t]*(define|undef)[ \t]+(\w+_TUNED(?:_\d+)?)\b(.*)\n?`)
)

// ReadHead reads a declaration of the kernel with the given identifier, whose own macro has the given name.
func (f *File) ReadHead(d compile.Declaration, kernel, macro string, macros Macros) (*Head, error) {
	lines := Span{f.lineOffset(d.FirstLine), f.lineOffset(max(d.LastLine+1, d.FirstLine))}
	var read []int
	for _, line := range d.Lines {
		read = append(read, f.lineOffset(line))
	}
	compiled := f.without(f.skipped(lines, read))
	name, err := compiled.declaratorIn(lines, kernel, macros)
	if err != nil {
		return nil, err
	}
	// Other builds' bounds count too, where they are for the same declarator.
	if f = f.along(name.Start); d.Line != d.BoundLine {
		f = f.along(f.lineOffset(d.Line))
	}
	// The first and last lines may hold other code too, and a branch that this target skips may come before the first.
	whole := Span{strings.LastIndexAny(f.statements[:name.Start], ";{}") + 1, name.End}
	whole.Start = f.afterOtherKernels(Span{whole.Start, max(whole.Start, lines.Start)})
	if rest := strings.IndexAny(compiled.statements[whole.End:], ";{"); rest >= 0 {
		whole.End = max(whole.End, min(whole.End+rest, lines.End)) // a macro may hold the body
	}
	h := &Head{Name: name.Start, Start: max(whole.Start, lines.Start)}
	h.Start += len(f.statements[h.Start:h.Name]) - len(strings.TrimLeft(f.statements[h.Start:h.Name], " \t\r\n"))
	r := headReader{f, h, d, macros, regexp.MustCompile(`^` + regexp.QuoteMeta(macro) + `(_\d+)?$`)}
	h.Specifiers = compiled.specifiersIn(Span{h.Start, h.Name}, r.boundsIn(whole))
	if err := r.readBounds(whole); err != nil {
		return nil, err
	}
	if slices.ContainsFunc(f.skipped(whole, read), func(s Span) bool { return s.Holds(h.Bound.Start) }) {
		return nil, errSkipped
	}
	h.Start = min(h.Start, h.Bound.Start)
	f.keepToBranch(h, compiled)
	return h, nil
}

// keepToBranch sees to it that a new bound reaches no build that the old one did not, nor a kernel of another name.
func (f *File) keepToBranch(h *Head, compiled *File) {
	apart := func(a, b int) bool { return len(f.testsBetween(a, b))+len(f.testsBetween(b, a)) > 0 }
	switch {
	case h.Bound.Start == h.Bound.End && len(f.testsBetween(h.Specifiers, h.Name)) > 0:
		h.Specifiers, h.Bound = h.Name, Span{h.Name, h.Name}
	case !h.Bound.Holds(h.Specifiers) && apart(h.Specifiers, h.Bound.Start):
		h.Specifiers = h.Bound.Start
	}
	tests := f.testsBetween(h.Bound.Start, h.Name)
	if at := Word("template").FindStringIndex(compiled.statements[h.Start:h.Name]); at != nil {
		tests = append(tests, f.testsBetween(h.Bound.Start, h.Start+at[0])...)
	}
	h.Only = strings.Join(slices.Compact(tests), " && ")
}

// headReader reads the bound of one head.
type headReader struct {
	*File
	h      *Head
	d      compile.Declaration
	macros Macros
	// own matches the kernel's own macro.
	own *regexp.Regexp
}

// readBounds finds the bound, or the #if of bounds, that the compiler read in a span.
func (r headReader) readBounds(whole Span) error {
	h, bounded := r.h, r.d.BoundLine > 0
	if ladder := r.ladderIn(whole); ladder != nil {
		h.Form, h.Branches, h.Bound = Conditional, ladder, Span{ladder.span().Start, r.LineEnd(ladder.span().End)}
		if r.File = r.along(h.Bound.Start); slices.ContainsFunc(r.boundsIn(whole), func(b Span) bool { return !h.Bound.Holds(b.Start) }) {
			return r.whySeveral(whole)
		}
		return nil
	}
	if bounded {
		r.File = r.along(r.lineOffset(r.d.BoundLine))
	}
	switch bounds := r.boundsIn(whole); {
	case len(bounds) == 0 && bounded && expandedBound.MatchString(r.statements[whole.Start:whole.End]):
		return ErrAttribute
	case len(bounds) == 0 && bounded:
		return errMacro
	case len(bounds) == 0:
		h.Bound, h.Branches = Span{h.Specifiers, h.Specifiers}, []Branch{{}}
		return nil
	case len(bounds) > 1:
		return r.whySeveral(whole)
	case directive.MatchString(r.Code[bounds[0].Start:bounds[0].End]):
		return errInside
	default:
		h.Bound = bounds[0]
		return r.readBound()
	}
}

func (r headReader) whySeveral(whole Span) error {
	always := slices.DeleteFunc(r.boundsIn(whole), func(b Span) bool { return len(r.testsBetween(r.h.Name, b.Start)) > 0 })
	if len(always) > 1 {
		return errTwoBounds
	}
	return errSkipped
}

// specifiersIn gives the start of the words around __global__, bounds included, or the span's end if it has none.
func (f *File) specifiersIn(s Span, bounds []Span) int {
	code := []byte(f.statements[s.Start:s.End])
	for _, b := range bounds {
		if b.Start >= s.Start && b.End <= s.End {
			copy(code[b.Start-s.Start:], "@"+spaces(f.Code[b.Start+1:b.End]))
		}
	}
	if all := specifiers.FindAllIndex(code, -1); len(all) == 1 {
		return s.Start + all[0][0]
	}
	if at := bytes.IndexByte(code, '@'); at >= 0 {
		return s.Start + at
	}
	return s.End
}

// readBound reads the one attribute or macro of a head.
func (r headReader) readBound() error {
	h := r.h
	name := identifier.FindString(r.Code[h.Bound.Start:])
	if r.own.MatchString(name) && r.readDefinitions(h, name) {
		if regexp.MustCompile(`(?m)^[ \t]*#\s*undef\s+` + name + `\b.*\n\s*\z`).MatchString(r.Code[:h.Definitions.Start]) {
			return ErrFirstRelease
		}
		return nil
	}
	h.Bound = r.withConditionMacros(h.Bound)
	branch, ok := r.macros.branch(r.Text[h.Bound.Start:h.Bound.End], r.d.Bound)
	switch {
	case !ok && (r.own.MatchString(name) || r.macros.exported[name]):
		return ErrExported
	case r.d.BoundLine == 0:
		branch.Attribute, branch.Call, branch.Irreplaceable = "", nil, nil
	case !ok:
		return errMacro
	}
	h.Branches = []Branch{branch}
	return nil
}

// boundsIn gives each attribute, and each use of a macro that stands for one. A macro that stands for other words too
// counts only if it gives this build a bound.
func (r headReader) boundsIn(s Span) (found []Span) {
	for _, at := range identifier.FindAllStringIndex(r.statements[s.Start:s.End], -1) {
		word, b := r.Code[s.Start+at[0]:s.Start+at[1]], Span{s.Start + at[0], callEnd(r.statements[:s.End], s.Start+at[1])}
		if len(found) > 0 && b.Start < found[len(found)-1].End {
			continue
		}
		isBound := attribute.MatchString(word+"(") || r.own.MatchString(word)
		if !isBound && len(r.macros.files[word]) > 0 {
			m := r.macros.standsFor(r.statements[b.Start:b.End])
			isBound = len(m.bounds) > 0 && (!m.more || r.d.BoundLine > 0)
		}
		if isBound {
			found = append(found, b)
		}
	}
	return found
}

// withConditionMacros widens the span of an attribute over the names that a patch defined for it.
func (f *File) withConditionMacros(b Span) Span {
	for _, at := range slices.Backward(ConditionMacro.FindAllStringIndex(f.Code[:b.Start], -1)) {
		if strings.TrimSpace(f.Code[at[1]:b.Start]) == "" && strings.Contains(f.Code[at[0]:at[1]], "define") {
			b.Start = at[0]
		}
	}
	from := b.End
	for _, at := range ConditionMacro.FindAllStringIndex(f.Code[from:], -1) {
		if line := f.Code[from+at[0] : from+at[1]]; strings.TrimSpace(f.Code[b.End:from+at[0]]) == "" && strings.Contains(line, "undef") {
			b.End = from + at[0] + len(strings.TrimRight(line, "\r\n"))
		}
	}
	return b
}

// ladderIn gives the #if in a span that holds nothing but bounds, the compiler's among them, or nil.
func (r headReader) ladderIn(s Span) (found conditional) {
	bounds := r.boundsIn(s)
	for _, c := range r.conditionals {
		if !s.Holds(c.span().Start) || c.span().End >= s.End || r.d.BoundLine > 0 && !c.span().Holds(r.lineOffset(r.d.BoundLine)) {
			continue
		}
		if c = slices.Clone(c); r.readBranches(c, bounds) {
			found = c
		}
	}
	return found
}

// readBranches fills in the branches' bounds, and reports whether they have any and nothing else.
func (r headReader) readBranches(branches []Branch, bounds []Span) (bounded bool) {
	for i, b := range branches {
		code := strings.TrimSpace(ConditionMacro.ReplaceAllString(r.Code[b.Body.Start:b.Body.End], ""))
		isBound := func(s Span) bool { return b.Body.Holds(s.Start) && r.Code[s.Start:s.End] == code }
		if code != "" && !slices.ContainsFunc(bounds, isBound) {
			return false
		}
		read, ok := r.macros.branch(r.Text[b.Body.Start:b.Body.End], r.d.Bound)
		if !ok {
			return false
		}
		read.If, read.Directive, read.Body = b.If, b.Directive, b.Body
		branches[i], bounded = read, bounded || code != ""
	}
	return bounded
}

// Taken gives the index of the branch that the compiler took for d. isTarget tells whether a condition is the one that a
// patch writes for d's target.
func (f *File) Taken(h *Head, d compile.Declaration, isTarget func(condition string) bool) int {
	if at := f.lineOffset(d.BoundLine); h.Form == Conditional && d.BoundLine > 0 {
		return max(slices.IndexFunc(h.Branches, func(b Branch) bool { return at >= b.Body.Start && at < b.Body.End }), 0)
	}
	possible := func(b Branch) bool { return h.Form != Conditional || strings.TrimSpace(Blank(b.Attribute)) == "" }
	if i := slices.IndexFunc(h.Branches, func(b Branch) bool { return isTarget(b.If) && possible(b) }); i >= 0 {
		return i
	}
	for i, b := range slices.Backward(h.Branches) {
		if possible(b) {
			return i
		}
	}
	return len(h.Branches) - 1
}
