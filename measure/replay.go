package measure

import (
	"debug/elf"
	"encoding/binary"
	"fmt"
	"maps"
	"slices"
	"strings"

	"lbtune/configs"
	"lbtune/internal/capture"
	"lbtune/internal/elfimage"
	"lbtune/internal/fault"
	"lbtune/internal/symbol"
)

// replayed is what a workload that comes from a capture has beyond a described one. Its buffers lie at
// their original addresses, so pointers in parameters and in memory stay valid without being found.
type replayed struct {
	*capture.Capture
	driver *cuda
	// origins gives the captured region that each of the workload's stands for.
	origins map[*region]*capture.Region
}

// replay maps the memory of a captured launch.
func (b *bench) replay(c configs.Workload) (*workload, error) {
	driver, ok := b.driver.(*cuda)
	if !ok {
		return nil, fault.Inputf("%s: a capture holds a CUDA launch, which the %s cannot replay: use a command workload", c.Where, b.Device.Name)
	}
	launch, err := capture.Open(c.Capture)
	if err != nil {
		return nil, err
	}
	if err := driver.mapRegions(launch.Regions); err != nil {
		return nil, err
	}
	if err := first(launch.Verify(), driver.setLimits(launch.Limits)); err != nil {
		return nil, err
	}
	p := &replayed{launch, driver, map[*region]*capture.Region{}}
	w := &workload{name: c.Name, launch: launch.Launch(), tolerance: c.Tolerance, replayed: p}
	for i := range launch.Regions {
		origin := &launch.Regions[i]
		r := &region{piece: piece{pointer(origin.Address), int64(origin.Size)}, name: origin.String(), where: c.Capture, source: launch.Before(origin)}
		if origin.Kind == capture.Global {
			r.name = symbol.Signature(origin.Name)
			if r.at, err = b.allocate(r.size, r.name, r.where); err != nil {
				return nil, err
			}
		}
		w.regions, p.origins[r] = append(w.regions, r), origin
	}
	return w, nil
}

func refuse(format string, args ...any) error {
	return &Failure{Kind: LaunchError, Message: fmt.Sprintf(format, args...)}
}

// bind readies a loaded code for the captured launch, or refuses one that does not fit it.
func (p *replayed) bind(c *loadedCode, code Code) error {
	if want := symbol.Signature(p.Symbol); symbol.Signature(code.Symbol) != want {
		return fault.Inputf("%s is a launch of %s, not of %s: name a capture of the job's kernel", p.Path, want, symbol.Signature(code.Symbol))
	}
	if sizes := p.driver.parameterSizes(c.function); !slices.EqualFunc(sizes, p.Params, func(size int, b capture.Bytes) bool { return size == len(b) }) {
		return refuse("the kernel's parameters have changed since the program was built: rebuild it")
	}
	places, err := p.matchGlobals(c, code)
	if err != nil {
		return err
	}
	for _, param := range p.Params {
		c.params = append(c.params, relocate(param, places))
	}
	return p.driver.setAttributes(c.function, p.Capture)
}

// matchGlobals pairs each of the module's variables with the program's, and gives where each of those now lies.
// A global that the module lacks cannot be used by name, and does not matter.
func (p *replayed) matchGlobals(c *loadedCode, code Code) (map[*capture.Region]pointer, error) {
	byName := map[string][]*region{}
	for r, origin := range p.origins {
		if origin.Kind == capture.Global {
			byName[r.name] = append(byName[r.name], r)
		}
	}
	places, linked := map[*capture.Region]pointer{}, linkedVariables(code.Image)
	for _, name := range slices.Sorted(maps.Keys(code.Globals)) {
		place, err := p.driver.variable(c.module, code.Globals[name])
		namesakes := byName[name]
		switch {
		case isCompilerData(code.Globals[name]):
			continue
		case err != nil:
			return nil, refuse("the driver hides the global %s, so its value cannot be carried over from the program", name)
		case len(namesakes) == 0:
			return nil, refuse("the global %s is not in the program's module: rebuild the program, or correct the flags", name)
		case len(namesakes) > 1:
			return nil, refuse("the program has %d globals named %s, which cannot be told apart: rename one", len(namesakes), name)
		case namesakes[0].size != place.size:
			return nil, refuse("the global %s has %d bytes, and had %d in the program: rebuild the program, or correct the flags", name, place.size, namesakes[0].size)
		}
		r := namesakes[0]
		places[p.origins[r]] = place.at
		// A table of the module's own addresses is right as loaded, and the program's would be wrong here.
		r.variable = !linked[code.Globals[name]]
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
func relocate(param []byte, places map[*capture.Region]pointer) []byte {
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
