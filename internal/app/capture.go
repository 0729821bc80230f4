package app

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"math"
	"regexp"
	"slices"
	"time"

	"lbtune/internal/capture"
	"lbtune/internal/inject"
	"lbtune/internal/symbol"
)

const (
	// takeAllBytes is the device memory up to which a program's is captured whole. That is quick, and safe
	// from pointers that do not look like pointers.
	takeAllBytes = 256 << 20
	// The capturing run may take this many times the survey's time, and this much for writing.
	captureSlowdown, captureAllowance = 3, 10 * time.Minute
	// replayShare is the part of the GPU's memory that the captures of one kernel may fill together.
	replayShare = 0.8
)

// captured is a representative launch and its capture.
type captured struct {
	representative
	*capture.Capture
	name string
}

// wish is a launch to capture for a target.
type wish struct {
	target *target
	pick   representative
	inject.Request
}

var notInNames = regexp.MustCompile(`\W`)

// wishFor names the capture after what it holds, so that a resumed run finds it.
func wishFor(t *target, pick representative, shape capture.Shape, skip int64) wish {
	digest := sha256.Sum256(fmt.Append(nil, t.Symbol, shape, skip))
	name := fmt.Sprintf("%.40s-%x", notInNames.ReplaceAllString(symbol.Identifier(t.Symbol), "_"), digest[:3])
	return wish{t, pick, inject.Request{Name: name, Symbol: t.Symbol, Shape: shape, Skip: skip, Globals: globalsOf(t.ran)}}
}

// capture gives each target that has a unit its captures, or a refusal.
func (r *recorder) capture(ctx context.Context, targets []*target) error {
	var wishes, retries []wish
	for _, t := range targets {
		if t.unit == nil {
			continue
		}
		if t.refusal = r.cannotReplay(ctx, t); t.refusal == "" {
			for _, pick := range representatives(t.sorts, t.Time, r.Launches) {
				wishes = append(wishes, wishFor(t, pick, pick.shape, pick.skip))
			}
		}
	}
	if err := r.grant(ctx, wishes); err != nil {
		return err
	}
	// A program that sizes its work by chance or by the clock may never repeat a launch. Its first will do.
	for _, t := range targets {
		if t.unit != nil && len(t.captured) == 0 && t.refusal == "" {
			retries = append(retries, wishFor(t, t.sorts[0], capture.Shape{}, 0))
		}
	}
	err := r.grant(ctx, retries)
	for _, w := range retries {
		w.target.refusal = cmp.Or(w.target.refusal, "the program did not launch it when it was run again, or only while recording a CUDA graph")
	}
	return err
}

// grant runs the program for those of the wishes that the folder does not hold yet.
func (r *recorder) grant(ctx context.Context, wishes []wish) error {
	wishes = slices.DeleteFunc(slices.Clone(wishes), func(w wish) bool {
		return r.accept(w, r.folder.file(w.Name+capture.Extension)) == nil
	})
	if len(wishes) == 0 {
		return nil
	}
	var requests []inject.Request
	for _, w := range wishes {
		requests = append(requests, w.Request)
	}
	// A program that ran to its end does so again: stopping it could leave its own output files half written.
	limits := inject.Limits{DiskBytes: r.LimitBytes, TakeAllBytes: takeAllBytes, StopEarly: r.survey.Stopped, Time: captureSlowdown*r.survey.Wall + captureAllowance}
	if r.AllMemory {
		limits.TakeAllBytes = math.MaxUint64
	}
	r.notifyf("Running it again to capture launches in %s.", r.folder)
	start := time.Now()
	outcomes, runErr := r.library.Capture(ctx, r.Program, string(r.folder), requests, limits)
	r.notifyf("It ran for %.2f s.", time.Since(start).Seconds())
	if runErr != nil {
		return fmt.Errorf("on its second run: %w", runErr)
	}
	for i, o := range outcomes {
		if o.Refusal != "" {
			wishes[i].target.refusal = "no launch could be captured: " + o.Refusal
			r.notifyf("%s was not captured: %s.", wishes[i].Name, o.Refusal)
		} else if o.Path != "" {
			if err := r.accept(wishes[i], o.Path); err != nil {
				return err
			}
		}
	}
	return nil
}

// accept adds a capture to its target, unless it would not fit on the GPU beside those before it.
func (r *recorder) accept(w wish, path string) error {
	c, err := capture.Open(path)
	if err != nil {
		return err
	}
	with := append(w.target.captured, captured{w.pick, c, w.Name}) //nolint:gocritic // kept only if it fits
	var need uint64
	for _, c := range with {
		all, written := c.Bytes()
		need += all + 2*written // a copy to restore from, and the baseline's output
	}
	if len(with) == 1 || float64(need) <= replayShare*float64(r.device.MemoryBytes) {
		w.target.captured = with
	}
	return nil
}
