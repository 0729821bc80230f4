package app

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"lbtune/cmd/tune/internal/inject"
	"lbtune/cmd/tune/internal/runner"
	"lbtune/configs"
	"lbtune/gpu"
	"lbtune/internal/capture"
	"lbtune/internal/symbol"
	"lbtune/results"
	"lbtune/tuner"
)

// items gives the work for the kernels that have a unit, and a finished study for each of the rest.
func (r *recorder) items(group *tuner.Group, deadline time.Time) (items []runner.Item, skipped []*results.Study) {
	for _, t := range r.kernels {
		if t.unit == nil {
			skipped = append(skipped, r.skipped(t))
			continue
		}
		task := r.task(t)
		task.Group, task.Deadline = group, deadline
		items = append(items, runner.Item{Task: task, Archs: []gpu.Arch{t.unit.Arch}, WhyNotReplayed: t.whyNotReplayed})
	}
	return items, skipped
}

func (r *recorder) application(t *hotKernel) *results.Application {
	program := &results.Program{GPU: results.Change{BeforeMS: ms(r.survey.Time())}, Wall: results.Change{BeforeMS: ms(r.survey.Wall)}}
	for _, k := range r.kernels {
		hot := results.HotKernel{Kernel: symbol.Name(k.Symbol), Symbol: k.Symbol, Share: share(k.Kernel, r.survey)}
		if k.unit != nil {
			hot.Kernel, hot.Symbol = k.rebuilt.Name, k.rebuilt.Symbol
		} else {
			hot.Skipped = k.whySkipped()
		}
		program.Kernels = append(program.Kernels, hot)
	}
	return &results.Application{Command: r.Program.Args, Share: share(t.Kernel, r.survey), TotalMS: ms(t.Time), Launches: t.Launches, Program: program}
}

func ms(d time.Duration) float64 { return d.Seconds() * 1e3 }

func (t *hotKernel) whySkipped() string {
	why, _, _ := strings.Cut(t.noUnit.Error(), "\n")
	return why
}

func (r *recorder) skipped(t *hotKernel) *results.Study {
	now := time.Now()
	return &results.Study{
		Key: r.folder.file(t.Symbol + t.Image), Kernel: symbol.Name(t.Symbol), Symbol: t.Symbol, Arch: r.device.Arch, Vendor: gpu.NVIDIA,
		Application: r.application(t), NotTimed: t.whySkipped(), Verdict: &results.Verdict{Kind: results.Failed}, Started: now, Finished: now,
	}
}

func (r *recorder) task(t *hotKernel) tuner.Task {
	task := tuner.Task{
		Spec: t.unit.Spec, Kernel: t.rebuilt.Symbol, Launches: launchesSeen(t.Kernel), Seen: everyLaunch(t.Kernel), Bounds: r.Bounds,
		Digest: r.folder.file(t.Symbol + t.Image), Application: r.application(t), Warnings: r.warnings(t),
	}
	if len(t.captured) == 0 {
		largest := task.Launches[0]
		largest.Grid = gpu.Dim{} // with a grid it would be a launch to run, and need arguments
		task.Fresh = true        // its rows take no GPU time, and a trial starts anew
		task.NotTimed, task.Workloads = t.refusal, []configs.Workload{{Name: "largest block", Weight: 1, Launch: largest}}
		return task
	}
	var picks []representative
	for _, c := range t.captured {
		picks = append(picks, c.representative)
	}
	for i, weight := range weights(picks, t.sorts) {
		c := t.captured[i]
		task.Workloads = append(task.Workloads, configs.Workload{Name: c.name, Weight: weight, Launch: c.Launch(), Capture: c.Path, Where: c.Path})
	}
	return task
}

// warnings give the limits of what a verdict on t can promise.
func (r *recorder) warnings(t *hotKernel) []string {
	seen := "with this input"
	if r.survey.Stopped {
		seen = fmt.Sprintf("in the first %s with this input", r.SurveyTime)
	}
	list := []string{fmt.Sprintf("Every bound allows each launch seen %s. Another input may launch larger blocks.", seen)}
	warn := func(applies bool, text string) {
		if applies {
			list = append(list, text)
		}
	}
	code := codeWarning(t.unit, t.rebuilt, t.ran)
	warn(code != "", code)
	warn(r.survey.Dropped > 0, fmt.Sprintf("CUPTI lost %d of the program's launches, which may have had other blocks.", r.survey.Dropped))
	if r.Runs > 0 { // the rest are limits of a replay
		return list
	}
	warn(len(t.captured) > 0, "With --runs 0 no bound is tried in the program, so the speed-up is that of a launch replayed alone.")
	warn(t.OccupancyQueried, "The program asks the driver about this kernel's occupancy. A bound changes the answer, and so may change the launches: time the program again after applying one.")
	warn(len(t.captured) > 0 && slices.ContainsFunc(t.Series, func(s inject.Series) bool { return s.Graph }),
		"Its launches in CUDA graphs count towards its share and its bound, but only the others were timed.")
	warn(t.has(func(r capture.Region) bool { return r.Kind == capture.Managed }),
		"The program has managed memory. That is replayed as device memory, so the times leave any page migration out.")
	return list
}

func (t *hotKernel) has(test func(capture.Region) bool) bool {
	return slices.ContainsFunc(t.captured, func(c captured) bool { return slices.ContainsFunc(c.Regions, test) })
}

// whyNotReplayed explains a failed replay, and names what the captures may have missed.
func (t *hotKernel) whyNotReplayed(cause string) string {
	var list []string
	if codeWarning(t.unit, t.rebuilt, t.ran) != "" {
		list = append(list, "the rebuilt code may not be the program's")
	}
	if slices.ContainsFunc(t.ran, loaded.mallocs) {
		list = append(list, "memory from malloc or new in a kernel is not captured")
	}
	if len(t.captured) > 0 && t.captured[0].OmittedBytes > 0 {
		list = append(list, fmt.Sprintf("--all-memory would add the %s that no pointer led to", humanize.IBytes(t.captured[0].OmittedBytes)))
	}
	list = append(list, "pageable host memory, other processes' memory and stored addresses of globals are not carried over")
	return fmt.Sprintf("the captured launch could not be replayed (%s). Possible causes: %s", cause, strings.Join(list, "; "))
}
