// Package cflags reads a compiler's arguments as options. It has the one table of nvcc's options, with those of Clang,
// GCC and ld that turn up beside them in a build. An option that the table lacks is taken to stand alone.
package cflags

import (
	"slices"
	"strings"
)

// Option is one flag with its value, or a word that is no flag.
type Option struct {
	// Name is the short one, as -ccbin is for --compiler-bindir.
	Name, Value string
	// Words are the one or two that it was written as.
	Words []string
}

// Is reports whether the table gives the option one of the traits.
func (o Option) Is(t Trait) bool { return traits[o.Name]&t != 0 }

// With gives the option's words, as they were written, with another value.
func (o Option) With(value string) []string {
	words := slices.Clone(o.Words)
	words[len(words)-1] = strings.TrimSuffix(words[len(words)-1], o.Value) + value
	return words
}

// Options are in the order written.
type Options []Option

// Split reads the arguments of nvcc, or of a program that a build calls beside it.
func Split(words []string) Options {
	options := pair(words, func(word string) bool { return traits[word]&Valued != 0 })
	for i, o := range options {
		if short, known := shortNames[o.Name]; known {
			options[i].Name = short
		} else if at := slices.IndexFunc(prefixes, func(p string) bool { return strings.HasPrefix(o.Name, p) }); at >= 0 {
			options[i].Name, options[i].Value = prefixes[at], o.Words[0][len(prefixes[at]):]
		}
	}
	return options
}

// SplitOther reads the arguments of another program, given those of its options that take a value. Names stay as written.
func SplitOther(words, valued []string) Options {
	return pair(words, func(word string) bool { return slices.Contains(valued, word) })
}

// pair gives a valued option the word after it, unless "=" joins its value on.
func pair(words []string, valued func(string) bool) (options Options) {
	for i := 0; i < len(words); i++ {
		name, value, _ := strings.Cut(words[i], "=")
		o := Option{name, value, words[i : i+1]}
		if valued(words[i]) && i+1 < len(words) {
			o.Value, o.Words = words[i+1], words[i:i+2]
			i++
		}
		options = append(options, o)
	}
	return options
}

// Any reports whether an option has one of the traits.
func (all Options) Any(t Trait) bool {
	return slices.ContainsFunc(all, func(o Option) bool { return o.Is(t) })
}

// Has reports whether an option has one of the names.
func (all Options) Has(names ...string) bool {
	return slices.ContainsFunc(all, func(o Option) bool { return slices.Contains(names, o.Name) })
}

// Value gives that of the last option with one of the names, or nothing.
func (all Options) Value(names ...string) string {
	for _, o := range slices.Backward(all) {
		if slices.Contains(names, o.Name) {
			return o.Value
		}
	}
	return ""
}
