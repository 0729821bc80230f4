package inject

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"
	"os"
	"slices"
	"strings"
	"time"

	"lbtune/internal/capture"
	"lbtune/internal/fault"
)

// Survey is what a program did on the GPU, over all of its threads and processes.
type Survey struct {
	// Kernels are in falling order of GPU time.
	Kernels []*Kernel
	// Modules are the paths of the machine code that the driver loaded.
	Modules []string
	// Calls are the paths of the logs of its compilations.
	Calls []string
	// Images are what the program handed to the driver.
	Images []Image
	// Written has the output of the watched launches, by their names.
	Written map[string]Written
	// GPUs are those that it launched on, each as its UUID, a space and its name.
	GPUs []string
	// Textures is set when the program made a texture or surface object.
	Textures bool
	// Gaps are sentences on the launches that went unseen, each with its cure.
	Gaps []string
	// Unprotected is set if a process that used the GPU really changed its files, and so should not be cut short.
	Unprotected bool
	// Stopped is set when the program was cut short. Wall is how long it ran, and Startup how long until its first launch.
	Stopped       bool
	Wall, Startup time.Duration

	unseen unseen
}

// Image is a fatbin, a cubin or PTX that the program loaded.
type Image struct {
	// ID is the same in every run of the program.
	ID string
	// Names are the kernels and variables that the program looked up in it.
	Names []string
	// Bare is set for a cubin or PTX, as a framework loads, and not for the fatbin that nvcc makes.
	Bare, Swapped bool
	// Digest covers all of a swapped image's code, where an ID may cover only its ends.
	Digest string
	// File is the program or the shared library that holds it, if one does.
	File string
}

// Kernel is every launch of one symbol from one bare image, or from any other.
type Kernel struct {
	Symbol string
	// Image is the ID of the bare image, or empty.
	Image    string
	Time     time.Duration
	Launches int64
	Series   []Series
	// Steps are those of all its launches, whatever their shapes.
	Steps []Step
	// OccupancyQueried is set when the program asked the driver about this kernel's occupancy.
	OccupancyQueried bool
}

// Series is the launches of a kernel with one shape in one process.
type Series struct {
	capture.Shape
	// Graph is set for the nodes of CUDA graphs.
	Graph bool
	Bins  []Bin
	Steps []Step
}

// Step is some launches that follow each other. Each step of a series is a quarter as long as all before it, and at least one launch.
type Step struct {
	Count int64
	Time  time.Duration `json:"ns"`
	// End is when its last launch ended, on the tracer's clock. If that was a node, GraphLaunch counts the launches of graphs up to its own.
	End         time.Duration
	GraphLaunch int64 `json:"graph_launch"`
}

// plus joins the steps that two processes have in one place.
func (s Step) plus(other Step) Step {
	return Step{s.Count + other.Count, s.Time + other.Time, max(s.End, other.End), cmp.Or(s.GraphLaunch, other.GraphLaunch)}
}

// Bin is the launches of a series whose durations lie between two powers of two.
type Bin struct {
	Count int64
	Time  time.Duration `json:"ns"`
	// First is how many launches of the series came before the bin's first, and Later before one that is past the warm-up.
	First, Later int64
	// Start is when the first began, on the tracer's clock.
	Start time.Duration
}

// Mean is the GPU time of one launch.
func (b Bin) Mean() time.Duration { return b.Time / time.Duration(max(b.Count, 1)) }

// Time is the GPU time of all kernels.
func (s *Survey) Time() (total time.Duration) {
	for _, k := range s.Kernels {
		total += k.Time
	}
	return total
}

// Busy reports whether a program that is still running has launches that have not been seen to finish.
func (s *Survey) Busy() bool { return s.unseen.killed > 0 }

// Overlaps reports whether kernels ran side by side for much of the time.
func (s *Survey) Overlaps() bool {
	first, last := time.Duration(math.MaxInt64), time.Duration(0)
	for _, k := range s.Kernels {
		if n := len(k.Steps); n > 0 {
			first, last = min(first, k.Steps[0].End-k.Steps[0].Time), max(last, k.Steps[n-1].End)
		}
	}
	return s.Time() > (last-first)*11/10
}

const moduleExtension = ".cubin"

// survey keeps, of what an earlier run left in the folder, only the logs of its compilations.
func (r *run) survey(ctx context.Context, orders map[string][]byte) (*Survey, error) {
	for _, path := range slices.Concat(r.files(".survey"), r.files(moduleExtension)) {
		if err := os.Remove(path); err != nil {
			return nil, err
		}
	}
	stopped, err := r.execute(ctx, orders)
	if err == nil && r.modules != nil {
		err = r.modules(r)
	}
	if err != nil {
		return nil, err
	}
	s, err := r.read()
	if err != nil {
		return nil, err
	}
	s.Modules, s.Calls, s.Stopped, s.Wall = r.files(moduleExtension), r.files(".calls"), stopped, r.wall
	if stopped { // a launcher such as mpirun kills the other processes as soon as one has stopped
		s.unseen.killed = 0
	}
	s.Gaps = s.unseen.sentences(r.unrecorded)
	s.Written, err = readWritten(r.files(".written"))
	return s, err
}

