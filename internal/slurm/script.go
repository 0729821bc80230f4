package slurm

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
)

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
	fmt.Fprintf(&script, "#!/bin/sh\ncd %s || exit 2\ncase $SLURM_ARRAY_TASK_ID in\n", quote(dir))
	for i, task := range p.Tasks {
		fmt.Fprintf(&script, "%d) exec %s %s;;\n", i, quote(p.Program, "run", "--db", databases[i]), quote(task.Args...))
	}
	return script.String() + "esac\n", err
}

func (p Plan) mergeScript(databases []string) string {
	return fmt.Sprintf("#!/bin/sh\nexec %s %s\n", quote(p.Program, "merge", "--db", p.Database), quote(databases...))
}

// quote writes words so that a shell reads them back unchanged.
func quote(words ...string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		quoted[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
	}
	return strings.Join(quoted, " ")
}
