package gpu

import (
	"fmt"
	"math"
	"strconv"
	"strings"
)

// amd is one processor. The arithmetic follows LLVM's AMDGPU back end, but counts whole blocks of the
// real launch. A multiprocessor is a compute unit, or on RDNA a work-group processor of two.
type amd struct {
	processor string
	features  string // the rest of a target ID, such as ":xnack-"
	amdDesign
	cuMode bool // RDNA code that keeps each block on one compute unit
}

// amdBarriers is how many blocks of several waves one compute unit holds.
const amdBarriers = 16

// AsCompiled gives the architecture as code with resources r uses it. On RDNA the compiler's flags choose
// the wave size and whether a block may span two compute units, and the limits follow.
func AsCompiled(arch Arch, r Resources) Arch {
	if a, ok := arch.(amd); ok {
		return a.asCompiled(r)
	}
	return arch
}

func (a amd) asCompiled(r Resources) amd {
	if a.rdna && r.WaveSize != 0 {
		a.vgprs, a.step = a.vgprs*a.wave/r.WaveSize, a.step*a.wave/r.WaveSize
		a.wave, a.cuMode = r.WaveSize, r.CUMode
	}
	return a
}

func (a amd) Name() string  { return a.processor + a.features }
func (amd) Vendor() Vendor  { return AMD }
func (a amd) WarpSize() int { return a.wave }
func (amd) sealed()         {}

// units is the compute units of a multiprocessor.
func (a amd) units() int {
	if a.rdna && !a.cuMode {
		return 2
	}
	return 1
}

func (a amd) simds() int {
	if a.rdna {
		return 2 * a.units()
	}
	return 4
}

// wavesFor is the waves on the fullest SIMD when that many blocks are resident.
func (a amd) wavesFor(threads, blocks int) int {
	return ceilDiv(blocks*ceilDiv(threads, a.wave), a.simds())
}

func (a amd) BoundForBlocks(maxThreads, blocks int) Bound {
	return Bound{MaxThreads: maxThreads, MinResident: a.wavesFor(maxThreads, blocks)}
}

// ExplainBlocks says what each min-blocks becomes beside maxThreads. It says nothing for an architecture
// whose bounds count blocks already.
func ExplainBlocks(arch Arch, maxThreads int, minBlocks []int) string {
	a, ok := arch.(amd)
	var blocks, waves []string
	for _, n := range minBlocks {
		if ok && n > 0 {
			blocks, waves = append(blocks, strconv.Itoa(n)), append(waves, strconv.Itoa(a.wavesFor(maxThreads, n)))
		}
	}
	if blocks == nil {
		return ""
	}
	return fmt.Sprintf("%s counts waves a SIMD, not blocks: at %d threads, min-blocks %s became min-waves %s, by ceil(blocks x %d waves / %d SIMDs)",
		a.processor, maxThreads, strings.Join(blocks, ", "), strings.Join(waves, ", "), ceilDiv(maxThreads, a.wave), a.simds())
}

// Without a bound the compiler makes room for the largest block.
func (a amd) RegisterCap(b Bound) int {
	if b.MaxThreads == 0 || b.MaxThreads > MaxBlockThreads {
		b.MaxThreads = MaxBlockThreads
	}
	waves := a.wavesFor(b.MaxThreads, 1)
	if a.Ignored(b) == "" {
		waves = max(waves, b.MinResident)
	}
	return min(a.mostVGPRs, a.vgprs/waves/a.step*a.step)
}

// RegisterCapFor doubles n where the compiler allows as many AGPRs beside the VGPRs, or more VGPRs in their place.
func (a amd) RegisterCapFor(n int) int {
	if a.unified {
		n *= 2
	}
	return min(n, a.mostVGPRs)
}

func (a amd) Bounds(maxThreads int) []Bound {
	bounds := []Bound{{MaxThreads: maxThreads}}
	for waves := max(a.wavesFor(maxThreads, 1), 1); waves <= a.waves; waves++ {
		bounds = append(bounds, Bound{MaxThreads: maxThreads, MinResident: waves})
	}
	return bounds
}

