package inject

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"time"

	"lbtune/internal/capture"
	"lbtune/internal/fault"
)

// Survey is what a program did on the GPU, over all of its threads and processes.
type Survey struct {
	// Kernels are in falling order of GPU time.
	Kernels []*Kernel
	// Modules are the paths of the cubins that the driver loaded.
	Modules []string
	// Textures is set when the program made a texture or surface object.
	Textures bool
	// Dropped counts the launches that CUPTI lost.
	Dropped int64
	// Stopped is set when the time limit cut the program short, and Wall is how long it ran.
	Stopped bool
	Wall    time.Duration
}

// Kernel is every launch of one symbol.
type Kernel struct {
	Symbol   string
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

// Survey runs p, for at most limit unless that is zero. The program's output goes to survey.log in dir,
// and its modules to the folder "survey" there.
func (l Library) Survey(ctx context.Context, p Program, dir string, limit time.Duration) (*Survey, error) {
	r := &run{library: l, program: p, folder: filepath.Join(dir, "survey"), log: filepath.Join(dir, "survey.log"), limit: limit}
	if err := os.MkdirAll(r.folder, 0o700); err != nil {
		return nil, err
	}
	start := time.Now()
	stopped, err := r.execute(ctx)
	if err != nil {
		return nil, err
	}
	s := &Survey{Modules: r.files(".cubin"), Stopped: stopped, Wall: time.Since(start)}
	reports := r.files(".survey")
	if err := s.read(reports); err != nil {
		return nil, err
	}
	switch name := p.Args[0]; {
	case s.Time() > 0:
		return s, nil
	case stopped:
		return nil, fault.Inputf("%s finished no kernel in its first %s: raise --survey-time%s", name, limit, r.logTail())
	case len(reports) == 0:
		return nil, fault.Inputf("%s never started the CUDA driver: give a CUDA program and arguments that make it use the GPU, or %s%s", name, HIPAdvice, r.logTail())
	default:
		return nil, fault.Inputf("%s started CUDA but launched no kernel: give it arguments that make it work%s", name, r.logTail())
	}
}

// read adds up the reports of the program's processes.
func (s *Survey) read(reports []string) error {
	kernels, queried := map[string]*Kernel{}, map[string]bool{}
	for _, path := range reports {
		var report struct {
			Dropped  int64
			Textures bool
			Queried  []string `json:"occupancy_queried"`
			Series   []struct {
				Symbol string
				Series
			}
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
		for _, symbol := range report.Queried {
			queried[symbol] = true
		}
		for _, series := range slices.Backward(report.Series) { // the library lists the newest first
			kernels[series.Symbol] = cmp.Or(kernels[series.Symbol], &Kernel{Symbol: series.Symbol})
			kernels[series.Symbol].add(series.Series)
		}
	}
	for _, k := range kernels {
		k.OccupancyQueried = queried[k.Symbol]
	}
	s.Kernels = slices.SortedFunc(maps.Values(kernels), func(a, b *Kernel) int {
		return cmp.Or(cmp.Compare(b.Time, a.Time), cmp.Compare(a.Symbol, b.Symbol))
	})
	return nil
}

func (k *Kernel) add(s Series) {
	k.Series = append(k.Series, s)
	for _, b := range s.Bins {
		k.Time += b.Time
		k.Launches += b.Count
	}
}
