package measure

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"lbtune/configs"
	"lbtune/internal/fault"
	"lbtune/internal/proc"
)

// headerName is the file in $TUNE_BUILD_DIR that holds a Code's Header.
const headerName = "tuned_bounds.h"

var (
	runPatience = patience{baseline: time.Hour, least: 10 * time.Second, multiple: 10}
	// A build's time says little about another's: the baseline's may have been a cache hit.
	buildLimit = time.Hour
)

// searchedBytes is how much of the end of a run's output is searched for the time.
const searchedBytes = 16 << 20

// commands runs workloads by the user's own build and run commands.
type commands struct {
	timeout time.Duration
	// root holds a folder for each code.
	root      string
	workloads []command
	builds    map[string]*build
	baseline  *build
}

type command struct {
	configs.Command
	name, where string
	pattern     *regexp.Regexp
	baselineMS  float64 // of the whole run, by the clock
}

// build is a code's folder, and the environment of its commands.
type build struct {
	dir string
	env []string
}

// OpenCommands gives a session for command workloads, which needs no GPU or driver of its own. Of the
// options it uses Timeout.
func OpenCommands(options Options) *Session {
	return &Session{runner: &commands{timeout: options.Timeout}}
}

func (c *commands) load(_ context.Context, workloads []configs.Workload) error {
	if err := c.close(); err != nil {
		return err
	}
	*c = commands{timeout: c.timeout, builds: map[string]*build{}}
	for _, w := range workloads {
		if w.Command == nil {
			return fault.Inputf("%s: workload %s is a launch, so it cannot share a job with commands: give it a job of its own", w.Where, w.Name)
		}
		pattern, err := regexp.Compile("(?m)" + w.Command.Pattern)
		if err != nil || pattern.NumSubexp() == 0 {
			return fault.Inputf("%s: pattern %q must be a regular expression with the time in parentheses", w.Where, w.Command.Pattern)
		}
		c.workloads = append(c.workloads, command{Command: *w.Command, name: w.Name, where: w.Where, pattern: pattern})
	}
	temporary, err := filepath.Abs(os.TempDir())
	if err != nil {
		return err
	}
	c.root, err = os.MkdirTemp(temporary, "lbtune-builds-")
	return err
}

func (c *commands) prepare(ctx context.Context, code Code) (Trial, error) {
	b, err := c.build(ctx, code)
	if err != nil {
		return Trial{}, err
	}
	trial := Trial{MS: make([]float64, len(c.workloads))}
	wallMS := make([]float64, len(c.workloads))
	for i, w := range c.workloads {
		began := time.Now()
		if trial.MS[i], err = c.run(ctx, b, i); err != nil {
			return Trial{}, err
		}
		wallMS[i] = time.Since(began).Seconds() * 1e3
		if err := c.check(ctx, b, i, &trial); err != nil || trial.Output == Wrong {
			return trial, err
		}
		if w.Check == "" {
			trial.note(Unchecked, "workload "+w.name+" has no check command")
		}
	}
	if c.baseline == nil {
		c.baseline = b
		for i, ms := range wallMS {
			c.workloads[i].baselineMS = ms
		}
	}
	return trial, nil
}

// build makes a code's folder and runs each distinct build command once.
func (c *commands) build(ctx context.Context, code Code) (*build, error) {
	dir, err := os.MkdirTemp(c.root, "")
	if err != nil {
		return nil, err
	}
	b := &build{dir: dir}
	c.builds[code.Key] = b
	baselineDir, header := dir, filepath.Join(dir, headerName)
	if c.baseline != nil {
		baselineDir = c.baseline.dir
	}
	b.env = slices.Concat(code.Env, []string{"TUNE_BUILD_DIR=" + dir, "TUNE_BASELINE_DIR=" + baselineDir, "TUNE_HEADER=" + header})
	if err := os.WriteFile(header, code.Header, 0o644); err != nil {
		return nil, err
	}
	for i, w := range c.workloads {
		if w.Build == "" || slices.ContainsFunc(c.workloads[:i], func(o command) bool { return o.Build == w.Build && o.Dir == w.Dir }) {
			continue
		}
		_, err := b.shell(ctx, w, "build", w.Build, filepath.Join(dir, "tune-build.log"), buildLimit)
		if failure, ok := errors.AsType[*Failure](err); ok {
			failure.Kind = BuildError
		}
		if err != nil {
			return nil, err
		}
		// Builds that overwrite each other would have the race time the last one under every name.
		const headerAndLog = 2
		if entries, err := os.ReadDir(dir); err == nil && len(entries) <= headerAndLog {
			return nil, fault.Inputf("%s: the build command left nothing in $TUNE_BUILD_DIR: each candidate must be built there, and run from there", w.where)
		}
	}
	return b, nil
}

func (b *build) output(index int) string {
	return filepath.Join(b.dir, fmt.Sprintf("tune-run-%d.log", index+1))
}

