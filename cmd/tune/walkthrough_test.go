package main

import (
	"database/sql"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"lbtune/internal/testenv"
	"lbtune/results/store"
)

// step is a command of a page's console blocks, and the output that the page shows for it.
type step struct{ command, shown string }

var consoleBlock = regexp.MustCompile("(?ms)^```console(\n.*?)^```$")

func stepsOf(t *testing.T, page string) (steps []step) {
	for _, block := range consoleBlock.FindAllStringSubmatch(testenv.Read(t, filepath.Join(testenv.Root(t), page)), -1) {
		for _, text := range strings.Split(block[1], "\n$ ")[1:] {
			command, shown, _ := strings.Cut(text, "\n")
			steps = append(steps, step{command, strings.TrimSuffix(shown, "\n") + "\n"})
		}
	}
	return steps
}

// shows reports whether a page's text is the output, where a line of dots stands for any lines.
func shows(shown, output string) bool {
	return regexp.MustCompile(`\A` + strings.ReplaceAll(regexp.QuoteMeta(shown), `\.\.\.`+"\n", `(?:.*\n)*`) + `\z`).MatchString(output)
}

func inReactor(t *testing.T) workbench {
	w := newWorkbench(t, "nvcc", "cmake")
	for _, name := range []string{"CMakeLists.txt", "forall.cuh", "reactor.cu"} {
		testenv.Write(t, w.dir, name, testenv.Read(t, filepath.Join(testenv.Root(t), "examples", "reactor", name)))
	}
	t.Chdir(w.dir)
	return w
}

// runCommand runs a page's command, and gives what it printed.
func (w workbench) runCommand(command string) string {
	w.t.Helper()
	args := strings.Fields(command)
	if args[0] == "tune" {
		return w.withoutDB(0, args[1:]...)
	}
	out, err := exec.Command(args[0], args[1:]...).CombinedOutput()
	if err != nil {
		w.t.Fatalf("%s: %v\n%s", command, err, out)
	}
	return string(out)
}

// storeWalkthrough puts the studies of the page's run in the database, as if this folder had been tuned.
func (w workbench) storeWalkthrough() {
	created, err := store.Open(w.t.Context(), w.db)
	w.must(err)
	w.must(created.Close())
	db, err := sql.Open("sqlite3", w.db)
	w.must(err)
	defer db.Close()
	_, err = db.Exec(testenv.Read(w.t, filepath.Join(testenv.Root(w.t), "cmd", "tune", "testdata", "walkthrough.sql")))
	w.must(err)
	_, err = db.Exec("UPDATE studies SET root = ?", w.dir)
	w.must(err)
}

func TestTheWalkThroughGivesWhatItsPageShows(t *testing.T) {
	w, steps := inReactor(t), stepsOf(t, "docs/quickstart.md")
	if !strings.Contains(w.runCommand("nvcc --version"), "V13.0.88") {
		testenv.Missing(t, "nvcc 13.0.88, whose code the walk-through's studies hold,")
	}
	for _, s := range steps {
		switch {
		case s.command == "build/reactor":
			continue
		case strings.HasPrefix(s.command, "tune app "):
			w.storeWalkthrough()
			s.command = "tune report --summary"
		case strings.HasPrefix(s.command, "tune check"): // as in a fresh clone
			w.must(os.RemoveAll("build"))
			w.must(os.Remove(w.db))
		}
		if out := w.runCommand(s.command); !shows(s.shown, out) {
			t.Errorf("%s printed:\n%s\nand the page shows:\n%s", s.command, out, s.shown)
		}
	}
	testenv.Write(t, w.dir, "reactor.cu", strings.Replace(testenv.Read(t, "reactor.cu"), "species = 40", "species = 64", 1))
	wantAll(t, w.withoutDB(1, "check", "--lock=tune.lock"), "retune     sm_90  reactor.cu  forall_kernel<react(")
}

func TestTheREADMEOpensWithTheWalkThroughsOutput(t *testing.T) {
	page, steps := testenv.Read(t, filepath.Join(testenv.Root(t), "docs", "quickstart.md")), stepsOf(t, "README.md")
	if len(steps) < 3 {
		t.Fatalf("the README shows only %v", steps)
	}
	for _, s := range steps {
		for line := range strings.Lines("$ " + s.command + "\n" + s.shown) {
			wantAll(t, page, "\n"+line)
		}
	}
}

var (
	figures     = regexp.MustCompile(`\d[\d.,]*| +|\bNVIDIA [^(,]*`)
	reactorSays = regexp.MustCompile(`in (\S+) ms, (checksum \S+)`)
)

func TestGPUTheWalkThroughGivesWhatItsPageShowsButForItsFigures(t *testing.T) {
	testenv.CUDA(t)
	w, runs := inReactor(t), [][]string{}
	for _, s := range stepsOf(t, "docs/quickstart.md") {
		var out string
		if s.command == "build/reactor" {
			alone(t, func() { out = w.runCommand(s.command) })
			runs = append(runs, reactorSays.FindStringSubmatch(out))
		} else {
			out = w.runCommand(s.command)
		}
		t.Logf("$ %s\n%s", s.command, out)
		// The page leaves out the progress, which comes first.
		if !shows("...\n"+figures.ReplaceAllString(s.shown, ""), figures.ReplaceAllString(out, "")) {
			t.Errorf("for %s the page shows:\n%s", s.command, s.shown)
		}
	}
	before, _ := strconv.ParseFloat(runs[0][1], 64)
	after, _ := strconv.ParseFloat(runs[1][1], 64)
	if before < 1.3*after || runs[0][2] != runs[1][2] {
		t.Errorf("the program went from %q to %q", runs[0][0], runs[1][0])
	}
}
