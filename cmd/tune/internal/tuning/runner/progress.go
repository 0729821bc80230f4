package runner

import (
	"fmt"
	"strings"

	"lbtune/tuner"
)

func (r *Runner) showProgress(at tuner.Progress) {
	const widest = 40
	if family, _, isTemplate := strings.Cut(at.Kernel, "<"); isTemplate && len(at.Kernel) > widest {
		at.Kernel = family + "<…>"
	}
	line := fmt.Sprintf("%.*s on %s: %s", widest, at.Kernel, at.Arch, at.Stage)
	switch {
	case at.Total > 0:
		line += fmt.Sprintf(", %d of %d", at.Done, at.Total)
	case at.Done > 0 && at.Arch == "": // a whole program
		line = fmt.Sprintf("%s: %s %d", at.Kernel, at.Stage, at.Done)
	case at.Done > 0:
		line += fmt.Sprintf(", round %d", at.Done)
	}
	r.progress.Show("%s", line)
}
