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

	"lbtune/cmd/tune/internal/inject"
	"lbtune/internal/capture"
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

// wish is a launch to capture for a target. Any of its requests will do, and the first is best.
type wish struct {
	target   *target
	pick     representative
	requests []inject.Request
}

var notInNames = regexp.MustCompile(`\W`)

// wishFor names each capture after what it holds, so that a resumed run finds it.
func wishFor(t *target, pick representative, shape capture.Shape, skips ...int64) wish {
	w := wish{target: t, pick: pick}
	for _, skip := range slices.Compact(skips) {
		digest := sha256.Sum256(fmt.Append(nil, t.Symbol, shape, skip))
		name := fmt.Sprintf("%.40s-%x", notInNames.ReplaceAllString(symbol.Identifier(t.Symbol), "_"), digest[:3])
		w.requests = append(w.requests, inject.Request{Name: name, Symbol: t.Symbol, Shape: shape, Skip: skip, Globals: globalsOf(t.ran)})
	}
	return w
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
				wishes = append(wishes, wishFor(t, pick, pick.shape, pick.later, pick.early))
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

// grant gives each wish a capture. It runs the program for those that the folder cannot answer yet.
func (r *recorder) grant(ctx context.Context, wishes []wish) error {
	var requests []inject.Request
	owners := map[string]*target{}
	for _, w := range wishes {
		if r.best(w) != nil {
			continue
		}
		for _, q := range w.requests {
			if owners[q.Name] == nil { // two sorts of launch may have one reserve
				requests, owners[q.Name] = append(requests, q), w.target
			}
		}
	}
	outcomes, err := r.runAgain(ctx, requests)
	if err != nil {
		return fmt.Errorf("on its second run: %w", err)
	}
	for i, o := range outcomes {
		if name := requests[i].Name; o.Refusal != "" {
			owners[name].refusal = "no launch could be captured: " + o.Refusal
			r.notifyf("%s was not captured: %s.", name, o.Refusal)
		} else if o.Path != "" {
			if _, err := capture.Open(o.Path); err != nil {
				return err
			}
		}
	}
	for _, w := range wishes {
		if c := r.best(w); c != nil {
			r.accept(w.target, *c)
		}
	}
	return nil
}

func (r *recorder) runAgain(ctx context.Context, requests []inject.Request) ([]inject.Outcome, error) {
	if len(requests) == 0 {
		return nil, nil
	}
	// A program that ran to its end does so again: stopping it could leave its own output files half written.
	limits := inject.Limits{DiskBytes: r.LimitBytes, TakeAllBytes: takeAllBytes, StopEarly: r.survey.Stopped, Time: captureSlowdown*r.survey.Wall + captureAllowance}
	if r.AllMemory {
		limits.TakeAllBytes = math.MaxUint64
	}
	r.notifyf("Running it again to capture launches in %s.", r.folder)
	start := time.Now()
	outcomes, err := r.library.Capture(ctx, r.Program, string(r.folder), requests, limits)
	r.notifyf("It ran for %.2f s.", time.Since(start).Seconds())
	return outcomes, err
}

// best gives the first of a wish's whole captures that has an output to check, or else the first of all, or nil.
func (r *recorder) best(w wish) (found *captured) {
	for _, q := range w.requests {
		c, err := capture.Open(r.folder.file(q.Name + capture.Extension))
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

// accept adds a capture to a target, unless it is there or would not fit on the GPU beside those before it.
func (r *recorder) accept(t *target, c captured) {
	if slices.ContainsFunc(t.captured, func(other captured) bool { return other.name == c.name }) {
		return
	}
	with := append(t.captured, c) //nolint:gocritic // kept only if it fits
	var need uint64
	for _, c := range with {
		all, written := c.Bytes()
		need += all + 2*written // a copy to restore from, and the baseline's output
	}
	if len(with) == 1 || float64(need) <= replayShare*float64(r.device.MemoryBytes) {
		t.captured = with
	}
}
