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
	// the likes of "static __global__ void" begin, after any template parameters and extern "C".
	Start, Specifiers, Name int
	// Bound is all the text that gives the bound. It is empty, at Specifiers, if there is none.
	Bound Span
	Form  Form
	// Branches are the alternatives that the preprocessor chooses from. The last has no condition.
	Branches []Branch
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

// Branch is a bound and the condition that it stands under.
type Branch struct {
	// If is a preprocessor expression, or empty for what holds otherwise.
	If string
	// Text is as written. Attribute is the same, but with a macro's definition in the place of the macro.
	Text, Attribute string
	// Varies is set for a macro that also has a definition which is no bound, so that Attribute is not every build's.
	Varies bool
	// Directive and Body are the whole lines of the #if, #elif or #else, and of what follows it. Where an #else is
	// left out, both are empty and stand before the #endif.
	Directive, Body Span
}

// The reasons that a head cannot be read. Each ends the sentence "It is not changed, since ...".
var (
	errGenerated    = errors.New("a macro generates its declaration")
	errPreprocessor = errors.New("the preprocessor chooses its bound together with other parts of its declaration")
	errMacro        = errors.New("its bound comes from a macro that stands for more than one __launch_bounds__, or has several definitions")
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
	first, last := f.lineOffset(d.FirstLine), f.lineOffset(d.LastLine+1)
	name, ok := f.declaratorIn(Span{first, max(first, last)}, kernel)
	if !ok {
		return nil, errGenerated
	}
	h := &Head{Name: name.Start}
	// The first and last lines may hold other code too, and a branch that this target skips may come before the first.
	whole := Span{strings.LastIndexAny(f.statements[:h.Name], ";{}") + 1, name.End}
	whole.Start = f.afterOtherKernels(Span{whole.Start, max(whole.Start, first)})
	if rest := strings.IndexAny(f.statements[whole.End:], ";{"); rest >= 0 {
		whole.End = max(whole.End, min(whole.End+rest, last)) // a macro may hold the body
	}
	h.Start = max(whole.Start, first)
	h.Start += len(f.statements[h.Start:h.Name]) - len(strings.TrimLeft(f.statements[h.Start:h.Name], " \t\r\n"))
	own := regexp.MustCompile(`^` + regexp.QuoteMeta(macro) + `(_\d+)?$`)
	bounds := f.boundsIn(whole, macros, own)
	h.Specifiers = f.specifiersIn(Span{h.Start, h.Name}, bounds)
	if ladder := f.ladderIn(Span{whole.Start, h.Name}, bounds, macros); ladder != nil {
		h.Form, h.Branches = Conditional, ladder
		h.Bound = Span{ladder[0].Directive.Start, f.LineEnd(ladder[len(ladder)-1].Body.End)}
		h.Start = min(h.Start, h.Bound.Start)
		if slices.ContainsFunc(bounds, func(b Span) bool { return b.Start < h.Bound.Start || b.End > h.Bound.End }) {
			return nil, errPreprocessor
		}
		return h, nil
	}
	switch {
	case len(bounds) == 0 && expandedBound.MatchString(f.statements[whole.Start:whole.End]) && d.BoundLine > 0:
		return nil, ErrAttribute
	case len(bounds) == 0 && d.BoundLine > 0:
		return nil, errMacro
	case len(bounds) == 0:
		h.Bound, h.Branches = Span{h.Specifiers, h.Specifiers}, []Branch{{}}
		return h, nil
	case len(bounds) > 1 || branching.MatchString(f.Code[bounds[0].Start:max(bounds[0].End, h.Name)]):
		return nil, errPreprocessor
	}
	h.Bound = bounds[0]
	return h, f.readBound(h, d, macros, own)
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

var branching = regexp.MustCompile(`(?m)^[ \t]*#[ \t]*(else|elif|endif)`)

// readBound reads the one attribute or macro of a head.
func (f *File) readBound(h *Head, d compile.Declaration, macros Macros, own *regexp.Regexp) error {
	name := identifier.FindString(f.Code[h.Bound.Start:])
	if own.MatchString(name) && f.readDefinitions(h, name) {
		if regexp.MustCompile(`(?m)^[ \t]*#\s*undef\s+` + name + `\b.*\n\s*\z`).MatchString(f.Code[:h.Definitions.Start]) {
			return ErrFirstRelease
		}
		return nil
	}
	h.Bound = f.withConditionMacros(h.Bound)
	h.Start = min(h.Start, h.Bound.Start)
	branch, ok := macros.Branch(f.Text[h.Bound.Start:h.Bound.End])
	switch {
	case own.MatchString(name) && (!ok || macros.exported[name]):
		return ErrExported
	case d.BoundLine == 0:
		branch.Attribute = ""
	case !ok:
		return errMacro
	}
	h.Branches = []Branch{branch}
	return nil
}

// boundsIn gives each attribute, and each use of a macro that stands for one.
func (f *File) boundsIn(s Span, macros Macros, own *regexp.Regexp) (found []Span) {
	for _, at := range identifier.FindAllStringIndex(f.statements[s.Start:s.End], -1) {
		b := Span{s.Start + at[0], s.Start + at[1]}
		word := f.Code[b.Start:b.End]
		if !attribute.MatchString(word+"(") && macros.definitions[word] == nil && !own.MatchString(word) {
			continue
		}
		if rest := strings.TrimLeft(f.statements[b.End:s.End], " \t\r\n"); strings.HasPrefix(rest, "(") {
			b.End = Closing(f.statements[:s.End], s.End-len(rest))
		}
		if len(found) == 0 || found[len(found)-1].End <= b.Start {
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

// ladderIn gives the branches of the last #if in a span that holds nothing but bounds, or nil.
func (f *File) ladderIn(s Span, bounds []Span, macros Macros) (found []Branch) {
	var open []Branch
	for _, at := range directive.FindAllStringSubmatchIndex(f.Code[s.Start:s.End], -1) {
		line := Span{s.Start + at[0], s.Start + at[1]}
		keyword, condition := f.Code[s.Start+at[2]:s.Start+at[3]], Squeeze(f.Code[s.Start+at[4]:s.Start+at[5]])
		branch := Branch{Directive: line, Body: Span{line.End, line.End}}
		if len(open) > 0 {
			open[len(open)-1].Body.End = line.Start
		}
		switch keyword {
		case "if", "ifdef", "ifndef":
			branch.If = map[string]string{"if": condition, "ifdef": "defined(" + condition + ")", "ifndef": "!defined(" + condition + ")"}[keyword]
			open = []Branch{branch}
		case "elif", "else":
			if branch.If = condition; len(open) > 0 {
				open = append(open, branch)
			}
		case "endif":
			if len(open) > 0 && open[len(open)-1].If != "" {
				open = append(open, Branch{Directive: Span{line.Start, line.Start}, Body: Span{line.Start, line.Start}})
			}
			if f.readBranches(open, bounds, macros) {
				found = open
			}
			open = nil
		}
	}
	return found
}

// readBranches fills in the branches' bounds, and reports whether they have any and nothing else.
func (f *File) readBranches(branches []Branch, bounds []Span, macros Macros) (bounded bool) {
	for i := range branches {
		b := &branches[i]
		code := strings.TrimSpace(ConditionMacro.ReplaceAllString(f.Code[b.Body.Start:b.Body.End], ""))
		isBound := func(s Span) bool {
			return s.Start >= b.Body.Start && s.End <= b.Body.End && f.Code[s.Start:s.End] == code
		}
		read, ok := macros.Branch(f.Text[b.Body.Start:b.Body.End])
		if !ok || code != "" && !slices.ContainsFunc(bounds, isBound) {
			return false
		}
		b.Text, b.Attribute, b.Varies, bounded = read.Text, read.Attribute, read.Varies, bounded || code != ""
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
