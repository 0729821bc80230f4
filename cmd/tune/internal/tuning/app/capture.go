package app

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"math"
	"regexp"
	"slices"
	"time"

	"lbtune/cmd/tune/internal/inject"
	"lbtune/internal/capture"
	"lbtune/internal/order"
	"lbtune/internal/phrase"
	"lbtune/internal/progress"
	"lbtune/internal/symbol"
)

const (
	// takeAllBytes is the device memory up to which a program's is captured whole. That is quick, and safe
	// from pointers that do not look like pointers. Where a trial can time what a replay cannot, less is worth taking.
	takeAllBytes, takeAllBeforeTrial = 256 << 20, 32 << 20
	// Before a trial, capturing may take as long as the runs that would screen a kernel in the program, or at least
	// leastCaptureTime. It saves and replays about captureRate bytes a second.
	screeningRuns, leastCaptureTime, captureRate = 8, 8 * time.Second, 1 << 30
	// replayShare is the part of the GPU's memory that the captures of one kernel may fill together.
	replayShare = 0.8
)

// captured is a representative launch and its capture.
type captured struct {
	representative
	*capture.Capture
	name string
}

// wantedLaunch is a launch of a kernel to capture. Any of its requests will do, and the first is best.
type wantedLaunch struct {
	kernel   *hotKernel
	pick     representative
	requests []inject.Request
}

var notInNames = regexp.MustCompile(`\W`)

// launchToCapture names each capture after what it holds, so that a resumed run finds it.
func launchToCapture(t *hotKernel, pick representative, shape capture.Shape, skips ...int64) wantedLaunch {
	w := wantedLaunch{kernel: t, pick: pick}
	for _, skip := range slices.Compact(skips) {
		digest := sha256.Sum256(fmt.Append(nil, t.Symbol+t.Image, shape, skip))
		name := fmt.Sprintf("%.40s-%x", notInNames.ReplaceAllString(symbol.Identifier(t.Symbol), "_"), digest[:3])
		w.requests = append(w.requests, inject.Request{Name: name, Symbol: t.Symbol, Image: t.Image, Shape: shape, Skip: skip, Globals: globalsOf(t.ran)})
	}
	return w
}

// cannotReplay says what, if anything, rules a capture out before one is tried.
func cannotReplay(ctx context.Context, p *program, t *hotKernel) string {
	capturer, ok := p.platform.(inject.Capturer)
	switch {
	case !ok:
		return "replays and other block shapes are only for CUDA programs"
	case p.runner.CompileOnly:
		return "--compile-only was given"
	case t.Time == 0:
		return "no launch of it finished before the program ended"
	case len(t.sorts) == 0:
		return "it runs only as a node of a CUDA graph, and those launches cannot be captured; if the program can do without graphs, tune it so"
	case p.Runs > 0 && graphTime(t.Kernel) > t.Time/2:
		return "it runs mostly as a node of a CUDA graph, and those launches cannot be captured; if the program can do without graphs, tune it so"
	case !p.survey.Textures:
		return ""
	}
	for _, m := range t.ran {
		if uses, err := capturer.UsesTextures(ctx, m.path, t.Symbol, t.unit.Compiler); err != nil {
			return fmt.Sprintf("the program has textures, and whether this kernel uses them is unknown (%v)", err)
		} else if uses {
			return "it uses a texture or surface object, and those cannot be captured; only runs of the program can time it"
		}
	}
	return ""
}

func graphTime(k *inject.Kernel) (total time.Duration) {
	for _, s := range k.Series {
		for _, b := range s.Bins {
			if s.Graph {
				total += b.Time
			}
		}
	}
	return total
}

// captureKernels gives each kernel that has a unit and no refusal yet its captures, or a refusal. The recording is then kept.
func captureKernels(ctx context.Context, p *program, kernels []*hotKernel) error {
	var launches, retries []wantedLaunch
	for _, t := range kernels {
		if t.unit != nil && t.refusal == "" {
			for _, pick := range representatives(t.sorts, t.Time, p.Launches) {
				launches = append(launches, launchToCapture(t, pick, pick.shape, pick.later, pick.early))
			}
		}
	}
	if err := captureLaunches(ctx, p, launches); err != nil {
		return err
	}
	// A program that sizes its work by chance or by the clock may never repeat a launch. Its first will do.
	for _, t := range kernels {
		if t.unit != nil && len(t.captured) == 0 && t.refusal == "" {
			retries = append(retries, launchToCapture(t, t.sorts[0], capture.Shape{}, 0))
		}
	}
	if err := captureLaunches(ctx, p, retries); err != nil {
		return err
	}
	for _, w := range retries {
		w.kernel.refusal = cmp.Or(w.kernel.refusal, "the program did not launch it when it was run again, or only while recording a CUDA graph; give it an input that makes every run alike")
	}
	return p.folder.keep(p.Options, p.survey)
}

