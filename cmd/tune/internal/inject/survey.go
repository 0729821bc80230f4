package inject

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"slices"
	"time"

	"lbtune/internal/capture"
)

// Survey is what a program did on the GPU, over all of its threads and processes.
type Survey struct {
	// Kernels are in falling order of GPU time.
	Kernels []*Kernel
	// Modules are the paths of the cubins that the driver loaded.
	Modules []string
	// Calls are the paths of the logs of its compilations.
	Calls []string
	// Images are what the program handed to the driver, and Readback what it copied back from the GPU.
	Images   []Image
	Readback Readback
	// Textures is set when the program made a texture or surface object.
	Textures bool
	// Dropped counts the launches that CUPTI lost.
	Dropped int64
	// Stopped is set when the time limit cut the program short, and Wall is how long it ran.
	Stopped bool
	Wall    time.Duration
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
}

// Readback sums up a run's copies from the GPU.
type Readback struct{ Copies, Bytes, Digest uint64 }

// Kernel is every launch of one symbol from one bare image, or from any other.
type Kernel struct {
	Symbol string
	// Image is the ID of the bare image, or empty.
	Image    string
	Time     time.Duration
	Launches int64
	Series   []Series
	// OccupancyQueried is set when the program asked the driver about this kernel's occupancy.
	OccupancyQueried bool
}

// Series is the launches of a kernel with one shape in one process.
type Series struct {
	capture.Shape
	// Graph is set for the nodes of CUDA graphs.
	Graph bool
	Bins  []Bin
	// First has the GPU time of its first 1, 2, 4... launches.
	First []time.Duration `json:"first_ns"`
}

// Bin is the launches of a series whose durations lie between two powers of two.
type Bin struct {
	Count int64
	Time  time.Duration `json:"ns"`
	// First is how many launches of the series came before the bin's first, and Later before one in its second half.
	First, Later int64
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

// survey keeps, of what an earlier run left in the folder, only the logs of its compilations.
func (r *run) survey(ctx context.Context, orders map[string][]byte) (*Survey, error) {
	for _, path := range slices.Concat(r.files(".survey"), r.files(".cubin")) {
		if err := os.Remove(path); err != nil {
			return nil, err
		}
	}
	stopped, err := r.execute(ctx, orders)
	if err != nil {
		return nil, err
	}
	s := &Survey{Modules: r.files(".cubin"), Calls: r.files(".calls"), Stopped: stopped, Wall: r.wall}
	return s, s.read(r.files(".survey"))
}

// addImage joins the loads of one image, by several processes or several times.
func (s *Survey) addImage(image Image) {
	i := slices.IndexFunc(s.Images, func(other Image) bool { return other.ID == image.ID })
	if i < 0 {
		i, s.Images = len(s.Images), append(s.Images, image)
	}
	s.Images[i].Names = slices.Compact(slices.Sorted(slices.Values(slices.Concat(s.Images[i].Names, image.Names))))
}

// read adds up the reports of the program's processes.
func (s *Survey) read(reports []string) error {
	var all []namedSeries
	queried := map[string]bool{}
	for _, path := range reports {
		var report struct {
			Survey
			Queried []string `json:"occupancy_queried"`
			Series  []namedSeries
		}
		text, err := os.ReadFile(path)
		if err == nil {
			err = json.Unmarshal(text, &report)
		}
		if err != nil {
			return fmt.Errorf("read the survey %s: %w", path, err)
		}
		s.Dropped += report.Dropped
		s.Textures = s.Textures || report.Textures
		s.Readback = Readback{s.Readback.Copies + report.Readback.Copies, s.Readback.Bytes + report.Readback.Bytes, s.Readback.Digest + report.Readback.Digest}
		for _, image := range report.Images {
			s.addImage(image)
		}
		for _, symbol := range report.Queried {
			queried[symbol] = true
		}
		slices.Reverse(report.Series) // the library lists the newest first
		all = append(all, report.Series...)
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
	return nil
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
	k.Series = append(k.Series, s)
	for _, b := range s.Bins {
		k.Time += b.Time
		k.Launches += b.Count
	}
}
