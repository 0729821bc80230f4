package app

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"lbtune/cmd/tune/internal/inject"
	"lbtune/configs"
	"lbtune/gpu"
	"lbtune/internal/capture"
	"lbtune/internal/symbol"
	"lbtune/results"
)

// key tells a kernel's study from every other.
func (t *hotKernel) key(p *program) string { return p.folder.file(t.Symbol + t.Image) }

// application says what part t, one of the kernels, has in the program.
func (t *hotKernel) application(p *program, kernels []*hotKernel) *results.Application {
	whole := &results.Program{GPU: results.Change{BeforeMS: ms(p.survey.Time())}, Wall: results.Change{BeforeMS: wholeMS(p.survey)}, Gaps: p.survey.Gaps}
	for _, k := range kernels {
		whole.Kernels = append(whole.Kernels, k.row())
	}
	return &results.Application{Command: p.Program.Args, Share: t.share, TotalMS: ms(t.Time), Launches: t.Launches, Limit: t.limit, Program: whole}
}

func ms(d time.Duration) float64 { return d.Seconds() * 1e3 }

// wholeMS gives the time of a run, or zero if it was cut short.
func wholeMS(s *inject.Survey) float64 {
	if s.Stopped {
		return 0
	}
	return ms(s.Wall)
}

func (t *hotKernel) row() results.HotKernel {
	if t.unit != nil {
		return results.HotKernel{Kernel: t.rebuilt.Name, Symbol: t.rebuilt.Symbol, Share: t.share}
	}
	why, _, _ := strings.Cut(t.noUnit.Error(), "\n")
	return results.HotKernel{Kernel: symbol.Name(t.Symbol), Symbol: t.Symbol, Share: t.share, Skipped: why, Library: t.library()}
}

// skipped gives the finished study of a kernel that has no unit.
func (t *hotKernel) skipped(p *program, kernels []*hotKernel) *results.Study {
	row, now := t.row(), time.Now()
	return &results.Study{
		Key: t.key(p), Kernel: row.Kernel, Symbol: row.Symbol, Arch: p.device.Arch, Vendor: p.arch.Vendor(),
		Application: t.application(p, kernels), NotTimed: row.Skipped, Verdict: &results.Verdict{Kind: results.Failed}, Started: now, Finished: now,
	}
}

// workloads gives the captured launches, or without any the largest block, which is only compiled for.
func (t *hotKernel) workloads() (list []configs.Workload) {
	if len(t.captured) == 0 {
		largest := launchesSeen(t.Kernel)[0]
		largest.Grid = gpu.Dim{} // with a grid it would be a launch to run, and need arguments
		return []configs.Workload{{Name: "largest block", Weight: 1, Launch: largest}}
	}
	var picks []representative
	for _, c := range t.captured {
		picks = append(picks, c.representative)
	}
	for i, weight := range weights(picks, t.sorts) {
		c := t.captured[i]
		list = append(list, configs.Workload{Name: c.name, Weight: weight, Launch: c.Launch(), Capture: c.Path, Where: c.Path})
	}
	return list
}

// warnings give the limits of what a verdict on t can promise.
func (t *hotKernel) warnings(p *program) (list []string) {
	warn := func(applies bool, text string) {
		if applies {
			list = append(list, text)
		}
	}
	code := codeWarning(t.unit, t.rebuilt, t.ran)
	warn(code != "", code)
	warn(t.OccupancyQueried && (p.Runs == 0 || p.survey.Stopped), "The program asks the driver about this kernel's occupancy. A bound changes the answer, and so may change the launches: time the program again after applying one.")
	if p.Runs > 0 { // the rest are limits of a replay
		return list
	}
	warn(len(t.captured) > 0, "With --runs 0 no bound is tried in the program, so the speed-up is that of a launch replayed alone.")
	warn(len(t.captured) > 0 && slices.ContainsFunc(t.Series, func(s inject.Series) bool { return s.Graph }),
		"Its launches in CUDA graphs count towards its share and its bound, but only the others were timed.")
	warn(slices.ContainsFunc(t.captured, captured.hasManagedMemory),
		"The program has managed memory. That is replayed as device memory, so the times leave any page migration out.")
	return list
}

func (c captured) hasManagedMemory() bool {
	return slices.ContainsFunc(c.Regions, func(r capture.Region) bool { return r.Kind == capture.Managed })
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