// captureLaunches gives each launch a capture. It runs the program for those that the folder cannot answer yet.
func captureLaunches(ctx context.Context, p *program, launches []wantedLaunch) error {
	var requests []inject.Request
	owners := map[string]*hotKernel{}
	for _, w := range launches {
		if w.best(p.folder) != nil {
			continue
		}
		for _, q := range w.requests {
			if owners[q.Name] == nil { // two sorts of launch may have one reserve
				requests, owners[q.Name] = append(requests, q), w.kernel
			}
		}
	}
	outcomes, err := runAgain(ctx, p, slices.Collect(maps.Values(owners)), requests)
	if err != nil {
		return fmt.Errorf("on its second run: %w", err)
	}
	for i, o := range outcomes {
		if name := requests[i].Name; o.Refusal != "" {
			owners[name].refusal = "no launch could be captured: " + o.Refusal
			if p.Runs == 0 {
				p.notifyf("%s was not captured: %s.", name, o.Refusal)
			}
		} else if o.Path != "" {
			if _, err := capture.Open(o.Path); err != nil {
				return err
			}
		}
	}
	for _, w := range launches {
		if c := w.best(p.folder); c != nil {
			w.kernel.accept(*c, p.device.MemoryBytes)
		}
	}
	return nil
}

func runAgain(ctx context.Context, p *program, kernels []*hotKernel, requests []inject.Request) (outcomes []inject.Outcome, err error) {
	if len(requests) == 0 {
		return nil, nil
	}
	defer progress.Begin(ctx, fmt.Sprintf("running %s to capture launches of %s", p.Program.Args[0], phrase.Count(len(order.Distinct(kernels)), "kernel"))).End()
	limits := inject.Limits{DiskBytes: p.LimitBytes, TakeAllBytes: takeAllBytes, StopEarly: p.mayEndEarly(), Time: trialSlowdown*p.survey.Wall + trialAllowance}
	if p.survey.Stopped {
		limits.Time = p.survey.Wall + trialAllowance
	}
	switch {
	case p.AllMemory:
		limits.TakeAllBytes = math.MaxUint64
	case p.Runs > 0 && p.Folder == "": // captures in a folder of the user's are wanted for their own sake
		limits.TakeAllBytes = takeAllBeforeTrial
		limits.LaunchBytes = uint64(max(screeningRuns*p.runTime(kernels), leastCaptureTime).Seconds()*captureRate) / uint64(len(requests))
	}
	err = p.runner.WithGPUs(ctx, func() (err error) {
		p.notifyf("Running it again to capture launches in %s.", p.folder.path)
		outcomes, err = p.platform.(inject.Capturer).Capture(ctx, p.Program, requests, limits)
		return err
	})
	return outcomes, err
}

// best gives the first of a launch's whole captures that has an output to check, or else the first of all, or nil.
func (w wantedLaunch) best(f *folder) (found *captured) {
	for _, q := range w.requests {
		c, err := capture.Open(f.file(q.Name + capture.Extension))
		if err != nil {
			continue
		}
		this := &captured{w.pick, c, q.Name}
		if _, written := c.Bytes(); written > 0 {
			return this
		}
		found = cmp.Or(found, this)
	}
	return found
}

// accept adds a capture to a kernel, unless it is there or would not fit on the GPU beside those before it.
func (t *hotKernel) accept(c captured, gpuBytes int64) {
	if slices.ContainsFunc(t.captured, func(other captured) bool { return other.name == c.name }) {
		return
	}
	with := append(t.captured, c) //nolint:gocritic // kept only if it fits
	var need uint64
	for _, c := range with {
		all, written := c.Bytes()
		need += all + 2*written // a copy to restore from, and the baseline's output
	}
	if len(with) == 1 || float64(need) <= replayShare*float64(gpuBytes) {
		t.captured = with
	}
}
