package proc

import (
	"bufio"
	"context"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"
)

// family ignores SIGTERM. One member stays in the group, and one is an orphan with a session of its own and no
// environment. Each holds standard output open while it lives.
const family = `trap '' TERM; sleep 60 & (env -i setsid sh -c 'echo ready; exec sleep 60' &); wait`

// wantNoSurvivor starts cmd, calls end once the family runs, and waits for its last member to let go of the pipe.
func wantNoSurvivor(t *testing.T, cmd *exec.Cmd, end func()) {
	r, w, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer r.Close()
	cmd.Stdout = w
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	w.Close()
	if err := r.SetReadDeadline(time.Now().Add(30 * time.Second)); err != nil {
		t.Fatal(err)
	}
	if line, err := bufio.NewReader(r).ReadString('\n'); line != "ready\n" {
		t.Fatalf("the family did not start: %q, %v", line, err)
	}
	end()
	if _, err := io.ReadAll(r); err != nil {
		t.Errorf("a process lives on: %v", err)
	}
	if cmd.Wait() == nil {
		t.Error("a killed command succeeded")
	}
}

func TestCancellingEndsTheWholeFamily(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	wantNoSurvivor(t, Command(ctx, "sh", "-c", family), cancel)
}

func TestAKilledParentTakesTheFamilyWithIt(t *testing.T) {
	const variable = "LBTUNE_TEST_PARENT"
	if os.Getenv(variable) != "" {
		cmd := Command(t.Context(), "sh", "-c", family)
		cmd.Stdout = os.Stdout
		t.Fatal(cmd.Run())
	}
	parent := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
	parent.Env = append(parent.Environ(), variable+"=1")
	wantNoSurvivor(t, parent, func() { _ = parent.Process.Kill() })
}

func TestWhatAProgramLeavesRunningEndsWithIt(t *testing.T) {
	cmd := Command(t.Context(), "sh", "-c", "setsid sleep 60 & echo ready; exit 1")
	wantNoSurvivor(t, cmd, func() {})
}

func TestTheMachinesFailuresAreToldFromTheProgramsOwn(t *testing.T) {
	for script, want := range map[string]string{
		"kill -KILL $$":                  "killed from outside",
		"sh -c 'kill -KILL $$'; exit 2":  "killed from outside",
		"kill -TERM $$":                  "told to stop",
		"cp /bin/sh /dev/full":           "full",
		"kill -SEGV $$":                  "",
		"echo error: bad bound; exit 1":  "",
		"echo No space left on device":   "",
		"echo 3 cells Killed it; exit 1": "",
	} {
		cmd := Command(t.Context(), "sh", "-c", script)
		cmd.Env = append(cmd.Environ(), "LC_ALL=C")
		output, err := cmd.CombinedOutput()
		if got := MachineCause(err, string(output)); !strings.Contains(got, want) || want == "" && got != "" {
			t.Errorf("%s (%v, %q): the cause is %q, want %q", script, err, output, got, want)
		}
	}
}

func TestInputAndStatusPassThrough(t *testing.T) {
	for script, want := range map[string]int{"cat; exit 7": 7, "cat; kill -KILL $$": 137, "cat; kill -KILL 0": 137, "cat; exec /no/such": 127} {
		cmd := Command(t.Context(), "sh", "-c", script)
		cmd.Stdin = strings.NewReader("input")
		if out, _ := cmd.Output(); string(out) != "input" || cmd.ProcessState.ExitCode() != want {
			t.Errorf("%s gives %q and status %d", script, out, cmd.ProcessState.ExitCode())
		}
	}
}

func TestWordsStayWords(t *testing.T) {
	words := []string{"", "a b", "it's", `"\`, "$(echo x)", "`echo x`", "*", "~", "a\nb", "-DX=1,2", ";", "é"}
	for _, cmd := range []*exec.Cmd{
		Command(t.Context(), "printf", append([]string{`%s\0`}, words...)...),
		Command(t.Context(), "sh", "-c", `printf '%s\0' `+Quote(words...)),
	} {
		out, err := cmd.Output()
		if got := strings.Split(strings.TrimSuffix(string(out), "\x00"), "\x00"); err != nil || !slices.Equal(got, words) {
			t.Errorf("got %q, %v", got, err)
		}
	}
}
