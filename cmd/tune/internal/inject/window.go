package inject

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"sort"
	"time"

	"lbtune/internal/capture"
)

const (
	// leastWindow lets the GPU's clocks settle, and gives a steady program many launches of each kernel.
	leastWindow = time.Second
	// Launches are alike if they have one block, and durations within one or two steps of alikeRatio. Some stand for others
	// that are alike once there are fewestAlike of them, or they take leastAlike.
	alikeRatio, fewestAlike, leastAlike = 1.15, 8, 50 * time.Millisecond
	// windowShare is the part of a kernel's time that a window must hold or stand for.
	windowShare = 0.95
)

// Window is the first part of a survey: just enough for its launches of some kernels to stand for all the later ones. Other runs
// are compared with the survey launch for launch over that part, and so may end once they are past it.
type Window struct {
	survey  *Survey
	kernels []*Kernel
	// end is on the clock of the survey's steps.
	end time.Duration
}

// Window gives the shortest window for some of the survey's kernels.
func (s *Survey) Window(kernels []*Kernel) Window {
	w, first := Window{survey: s, kernels: kernels}, time.Duration(math.MaxInt64)
	for _, k := range kernels {
		for _, steps := range []steps{k.byShape(), k.inOrder()} {
			ends := steps.ends()
			enough := sort.Search(len(ends)-1, func(i int) bool {
				stood, _ := steps.scale(steps.until(ends[i]))
				return stood.Seconds() >= windowShare*k.Time.Seconds()
			})
			if len(ends) > 0 {
				first, w.end = min(first, ends[0]), max(w.end, ends[enough])
			}
		}
	}
	w.end = max(w.end, min(first, w.end)+leastWindow)
	return w
}

// Whole gives the window that holds all of the survey.
func (w Window) Whole() Window { return Window{w.survey, w.kernels, math.MaxInt64} }

// Within gives a window that a run has got past: w itself, or else an earlier one, for the kernels that it launched.
func (w Window) Within(run *Survey) Window {
	w.kernels = slices.DeleteFunc(slices.Clone(w.kernels), func(k *Kernel) bool { return run.Find(k) == nil })
	var ends []time.Duration
	for _, k := range w.kernels {
		ends = append(ends, k.inOrder().until(w.end).ends()...)
	}
	slices.Sort(ends)
	for ; len(ends) > 0 && !w.PassedBy(run); ends = ends[:len(ends)-1] {
		w.end = ends[len(ends)-1] - 1
	}
	return w
}

// Duration is about how long a run takes to get past the window.
func (w Window) Duration() time.Duration {
	first := w.end
	for _, k := range w.survey.Kernels {
		if len(k.Steps) > 0 {
			first = min(first, k.Steps[0].End)
		}
	}
	return min(w.survey.Startup+min(w.end-first, w.survey.Wall), w.survey.Wall)
}

// PassedBy reports whether a run has got past the window. One that goes by the clock may never have quite the survey's
// launches, so it is enough if it has many more.
func (w Window) PassedBy(run *Survey) bool {
	return !slices.ContainsFunc(w.kernels, func(k *Kernel) bool {
		var launches int64
		for _, step := range k.Steps {
			if launches += step.Count; step.End > w.end {
				break
			}
		}
		own := run.Find(k)
		wanted, matched := w.match(k, own)
		return matched.surveyed(wanted).Seconds() < 0.98*wanted.surveyed(wanted).Seconds() && (own == nil || own.Launches < 2*launches)
	})
}

// HalfDoneBy reports whether a run has at least half of the first run's launches of each kernel, and enough to give its time.
func (w Window) HalfDoneBy(run, first *Survey) bool {
	return !slices.ContainsFunc(w.kernels, func(k *Kernel) bool {
		return w.TimeOf(first, k) > 0 && (w.TimeOf(run, k) == 0 || 2*run.Find(k).Launches < first.Find(k).Launches)
	})
}

