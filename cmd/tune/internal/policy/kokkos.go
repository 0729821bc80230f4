package policy

import (
	"regexp"
	"slices"
	"strings"

	"lbtune/cmd/tune/internal/source"
	"lbtune/internal/symbol"
	"lbtune/results"
)

var (
	kokkosPolicies = []string{"RangePolicy", "MDRangePolicy", "TeamPolicy"}
	// nestedRange matches the policy of a loop inside a kernel.
	nestedRange = regexp.MustCompile(`\b(TeamThread|ThreadVector|TeamVector)(MD)?Range\b`)
	textual     = regexp.MustCompile(`\b(string|char)\b`)
	// integral matches an expression or a type that can only be a count.
	integral = regexp.MustCompile(`^\d|[-+*/] |\w[+*/]\w|\b(size|extent\w*)\(|(?i:\b\w*(int\d*|size|index|ordinal)(_t|_type)?$)|\b(long|unsigned)$`)
	// arithmetic matches the functions and casts that give a count if they are given one.
	arithmetic = regexp.MustCompile(`^(min|max|size|static_cast|int|long|unsigned|\w+_t)$`)
	aliasHead  = regexp.MustCompile(`\b(typedef|using)\b[^;{}]*$`)
	member     = regexp.MustCompile(`(?:\.|->)(\w+)$`)
	// plainRange matches the policy that Kokkos makes of a count.
	plainRange = regexp.MustCompile(`^Kokkos::RangePolicy<Kokkos::\w+>$`)
)

// readKokkos reads a call such as parallel_for("label", policy, body), and reports whether it may launch the loop.
func (s search) readKokkos(at piece) (c call, may bool) {
	args := at.arguments()
	if len(args) > 2 && (s.Call == "parallel_for" || s.isLabel(args[0]) || s.writtenPolicy(args[1]).File != nil) {
		args = args[1:]
	}
	if len(args) < 2 || args[0].Start == args[0].End || slices.ContainsFunc(s.meanings(args[0]), matching(nestedRange)) {
		return c, false
	}
	may, known := s.runs(args[1])
	if !may {
		return c, false
	}
	written := s.writtenPolicy(args[0])
	if c = (call{piece: at, edit: func() results.Policy { return s.kokkosEdit(args[0], written) }}); known {
		c.score++
	}
	if written.File == nil {
		return c, plainRange.MatchString(s.Policy) || !s.isCount(args[0])
	}
	for _, trait := range templateArguments(written.code()) {
		if name := bareName(trait); s.Tag != "" && name == bareName(s.Tag) {
			c.score, may = c.score+1, mayBe(trait, s.Tag)
		} else if s.isTag(name) {
			return c, false
		}
	}
	return c, may && bareName(written.code()) == bareName(s.Policy)
}

func matching(pattern *regexp.Regexp) func(piece) bool {
	return func(p piece) bool { return pattern.MatchString(p.code()) }
}

func (s search) isLabel(arg piece) bool {
	// A literal is blanked, so it lies before what is left of the argument, or in it.
	written := arg.Text[strings.LastIndexByte(arg.Code[:arg.Start], '(')+1 : arg.End]
	return strings.Contains(written, `"`) || slices.ContainsFunc(s.meanings(arg), matching(textual))
}

// isCount reports whether an argument is a number of iterations. A member is one if every declaration of its name says so.
func (s search) isCount(arg piece) bool {
	if strings.Contains(strings.ToLower(arg.code()), "policy") {
		return false
	}
	m := member.FindStringSubmatch(arg.code())
	if m == nil || integral.MatchString(arg.code()) {
		return s.isIntegral(arg)
	}
	declared := false
	for _, use := range s.uses(m[1]) {
		if meant := use.declares(); meant.File != nil && !use.isParameter() {
			if declared = s.isIntegral(meant); !declared {
				break
			}
		}
	}
	return declared
}

// isIntegral reports whether an expression or a type is known to be a number. A function may make a policy of numbers, so a
// call goes by the type that it returns.
func (s search) isIntegral(p piece) bool {
	for _, meant := range s.meanings(p) {
		name := meant.head()
		rest := meant.part(name.End, meant.End)
		if name.Start < name.End && strings.HasPrefix(rest.code(), "(") && source.Closing(rest.Code, rest.Start) == rest.End && !arithmetic.MatchString(bareName(name.code())) {
			returned := s.declared(name)
			return returned.File != nil && !strings.Contains(returned.code(), ")") && integral.MatchString(returned.code())
		}
		if integral.MatchString(meant.code()) {
			return true
		}
	}
	return false
}

// isTag reports whether any of the unit's kernels has a work tag of that name.
func (s search) isTag(name string) bool {
	return slices.ContainsFunc(s.symbols, func(other string) bool {
		if !strings.Contains(other, name) {
			return false
		}
		l, _ := symbol.LoopOf(other)
		return l.Tag != "" && bareName(l.Tag) == name
	})
}

// writtenPolicy gives the policy's type that an argument leads to, or the zero piece.
func (s search) writtenPolicy(arg piece) piece {
	for _, meant := range s.meanings(arg) {
		if slices.Contains(kokkosPolicies, bareName(meant.head().code())) {
			return meant.head()
		}
	}
	return piece{}
}

// kokkosEdit spells the policy's type in the call, with the bound among its traits. A variable, or what a function returns, is
// converted to that type.
func (s search) kokkosEdit(arg, written piece) results.Policy {
	const bounds = "Kokkos::LaunchBounds<"
	if arg.hasDirective() {
		return results.Policy{}
	}
	if written.File == nil {
		if !s.isCount(arg) {
			return results.Policy{}
		}
		return arg.replacedBy([3]string{"Kokkos::RangePolicy<" + bounds, ", ", ">>(0, " + arg.Text[arg.Start:arg.End] + ")"})
	}
	own := templateArguments(written.code())
	traits := slices.DeleteFunc(slices.Clone(own), func(trait string) bool { return bareName(trait) == "LaunchBounds" })
	if strings.Contains(s.Policy, bounds) && len(traits) == len(own) || len(own) == 0 && bareName(s.Policy) == "MDRangePolicy" {
		return results.Policy{} // an alias hides the bound, or the rank is deduced
	}
	template, _, _ := strings.Cut(written.code(), "<")
	parts := [3]string{strings.TrimSpace(template) + "<" + strings.Join(append(traits, bounds), ", "), ", ", ">>"}
	name := arg.head()
	rest := arg.part(name.End, arg.End).code()
	isCalled := strings.HasPrefix(rest, "(") || strings.HasPrefix(rest, "{")
	if isCalled && (name == written || s.isAlias(name)) {
		return name.replacedBy(parts)
	}
	if isCalled || name != arg && s.isUsedAgain(name, arg.End) { // a later call may rely on what this one sets
		name = arg
	}
	parts[2] += "(" + name.Text[name.Start:name.End] + ")"
	return name.replacedBy(parts)
}

func (s search) isAlias(name piece) bool {
	meant := s.declared(name)
	return meant.File != nil && aliasHead.MatchString(meant.Code[:meant.Start])
}

// isUsedAgain reports whether a variable may be read after an offset of its file.
func (s search) isUsedAgain(name piece, after int) bool {
	declared, later := s.declared(name), source.Word(name.code()).FindStringIndex(name.Code[after:])
	isLocal := declared.File == name.File && declared.Start < after && declared.reaches(after)
	return !isLocal || later != nil && declared.reaches(after+later[0])
}
