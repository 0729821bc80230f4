package main

import (
	"database/sql"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"lbtune/internal/testenv"
)

var kills = flag.Int("kills", 10, "how often each test named TestKills... kills the tuner")

// commandStudy runs the real program on a job whose command prints a time, which needs no GPU or compiler.
type commandStudy struct {
	workbench
	program, temporary string
}

// newCommandStudy writes a job that min-blocks 2 wins. Each run first does what before says.
func newCommandStudy(t *testing.T, before string) commandStudy {
	s := commandStudy{newWorkbench(t), testenv.Program(t), t.TempDir()}
	testenv.Write(t, s.dir, "job.yaml", `kernel: k
arch: sm_90
max_threads: 256
min_blocks: 1-3
workloads:
  - block: 256
    command:
      pattern: 't (\S+)'
      run: |
        `+before+`
        if [ "$TUNE_MIN_BLOCKS" = 2 ]; then echo t 5.0$(($$ % 10)); else echo t 10.0$(($$ % 10)); fi
`)
	return s
}

func (s commandStudy) start(args ...string) (*exec.Cmd, *strings.Builder) {
	var output strings.Builder
	cmd := exec.CommandContext(s.t.Context(), s.program, append([]string{"run", "job.yaml", "--db", s.db}, args...)...)
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = s.dir, append(os.Environ(), "TMPDIR="+s.temporary), &output, &output
	s.must(cmd.Start())
	return cmd, &output
}

// finish runs the job to its verdict, after which no temporary file may be left.
func (s commandStudy) finish() {
	s.t.Helper()
	cmd, output := s.start()
	if err := cmd.Wait(); err != nil || !strings.Contains(output.String(), "improved") {
		s.t.Fatalf("%v\n%s", err, output)
	}
	if left, _ := os.ReadDir(s.temporary); len(left) > 0 {
		s.t.Errorf("temporary files are left: %v", left)
	}
}

// stored checks the database, and gives a line for each sample and each winner in it.
func (s commandStudy) stored() map[string]bool {
	s.t.Helper()
	db, err := sql.Open("sqlite3", s.db)
	s.must(err)
	defer db.Close()
	var integrity string
	var tables int
	s.must(db.QueryRow("SELECT (SELECT * FROM pragma_integrity_check), count(*) FROM sqlite_schema").Scan(&integrity, &tables))
	if integrity != "ok" {
		s.t.Fatal(integrity)
	}
	lines := map[string]bool{}
	if tables == 0 {
		return lines
	}
	rows, err := db.Query(`SELECT printf('sample %d of candidate %d: %s, %g ms', id, candidate_id, phase, ms) FROM samples
		UNION ALL SELECT printf('verdict of study %d: %s, min-blocks %d', s.id, verdict, min_resident)
		FROM studies s JOIN candidates c ON c.id = winner_id WHERE verdict = 'improved'`)
	s.must(err)
	defer rows.Close()
	for rows.Next() {
		var line string
		s.must(rows.Scan(&line))
		lines[line] = true
	}
	s.must(rows.Err())
	return lines
}

func TestKillsLoseNoVerdictOrSample(t *testing.T) {
	s, random := newCommandStudy(t, "[ ! -e broken ] || exit 1"), rand.New(rand.NewPCG(9, 4))
	began := time.Now()
	s.finish()
	wholeRun, broken := time.Since(began), filepath.Join(s.dir, "broken")

	const killsPerDatabase = 10
	var killed, afterVerdict, samples int
	for killed < *kills {
		s.db = filepath.Join(t.TempDir(), "tune.db")
		before, hadVerdict := map[string]bool{}, false
		for end := min(killed+killsPerDatabase, *kills); killed < end; {
			args := [][]string{nil, nil, {"--fresh"}, {"--min-blocks=1-5"}}[random.IntN(4)]
			fails := hadVerdict && random.IntN(6) == 0
			if fails {
				testenv.Write(t, s.dir, "broken", "")
			}
			cmd, output := s.start(args...)
			timer := time.AfterFunc(time.Duration(1.5*random.Float64()*float64(wholeRun)), func() { _ = cmd.Process.Kill() })
			err := cmd.Wait()
			timer.Stop()
			s.must(os.RemoveAll(broken))
			if !cmd.ProcessState.Exited() {
				if killed++; hadVerdict {
					afterVerdict++
				}
			} else if err != nil && !fails {
				t.Fatalf("after %d kills: %v\n%s", killed, err, output)
			}

			after := s.stored()
			for line := range before {
				if !after[line] {
					t.Fatalf("after %d kills, a run with %q (%v) lost the %s\n%s", killed, args, err, line, output)
				}
			}
			for line := range after {
				hadVerdict = hadVerdict || strings.HasPrefix(line, "verdict")
			}
			if before = after; hadVerdict {
				report, _ := s.tune(0, "report")
				wantAll(t, report, "improved")
			}
		}
		samples += len(before)
		s.finish()
	}
	t.Logf("%d kills, %d of them in reruns after a verdict; %d samples and verdicts were kept", killed, afterVerdict, samples)
}

func TestNothingOutlivesASignal(t *testing.T) {
	// Under nohup the tuner would inherit an ignored SIGHUP, and honour that. A handled one is not inherited.
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	defer signal.Stop(hangups)

	for _, sent := range []syscall.Signal{syscall.SIGHUP, syscall.SIGKILL} {
		t.Run(sent.String(), func(t *testing.T) {
			// The first run hangs, and has a child in a session of its own.
			s := newCommandStudy(t, "[ -e child ] || { setsid sleep 100 & echo $! > new; mv new child; wait; }")
			cmd, output := s.start()
			var child int
			eventually(t, "the command to start", func() bool {
				text, _ := os.ReadFile(filepath.Join(s.dir, "child"))
				_, err := fmt.Sscan(string(text), &child)
				return err == nil
			})
			s.must(cmd.Process.Signal(sent))
			if err := cmd.Wait(); sent != syscall.SIGKILL && cmd.ProcessState.ExitCode() != 128+int(sent) {
				t.Errorf("%v\n%s", err, output)
			}
			eventually(t, "the command's child to end", func() bool { return syscall.Kill(child, 0) != nil })
			s.finish()
		})
	}
}
