package tuner

import (
	"cmp"
	"fmt"
	"slices"

	"lbtune/configs"
	"lbtune/gpu"
	"lbtune/internal/fault"
	"lbtune/internal/guard"
	"lbtune/results"
	"lbtune/tuner/internal/search"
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
	// maxBounds keeps a slip such as "1-99999" from planning a year's work.
	maxBounds = 20000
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

// point is a candidate yet to be built.
type point struct {
	params results.Params
	bound  gpu.Bound
	at     search.Point // nil for one outside the grid
	// registers and block are those of a lever beyond the bound.
	registers int
	block     gpu.Dim
}

// plan is the grid of a study: an axis for each parameter, and a last one that indexes the bounds which
// the parameters' block size allows. A study without parameters is the grid of that axis alone.
type plan struct {
	task *Task
	// list gives the bounds for a kernel with those launches and that use of shared memory.
	list   func([]gpu.Launch, gpu.Resources) []gpu.Bound
	space  Space
	params []configs.Param
	// resources are the baseline's where every candidate shares its shared memory, and else zero.
	resources gpu.Resources
	bounds    map[gpu.Launch][]gpu.Bound
	search    *search.Search
	tried     int
	// sweeping tells whether the last point came from a sweep.
	sweeping bool
	err      error
}

func newPlan(task *Task, arch gpu.Arch, baseline gpu.Resources, list func([]gpu.Launch, gpu.Resources) []gpu.Bound) (*plan, error) {
	if b := task.Bounds; max(len(b.MaxThreads), 1)*max(len(b.MinBlocks)+len(b.MinResident), 1)*max(len(b.MinThreads), 1) > maxBounds {
		return nil, fault.Inputf("the lists name more than %d bounds: give their ranges a step, as in 128-1024:32", maxBounds)
	}
	p := &plan{task: task, list: list, resources: baseline, bounds: map[gpu.Launch][]gpu.Bound{}, space: Space{Method: Sweep}}
	longest := 0
	if task.Space != nil {
		p.space, p.params, p.resources = *task.Space, task.Space.Job.Params, gpu.Resources{}
		for threads := arch.WarpSize(); threads <= gpu.MaxBlockThreads; threads += arch.WarpSize() {
			// A block just short of whole warps has the most bounds.
			longest = max(longest, len(list([]gpu.Launch{{Block: gpu.Dim{threads - 1}}}, p.resources)))
		}
	}
	var sizes []int
	for _, param := range p.params {
		sizes = append(sizes, len(param.Values))
	}
	sizes = append(sizes, max(longest, len(p.boundsAt(p.defaults()))))

	var last search.Point // a walk of the grid asks about each choice of parameters many times running
	var count int
	p.search = search.New(sizes, func(at search.Point) bool {
		if params := at[:len(p.params)]; last == nil || !slices.Equal(params, last) {
			last, count = append(search.Point{}, params...), len(p.boundsAt(p.paramsAt(at)))
		}
		return at[len(p.params)] < count
	}, p.space.Seed)
	if _, counted := p.search.Remaining(); !counted && p.space.Method == Sweep {
		return nil, fault.Inputf("%s has too many points to sweep: leave out --search, or list fewer values", task.Job)
	}
	return p, p.err
}

func (p *plan) defaults() results.Params {
	if p.params == nil {
		return nil
	}
	return p.space.Job.Defaults()
}

func (p *plan) paramsAt(at search.Point) results.Params {
	if p.params == nil {
		return nil
	}
	params := results.Params{}
	for i, param := range p.params {
		params[param.Name] = param.Values[at[i]]
	}
	return params
}

// launches gives each workload's launch under params, and then the task's other launches.
func (p *plan) launches(params results.Params) ([]gpu.Launch, error) {
	workloads := p.task.Workloads
	if p.params != nil {
		var err error
		if workloads, err = p.space.Job.Workloads(params); err != nil {
			return nil, err
		}
	}
	return launchesOf(workloads, p.task.Launches), nil
}

func launchesOf(workloads []configs.Workload, others []gpu.Launch) []gpu.Launch {
	var launches []gpu.Launch
	for _, w := range workloads {
		launches = append(launches, w.Launch)
	}
	return append(launches, others...)
}

// boundsAt gives no bounds for parameters that the job's constraints rule out.
func (p *plan) boundsAt(params results.Params) []gpu.Bound {
	if p.params != nil {
		if allowed, err := p.space.Job.Allows(params); !allowed {
			p.err = cmp.Or(p.err, err)
			return nil
		}
	}
	launches, err := p.launches(params)
	if err != nil {
		p.err = cmp.Or(p.err, err)
		return nil
	}
	largest := guard.Largest(launches)
	largest.Grid = gpu.Dim{}
	if p.bounds[largest] == nil {
		p.bounds[largest] = p.list(launches, p.resources)
	}
	return p.bounds[largest]
}

// locate gives the place in the grid of a candidate's parameters and bound.
func (p *plan) locate(c *results.Candidate) point {
	located := pointOf(c)
	var at search.Point
	for _, param := range p.params {
		value, ok := c.Params[param.Name]
		index := slices.Index(param.Values, value)
		if !ok || index < 0 {
			return located
		}
		at = append(at, index)
	}
	located.params = p.paramsAt(at)
	if i := slices.Index(p.boundsAt(located.params), c.Bound); i >= 0 {
		located.at = slices.Concat(at, search.Point{i})
	}
	return located
}

// claim takes a point that the study already holds out of the plan.
func (p *plan) claim(pt point) {
	if pt.at != nil && p.search.Take(pt.at) {
		p.tried++
	}
}

// next gives the next point. Affordable is how many more there is time for, or -1 without a deadline.
func (p *plan) next(affordable int, timed bool) (point, bool) {
	if p.left(affordable) == 0 {
		return point{}, false
	}
	p.sweeping = p.sweeps(affordable)
	at := p.hint()
	switch {
	case at != nil:
	case p.sweeping:
		at = p.search.Sweep()
	case timed:
		at = p.search.Propose()
	default:
		at = p.search.Random()
	}
	if at == nil {
		return point{}, false
	}
	p.tried++
	params := p.paramsAt(at)
	return point{params: params, bound: p.boundsAt(params)[at[len(p.params)]], at: at}, true
}

func (p *plan) hint() search.Point {
	for len(p.space.Hints) > 0 {
		at := p.locate(&p.space.Hints[0]).at
		p.space.Hints = p.space.Hints[1:]
		if at != nil && p.search.Take(at) {
			return at
		}
	}
	return nil
}

func (p *plan) sweeps(affordable int) bool {
	if p.space.Method != Auto {
		return p.space.Method == Sweep
	}
	remaining, counted := p.search.Remaining()
	if !counted || p.space.Trials > 0 && p.tried+remaining > p.space.Trials {
		return false
	}
	return remaining <= affordable || affordable < 0 && p.tried+remaining <= maxUnbudgetedSweep
}

// left gives how many more points the plan holds, time aside, or -1 if only the deadline ends it.
func (p *plan) left(affordable int) int {
	trials := p.space.Trials
	if trials == 0 && affordable < 0 && !p.sweeps(affordable) {
		trials = defaultTrials
	}
	remaining, counted := p.search.Remaining()
	switch {
	case trials > 0 && counted:
		return max(min(trials-p.tried, remaining), 0)
	case trials > 0:
		return max(trials-p.tried, 0)
	case counted:
		return remaining
	}
	return -1
}

// coverage says what part of the grid went untried, if any.
func (p *plan) coverage(done int) string {
	remaining, counted := p.search.Remaining()
	switch {
	case !counted:
		return fmt.Sprintf("%d points of a space too large to count", done)
	case done < p.tried+remaining:
		return fmt.Sprintf("%d of %d candidates", done, p.tried+remaining)
	}
	return ""
}
