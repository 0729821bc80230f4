// Package command times workloads by the user's own build, run and check commands. It assumes that the job
// file is trusted: the shell runs them as written.
package command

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
	"lbtune/measure/internal/timing"
)

// headerName is the file in $TUNE_BUILD_DIR that holds a Code's Header.
const headerName = "tuned_bounds.h"

var (
	runLimit = timing.Limit{Baseline: time.Hour, Least: 10 * time.Second, Multiple: 10}
	// A build's time says little about another's: the baseline's may have been a cache hit.
	buildLimit = time.Hour
)

// searchedBytes is how much of the end of a run's output is searched for the time.
const searchedBytes = 16 << 20

// Runner builds and runs codes. It is not safe for concurrent use.
type Runner struct {
	timeout time.Duration
	// root holds a folder for each code.
	root      string
	workloads []workload
	builds    map[string]*build
	baseline  *build
}

type workload struct {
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

// New gives a runner whose runs may take timeout, or for zero a default.
func New(timeout time.Duration) *Runner { return &Runner{timeout: timeout} }

// Load replaces the workloads and forgets every code.
func (c *Runner) Load(_ context.Context, workloads []configs.Workload) error {
	if err := c.Close(); err != nil {
		return err
	}
	*c = Runner{timeout: c.timeout, builds: map[string]*build{}}
	for _, w := range workloads {
		if w.Command == nil {
			return fault.Inputf("%s: workload %s is a launch, so it cannot share a job with commands: give it a job of its own", w.Where, w.Name)
		}
		pattern, err := regexp.Compile("(?m)" + w.Command.Pattern)
		if err != nil || pattern.NumSubexp() == 0 {
			return fault.Inputf("%s: pattern %q must be a regular expression with the time in parentheses", w.Where, w.Command.Pattern)
		}
		c.workloads = append(c.workloads, workload{Command: *w.Command, name: w.Name, where: w.Where, pattern: pattern})
	}
	temporary, err := filepath.Abs(os.TempDir())
	if err != nil {
		return err
	}
	c.root, err = os.MkdirTemp(temporary, "lbtune-builds-")
	return err
}

// Prepare builds a code, then runs and checks it on each workload. The first to succeed is the baseline.
func (c *Runner) Prepare(ctx context.Context, code timing.Code) (timing.Trial, error) {
	b, err := c.build(ctx, code)
	if err != nil {
		return timing.Trial{}, err
	}
	trial := timing.Trial{MS: make([]float64, len(c.workloads))}
	wallMS := make([]float64, len(c.workloads))
	for i, w := range c.workloads {
		began := time.Now()
		if trial.MS[i], err = c.run(ctx, b, i); err != nil {
			return timing.Trial{}, err
		}
		wallMS[i] = time.Since(began).Seconds() * 1e3
		if err := c.check(ctx, b, i, &trial); err != nil || trial.Output == timing.Wrong {
			return trial, err
		}
		if w.Check == "" {
			timing.Note(&trial, timing.Unchecked, "workload "+w.name+" has no check command")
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
func (c *Runner) build(ctx context.Context, code timing.Code) (*build, error) {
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
		if w.Build == "" || slices.ContainsFunc(c.workloads[:i], func(o workload) bool { return o.Build == w.Build && o.Dir == w.Dir }) {
			continue
		}
		_, err := b.shell(ctx, w, "build", w.Build, filepath.Join(dir, "tune-build.log"), buildLimit)
		if failure, ok := errors.AsType[*timing.Failure](err); ok {
			failure.Kind = timing.BuildError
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
func (c *Runner) run(ctx context.Context, b *build, index int) (float64, error) {
	w := c.workloads[index]
	output, err := b.shell(ctx, w, "run", w.Run, b.output(index), runLimit.For(c.timeout, w.baselineMS))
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
	return 0, &timing.Failure{Kind: timing.Crashed, Message: "workload " + w.name + ": " + problem, Log: lastBytes(output)}
}

// check runs a workload's check command, if it has one, after its run.
func (c *Runner) check(ctx context.Context, b *build, index int, trial *timing.Trial) error {
	w := c.workloads[index]
	if w.Check == "" {
		return nil
	}
	baseline := b
	if c.baseline != nil {
		baseline = c.baseline
	}
	_, err := b.shell(ctx, w, "check", w.Check, filepath.Join(b.dir, "tune-check.log"), runLimit.Baseline,
		"TUNE_OUTPUT="+b.output(index), "TUNE_BASELINE_OUTPUT="+baseline.output(index))
	if failure, ok := errors.AsType[*timing.Failure](err); ok && failure.Kind != timing.Timeout {
		timing.Note(trial, timing.Wrong, failure.Message)
		return nil
	}
	timing.Note(trial, timing.WithinTolerance, "") // by the check command's own standard
	return err
}

// shell runs one command with its output in a file, and gives the end of that output. A command that was
// told to stop gets a second try, since a scheduler signals every process of a job through no fault of the code's.
func (b *build) shell(ctx context.Context, w workload, role, line, logPath string, allowed time.Duration, env ...string) (string, error) {
	output, signalled, err := b.shellOnce(ctx, w, role, line, logPath, allowed, env)
	if signalled {
		output, _, err = b.shellOnce(ctx, w, role, line, logPath, allowed, env)
	}
	return output, err
}

// stoppedStatuses are those of a command whose group's leader was signalled, or that SIGHUP, SIGINT or SIGTERM ended.
var stoppedStatuses = []int{-1, 129, 130, 143}

func (b *build) shellOnce(ctx context.Context, w workload, role, line, logPath string, allowed time.Duration, env []string) (output string, signalled bool, err error) {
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
		return "", false, &timing.Failure{Kind: timing.Timeout, Message: fmt.Sprintf("%s was still running after %s", subject, allowed), Log: lastBytes(output)}
	case exited:
		failure := &timing.Failure{Kind: timing.Crashed, Message: fmt.Sprintf("%s ended with %s%s", subject, exit, telling(output)), Log: lastBytes(output)}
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
	return strings.Clone(output[max(0, len(output)-timing.LogBytes):])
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

// Sample runs a prepared code once.
func (c *Runner) Sample(ctx context.Context, key string, workload int) (timing.Sample, error) {
	ms, err := c.run(ctx, c.builds[key], workload)
	return timing.Sample{MS: ms}, err
}

// Release removes a code's build, unless it is the baseline's.
func (c *Runner) Release(key string) {
	if b := c.builds[key]; b != nil && b != c.baseline {
		_ = os.RemoveAll(b.dir) // close tries again, and reports
	}
	delete(c.builds, key)
}

// Close removes every build.
func (c *Runner) Close() error { return os.RemoveAll(c.root) }