// timedNothing says why a survey has no GPU time. Unwatched is the reason if no process has reported at all.
func (r *run) timedNothing(s *Survey, unwatched string) error {
	switch name := r.program.Args[0]; {
	case len(s.Gaps) > 0:
		return fault.Inputf("no kernel of %s was timed. %s", name, strings.Join(s.Gaps, " "))
	case s.Stopped:
		return fault.Inputf("%s finished no kernel in its first %s: raise --survey-time%s", name, r.limit, r.logTail())
	case len(r.files(".survey")) == 0:
		return fault.Inputf("%s%s", unwatched, r.logTail())
	default:
		return fault.Inputf("%s started the GPU but launched no kernel: give it arguments that make it work%s", name, r.logTail())
	}
}

// addImage joins the loads of one image, by several processes or several times.
func (s *Survey) addImage(image Image) {
	i := slices.IndexFunc(s.Images, func(other Image) bool { return other.ID == image.ID })
	if i < 0 {
		i, s.Images = len(s.Images), append(s.Images, image)
	}
	s.Images[i].Names = slices.Compact(slices.Sorted(slices.Values(slices.Concat(s.Images[i].Names, image.Names))))
}

// read adds up what the program's processes have reported so far.
func (r *run) read() (*Survey, error) {
	s, queried := &Survey{}, map[string]bool{}
	var all []namedSeries
	for _, path := range r.files(".survey") {
		p, err := readProcess(path)
		if err != nil {
			return nil, fmt.Errorf("read the survey %s: %w", path, err)
		}
		s.unseen.add(p)
		s.Textures, s.Unprotected = s.Textures || p.Textures, s.Unprotected || p.Unprotected
		s.GPUs = slices.Compact(slices.Sorted(slices.Values(append(s.GPUs, p.GPUs...))))
		if startup := time.Unix(0, p.tally.FirstLaunch).Sub(r.began); startup > 0 {
			s.Startup = min(cmp.Or(s.Startup, startup), startup)
		}
		for _, image := range p.Images {
			s.addImage(image)
		}
		for _, symbol := range p.Queried {
			queried[symbol] = true
		}
		slices.Reverse(p.Series) // the library lists the newest first
		all = append(all, p.Series...)
	}
	kernels := map[[2]string]*Kernel{}
	for _, series := range all {
		key := [2]string{series.Symbol, cmp.Or(series.Image, s.lastBareImage(series.Symbol))}
		kernels[key] = cmp.Or(kernels[key], &Kernel{Symbol: key[0], Image: key[1], OccupancyQueried: queried[key[0]]})
		kernels[key].add(series.Series)
	}
	s.Kernels = slices.SortedFunc(maps.Values(kernels), func(a, b *Kernel) int {
		return cmp.Or(cmp.Compare(b.Time, a.Time), cmp.Compare(a.Symbol, b.Symbol), cmp.Compare(a.Image, b.Image))
	})
	return s, nil
}

// namedSeries is a series as the library writes it.
type namedSeries struct {
	Symbol, Image string
	Series
}

// lastBareImage stands in where a launch was not seen to come from an image, as for the node of a graph. It gives nothing
// if a fatbin has that name.
func (s *Survey) lastBareImage(symbol string) (id string) {
	for _, image := range s.Images { // the newest first
		if slices.Contains(image.Names, symbol) {
			if id = cmp.Or(id, image.ID); !image.Bare {
				return ""
			}
		}
	}
	return id
}

// Find gives this run's launches of a kernel of another run, or nil.
func (s *Survey) Find(other *Kernel) *Kernel {
	if i := slices.IndexFunc(s.Kernels, func(k *Kernel) bool { return k.Symbol == other.Symbol && k.Image == other.Image }); i >= 0 {
		return s.Kernels[i]
	}
	return nil
}

// Holds reports whether the program may have taken k from the image.
func (image Image) Holds(k *Kernel) bool {
	return slices.Contains(image.Names, k.Symbol) && (image.ID == k.Image || k.Image == "" && !image.Bare)
}

func (k *Kernel) add(s Series) {
	if s.Shape == (capture.Shape{}) {
		k.Steps = append(k.Steps, make([]Step, max(len(s.Steps)-len(k.Steps), 0))...)
		for i, step := range s.Steps {
			k.Steps[i] = k.Steps[i].plus(step)
		}
		return
	}
	k.Series = append(k.Series, s)
	for _, b := range s.Bins {
		k.Time += b.Time
		k.Launches += b.Count
	}
}
