package fit

import (
	"regexp"
	"slices"
	"strings"

	"lbtune/internal/order"
)

// PreferDistinct gives for each text the first of its forms that stands for no other text, or else the text itself.
func PreferDistinct(texts []string, forms ...[]string) []string {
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

// Names fits names into columns where it can. It drops what tells least first: namespaces and casts, then
// the template arguments that all instantiations share, then all of them, then the middle. A name that would
// become equal to another stays longer.
func Names(names []string, columns int) []string {
	take := func(shorter []string) {
		for i, name := range names {
			if Width(name) <= columns {
				shorter[i] = name
			}
		}
		names = PreferDistinct(names, shorter)
	}
	take(order.Map(names, withoutQualifiers))
	take(withoutSharedArguments(names, 0))
	take(order.Map(names, func(name string) string {
		if bare := WithoutArguments(name); Width(bare) <= columns || strings.Contains(bare, "/") {
			return Text(bare, columns)
		}
		return name
	}))
	take(order.Map(names, func(name string) string { return shortenBeforeArguments(name, columns) }))
	return names
}

// WithoutArguments leaves a name's template arguments out. A functor's tag tells more than those.
func WithoutArguments(name string) string {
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

func withoutQualifiers(name string) string { return qualifiers.ReplaceAllString(name, "$1$2") }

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
	return PreferDistinct(names, shorter)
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
	if head, rest, ok := strings.Cut(name, "<"); ok && columns-Width(rest)-1 >= readable {
		return Text(head, columns-Width(rest)-1) + "<" + rest
	}
	return Text(name, columns)
}

// Name is Names for a name that stands alone, and so can do without its template arguments.
func Name(name string, columns int) string {
	if Width(withoutQualifiers(name)) > columns {
		name = WithoutArguments(name)
	}
	return Names([]string{name}, columns)[0]
}
