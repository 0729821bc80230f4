package measure

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"lbtune/configs"
)

// scripted opens a session whose build installs a code's header as the program that is run.
func scripted(t *testing.T, options Options, check string, names ...string) (s trials, dir string) {
	dir = filepath.Join(t.TempDir(), "it's $here")
	if err := os.Mkdir(dir, 0o755); err != nil {
		t.Fatal(err)
	}
	t.Setenv("TMPDIR", dir)
	s = trials{Session: OpenCommands(options), t: t}
	t.Cleanup(func() { s.Close() })
	var workloads []configs.Workload
	for _, name := range names {
		workloads = append(workloads, configs.Workload{Name: name, Command: &configs.Command{
			Build: `echo "$KEY" >> builds && sh -n "$TUNE_HEADER" && cp "$TUNE_HEADER" "$TUNE_BUILD_DIR/program"`,
			Run:   `sh "$TUNE_BUILD_DIR/program"`, Check: check, Pattern: `^took (\S+) s$`, UnitMS: 1000, Dir: dir,
		}})
	}
	s.load(workloads...)
	return s, dir
}

func script(key, text string) Code {
	return Code{Key: key, Env: []string{"KEY=" + key}, Header: []byte(text)}
}

func TestCommandsBuildOnceAndReadTheLastTime(t *testing.T) {
	s, dir := scripted(t, Options{}, "", "1", "2")
	s.expectCode(script("a", `echo took 9 s; printf 'took %s.5 s\r\n' $TUNE_WORKLOAD`), Unchecked, "no check command")
	s.expectCode(script("b; $(x)", "echo took 2e-3 s >&2"), Unchecked, "")
	if a, b := s.sample("a", 1).MS, s.sample("b; $(x)", 0).MS; a != 2500 || b != 2 {
		t.Errorf("times %g and %g ms, want 2500 and 2", a, b)
	}
	if builds := string(contents(t, filepath.Join(dir, "builds"))); builds != "a\nb; $(x)\n" {
		t.Errorf("built %q", builds)
	}
	if err := s.Close(); err != nil || len(must(os.ReadDir(dir))) != 1 {
		t.Errorf("closing left %v: %v", must(os.ReadDir(dir)), err)
	}
}

func TestFailingCommandsCostOneCode(t *testing.T) {
	s, _ := scripted(t, Options{}, `[ "$(grep sum "$TUNE_OUTPUT")" = "$(grep sum "$TUNE_BASELINE_OUTPUT")" ]`, "main")
	s.expectCode(script("baseline", "echo sum 4; echo took 1 s"), WithinTolerance, "")
	s.Release("baseline")
	s.expectCode(script("wrong", "echo sum 5; echo took 1 s"), Wrong, "the check command ended with exit status 1")
	s.expectFailure(script("unbuilt", "if"), BuildError, "the build command")
	failure := s.expectFailure(script("fails", "echo took 1 s; echo Error: no memory; echo bye; exit 3"), Crashed, "exit status 3: Error: no memory")
	if !strings.HasSuffix(failure.Log, "bye\n") {
		t.Errorf("the log is %q", failure.Log)
	}
	s.expectCode(script("stopped once", "mkdir stopped && kill 0; echo sum 4; echo took 1 s"), WithinTolerance, "")
	s.expectFailure(script("always stopped", "kill $$"), Crashed, "143")
	s.expectFailure(script("silent", "true"), Crashed, "nothing in the output matches")
	for _, text := range []string{"0", "NaN", "inf", "1,5"} {
		s.expectFailure(script("odd", "echo took "+text+" s"), Crashed, "not a time above zero")
	}
	s.expectCode(script("right", "echo sum 4; echo took 2 s"), WithinTolerance, "")
}

func TestTheMachinesFailuresAreTransient(t *testing.T) {
	t.Setenv("LC_ALL", "C")
	s, _ := scripted(t, Options{}, `[ "$KEY" != "check killed" ] || kill -KILL $$`, "main")
	s.expectCode(script("baseline", "echo took 1 s"), WithinTolerance, "")
	for _, c := range []struct {
		key, text, words string
		transient        bool
	}{
		{"killed", "kill -KILL $$", "killed from outside", true},
		{"child killed", "sh -c 'kill -KILL $$'; echo done", "killed from outside", true},
		{"check killed", "echo took 1 s", "the check command", true},
		{"full disk", "cp /bin/sh /dev/full", "disk or the quota was full", true},
		{"segmentation fault", "kill -SEGV $$", "139", false},
		{"fails", "exit 1", "exit status 1", false},
	} {
		if failure := s.expectFailure(script(c.key, c.text), Crashed, c.words); failure.Transient != c.transient {
			t.Errorf("%s: got %+v", c.key, failure)
		}
	}
}

func TestAnOverlongCommandIsEndedWithItsChildren(t *testing.T) {
	s, dir := scripted(t, Options{Timeout: time.Second}, "", "main")
	s.expectFailure(script("hangs", "setsid sleep 60 & echo $! > child; wait"), Timeout, "still running after 1s")
	expectGone(t, string(contents(t, filepath.Join(dir, "child"))))
}
