package report

import (
	"cmp"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"lbtune/internal/fspath"
	"lbtune/results"
)

// These are the room for a kernel's name in a heading, and in a row or a sentence. JSON and CSV have all of it.
const longestName, longestShortName = 240, 40

// nameViews gives each view a name and a place, so that different kernels never share both.
func nameViews(views []*view) {
	var files, full, plain []string
	for _, v := range views {
		files = append(files, clean(writtenAt(v.Study).File))
		full = append(full, clean(cmp.Or(v.Kernel, v.Symbol, v.Job, "unnamed kernel")))
	}
	files = preferDistinct(files, mapped(files, filepath.Base), mapped(files, withFolder))
	for i, v := range views {
		if at := writtenAt(v.Study); at.File != "" {
			v.place = withLine(files[i], at.Line)
		}
		if plain = append(plain, full[i]); v.Lambda.File != "" {
			plain[i] = join(" in ", "lambda", enclosingFunction(full[i]))
		}
	}
	const apart = "\n" // no clean text holds it
	for i, v := range views {
		full[i], plain[i] = full[i]+apart+v.place, plain[i]+apart+v.place
	}
	names := mapped(preferDistinct(full, plain), func(s string) string { name, _, _ := strings.Cut(s, apart); return name })
	short := abbreviate(names, longestShortName)
	for i, name := range abbreviate(names, longestName) {
		views[i].name, views[i].short = name, short[i]
	}
}

// writtenAt is the line that a reader would look for: the lambda's if the kernel runs one.
func writtenAt(s *results.Study) results.Place {
	return cmp.Or(s.Lambda, s.Defined, results.Place{File: s.Build.Source})
}

func withFolder(path string) string {
	return filepath.Join(filepath.Base(filepath.Dir(path)), filepath.Base(path))
}

// preferDistinct gives for each text the first of its forms that stands for no other text, or else the text itself.
func preferDistinct(texts []string, forms ...[]string) []string {
	owner, shared := map[string]string{}, map[string]bool{}
	for _, list := range append(forms, texts) {
		for i, form := range list {
			if first, seen := owner[form]; seen && first != texts[i] {
				shared[form] = true
			}
			owner[form] = texts[i]
		}
	}
	chosen := slices.Clone(texts)
	for i := range chosen {
		if at := slices.IndexFunc(forms, func(list []string) bool { return !shared[list[i]] }); at >= 0 {
			chosen[i] = forms[at][i]
		}
	}
	return chosen
}

// abbreviate fits names into columns where it can. It drops what tells least first: namespaces and casts, then
// the template arguments that all instantiations share, then all of them, then the middle. A name that would
// become equal to another stays longer.
func abbreviate(names []string, columns int) []string {
	fit := func(shorter []string) {
		for i, name := range names {
			if width(name) <= columns {
				shorter[i] = name
			}
		}
		names = preferDistinct(names, shorter)
	}
	fit(mapped(names, func(name string) string { return qualifiers.ReplaceAllString(name, "$1$2") }))
	fit(withoutSharedArguments(names, 0))
	fit(mapped(names, func(name string) string {
		if bare := withoutArguments(name); width(bare) <= columns || strings.Contains(bare, "/") {
			return shorten(bare, columns)
		}
		return name
	}))
	fit(mapped(names, func(name string) string { return shortenBeforeArguments(name, columns) }))
	return names
}

// withoutArguments leaves a name's template arguments out. A functor's tag tells more than those.
func withoutArguments(name string) string {
	switch head, arguments, tail := templateArguments(name); {
	case len(arguments) == 0:
		return name
	case strings.HasPrefix(tail, "/"):
		return head + tail
	default:
		return head + "<" + ellipsis + ">" + tail
	}
}

// qualifiers are namespaces, the cast of an enumerator, and the parameters of a function that holds a lambda.
var qualifiers = regexp.MustCompile(`(?:\w+|\(anonymous namespace\))::|\([\w: ]+\)(-?\d)|\([^()]*\)(?: const)?(::)`)

const ellipsis = "…"

