// Package policy finds the user's call behind a library's kernel, and for Kokkos and RAJA the edit of its execution policy
// that sets a bound. The edit is always made in the call, so that others which share the policy keep theirs. It reads the
// source as it is written and compiles nothing, so it gives no edit where that leaves a doubt.
package policy

import (
	"context"
	"regexp"
	"slices"
	"strings"

	"lbtune/cmd/tune/internal/project"
	"lbtune/cmd/tune/internal/source"
	"lbtune/compile"
	"lbtune/internal/symbol"
	"lbtune/results"
)

// Describe records in the study of k, a library's kernel, where it is written, the likeliest calls that launch it, and the
// edit if there is one. A functor's kernel counts as defined at its call.
func Describe(ctx context.Context, s *results.Study, u *compile.Unit, k *compile.Kernel) {
	s.Defined, s.Lambda = project.Places(ctx, u, k)
	var own text
	for _, path := range u.Files() {
		if project.IsLibraryFile(path) || project.IsSystemHeader(path, u.Spec) {
			continue
		}
		if f, err := source.Read(path); err == nil {
			f.Path = path // as the compiler names it
			own = append(own, f.WithoutDirectives())
		}
	}
	var symbols []string
	for _, k := range u.Baseline.Kernels {
		symbols = append(symbols, k.Symbol)
	}
	own.describe(s, symbols, k.Enumerated)
}

// text is the user's files of one unit.
type text []*source.File

// describe is given the symbols of all the unit's kernels, and the kernel's name with its enumerators, if it has any.
func (t text) describe(s *results.Study, symbols []string, enumerated string) {
	s.Blocks.Sites, s.Blocks.Policy = nil, results.Policy{}
	loop, isLoop := symbol.LoopOf(s.Symbol)
	switch {
	case !isLoop && s.Lambda.File == "":
		s.Blocks.Sites = t.algorithmCalls(s.Symbol)
	case !isLoop || loop.Internal:
	default:
		if enumerated != "" {
			name, _, _ := strings.Cut(enumerated, " ("+loop.Call)
			loop.Body, loop.Tag, _ = strings.Cut(name, "/")
		}
		calls := search{text: t, Loop: loop, lambda: s.Lambda, symbols: symbols}.likeliest()
		for _, c := range calls {
			s.Blocks.Sites = append(s.Blocks.Sites, c.place())
		}
		if len(calls) == 1 && calls[0].score > 0 {
			s.Blocks.Policy = calls[0].edit()
		}
		if s.Lambda.File == "" && len(calls) > 0 {
			s.Defined = calls[0].place()
		} else if at := t.definition(loop.Class); at.File != nil {
			s.Defined = at.place()
		}
	}
}

// search looks for the call that launches a loop.
type search struct {
	text
	symbol.Loop
	lambda  results.Place
	symbols []string
}

// call is one that may launch the loop. Its score counts the parts that are known to agree with the kernel's symbol.
type call struct {
	piece
	score int
	edit  func() results.Policy
}

func (s search) likeliest() (calls []call) {
	pattern, read := regexp.MustCompile(`\b`+s.Call+`\s*\(`), s.readKokkos
	if s.Library == symbol.RAJA {
		pattern, read = regexp.MustCompile(`\b`+s.Call+`\w*\s*<`), s.readRAJA
	}
	for _, at := range s.find(pattern) {
		switch c, may := read(at); {
		case !may:
		case len(calls) == 0 || c.score > calls[0].score:
			calls = []call{c}
		case c.score == calls[0].score:
			calls = append(calls, c)
		}
	}
	return calls
}

var lambdaHead = regexp.MustCompile(`^(\[|\w*LAMBDA\w*\b)`)

// runs tells whether an argument of a call may be the loop's body, and whether it is known to be.
func (s search) runs(body piece) (may, known bool) {
	if body.code() == "*this" {
		known = s.Class != "" && body.isIn(s.Class)
		return known, known
	}
	for _, meant := range s.meanings(body) {
		if s.Class == "" {
			if lambdaHead.MatchString(meant.code()) {
				known = meant.Path == s.lambda.File && meant.place().Line == s.lambda.Line
				return known, known
			}
		} else if lambdaHead.MatchString(meant.code()) {
			return false, false
		} else if named := meant.mention(s.Class); named.File != nil {
			known = mayBe(named.code(), s.Body)
			return known, known
		}
	}
	return s.Class != "", false
}

var (
	concrete   = regexp.MustCompile(`^(?:(\d+)[ul]*|(true|false|(?:unsigned )?(?:char|short|int|long)|float|double))$`)
	enumerator = regexp.MustCompile(`(\w+)::(\w+)$`)
)

// mayBe reports whether a class as it is written can be the one in a symbol, by those template arguments that are
// numbers, built-in types or names in one scope.
func mayBe(written, actual string) bool {
	plain := func(arg string) string {
		if !concrete.MatchString(arg) {
			return ""
		}
		return strings.NewReplacer("true", "1", "false", "0").Replace(concrete.ReplaceAllString(arg, "$1$2"))
	}
	ours, theirs := templateArguments(written), templateArguments(actual)
	for i := range min(len(ours), len(theirs)) {
		if a, b := plain(ours[i]), plain(theirs[i]); a != "" && b != "" && a != b {
			return false
		}
		if a, b := enumerator.FindStringSubmatch(ours[i]), enumerator.FindStringSubmatch(theirs[i]); a != nil && b != nil && a[1] == b[1] && a[2] != b[2] && a[1] != symbol.Kokkos {
			return false
		}
	}
	return true
}

// definition gives the head of the class with that name, or the zero piece.
func (t text) definition(class string) piece {
	if found := t.find(regexp.MustCompile(`\b(?:struct|class)\s+` + regexp.QuoteMeta(class) + `\b[^;{(]*\{`)); class != "" && len(found) > 0 {
		return found[0]
	}
	return piece{}
}

var (
	algorithmCall = regexp.MustCompile(`\b(?:thrust::\w+|(?:hip)?cub::Device\w+::\w+)\s*\(`)
	// algorithms are the words that a kernel of Thrust or CUB shares with the calls that launch it.
	algorithms  = []string{"scan", "sort", "reduce", "select", "partition", "histogram", "merge", "unique", "transform", "for"}
	capitalised = regexp.MustCompile(`(?:^|[^\w:])([A-Z]\w+)`)
)

// algorithmCalls gives the calls of Thrust and CUB that have most in common with a kernel's name.
func (t text) algorithmCalls(kernel string) (places []results.Place) {
	name, best := symbol.Instance(kernel), 0
	if symbol.LibraryOf(kernel) != symbol.ThrustAndCUB {
		return nil
	}
	for _, at := range t.find(algorithmCall) {
		score, args := 1, at.arguments()
		for _, word := range algorithms {
			if strings.Contains(strings.ToLower(at.code()), word) && strings.Contains(strings.ToLower(name), word) {
				score++
			}
		}
		if slices.ContainsFunc(args, func(arg piece) bool { return lambdaHead.MatchString(arg.code()) }) { // the kernel would have it in its name
			continue
		}
		for _, arg := range args {
			if functor := capitalised.FindStringSubmatch(arg.code()); functor != nil && source.Word(functor[1]).MatchString(name) {
				score += 2
			}
		}
		if score > best {
			places, best = nil, score
		}
		if score == best {
			places = append(places, at.place())
		}
	}
	return places
}
