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

// Trial surveys p with the given cubins in the place of the images that have those IDs, and with any launches reshaped.
// The program's output goes to trial.log in dir, and its modules to the folder "trial" there, until the next trial.
// If the program fails, the error is a *measure.Failure.
func (l Library) Trial(ctx context.Context, p Program, dir string, swaps map[string][]byte, limit time.Duration, reshapes ...Reshape) (*Survey, error) {
	r := &run{library: l, program: p, folder: TrialFolder(dir), log: filepath.Join(dir, "trial.log"), limit: limit}
	if err := errors.Join(os.RemoveAll(r.folder), os.MkdirAll(r.folder, 0o700), writeReshapes(r.folder, reshapes)); err != nil {
		return nil, err
	}
	for id, cubin := range swaps {
		if err := os.WriteFile(filepath.Join(r.folder, id+".swap"), cubin, 0o600); err != nil {
			return nil, err
		}
	}
	s, err := r.survey(ctx)
	if failed, ok := errors.AsType[*failedRun](err); ok {
		return nil, &measure.Failure{Kind: measure.Crashed, Message: fmt.Sprintf("the program failed (%v)", failed.exit), Log: failed.tail,
			Transient: proc.MachineCause(failed.exit, failed.tail) != ""}
	}
	return s, err
}

// TrialFolder is where the last trial in dir left its files.
func TrialFolder(dir string) string { return filepath.Join(dir, "trial") }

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
