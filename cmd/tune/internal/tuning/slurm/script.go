package slurm

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"lbtune/gpu"
	"lbtune/internal/proc"
)

// Task is one element of the array.
type Task struct {
	// Name picks the task's database, so a task of the same name goes on where the last one stopped.
	Name string
	// Args are those of `tune run`, without --db.
	Args []string
}

// Split makes a task for each input on each architecture, if any are named. Each also gets args.
func Split(inputs []string, archs []gpu.Arch, args []string) []Task {
	var tasks []Task
	add := func(t Task) {
		if !slices.ContainsFunc(tasks, func(other Task) bool { return other.Name == t.Name }) {
			tasks = append(tasks, t)
		}
	}
	isAMD := func(a gpu.Arch) bool { return a.Vendor() == gpu.AMD }
	for _, input := range inputs {
		name, _ := filepath.Abs(input) // without a working directory, Submit fails
		if len(archs) == 0 {
			add(Task{name, slices.Concat([]string{input}, args)})
		}
		for _, arch := range archs {
			own := slices.Concat([]string{input, "--arch=" + arch.Name()}, args)
			if !isAMD(arch) && slices.ContainsFunc(archs, isAMD) { // on its own, it would refuse the flag
				own = slices.DeleteFunc(own, func(arg string) bool { return strings.HasPrefix(arg, "--min-waves=") })
			}
			add(Task{name + "-" + arch.Name(), own})
		}
	}
	return tasks
}

var unsafeInFileName = regexp.MustCompile(`[^\w.-]+`)

// file names the task's database: a readable part, and a digest that keeps tasks apart.
func (t Task) file() string {
	digest := sha256.Sum256([]byte(t.Name))
	return fmt.Sprintf("%.60s-%x.db", unsafeInFileName.ReplaceAllString(filepath.Base(t.Name), "_"), digest[:4])
}

// arrayScript replaces the shell by tune, which then gets Slurm's SIGTERM and stops cleanly.
func (p Plan) arrayScript(databases []string) (string, error) {
	dir, err := os.Getwd()
	var script strings.Builder
	fmt.Fprintf(&script, "#!/bin/sh\ncd %s || exit 2\n", proc.Quote(dir))
	if p.Fresh {
		script.WriteString(`[ "${SLURM_RESTART_COUNT:-0}" = 0 ] && set -- --fresh` + "\n")
	}
	script.WriteString("case $SLURM_ARRAY_TASK_ID in\n")
	for i, task := range p.Tasks {
		fmt.Fprintf(&script, "%d) exec %s \"$@\" %s;;\n", i, proc.Quote(p.Program, "run", "--db", databases[i]), proc.Quote(task.Args...))
	}
	return script.String() + "esac\n", err
}

func (p Plan) mergeScript(databases []string) string {
	merge := proc.Quote(slices.Concat([]string{p.Program, "merge", "--db", p.Database}, databases)...)
	if p.Header == "" {
		return fmt.Sprintf("#!/bin/sh\nexec %s\n", merge)
	}
	// What did merge is worth a header, even if a task left no database.
	return fmt.Sprintf("#!/bin/sh\n%s\nmerged=$?\n%s && exit $merged\n", merge, proc.Quote(p.Program, "export", "--db", p.Database, "--output", p.Header))
}