// withoutSharedArguments leaves, of each name's template arguments, those in which it differs from another instantiation.
func withoutSharedArguments(names []string, depth int) []string {
	const deepest = 16
	type family struct {
		head, tail string
		arguments  int
	}
	members, arguments := map[family][]int{}, make([][]string, len(names))
	for i, name := range names {
		head, list, tail := templateArguments(name)
		if arguments[i] = list; len(list) > 0 && depth < deepest {
			f := family{head, tail, len(list)}
			members[f] = append(members[f], i)
		}
	}
	shorter := slices.Clone(names)
	for f, indices := range members {
		kept := make([][]string, len(indices))
		for position := range f.arguments {
			var values []string
			for _, i := range indices {
				values = append(values, arguments[i][position])
			}
			// A kernel that runs a functor is known by it, even if no other runs beside it.
			tells := slices.Min(values) != slices.Max(values) || position == 0 && len(indices) == 1 && depth < 2
			for j, value := range withoutSharedArguments(values, depth+1) {
				if tells {
					kept[j] = append(kept[j], value)
				} else if len(kept[j]) == 0 || kept[j][len(kept[j])-1] != ellipsis {
					kept[j] = append(kept[j], ellipsis)
				}
			}
		}
		for j, i := range indices {
			shorter[i] = f.head + "<" + strings.Join(kept[j], ",") + ">" + f.tail
		}
	}
	return preferDistinct(names, shorter)
}

// templateArguments splits a name at its first list of template arguments, which is empty if there is none.
func templateArguments(name string) (head string, arguments []string, tail string) {
	head, rest, _ := strings.Cut(name, "<")
	depth, start := 0, 0
	for i, r := range rest {
		switch {
		case depth == 0 && (r == ',' || r == '>'):
			if arguments, start = append(arguments, strings.TrimSpace(rest[start:i])), i+1; r == '>' {
				return head, arguments, rest[start:]
			}
		case strings.ContainsRune("<({[", r):
			depth++
		case strings.ContainsRune(">)}]", r):
			depth--
		}
	}
	return name, nil, ""
}

// shortenBeforeArguments cuts into the function's name rather than its arguments, while enough of it is left to read.
func shortenBeforeArguments(name string, columns int) string {
	const readable = 14
	if head, rest, ok := strings.Cut(name, "<"); ok && columns-width(rest)-1 >= readable {
		return shorten(head, columns-width(rest)-1) + "<" + rest
	}
	return shorten(name, columns)
}

// loopsLambda matches the name of a lambda that Kokkos or RAJA runs.
var loopsLambda = regexp.MustCompile(`^lambda #\d+ in (.*?)(?: \((?:parallel_|forall|kernel|launch).*\))?$`)

// enclosingFunction finds "Solver::step<2>" in "each<Solver::step<2>(int) const::{lambda(int)#1}>", or gives nothing.
func enclosingFunction(kernel string) string {
	if m := loopsLambda.FindStringSubmatch(kernel); m != nil {
		return m[1]
	}
	before, _, ok := strings.Cut(kernel, "::{lambda")
	if !ok {
		return ""
	}
	before = strings.TrimRight(strings.TrimSuffix(strings.TrimRight(before, " &"), "const"), " ")
	depth, end := 0, len(before)
	for i := len(before) - 1; i >= 0; i-- {
		switch c := before[i]; {
		case c == ')' || c == '>':
			depth++
		case depth == 0 && strings.ContainsRune("<(, ", rune(c)):
			return before[i+1 : end]
		case c == '(' || c == '<':
			if depth--; depth == 0 && c == '(' && end == len(before) {
				end = i // the function's parameters
			}
		}
	}
	return ""
}

// site names a place by its path in the project, or else by its file's name.
func site(s *results.Study, at results.Place) string {
	file, ok := fspath.Within(s.Build.Root, at.File)
	if !ok {
		file = filepath.Base(at.File)
	}
	return withLine(file, at.Line)
}

func withLine(file string, line int) string {
	if file == "" || line == 0 {
		return file
	}
	return file + ":" + strconv.Itoa(line)
}