func (a amd) Ignored(b Bound) string {
	switch implied := a.wavesFor(b.MaxThreads, 1); {
	case b.MaxThreads > MaxBlockThreads:
		return fmt.Sprintf("max-threads %d is more than the %d that a block can have", b.MaxThreads, MaxBlockThreads)
	case b.MinThreads > b.MaxThreads:
		return fmt.Sprintf("min-threads %d is more than max-threads %d, so the compiler drops both", b.MinThreads, b.MaxThreads)
	case b.MinResident > a.waves:
		return fmt.Sprintf("a SIMD of %s holds %d waves, not %d, so the compiler drops min-waves; the most is %d",
			a.processor, a.waves, b.MinResident, a.waves)
	case b.MinResident > 0 && b.MinResident < implied:
		return fmt.Sprintf("one block of %d threads already puts %d waves on a SIMD of %s, so the compiler drops min-waves %d; "+
			"HIP's second argument counts waves, not blocks, and the least is %d", b.MaxThreads, implied, a.processor, b.MinResident, implied)
	}
	return ""
}

func (a amd) Unreachable(b Bound, r Resources, l Launch) string {
	a = a.asCompiled(r)
	r.Registers, r.ScalarRegisters, r.ReservedRegisters = 0, 0, 0
	fit := a.Occupancy(r, l)
	waves := a.wavesFor(l.Block.Count(), fit.Blocks)
	if b.MinResident <= waves {
		return ""
	}
	cause := fmt.Sprintf("%d a block", l.Block.Count())
	switch fit.Limit {
	case LimitShared:
		cause = fmt.Sprintf("%d bytes of LDS a block, of %d KiB", a.blockLDS(r, l), a.ldsKiB*a.units())
	case LimitBarriers:
		cause = fmt.Sprintf("one a block, of %d", amdBarriers*a.units())
	default:
	}
	return fmt.Sprintf("%s (%s) leaves room for %s on %s, which is %s a SIMD, not %d; the largest min-waves that fits is %d",
		fit.Limit, cause, count(fit.Blocks, "block"), a.processor, count(waves, "wave"), b.MinResident, waves)
}

func (a amd) blockLDS(r Resources, l Launch) int {
	return roundUp(r.SharedBytes+l.SharedBytes, a.ldsStep)
}

func (a amd) Occupancy(r Resources, l Launch) Occupancy {
	a = a.asCompiled(r)
	waves := ceilDiv(l.Block.Count(), a.wave)
	o := Occupancy{Blocks: math.MaxInt}
	if l.Block.Count() > MaxBlockThreads {
		o.tighten(0, LimitThreads)
	}
	o.tighten(a.waves*a.simds()/waves, LimitThreads)
	if waves > 1 {
		o.tighten(amdBarriers*a.units(), LimitBarriers)
	}
	if lds := a.blockLDS(r, l); lds > a.ldsKiB*1024 {
		o.tighten(0, LimitShared)
	} else if lds > 0 {
		o.tighten(a.ldsKiB*1024*a.units()/lds, LimitShared)
	}
	if r.ReservedRegisters > 0 {
		o.tighten(a.wavesByRegisters(Resources{Registers: r.ReservedRegisters})*a.simds()/waves, LimitMaxWaves)
	}
	o.tighten(a.wavesByRegisters(r)*a.simds()/waves, LimitRegisters)
	o.Fraction = float64(o.Blocks*waves) / float64(a.waves*a.simds())
	return o
}

// wavesByRegisters is the waves that a SIMD has registers for.
func (a amd) wavesByRegisters(r Resources) int {
	waves := a.vgprs / roundUp(max(r.Registers, 1), a.step)
	if a.sgprs > 0 {
		waves = min(waves, a.sgprs/max(r.ScalarRegisters, 1))
	}
	return waves
}
