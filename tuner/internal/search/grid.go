package search

import (
	"cmp"
	"fmt"
	"slices"

	"lbtune/configs"
	"lbtune/gpu"
	"lbtune/internal/fault"
	"lbtune/internal/guard"
	"lbtune/results"
)

// Method is a way of searching parameters.
type Method string

// The methods.
const (
	Auto  Method = ""      // sweep where that fits the time, and else TPE
	Sweep Method = "sweep" // every point, in order
	TPE   Method = "tpe"   // the points that goptuna's TPE proposes
)

const (
	// Without a deadline, Auto sweeps a space of up to this many points,
	maxUnbudgetedSweep = 5000
	// and TPE tries this many.
	defaultTrials = 1000
)

// Space is a job's tunable parameters and how to search them.
type Space struct {
	// Job gives the parameters, their constraints, and the launches that follow from them.
	Job    *configs.Job
	Method Method
	// Trials limits the candidates of the study. Zero means the deadline, or else a thousand under TPE.
	Trials int
	Seed   uint64
	// Hints are tried first: the best candidates of earlier studies.
	Hints []results.Candidate
}

// Candidate is one yet to be built.
type Candidate struct {
	Params results.Params
	gpu.Variant
	At Point // nil for one outside the grid
}

// Grid is the candidates of a study: an axis for each parameter, and a last one that indexes the bounds which
// the parameters' block size allows. A study without parameters is the grid of that axis alone.
type Grid struct {
	// workloads are those of a job without parameters, and others further launches that every bound must allow.
	workloads []configs.Workload
	others    []gpu.Launch
	// list gives the bounds for a kernel with those launches and that use of shared memory.
	list   func([]gpu.Launch, gpu.Resources) []gpu.Bound
	space  Space
	Params []configs.Param
	// resources are the baseline's where every candidate shares its shared memory, and else zero.
	resources gpu.Resources
	bounds    map[gpu.Launch][]gpu.Bound
	search    *Search
	// Tried counts the points that have been given out.
	Tried int
	// Sweeping tells whether the last point came from a sweep.
	Sweeping bool
	// Err is the first failure to work out a point, which is then left out.
	Err error
}

// NewGrid makes the grid of a space, which is nil without parameters.
func NewGrid(space *Space, workloads []configs.Workload, others []gpu.Launch, arch gpu.Arch, baseline gpu.Resources, list func([]gpu.Launch, gpu.Resources) []gpu.Bound) (*Grid, error) {
	p := &Grid{workloads: workloads, others: others, list: list, resources: baseline, bounds: map[gpu.Launch][]gpu.Bound{}, space: Space{Method: Sweep}}
	longest := 0
	if space != nil {
		p.space, p.Params, p.resources = *space, space.Job.Params, gpu.Resources{}
		for threads := arch.WarpSize(); threads <= gpu.MaxBlockThreads; threads += arch.WarpSize() {
			// A block just short of whole warps has the most bounds.
			longest = max(longest, len(list([]gpu.Launch{{Block: gpu.Dim{threads - 1}}}, p.resources)))
		}
	}
	var sizes []int
	for _, param := range p.Params {
		sizes = append(sizes, len(param.Values))
	}
	sizes = append(sizes, max(longest, len(p.boundsAt(p.defaults()))))

	var last Point // a walk of the grid asks about each choice of parameters many times running
	var count int
	p.search = New(sizes, func(at Point) bool {
		if params := at[:len(p.Params)]; last == nil || !slices.Equal(params, last) {
			last, count = append(Point{}, params...), len(p.boundsAt(p.paramsAt(at)))
		}
		return at[len(p.Params)] < count
	}, p.space.Seed)
	if _, counted := p.search.Remaining(); !counted && p.space.Method == Sweep {
		return nil, fault.Inputf("%s has too many points to sweep: leave out --search, or list fewer values", p.space.Job.Path)
	}
	return p, p.Err
}

func (p *Grid) defaults() results.Params {
	if p.Params == nil {
		return nil
	}
	return p.space.Job.Defaults()
}

func (p *Grid) paramsAt(at Point) results.Params {
	if p.Params == nil {
		return nil
	}
	params := results.Params{}
	for i, param := range p.Params {
		params[param.Name] = param.Values[at[i]]
	}
	return params
}

// Launches gives each workload's launch under params, and then the other launches.
func (p *Grid) Launches(params results.Params) ([]gpu.Launch, error) {
	workloads := p.workloads
	if p.Params != nil {
		var err error
		if workloads, err = p.space.Job.Workloads(params); err != nil {
			return nil, err
		}
	}
	return LaunchesOf(workloads, p.others), nil
}

