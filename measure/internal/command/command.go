// Package command times workloads by the user's own build, run and check commands. It assumes that the job
// file is trusted: the shell runs them as written.
package command

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"lbtune/configs"
	"lbtune/internal/cachedir"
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

// Runner builds and runs codes. It is not safe for concurrent use.
type Runner struct {
	timeout time.Duration
	// root holds a folder for each code.
	root       string
	removeRoot func() error
	workloads  []workload
	builds     map[string]*build
	baseline   *build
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
	var err error
	c.root, c.removeRoot, err = cachedir.Scratch("")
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
	for i := range c.workloads {
		began := time.Now()
		if trial.MS[i], err = c.run(ctx, b, i); err != nil {
			return timing.Trial{}, err
		}
		wallMS[i] = time.Since(began).Seconds() * 1e3
		if err := c.check(ctx, b, i, &trial); err != nil || trial.Output == timing.Wrong {
			return trial, err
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
		output, err := b.shell(ctx, w, "build", w.Build, filepath.Join(dir, "tune-build.log"), buildLimit)
		if failed, ok := errors.AsType[*timing.Failure](err); ok {
			failed.Kind = timing.BuildError
		}
		if err != nil {
			return nil, err
		}
		// Builds that overwrite each other would have the race time the last one under every name.
		const headerAndLog = 2
		if entries, err := os.ReadDir(dir); err == nil && len(entries) <= headerAndLog {
			if cause := proc.MachineCauseIn(lastBytes(output)); cause != "" {
				return nil, failure(timing.BuildError, "workload "+w.name+": the build command left nothing in $TUNE_BUILD_DIR", output, cause)
			}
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
	output, err := b.shell(ctx, w, "run", w.Run, b.output(index), runLimit.For(c.timeout, c.baseline == nil || b == c.baseline, w.baselineMS))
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
	return 0, failure(timing.Crashed, "workload "+w.name+": "+problem, output, proc.MachineCauseIn(lastBytes(output)))
}

// check runs a workload's check command, if it has one, after its run.
func (c *Runner) check(ctx context.Context, b *build, index int, trial *timing.Trial) error {
	w := c.workloads[index]
	if w.Check == "" {
		timing.Note(trial, timing.Unchecked, "workload "+w.name+" has no check command")
		return nil
	}
	baseline := b
	if c.baseline != nil {
		baseline = c.baseline
	}
	_, err := b.shell(ctx, w, "check", w.Check, filepath.Join(b.dir, "tune-check.log"), runLimit.Baseline,
		"TUNE_OUTPUT="+b.output(index), "TUNE_BASELINE_OUTPUT="+baseline.output(index))
	if failed, ok := errors.AsType[*timing.Failure](err); ok && failed.Kind != timing.Timeout && !failed.Transient {
		timing.Note(trial, timing.Wrong, failed.Message)
		return nil
	}
	timing.Note(trial, timing.WithinTolerance, "") // by the check command's own standard
	return err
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
func (c *Runner) Close() error {
	remove := c.removeRoot
	if c.removeRoot = nil; remove == nil {
		return nil
	}
	return remove()
}
