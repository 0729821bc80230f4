package nvidia

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/google/shlex"

	"lbtune/compile/internal/draft"
	"lbtune/compile/internal/tool"
	"lbtune/internal/toolchain"
)

// plan is what nvcc says that it would run for a cubin. It shows the flags that a wrapper, an options file,
// nvcc.profile or the environment adds, which the command line does not.
type plan struct {
	// identity differs between any two plans that could give different code.
	identity string
	// ptxas is the assembler's path, and ptxasFlags its options less the files and the architecture.
	ptxas      string
	ptxasFlags []string
}

var planVariable = regexp.MustCompile(`^(\w+)=(.*)`)

func (n *NVCC) askForPlan(w *tool.Workspace) (plan, error) {
	log, err := n.toCubin(w, draft.NewText(nil).With(), "--dryrun")
	p := readPlan(strings.ReplaceAll(log, w.Dir+"/", ""), w.Dir)
	p.identity += tool.Stamp(n.path)
	return p, err
}

func readPlan(log, scratch string) plan {
	var p plan
	steps, _ := readSteps(strings.ReplaceAll(log, scratch, ""))
	for _, words := range steps {
		p.identity += fmt.Sprintf("%q\n%s", words[1:], tool.Stamp(words[0]))
		if filepath.Base(words[0]) == "ptxas" {
			p.ptxas, p.ptxasFlags = words[0], assemblerFlags(slices.DeleteFunc(words[1:], func(word string) bool { return word == "unit.ptx" || word == "-v" }))
		}
	}
	return p
}

// readSteps reads the lines of `nvcc --dryrun`, which set variables and then run commands. It gives the words of each
// command, with the program's path first, and the PATH that they run with.
func readSteps(log string) (steps [][]string, path string) {
	variables := map[string]string{}
	for line := range strings.Lines(log) {
		line, ok := strings.CutPrefix(strings.TrimSpace(line), "#$ ")
		if m := planVariable.FindStringSubmatch(line); m != nil {
			variables[m[1]] = m[2]
		} else if words, _ := shlex.Split(line); ok && len(words) > 0 {
			words[0] = findProgram(os.Expand(words[0], func(name string) string { return variables[name] }), variables["PATH"])
			steps = append(steps, words)
		}
	}
	return steps, variables["PATH"]
}

// findProgram searches the PATH that nvcc gives its commands.
func findProgram(name, path string) string {
	var places []string
	for _, dir := range filepath.SplitList(path) {
		places = append(places, filepath.Join(dir, name))
	}
	if found := toolchain.Programs(places); len(found) > 0 {
		return found[0]
	}
	return name
}
