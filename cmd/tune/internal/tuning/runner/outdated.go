package runner

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"lbtune/configs"
	"lbtune/internal/fspath"
	"lbtune/results"
)

var (
	// programFile matches the names of sources, scripts, libraries and build files.
	programFile = regexp.MustCompile(`(?i)(\.(cuh?|hip|[ch](c|h|pp|xx)?|in[cl]|f\d*|py|jl|rs|sh|ll|ptx|mk|cmake|ninja|so|a)|makefile|CMakeLists\.txt)$`)
	// notInput matches what a command redirects its output to, and what stands between its words.
	notInput = regexp.MustCompile(`>+\s*\S+|[;&|<()='"]`)
)

// mayHaveChanged reports whether commands might now run another program than a stored study timed. What they run cannot be known,
// so only a study with work left is worth that risk, and only while no file that may be their program's is newer than it.
func (r *Runner) mayHaveChanged(workloads []configs.Workload, stored *results.Study) bool {
	if stored.Device == nil {
		return false
	}
	if v := stored.Verdict; v != nil && v.Kind != results.Open && (v.Kind == results.Failed || len(stored.Candidates) >= stored.Planned) {
		return true
	}
	isNewer := func(path string, evenData bool) bool {
		info, err := os.Stat(path)
		return err == nil && info.Mode().IsRegular() && info.ModTime().After(stored.Updated) &&
			(evenData || info.Mode()&0o100 != 0 || programFile.MatchString(path))
	}
	dir := workloads[0].Command.Dir
	for _, w := range workloads {
		words := strings.Fields(notInput.ReplaceAllString(w.Command.Build+"\n"+w.Command.Run+"\n"+w.Command.Check, " "))
		if slices.ContainsFunc(words, func(word string) bool { return isNewer(fspath.Resolve(dir, word), true) }) {
			return true
		}
	}
	changed := false
	_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, _ error) error { // what cannot be read is not the program's
		switch {
		case entry != nil && entry.IsDir() && path != dir && strings.HasPrefix(entry.Name(), "."):
			return fs.SkipDir
		case isNewer(path, false) && !strings.HasPrefix(filepath.Base(path), filepath.Base(r.DB)): // such as the run's own header
			changed = true
			return fs.SkipAll
		}
		return nil
	})
	return changed
}
