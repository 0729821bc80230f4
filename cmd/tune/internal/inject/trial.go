package inject

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"lbtune/internal/capture"
	"lbtune/internal/proc"
	"lbtune/measure"
)

const trialName = "trial"

// EndTrials removes what the last trial left, other than its log.
func (p Program) EndTrials() error { return os.RemoveAll(filepath.Join(p.Dir, trialName)) }

func (r *run) trial(ctx context.Context, swaps map[string][]byte, reshapes []Reshape) (*Survey, error) {
	if err := r.program.EndTrials(); err != nil {
		return nil, err
	}
	orders := map[string][]byte{}
	for id, image := range swaps {
		orders[id+".swap"] = image
	}
	for _, reshape := range reshapes { // as src/reshape.c reads them
		from, to := reshape.From.Axes(), reshape.To.Axes()
		orders["reshapes"] = fmt.Appendln(orders["reshapes"], reshape.Symbol, from[0], from[1], from[2], to[0], to[1], to[2])
	}
	s, err := r.survey(ctx, orders)
	if failed, ok := errors.AsType[*failedRun](err); ok {
		return nil, &measure.Failure{Kind: measure.Crashed, Message: fmt.Sprintf("the program failed (%v)", failed.exit), Log: failed.tail,
			Transient: proc.MachineCause(failed.exit, failed.tail) != ""}
	}
	return s, err
}

// TimeOf gives the GPU time that this run would have taken for the launches of a kernel in another run, or zero if it finished
// none of that kernel. Runs differ in their launches where they are cut short, or go by the clock.
func (s *Survey) TimeOf(reference *Kernel) time.Duration {
	k := s.Find(reference)
	if k == nil || k.Launches == 0 {
		return 0
	}
	if k.Launches == reference.Launches && !s.Stopped { // even if an occupancy query changed their grids
		return k.Time
	}
	// Each shape is compared over the launches that both runs have, and weighs what it did in the reference.
	var matched, scaled float64
	own := k.byShape()
	for shape, theirs := range reference.byShape() {
		ours := own[shape]
		if shared := min(len(ours.first), len(theirs.first)); shared > 0 {
			ratio := ours.first[shared-1].Seconds() / theirs.first[shared-1].Seconds()
			if ours.count == theirs.count {
				ratio = ours.time.Seconds() / theirs.time.Seconds()
			}
			matched, scaled = matched+theirs.time.Seconds(), scaled+ratio*theirs.time.Seconds()
		}
	}
	if matched < reference.Time.Seconds()/2 {
		return time.Duration(float64(k.Time) / float64(k.Launches) * float64(reference.Launches))
	}
	return time.Duration(float64(reference.Time) * scaled / matched)
}

// shapeTimes is the series of one shape, over all processes.
type shapeTimes struct {
	count int64
	time  time.Duration
	first []time.Duration
}

func (k *Kernel) byShape() map[capture.Shape]shapeTimes {
	shapes := map[capture.Shape]shapeTimes{}
	for _, s := range k.Series {
		t := shapes[s.Shape]
		for _, b := range s.Bins {
			t.count, t.time = t.count+b.Count, t.time+b.Time
		}
		if len(s.First) > len(t.first) { // the longest stands for the rest
			t.first = s.First
		}
		shapes[s.Shape] = t
	}
	return shapes
}

// Compare says how a run's output compares with the reference's. Where they made other copies, nothing can be said.
func (r Readback) Compare(reference Readback) measure.Output {
	switch {
	case r.Bytes == 0 || r.Copies != reference.Copies || r.Bytes != reference.Bytes:
		return measure.Unchecked
	case r.Digest != reference.Digest:
		return measure.Wrong
	}
	return measure.Identical
}