// LaunchesOf gives the launch of each workload, and then the others.
func LaunchesOf(workloads []configs.Workload, others []gpu.Launch) []gpu.Launch {
	var launches []gpu.Launch
	for _, w := range workloads {
		launches = append(launches, w.Launch)
	}
	return append(launches, others...)
}

// boundsAt gives no bounds for parameters that the job's constraints rule out.
func (p *Grid) boundsAt(params results.Params) []gpu.Bound {
	if p.Params != nil {
		if allowed, err := p.space.Job.Allows(params); !allowed {
			p.Err = cmp.Or(p.Err, err)
			return nil
		}
	}
	launches, err := p.Launches(params)
	if err != nil {
		p.Err = cmp.Or(p.Err, err)
		return nil
	}
	largest := guard.Largest(launches)
	largest.Grid = gpu.Dim{}
	if p.bounds[largest] == nil {
		p.bounds[largest] = p.list(launches, p.resources)
	}
	return p.bounds[largest]
}

// Locate gives the place in the grid of a candidate's parameters and bound.
func (p *Grid) Locate(c *results.Candidate) Candidate {
	located := Candidate{Params: c.Params, Variant: c.Variant()}
	var at Point
	for _, param := range p.Params {
		value, ok := c.Params[param.Name]
		index := slices.Index(param.Values, value)
		if !ok || index < 0 {
			return located
		}
		at = append(at, index)
	}
	located.Params = p.paramsAt(at)
	if i := slices.Index(p.boundsAt(located.Params), c.Bound); i >= 0 {
		located.At = slices.Concat(at, Point{i})
	}
	return located
}

// Claim takes a point that the study already holds out of the plan.
func (p *Grid) Claim(pt Candidate) {
	if pt.At != nil && p.search.Take(pt.At) {
		p.Tried++
	}
}

// Next gives the next point. Affordable is how many more there is time for, or -1 without a deadline.
func (p *Grid) Next(affordable int, timed bool) (Candidate, bool) {
	if p.Left(affordable) == 0 {
		return Candidate{}, false
	}
	p.Sweeping = p.Sweeps(affordable)
	at := p.hint()
	switch {
	case at != nil:
	case p.Sweeping:
		at = p.search.Sweep()
	case timed:
		at = p.search.Propose()
	default:
		at = p.search.Random()
	}
	if at == nil {
		return Candidate{}, false
	}
	p.Tried++
	params := p.paramsAt(at)
	return Candidate{Params: params, Variant: p.boundsAt(params)[at[len(p.Params)]].Variant(), At: at}, true
}

func (p *Grid) hint() Point {
	for len(p.space.Hints) > 0 {
		at := p.Locate(&p.space.Hints[0]).At
		p.space.Hints = p.space.Hints[1:]
		if at != nil && p.search.Take(at) {
			return at
		}
	}
	return nil
}

// Sweeps reports whether the next point would come from a sweep.
func (p *Grid) Sweeps(affordable int) bool {
	if p.space.Method != Auto {
		return p.space.Method == Sweep
	}
	remaining, counted := p.search.Remaining()
	if !counted || p.space.Trials > 0 && p.Tried+remaining > p.space.Trials {
		return false
	}
	return remaining <= affordable || affordable < 0 && p.Tried+remaining <= maxUnbudgetedSweep
}

// Left gives how many more points the plan holds, time aside, or -1 if only the deadline ends it.
func (p *Grid) Left(affordable int) int {
	trials := p.space.Trials
	if trials == 0 && affordable < 0 && !p.Sweeps(affordable) {
		trials = defaultTrials
	}
	remaining, counted := p.search.Remaining()
	switch {
	case trials > 0 && counted:
		return max(min(trials-p.Tried, remaining), 0)
	case trials > 0:
		return max(trials-p.Tried, 0)
	case counted:
		return remaining
	}
	return -1
}

// Coverage says what part of the grid went untried, if any.
func (p *Grid) Coverage(done int) string {
	remaining, counted := p.search.Remaining()
	switch {
	case !counted:
		return fmt.Sprintf("%d points of a space too large to count", done)
	case done < p.Tried+remaining:
		return fmt.Sprintf("%d of %d candidates", done, p.Tried+remaining)
	}
	return ""
}

// Tell gives the search a point's score, which is lower for a faster one.
func (p *Grid) Tell(pt Candidate, score float64) { p.search.Tell(pt.At, score) }
