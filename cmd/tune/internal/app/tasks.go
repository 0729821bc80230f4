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

func (r *recorder) recording(targets []*target) *recording {
	recorded := &recording{folder: r.folder}
	for _, t := range targets {
		if t.unit == nil {
			recorded.skipped = append(recorded.skipped, r.skipped(t))
		} else {
			recorded.items = append(recorded.items, runner.Item{Task: r.task(t), Archs: []gpu.Arch{t.unit.Arch}, WhyNotReplayed: t.whyNotReplayed})
		}
	}
	return recorded
}

func (r *recorder) application(t *target) *results.Application {
	return &results.Application{Command: r.Program.Args, Share: share(t.Kernel, r.survey), TotalMS: t.Time.Seconds() * 1e3, Launches: t.Launches}
}

func (r *recorder) skipped(t *target) *results.Study {
	why, _, _ := strings.Cut(t.noUnit.Error(), "\n")
	now := time.Now()
	return &results.Study{
		Key: r.folder.file(t.Symbol), Kernel: symbol.Name(t.Symbol), Symbol: t.Symbol, Arch: r.device.Arch, Vendor: gpu.NVIDIA,
		Application: r.application(t), NotTimed: why, Verdict: &results.Verdict{Kind: results.Failed}, Started: now, Finished: now,
	}
}

func (r *recorder) task(t *target) tuner.Task {
	task := tuner.Task{
		Spec: t.unit.Spec, Kernel: t.rebuilt.Symbol, Launches: launchesSeen(t.Kernel), Bounds: r.Bounds,
		Digest: r.folder.file(t.Symbol), Application: r.application(t), Warnings: r.warnings(t),
	}
	if len(t.captured) == 0 {
		largest := task.Launches[0]
		largest.Grid = gpu.Dim{} // with a grid it would be a launch to run, and need arguments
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
func (r *recorder) warnings(t *target) []string {
	seen := "with this input"
	if r.survey.Stopped {
		seen = fmt.Sprintf("in the first %s with this input", r.SurveyTime)
	}
	list := []string{fmt.Sprintf("Every bound allows each launch seen %s, up to %d threads a block. Another input may need more.",
		seen, launchesSeen(t.Kernel)[0].Block.Count())}
	warn := func(applies bool, text string) {
		if applies {
			list = append(list, text)
		}
	}
	code := codeWarning(t.unit, t.rebuilt, t.ran)
	warn(code != "", code)
	warn(r.survey.Dropped > 0, fmt.Sprintf("CUPTI lost %d of the program's launches, which may have had other blocks.", r.survey.Dropped))
	warn(t.OccupancyQueried, "The program asks the driver about this kernel's occupancy. A bound changes the answer, and so may change the launches: time the program again after applying one.")
	warn(len(t.captured) > 0 && slices.ContainsFunc(t.Series, func(s inject.Series) bool { return s.Graph }),
		"Its launches in CUDA graphs count towards its share and its bound, but only the others were timed.")
	warn(t.has(func(r capture.Region) bool { return r.Kind == capture.Managed }),
		"The program has managed memory. That is replayed as device memory, so the times leave any page migration out.")
	return list
}

func (t *target) has(test func(capture.Region) bool) bool {
	return slices.ContainsFunc(t.captured, func(c captured) bool { return slices.ContainsFunc(c.Regions, test) })
}

// whyNotReplayed explains a failed replay, and names what the captures may have missed.
func (t *target) whyNotReplayed(cause string) string {
	var list []string
	if codeWarning(t.unit, t.rebuilt, t.ran) != "" {
		list = append(list, "the rebuilt code may not be the program's")
	}
	if slices.ContainsFunc(t.ran, func(m loaded) bool { return m.mallocs }) {
		list = append(list, "memory from malloc or new in a kernel is not captured")
	}
	if len(t.captured) > 0 && t.captured[0].OmittedBytes > 0 {
		list = append(list, fmt.Sprintf("--all-memory would add the %s that no pointer led to", humanize.IBytes(t.captured[0].OmittedBytes)))
	}
	list = append(list, "pageable host memory, other processes' memory and stored addresses of globals are not carried over")
	return fmt.Sprintf("the captured launch could not be replayed (%s). Possible causes: %s", cause, strings.Join(list, "; "))
}
