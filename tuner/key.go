package tuner

import (
	"crypto/sha256"
	"fmt"
	"strings"

	"lbtune/gpu"
	"lbtune/results"
)

// studyKey is a digest of all that a study's results depend on. Stored studies are found by it, so the text
// that is hashed must never change for an existing task: it is written out field by field, and a new field
// may only add to it where that field is set.
func studyKey(s *results.Study, task *Task) string {
	device := ""
	if s.Device != nil {
		device = s.Device.Name
	}
	var workloads, launches []string
	for _, w := range s.Workloads {
		workloads = append(workloads, fmt.Sprintf("{%s %g %s}", w.Name, w.Weight, launchText(w.Launch)))
	}
	for _, l := range task.Launches {
		launches = append(launches, launchText(l))
	}
	b := task.Bounds
	return fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "[%q %q %q %q %q %q] [%s] [%s] {%d %d %d %d %t}",
		s.Build.Source, s.Build.SourceHash, s.Kernel, s.Arch, device, task.Digest, strings.Join(workloads, " "), strings.Join(launches, " "),
		b.MaxThreads, b.MinBlocks, b.MinResident, b.MinThreads, b.Exhaustive)))
}

func launchText(l gpu.Launch) string {
	return fmt.Sprintf("{%s %s %d %t}", l.Block, l.Grid, l.SharedBytes, l.Cooperative)
}
