package lock

import (
	"cmp"
	"os"
	"regexp"
	"slices"
	"strings"

	"lbtune/compile"
	"lbtune/internal/proc"
)

// A lock is committed, so it names a variable of the environment in the place of its value.
var reference = regexp.MustCompile(`\$\{env:(\w+)\}`)

func referenceTo(name string) string { return "${env:" + name + "}" }

// unsetMark, with a variable's name, stands in for its value where it is not set.
const unsetMark = "lbtune_unset_"

// Shorter values turn up in flags by chance, as COLUMNS=128 would. That is less likely under a name that speaks of a secret.
const shortestValue, shortestSecret = 8, 4

var (
	unset      = regexp.MustCompile(unsetMark + `(\w+?)__`)
	secretName = regexp.MustCompile(`(?i)(key|token|secret|passw(or)?d|pass|credentials?)$`)
	// notInBuilds matches the variables that only say where the user is.
	notInBuilds = regexp.MustCompile(`^((OLD)?PWD|_|TMPDIR)$|\W`)
	// definition matches a macro's name, the quote around its value if there is one, and the value.
	definition = regexp.MustCompile(`(?:^|-D|--define-macro=)([A-Za-z_]\w*)=(\\?["']|)([^"'\\,]+)`)
	// password matches what a URL has between its scheme and its host.
	password = regexp.MustCompile(`://[^/@\s]+@`)
	// opaque matches a value that has a letter after a digit and is no type's name, as a key has.
	opaque = regexp.MustCompile(`^[\w+/=.-]*\d[A-Za-z][\w+/=.-]{4,}$|^(0x)?[[:xdigit:]]{16,}`)
)

// hide gives text with references in the place of the environment's values, but for those that keep accepts.
func hide(text string, keep func(value string) bool) string {
	text = unset.ReplaceAllString(text, "$${env:$1}")
	variables := os.Environ()
	value := func(variable string) string { return variable[strings.Index(variable, "=")+1:] }
	slices.SortFunc(variables, func(a, b string) int { return cmp.Or(len(value(b))-len(value(a)), cmp.Compare(a, b)) })
	for _, variable := range variables {
		name, value, _ := strings.Cut(variable, "=")
		secret := len(value) >= shortestSecret && secretName.MatchString(name)
		// An option that takes no value, as in NVCCFLAGS=-lineinfo, is no secret.
		plain := len(value) < shortestValue || value[0] == '-' && !strings.Contains(value, "=")
		if !strings.Contains(text, value) || !secret && plain || notInBuilds.MatchString(name) || keep(value) {
			continue
		}
		// The value is taken only as a whole word or as what follows an option's name, and never from an earlier reference.
		whole := regexp.MustCompile(`\$\{[^}]*\}|(^-[A-Za-z]|^|[^[:alnum:]])` + regexp.QuoteMeta(value) + `([^[:alnum:]]|$)`)
		if secret && len(value) >= shortestValue {
			whole = regexp.MustCompile(`\$\{[^}]*\}|` + regexp.QuoteMeta(value))
		}
		text = whole.ReplaceAllStringFunc(text, func(match string) string {
			if strings.HasPrefix(match, "${") {
				return match
			}
			return strings.Replace(match, value, referenceTo(name), 1)
		})
	}
	return text
}

// hideMacros is hide for the values that look like secrets wherever they came from, such as a file or the environment
// of the node that tuned. Each then comes from the variable that is named like its macro.
func hideMacros(flag string) string {
	return definition.ReplaceAllStringFunc(flag, func(match string) string {
		parts := definition.FindStringSubmatch(match)
		name, quoted, value := parts[1], parts[2] != "", parts[3]
		inVariable := len(value) >= shortestValue && slices.ContainsFunc(os.Environ(), func(variable string) bool { return strings.Contains(variable, match) })
		secret := secretName.MatchString(name) && (quoted || opaque.MatchString(value)) || quoted && (inVariable || password.MatchString(value))
		if !secret || reference.MatchString(value) {
			return match
		}
		return strings.TrimSuffix(match, value) + referenceTo(name)
	})
}

// expand undoes hide.
func expand(text string) string {
	return reference.ReplaceAllStringFunc(text, func(match string) string {
		name := reference.FindStringSubmatch(match)[1]
		return cmp.Or(os.Getenv(name), unsetMark+name+"__")
	})
}

// Unset lists the variables that a unit needs and the environment lacks. One inside a string is not needed, since any
// text compiles there.
func (u *Unit) Unset() (names []string) {
	texts := []string{u.CompileCommands, u.Watched}
	for _, in := range append([]Input{u.Input}, u.Link...) {
		texts = append(append(texts, in.Source, in.Dir), in.Flags...)
	}
	for _, text := range texts {
		before, _, _ := strings.Cut(text, `"`)
		for _, found := range reference.FindAllStringSubmatch(before, -1) {
			if os.Getenv(found[1]) == "" && !slices.Contains(names, found[1]) {
				names = append(names, found[1])
			}
		}
	}
	return names
}

// Quote writes a source's flags for a shell, with variables where the lock would have them.
func (l *Lock) Quote(in compile.Input) string {
	return reference.ReplaceAllString(proc.Quote(l.hideFlags(in)...), `'"$$$1"'`)
}
