package runner

import (
	"fmt"

	"lbtune/internal/fit"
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
	const widest = 30 // which leaves a terminal of 100 columns room for the counts
	line := fmt.Sprintf("%s on %s: %s", fit.Name(at.Kernel, widest), at.Arch, at.Stage)
	switch {
	case at.Total > 0:
		line += fmt.Sprintf(", %d of %d", at.Done, at.Total)
	case at.Done > 0:
		line += fmt.Sprintf(", round %d", at.Done)
	}
	return line
}
