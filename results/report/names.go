package report

import (
	"cmp"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"

	"lbtune/internal/fit"
	"lbtune/internal/fspath"
	"lbtune/internal/order"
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
	files = fit.PreferDistinct(files, order.Map(files, filepath.Base), order.Map(files, withFolder))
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
	names := order.Map(fit.PreferDistinct(full, plain), func(s string) string { name, _, _ := strings.Cut(s, apart); return name })
	short := fit.Names(names, longestShortName)
	for i, name := range fit.Names(names, longestName) {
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
