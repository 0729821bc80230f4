package runner

import (
	"fmt"
	"strings"

	"lbtune/tuner"
)

func (r *Runner) say(message string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.Progress != nil {
		fmt.Fprintln(r.Progress, message)
	}
}

func describe(at tuner.Progress) string {
	const widest = 40
	if family, _, isTemplate := strings.Cut(at.Kernel, "<"); isTemplate && len(at.Kernel) > widest {
		at.Kernel = family + "<…>"
	}
	line := fmt.Sprintf("%.*s on %s: %s", widest, at.Kernel, at.Arch, at.Stage)
	switch {
	case at.Total > 0:
		line += fmt.Sprintf(", %d of %d", at.Done, at.Total)
	case at.Done > 0:
		line += fmt.Sprintf(", round %d", at.Done)
	}
	return line
}
