// Package benchmark times every command of tune that needs no GPU, beside the compiles that it cannot avoid.
// `make bench` runs it, and prints a table in Markdown.
package benchmark

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"lbtune/cmd/tune/internal/inject/injecttest"
	"lbtune/internal/cachedir"
	"lbtune/internal/testenv"
)

// command is a command line, and the work that it cannot avoid: with an empty cache, and when it is run again.
type command struct {
	name       string
	args       []string
	cold, warm work
	// status is the exit status to expect.
	status int
	// before, if set, is what must have been done. It is not timed.
	before func()
}

func BenchmarkCommands(b *testing.B) {
	tune := testenv.Program(b)
	gpu := injecttest.NewGPU(b, model)
	slurm := filepath.Dir(testenv.Script(b, b.TempDir(), "sbatch", "cat >/dev/null; echo 1"))
	testenv.Script(b, slurm, "squeue", "")
	b.Setenv("PATH", slurm+":"+os.Getenv("PATH"))

	rows := []string{"| command | input | cold: seconds | CPU | unavoidable | warm: seconds | CPU | unavoidable | peak MiB | within the limit |",
		"| --- | --- | --: | --: | --: | --: | --: | --: | --: | --- |"}
	timeAll := func(b *testing.B, input string, p *project, commands []command) {
		for _, c := range commands {
			b.Run(c.name, func(b *testing.B) { rows = append(rows, p.row(b, input, c)) })
		}
	}
	for _, size := range []struct{ units, kernels int }{{1, 3}, {1, 30}, {10, 3}} {
		b.Run(fmt.Sprintf("%dx%d", size.units, size.kernels), func(b *testing.B) {
			p := newProject(b, tune, gpu, size.units, size.kernels)
			timeAll(b, fmt.Sprintf("%d × %d kernels", size.units, size.kernels), p, p.compilingCommands())
		})
	}
	b.Run("CUB", func(b *testing.B) {
		p := &project{b: b, tune: tune, dir: filepath.Dir(testenv.Case(b, "scan16.cu")), sources: []string{"scan16.cu"}}
		p.costs = map[tool]usage{whole: p.forEachUnit("nvcc -arch=sm_90 -c # -o " + os.DevNull), preprocess: p.forEachUnit("nvcc -arch=sm_90 -E # -o " + os.DevNull)}
		timeAll(b, "1 unit with CUB", p, []command{{name: "check", args: []string{"check", "--db=", "--arch=sm_90", "scan16.cu"}, cold: work{whole: 1}, warm: work{preprocess: 2}}})
	})
	b.Run("studies", func(b *testing.B) {
		p := newProject(b, tune, gpu, 1, 3)
		for _, studies := range []int{30, 300} {
			timeAll(b, fmt.Sprint(studies, " studies"), p, databaseCommands(p.database(studies)))
		}
	})
	fmt.Printf("\n%s\n\n", strings.Join(rows, "\n"))
}

// compilingCommands counts one compile of a unit for all its kernels, and a whole one where launches must be found. Where all is
// in the cache, each text must still be preprocessed, for the device and for the host, to know that it has not changed.
func (p *project) compilingCommands() []command {
	tuned := func() { p.tuned() }
	build := []string{"--compile-commands=compile_commands.json"}
	const bounds = 3
	sweep := []string{"--block=128", "--max-threads=128", "--min-blocks=0,1,12", "--arch=sm_90", "--compile-only", "--fresh", "--db=run.db"}
	patch := work{whole: 2} // without the patch and with it
	commands := []command{
		{name: "app", args: p.appArgs(), cold: work{whole: 1, device: 3, library: 1}, warm: work{preprocess: 2}}, // a bound, no bounds, and the winners
		{name: "exec", args: []string{"exec", "--", "./main"}, cold: work{device: 2, library: 1}, before: tuned},
		{name: "run --compile-only", args: slices.Concat([]string{"run"}, p.sources, sweep), cold: work{whole: 1, device: bounds}, warm: work{preprocess: 2}},
		{name: "check", args: append([]string{"check", "--db="}, build...), status: 1, cold: work{whole: 1}, warm: work{preprocess: 2}},
		{name: "check --lock", args: []string{"check", "--db=", "--lock=tune.lock"}, cold: work{whole: 1}, warm: work{preprocess: 2},
			before: func() {
				p.must(append([]string{p.tune, "check", "--db=", "--lock=tune.lock", "--update"}, build...)...)
			}},
		{name: "apply", args: []string{"apply"}, cold: patch, warm: work{preprocess: 4}, before: tuned},
		{name: "apply --launches", args: []string{"apply", "--launches"}, cold: patch, warm: work{preprocess: 4}, before: tuned},
		{name: "export", args: []string{"export"}, cold: work{whole: 1, device: 1}, warm: work{preprocess: 3}, before: tuned},
		{name: "diff", args: []string{"diff", "main", "other"}, status: 1, cold: work{disassemble: 2}, warm: work{disassemble: 2}, before: p.buildOther},
		{name: "run --slurm", args: slices.Concat([]string{"run", "--slurm"}, p.sources, sweep, []string{"--db=slurm.db"})},
	}
	if len(p.sources) == 1 { // these take one source
		commands = append(commands,
			command{name: "explain", args: []string{"explain", p.sources[0], "--arch=sm_90", "--block=128"},
				cold: work{device: 2, disassemble: 2}, warm: work{preprocess: 1, disassemble: 2}},
			command{name: "init", args: []string{"init", p.sources[0], "--arch=sm_90", "--block=128", "--kernel=dot_0"}, cold: work{device: 1}, warm: work{preprocess: 1}})
	}
	if p.kernels == 3 { // it has no input
		commands = append(commands, command{name: "doctor", args: []string{"doctor"}, cold: work{device: 1, library: 1}, warm: work{device: 1}})
	}
	return commands
}

func databaseCommands(db string) (commands []command) {
	for _, format := range []string{"table", "markdown", "html", "json", "csv"} {
		commands = append(commands, command{name: "report --format " + format, args: []string{"report", "--db", db, "--format", format}})
	}
	return append(commands,
		command{name: "report --summary", args: []string{"report", "--db", db, "--summary"}},
		command{name: "status", args: []string{"status", "--db", db}},
		command{name: "merge", args: []string{"merge", db, "--db", "merged-" + db}})
}

// row runs a command with an empty cache, and then again. The limit is twice the unavoidable work and a second, both by
// the clock and in processor time.
func (p *project) row(b *testing.B, input string, c command) string {
	if c.before != nil {
		c.before()
	}
	b.Setenv(cachedir.Variable, b.TempDir())
	cells, peak := []string{"`" + c.name + "`", input}, 0
	var over []string
	for i, needed := range []work{c.cold, c.warm} {
		used, floor := run(b, p.dir, c.status, append([]string{p.tune}, c.args...)...), p.cost(needed)
		cells = append(cells, seconds(used.wall), seconds(used.cpu), fmt.Sprintf("%s (CPU %s)", seconds(floor.wall), seconds(floor.cpu)))
		if peak = max(peak, used.peakKiB); used.wall > 2*floor.wall+time.Second || used.cpu > 2*floor.cpu+time.Second {
			over = append(over, []string{"cold", "warm"}[i])
		}
	}
	verdict := "yes"
	if over != nil {
		verdict = "not " + strings.Join(over, " or ")
	}
	b.ReportMetric(0, "ns/op")
	return "| " + strings.Join(append(cells, fmt.Sprint(peak>>10), verdict), " | ") + " |"
}

func seconds(d time.Duration) string { return fmt.Sprintf("%.2f", d.Seconds()) }