// run runs a workload and reads its time from the last match of the pattern.
func (c *commands) run(ctx context.Context, b *build, index int) (float64, error) {
	w := c.workloads[index]
	output, err := b.shell(ctx, w, "run", w.Run, b.output(index), runPatience.limit(c.timeout, w.baselineMS))
	if err != nil {
		return 0, err
	}
	problem := fmt.Sprintf("nothing in the output matches the pattern `%s`", w.Pattern)
	if matches := w.pattern.FindAllStringSubmatch(strings.ReplaceAll(output, "\r\n", "\n"), -1); matches != nil {
		text := strings.TrimSpace(matches[len(matches)-1][1])
		value, err := strconv.ParseFloat(text, 64)
		if ms := value * w.UnitMS; err == nil && ms > 0 && !math.IsInf(ms, 0) {
			return ms, nil
		}
		problem = fmt.Sprintf("the pattern picks %.40q out of the output, which is not a time above zero", text)
	}
	return 0, &Failure{Kind: Crashed, Message: "workload " + w.name + ": " + problem, Log: lastBytes(output)}
}

// check runs a workload's check command, if it has one, after its run.
func (c *commands) check(ctx context.Context, b *build, index int, trial *Trial) error {
	w := c.workloads[index]
	if w.Check == "" {
		return nil
	}
	baseline := b
	if c.baseline != nil {
		baseline = c.baseline
	}
	_, err := b.shell(ctx, w, "check", w.Check, filepath.Join(b.dir, "tune-check.log"), runPatience.baseline,
		"TUNE_OUTPUT="+b.output(index), "TUNE_BASELINE_OUTPUT="+baseline.output(index))
	if failure, ok := errors.AsType[*Failure](err); ok && failure.Kind != Timeout {
		trial.note(Wrong, failure.Message)
		return nil
	}
	trial.note(WithinTolerance, "") // by the check command's own standard
	return err
}

// shell runs one command with its output in a file, and gives the end of that output. A command that was
// told to stop gets a second try, since a scheduler signals every process of a job through no fault of the code's.
func (b *build) shell(ctx context.Context, w command, role, line, logPath string, allowed time.Duration, env ...string) (string, error) {
	output, signalled, err := b.shellOnce(ctx, w, role, line, logPath, allowed, env)
	if signalled {
		output, _, err = b.shellOnce(ctx, w, role, line, logPath, allowed, env)
	}
	return output, err
}

// stoppedStatuses are those of a command whose group's leader was signalled, or that SIGHUP, SIGINT or SIGTERM ended.
var stoppedStatuses = []int{-1, 129, 130, 143}

func (b *build) shellOnce(ctx context.Context, w command, role, line, logPath string, allowed time.Duration, env []string) (output string, signalled bool, err error) {
	log, err := os.Create(logPath)
	if err != nil {
		return "", false, err
	}
	defer log.Close()
	limited, cancel := context.WithTimeout(ctx, allowed)
	defer cancel()
	cmd := proc.Command(limited, "/bin/sh", "-c", line)
	cmd.Dir, cmd.Stdout, cmd.Stderr = w.Dir, log, log
	cmd.Env = slices.Concat(cmd.Environ(), b.env, env, []string{"TUNE_WORKLOAD=" + w.name})
	runErr := cmd.Run()
	if cmd.Process != nil {
		_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) // what it left running would disturb the next run
	}
	output, err = readEnd(log)
	exit, exited := errors.AsType[*exec.ExitError](runErr)
	subject := fmt.Sprintf("workload %s: the %s command", w.name, role)
	switch {
	case ctx.Err() != nil:
		return "", false, context.Cause(ctx)
	case runErr == nil:
		return output, false, err
	case limited.Err() != nil:
		return "", false, &Failure{Kind: Timeout, Message: fmt.Sprintf("%s was still running after %s", subject, allowed), Log: lastBytes(output)}
	case exited:
		failure := &Failure{Kind: Crashed, Message: fmt.Sprintf("%s ended with %s%s", subject, exit, telling(output)), Log: lastBytes(output)}
		return "", slices.Contains(stoppedStatuses, exit.ExitCode()), failure
	}
	return "", false, fmt.Errorf("%s: %w", subject, runErr)
}

func readEnd(f *os.File) (string, error) {
	size, err := f.Seek(0, io.SeekEnd)
	if err != nil {
		return "", err
	}
	text, err := io.ReadAll(io.NewSectionReader(f, max(0, size-searchedBytes), searchedBytes))
	return string(text), err
}

func lastBytes(output string) string {
	return strings.Clone(output[max(0, len(output)-tailBytes):])
}

// telling gives the line of a failed command's output that most likely says why: the first that speaks of
// an error, or else the last.
func telling(output string) string {
	line := ""
	for line = range strings.Lines(strings.TrimSpace(output)) {
		if strings.Contains(strings.ToLower(line), "error") {
			break
		}
	}
	if line == "" {
		return ""
	}
	return fmt.Sprintf(": %.200s", strings.TrimSpace(line))
}

func (c *commands) sample(ctx context.Context, key string, workload int) (Sample, error) {
	ms, err := c.run(ctx, c.builds[key], workload)
	return Sample{MS: ms}, err
}

func (c *commands) release(key string) {
	if b := c.builds[key]; b != nil && b != c.baseline {
		_ = os.RemoveAll(b.dir) // close tries again, and reports
	}
	delete(c.builds, key)
}

func (c *commands) close() error { return os.RemoveAll(c.root) }
