package check

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"lbtune/internal/order"
)

// scratchFile matches the copies that a compiler is given, whose names differ in each call.
var scratchFile = regexp.MustCompile(`lbtune-tmp-\S+`)

// failuresOf gives each failure once, with the sources that it stopped, and the architectures if it spared others.
// A missing compiler fails every unit with the same words, and a broken source fails every architecture.
func failuresOf(targets []*target) []error {
	reason := func(t *target) string {
		if t.err == nil {
			return ""
		}
		line, _, _ := strings.Cut(t.err.Error(), "\n")
		return scratchFile.ReplaceAllString(line, "")
	}
	var failures []error
	for _, stopped := range order.Groups(targets, reason) {
		why := reason(stopped[0])
		if why == "" {
			continue
		}
		var sources, archs []string
		for _, t := range stopped {
			sources, archs = appendNew(sources, t.spec.Source), appendNew(archs, t.spec.Arch.Name())
		}
		err := stopped[0].err
		if !strings.Contains(why, sources[0]) || len(sources) > 1 {
			err = fmt.Errorf("%s: %w", someOf(sources), err)
		}
		if slices.ContainsFunc(targets, func(t *target) bool {
			return slices.Contains(sources, t.spec.Source) && !slices.Contains(archs, t.spec.Arch.Name())
		}) {
			err = fmt.Errorf("for %s, %w", strings.Join(archs, ", "), err)
		}
		failures = append(failures, err)
	}
	return failures
}

func appendNew[T comparable](list []T, item T) []T {
	if slices.Contains(list, item) {
		return list
	}
	return append(list, item)
}

// someOf names the first few sources, and counts the rest.
func someOf(sources []string) string {
	const most = 3
	var names []string
	for _, source := range sources[:min(len(sources), most)] {
		names = append(names, display(source))
	}
	if len(sources) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(names, ", "), len(sources)-most)
	}
	return strings.Join(names, ", ")
}