// TimeOf gives the GPU time that a run would take for all the survey's launches of a kernel, from the launches in the window
// that both have. It is zero if those stand for under half of that time. Where the same work took another number of launches, it is their total.
func (w Window) TimeOf(run *Survey, k *Kernel) time.Duration {
	own := run.Find(k)
	if k.IsResizedIn(run) && !run.Stopped && !w.survey.Stopped && own.Launches != k.Launches {
		return own.Time
	}
	_, matched := w.match(k, own)
	stood, scaled := k.stepsLike(own, k).scale(matched)
	if stood == 0 || stood < k.Time/2 {
		return 0
	}
	return time.Duration(scaled.Seconds() / stood.Seconds() * float64(k.Time))
}

// match gives the survey's steps of a kernel that are in the window, and another run's that have the same launches.
func (w Window) match(k, other *Kernel) (wanted, matched steps) {
	wanted, matched = k.stepsLike(other, k).until(w.end), steps{}
	if other != nil {
		for at, step := range k.stepsLike(other, other) {
			if step.Count == wanted[at].Count {
				matched[at] = step
			}
		}
	}
	return wanted, matched
}

// stepsLike gives the steps of either k or other, in the way that lets the two be compared. That is shape by shape, unless other
// has shapes of its own.
func (k *Kernel) stepsLike(other, either *Kernel) steps {
	if k.lacksShapesOf(other) {
		return either.inOrder()
	}
	return either.byShape()
}

func (k *Kernel) lacksShapesOf(other *Kernel) bool {
	if other == nil {
		return false
	}
	known, strange := k.byShape(), time.Duration(0)
	for at, step := range other.byShape() {
		if _, ok := known[place{at.shape, 0}]; !ok {
			strange += step.Time
		}
	}
	return strange > other.Time/10
}

// IsResizedIn reports whether the program sizes k's launches by their occupancy, and gave them other sizes in another run.
// Each may then do another amount of work.
func (k *Kernel) IsResizedIn(run *Survey) bool {
	return k.OccupancyQueried && k.lacksShapesOf(run.Find(k))
}

// place is that of a step among the launches of one shape, or under the zero shape among all.
type place struct {
	shape capture.Shape
	index int
}

// steps are a kernel's, added up over its processes.
type steps map[place]Step

func (list steps) add(shape capture.Shape, more []Step) steps {
	for i, step := range more {
		list[place{shape, i}] = list[place{shape, i}].plus(step)
	}
	return list
}

func (k *Kernel) inOrder() steps { return steps{}.add(capture.Shape{}, k.Steps) }

func (k *Kernel) byShape() steps {
	list := steps{}
	for _, s := range k.Series {
		list.add(s.Shape, s.Steps)
	}
	return list
}

func (list steps) ends() (ends []time.Duration) {
	for _, step := range list {
		ends = append(ends, step.End)
	}
	slices.Sort(ends)
	return ends
}

func (list steps) until(end time.Duration) steps {
	kept := maps.Clone(list)
	maps.DeleteFunc(kept, func(_ place, step Step) bool { return step.End > end })
	return kept
}

// surveyed gives the time that the same steps took in the survey.
func (list steps) surveyed(survey steps) (total time.Duration) {
	for at := range list {
		total += survey[at].Time
	}
	return total
}

// scale takes the survey's steps, and some of them as another run timed them. It gives the survey's time for those and for
// all that they stand for, and the other run's time for the same.
func (list steps) scale(timed steps) (stood, scaled time.Duration) {
	type sum struct {
		Step
		timed time.Duration
	}
	sortOf := func(at place, step Step) place {
		at.shape.Grid = [3]int{}
		return place{at.shape, int(math.Log(float64(step.Time)/float64(step.Count)) / math.Log(alikeRatio))}
	}
	alike := map[place]sum{}
	for at, own := range timed {
		for near, i := sortOf(at, list[at]), -1; i <= 1; i++ {
			key := place{near.shape, near.index + i}
			alike[key] = sum{alike[key].plus(list[at]), alike[key].timed + own.Time}
		}
	}
	for at, step := range list {
		if like := alike[sortOf(at, step)]; timed[at].Count > 0 || like.Count >= fewestAlike || like.Time >= leastAlike {
			stood += step.Time
			scaled += cmp.Or(timed[at].Time, time.Duration(float64(step.Time)*like.timed.Seconds()/like.Time.Seconds()))
		}
	}
	return stood, scaled
}
