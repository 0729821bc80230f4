package worker

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"lbtune/gpu"
	"lbtune/internal/fault"
	"lbtune/measure/internal/driver"
	"lbtune/measure/internal/timing"
)

// loadedCode is a Code in the worker's context.
type loadedCode struct {
	module   driver.Module
	function driver.Function
	// isBaseline is set for the code that made the reference.
	isBaseline bool
	// launches and bestMS have one entry a workload.
	launches []gpu.Launch
	bestMS   []float64

	// variables are all that the module has. backups holds them as they were loaded.
	variables []*variable
	backups   driver.Pointer
	// places has the address in this module of each region that is a variable.
	places map[*region]driver.Pointer
	// params are those of a captured launch, which may point into this module.
	params [][]byte
}

// variable is a module's global. Its value may hold the module's own addresses, so it has its own backup.
type variable struct {
	driver.Piece
	name    string
	backup  driver.Pointer
	initial uint64
	// dirty variables are restored before every launch.
	dirty bool
}

func (b *bench) loadCode(code timing.Code) (_ *loadedCode, err error) {
	c := &loadedCode{isBaseline: !b.hasReference, launches: code.Launches, bestMS: make([]float64, len(b.workloads)), places: map[*region]driver.Pointer{}}
	if c.module, err = b.LoadModule(code.Image); err != nil {
		return nil, fmt.Errorf("the %s (%s) cannot load the code: %w", b.Device.Name, b.Device.Arch, err)
	}
	defer func() {
		if err != nil {
			b.unloadCode(c)
		}
	}()
	if c.function, err = b.Function(c.module, code.Symbol); err != nil {
		return nil, fmt.Errorf("finding kernel %s: %w", code.Symbol, err)
	}
	if err := b.backUpVariables(c, code.Globals); err != nil {
		return nil, err
	}
	for i, w := range b.workloads {
		if len(code.Launches) == 0 {
			c.launches = append(c.launches, w.launch)
		}
		if w.replayed != nil {
			if err := w.bind(c, code); err != nil {
				return nil, err
			}
		}
		if err := cmp.Or(b.placeVariables(c, w, code.Globals), b.admit(c.function, c.launches[i])); err != nil {
			return nil, err
		}
	}
	return c, nil
}

func (b *bench) unloadCode(c *loadedCode) {
	if c.backups != 0 {
		b.Free(c.backups)
	}
	b.UnloadModule(c.module)
}

// admit readies a launch, and refuses a cooperative grid that would wait forever for its missing blocks.
func (b *bench) admit(f driver.Function, l gpu.Launch) error {
	if err := b.Configure(f, l); err != nil || !l.Cooperative {
		return err
	}
	blocks, err := b.ResidentBlocks(f, l)
	if room := blocks * b.Device.Multiprocessors; err == nil && l.Grid.Count() > room {
		return timing.Refuse("the cooperative grid has %d blocks, and only %d fit on the GPU at once", l.Grid.Count(), room)
	}
	return err
}

func (b *bench) backUpVariables(c *loadedCode, globals map[string]string) (err error) {
	var size int64
	seen := map[driver.Pointer]bool{}
	for _, name := range slices.Sorted(maps.Keys(globals)) {
		// The driver hides some of the compiler's own variables, and one symbol may go by several names.
		if p, err := b.Variable(c.module, globals[name]); err == nil && p.Size > 0 && !seen[p.At] {
			seen[p.At] = true
			c.variables = append(c.variables, &variable{Piece: p, name: name, backup: driver.Pointer(size)})
			size += p.Size
		}
	}
	if size == 0 {
		return nil
	}
	if c.backups, err = b.Alloc(size); err != nil {
		return err
	}
	sums, err := b.variableSums(c)
	if err != nil {
		return err
	}
	for i, v := range c.variables {
		v.backup, v.initial = v.backup+c.backups, sums[i]
		if err := b.Copy(v.backup, v.At, v.Size); err != nil {
			return err
		}
	}
	return nil
}

func (b *bench) variableSums(c *loadedCode) ([]uint64, error) {
	pieces := make([]driver.Piece, len(c.variables))
	for i, v := range c.variables {
		pieces[i] = v.Piece
	}
	return b.Hash(pieces)
}

// placeVariables finds the variables that a workload sets. A mismatch with the baseline is the job's mistake.
func (b *bench) placeVariables(c *loadedCode, w *workload, globals map[string]string) error {
	for _, r := range w.regions {
		if !r.variable {
			continue
		}
		var problem string
		switch p, err := b.Variable(c.module, cmp.Or(globals[r.name], r.name)); {
		case err != nil && len(globals) == 0:
			problem = fmt.Sprintf("the compiled code has no variable %s, nor any other", r.name)
		case err != nil:
			problem = fmt.Sprintf("the compiled code has no variable %s: choose among %s", r.name, strings.Join(slices.Sorted(maps.Keys(globals)), ", "))
		case p.Size < r.Size:
			problem = fmt.Sprintf("variable %s has %d bytes, too few for the %d given: correct its type or count", r.name, p.Size, r.Size)
		default:
			c.places[r] = p.At
			continue
		}
		if b.hasReference {
			return &timing.Failure{Kind: timing.LaunchError, Message: problem}
		}
		return fault.Inputf("%s: %s", r.where, problem)
	}
	return nil
}

// setVariables gives the module's variables their values for a launch of w.
func (b *bench) setVariables(c *loadedCode, w *workload) error {
	for _, v := range c.variables {
		if v.dirty {
			if err := b.Copy(v.At, v.backup, v.Size); err != nil {
				return err
			}
		}
	}
	for _, r := range w.regions {
		if r.variable {
			if err := b.Copy(c.places[r], r.At, r.Size); err != nil {
				return err
			}
		}
	}
	return nil
}

// collectVariables copies the workload's variables back into their regions after a launch. It gives the
// checksums of the other variables that the launch changed.
func (b *bench) collectVariables(c *loadedCode, w *workload) (map[string]uint64, error) {
	listed := map[driver.Pointer]bool{}
	for _, r := range w.regions {
		if r.variable {
			listed[c.places[r]] = true
			if err := b.Copy(r.At, c.places[r], r.Size); err != nil {
				return nil, err
			}
		}
	}
	sums, err := b.variableSums(c)
	written := map[string]uint64{}
	for i, sum := range sums {
		if v := c.variables[i]; sum != v.initial {
			if v.dirty = true; !listed[v.At] {
				written[v.name] = sum
			}
		}
	}
	return written, err
}
