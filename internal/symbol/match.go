package symbol

import (
	"regexp"
	"slices"
	"strings"
)

// Pick gives the kernels that a user's name for one stands for: those that it names in full, or else with something left
// out, or else with the last template arguments or the middle left out. Names gives a kernel's symbol and what else it is called.
func Pick[K any](kernels []K, name string, names func(K) (symbol string, others []string)) []K {
	name, _ = CutPlace(name)
	want, signature := canonical(name), Signature(name)
	fits := func(shortened bool, spellings ...string) bool {
		return slices.ContainsFunc(spellings, func(have string) bool { return have != "" && abbreviates(want, canonical(have), shortened) })
	}
	for _, matches := range []func(symbol string, own []string) bool{
		func(s string, own []string) bool { return slices.Contains(own, name) || Signature(s) == signature },
		func(s string, own []string) bool { return fits(false, slices.Concat(own, namesOf(s))...) },
		func(s string, _ []string) bool { return fits(false, partsOf(s)...) },
		func(s string, own []string) bool { return fits(true, slices.Concat(own, namesOf(s), partsOf(s))...) },
	} {
		if found := slices.DeleteFunc(slices.Clone(kernels), func(k K) bool { return !matches(names(k)) }); len(found) > 0 {
			return found
		}
	}
	return nil
}

func namesOf(symbol string) []string {
	return []string{LongName(symbol), Instance(symbol), Signature(symbol)}
}

var placeSuffix = regexp.MustCompile(`^(.*) \(([^()]+:\d+)\)$`)

// CutPlace splits a report's "lambda in step (solver.cu:12)" into the name and the place, which is empty if there is none.
func CutPlace(text string) (name, place string) {
	if m := placeSuffix.FindStringSubmatch(text); m != nil {
		return m[1], m[2]
	}
	return text, ""
}

// partsOf gives the names that a kernel has from what it runs: its functor, its tag, and the function around its lambda.
func partsOf(symbol string) (parts []string) {
	if l, ok := LoopOf(symbol); ok {
		parts = append(parts, l.Body, l.Tag)
	}
	for _, l := range Lambdas(symbol) {
		parts = append(parts, l.Instance, "lambda in "+l.Instance)
	}
	return parts
}

// People and the demangler differ in spacing, in where const goes, in suffixes of numbers and in the names of integer types.
var (
	spellingNoise = regexp.MustCompile(`^(void\s|::)|\b(const|__restrict__|struct|typename)\b|\[abi:\w+\]`)
	numberSuffix  = regexp.MustCompile(`(?i)\b(\d+)[ul]+\b`)
	typeWord      = regexp.MustCompile(`\b(?:(?:unsigned|long|short) int|(?:std::)?(?:u?int\d+|size|ptrdiff)_t|uint|true|false|(?:__nv_|__)(?:half|bfloat16)2?)\b`)
	synonyms      = map[string]string{
		"unsigned int": "unsigned", "long int": "long", "short int": "short", "uint": "unsigned", "true": "1", "false": "0",
		"int8_t": "signed char", "int16_t": "short", "int32_t": "int", "int64_t": "long", "ptrdiff_t": "long",
		"uint8_t": "unsigned char", "uint16_t": "unsigned short", "uint32_t": "unsigned", "uint64_t": "unsigned long", "size_t": "unsigned long",
		"__half": "half", "__half2": "half2", "__nv_bfloat16": "nv_bfloat16", "__nv_bfloat162": "nv_bfloat162",
	}
	spacing   = regexp.MustCompile(` ?([^\w ]) ?`)
	qualifier = regexp.MustCompile(`^(\w+|\(anonymous namespace\))`)
)

const ellipsis = "…"

func canonical(name string) string {
	name = strings.Join(strings.Fields(spellingNoise.ReplaceAllString(numberSuffix.ReplaceAllString(name, "$1"), "")), " ")
	name = typeWord.ReplaceAllStringFunc(name, func(word string) string {
		if other, ok := synonyms[strings.TrimPrefix(word, "std::")]; ok {
			return other
		}
		return word
	})
	return strings.ReplaceAll(spacing.ReplaceAllString(name, "$1"), "...", ellipsis)
}

// abbreviates reports whether want is have less some scopes, casts, parameters and lists of template arguments. If shortened
// is set, a list may also end early, as it does with default arguments, and an ellipsis stands for any text.
func abbreviates(want, have string, shortened bool) bool {
	failed := map[[2]int]bool{}
	var from func(w, h int) bool
	from = func(w, h int) bool {
		if w == len(want) && h == len(have) || failed[[2]int{w, h}] {
			return !failed[[2]int{w, h}]
		}
		failed[[2]int{w, h}] = true
		if shortened && strings.HasPrefix(want[w:], ellipsis) {
			return from(w+len(ellipsis), h) || h < len(have) && from(w, h+1)
		}
		if h == len(have) {
			return false
		}
		if w < len(want) && want[w] == have[h] && from(w+1, h+1) {
			return true
		}
		if end := scopeEnd(have, h); end > h && from(w, end) {
			return true
		}
		if have[h] == '<' || have[h] == '(' {
			return from(w, min(listEnd(have, h+1)+1, len(have)))
		}
		return shortened && w > 0 && strings.HasPrefix(want[w:], ">") && (have[h] == ',' || want[w-1] == '<') && from(w, listEnd(have, h))
	}
	return from(0, 0)
}

// scopeEnd gives the offset after a scope such as "ns::" or "Tile<4>::" that begins at an offset, or else that offset.
func scopeEnd(name string, at int) int {
	if at > 0 && qualifier.MatchString(name[at-1:at]) {
		return at
	}
	end := at + len(qualifier.FindString(name[at:]))
	if end > at && strings.HasPrefix(name[end:], "<") {
		end = min(listEnd(name, end+1)+1, len(name))
	}
	if end > at && strings.HasPrefix(name[end:], "::") {
		return end + len("::")
	}
	return at
}

// listEnd gives the offset of the bracket that closes the list which an offset is in, or else the name's length.
func listEnd(name string, at int) int {
	for depth := 0; at < len(name); at++ {
		switch name[at] {
		case '<', '(':
			depth++
		case '>', ')':
			if depth--; depth < 0 {
				return at
			}
		}
	}
	return at
}
