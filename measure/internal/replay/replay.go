// Package replay launches a rebuilt kernel as a captured program launched its own. The buffers lie at their
// original addresses, so pointers in parameters and in memory stay valid without being found.
package replay

import (
	"cmp"
	"debug/elf"
	"encoding/binary"
	"maps"
	"slices"
	"strings"

	"lbtune/gpu"
	"lbtune/internal/capture"
	"lbtune/internal/elfimage"
	"lbtune/internal/fault"
	"lbtune/internal/symbol"
	"lbtune/measure/internal/driver"
	"lbtune/measure/internal/timing"
)

// Workload is a capture whose memory is mapped.
type Workload struct {
	*capture.Capture
	driver driver.Replayer
}

// Open checks a capture and maps zeroed memory at the addresses of its regions other than globals. That memory
// lasts until the driver's Reset.
func Open(d driver.Replayer, path string) (*Workload, error) {
	launch, err := capture.Open(path)
	if err != nil {
		return nil, err
	}
	if err := d.MapRegions(launch.Regions); err != nil {
		return nil, err
	}
	if err := cmp.Or(launch.Verify(), d.SetLimits(launch.Limits)); err != nil {
		return nil, err
	}
	return &Workload{launch, d}, nil
}

// Binding is what a code needs for the captured launch.
type Binding struct {
	// Params point into the code's own module where the program's pointed into its.
	Params [][]byte
	// Globals has the program's globals that the module has too, and whether each is to be copied into it.
	Globals map[*capture.Region]bool
}

// Bind readies a loaded code for the captured launch, or refuses one that does not fit it.
func (p *Workload) Bind(m driver.Module, f driver.Function, code timing.Code) (Binding, error) {
	if want := symbol.Signature(p.Symbol); symbol.Signature(code.Symbol) != want {
		return Binding{}, fault.Inputf("%s is a launch of %s, not of %s: name a capture of the job's kernel", p.Path, want, symbol.Signature(code.Symbol))
	}
	if sizes := p.driver.ParameterSizes(f); !slices.EqualFunc(sizes, p.Params, func(size int, b capture.Bytes) bool { return size == len(b) }) {
		return Binding{}, timing.Refuse("the kernel's parameters have changed since the program was built: rebuild it")
	}
	b := Binding{Globals: map[*capture.Region]bool{}}
	places, err := p.matchGlobals(m, code, b.Globals)
	if err != nil {
		return Binding{}, err
	}
	for _, param := range p.Params {
		b.Params = append(b.Params, relocate(param, places))
	}
	return b, p.driver.SetAttributes(f, p.Capture)
}

// Run enqueues the captured launch of a function, with its Binding's parameters, in the given block and grid.
func (p *Workload) Run(f driver.Function, l gpu.Launch, params [][]byte) error {
	shaped := *p.Capture
	shaped.Block, shaped.Grid = l.Block.Axes(), l.Grid.Axes()
	return p.driver.Replay(f, &shaped, params)
}

// matchGlobals pairs each of the module's variables with the program's, and gives where each of those now lies.
// A global that the module lacks cannot be used by name, and does not matter.
func (p *Workload) matchGlobals(m driver.Module, code timing.Code, copied map[*capture.Region]bool) (map[*capture.Region]driver.Pointer, error) {
	byName := map[string][]*capture.Region{}
	for i := range p.Regions {
		if r := &p.Regions[i]; r.Kind == capture.Global {
			name := symbol.Signature(r.Name)
			byName[name] = append(byName[name], r)
		}
	}
	places, linked := map[*capture.Region]driver.Pointer{}, linkedVariables(code.Image)
	for _, name := range slices.Sorted(maps.Keys(code.Globals)) {
		place, err := p.driver.Variable(m, code.Globals[name])
		namesakes := byName[name]
		switch {
		case isCompilerData(code.Globals[name]):
			continue
		case err != nil:
			return nil, timing.Refuse("the driver hides the global %s, so its value cannot be carried over from the program", name)
		case len(namesakes) == 0:
			return nil, timing.Refuse("the global %s is not in the program's module: rebuild the program, or correct the flags", name)
		case len(namesakes) > 1:
			return nil, timing.Refuse("the program has %d globals named %s, which cannot be told apart: rename one", len(namesakes), name)
		case int64(namesakes[0].Size) != place.Size:
			return nil, timing.Refuse("the global %s has %d bytes, and had %d in the program: rebuild the program, or correct the flags", name, place.Size, namesakes[0].Size)
		}
		r := namesakes[0]
		places[r] = place.At
		// A table of the module's own addresses is right as loaded, and the program's would be wrong here.
		copied[r] = !linked[code.Globals[name]]
	}
	return places, nil
}

// isCompilerData recognises the constant tables of the math library, initialisers of local arrays and vtables.
func isCompilerData(name string) bool {
	return slices.ContainsFunc([]string{"__cudart_", "__unnamed_", "__const_", "_ZTV"}, func(mark string) bool { return strings.Contains(name, mark) })
}

// linkedVariables gives the symbols of a cubin whose first values hold addresses that the loader fills in.
func linkedVariables(image []byte) map[string]bool {
	linked := map[string]bool{}
	f, err := elfimage.Open(image)
	if err != nil {
		return linked
	}
	symbols, _ := f.Symbols() // the driver has loaded this image
	for _, s := range f.Sections {
		if s.Type != elf.SHT_REL && s.Type != elf.SHT_RELA || s.Entsize < 8 { //nolint:misspell // ELF spells it so
			continue
		}
		entries, _ := s.Data()
		for ; uint64(len(entries)) >= s.Entsize; entries = entries[s.Entsize:] {
			offset := binary.LittleEndian.Uint64(entries)
			for _, v := range symbols {
				if uint32(v.Section) == s.Info && offset-v.Value < v.Size {
					linked[v.Name] = true
				}
			}
		}
	}
	return linked
}

// relocate gives a parameter with its pointers into the program's globals moved to the module's own.
func relocate(param []byte, places map[*capture.Region]driver.Pointer) []byte {
	param = slices.Clone(param)
	for i := 0; i+8 <= len(param); i += 8 {
		address := binary.LittleEndian.Uint64(param[i:])
		for origin, place := range places {
			if origin.Holds(address) {
				binary.LittleEndian.PutUint64(param[i:], uint64(place)+address-origin.Address)
			}
		}
	}
	return param
}
