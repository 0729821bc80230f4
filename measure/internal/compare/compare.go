// Package compare judges a kernel's output against the baseline's, on plain little-endian bytes.
package compare

import (
	"bytes"
	"encoding/binary"
	"math"
	"slices"
	"strconv"

	"lbtune/configs"
)

// defaultTolerance is relative. It leaves room for sums that are fused or ordered differently.
var defaultTolerance = map[configs.Type]float64{
	configs.Float64:  1e-11,
	configs.Float32:  1e-4,
	configs.Float16:  4e-3,
	configs.BFloat16: 3e-2,
}

// Difference is the element of some memory that is furthest from what is wanted.
type Difference struct {
	// Excess is the error over the error that is allowed, so at most 1 is within tolerance.
	Excess float64
	// Offset is in bytes, and As is the type that the memory was read as.
	Offset    int64
	As        configs.Type
	Got, Want string
}

// RelativeTolerance is what a tolerance amounts to for a type. Memory of no type counts as float32.
func RelativeTolerance(t configs.Type, chosen *configs.Tolerance) float64 {
	if t == "" {
		t = configs.Float32
	}
	if chosen != nil && chosen.Relative > 0 {
		return chosen.Relative
	}
	return defaultTolerance[t]
}

// Worst finds the worst element of got. Memory of no type passes if it does as float32 or as float64.
func Worst(t configs.Type, chosen *configs.Tolerance, got, want []byte) Difference {
	switch {
	case t.IsFloat():
		return compareFloats(t, chosen, got, want, false)
	case t != "":
		return compareExactly(t, got, want)
	}
	best := compareExactly(configs.Uint8, got, want)
	if len(got)%4 == 0 {
		best = compareExactly(configs.Uint32, got, want)
	}
	for _, guess := range []configs.Type{configs.Float32, configs.Float64} {
		whole := len(got) - len(got)%guess.Size()
		if !bytes.Equal(got[whole:], want[whole:]) {
			continue
		}
		if d := compareFloats(guess, chosen, got[:whole], want[:whole], true); d.Excess < best.Excess {
			best = d
		}
	}
	return best
}

func compareExactly(t configs.Type, got, want []byte) Difference {
	for i := range got {
		if got[i] != want[i] {
			return differenceAt(t, i-i%t.Size(), math.Inf(1), got, want)
		}
	}
	return differenceAt(t, 0, 0, got, want)
}

// compareFloats allows, by default, an error relative to the value plus the same share of a typical value,
// since a sum that cancels to nearly zero keeps the error of its terms. If the type is a guess, values
// that differ must look like numbers: small integers and pointers read as floats do not.
func compareFloats(t configs.Type, chosen *configs.Tolerance, got, want []byte, guessed bool) Difference {
	tolerance := configs.Tolerance{Relative: defaultTolerance[t], Absolute: defaultTolerance[t] * typical(t, want)}
	if chosen != nil {
		tolerance = *chosen
	}
	const block = 512
	var xs, bs [block]float64
	size, worst, where := t.Size(), -1.0, 0
	for start := 0; start < len(got) && !math.IsInf(worst, 1); start += block * size {
		end := min(len(got), start+block*size)
		if bytes.Equal(got[start:end], want[start:end]) {
			continue
		}
		decode(t, xs[:], got[start:end])
		for j, b := range decode(t, bs[:], want[start:end]) {
			x, i := xs[j], start+j*size
			allowed := tolerance.Absolute + tolerance.Relative*math.Abs(b)
			if math.Abs(x-b) < worst*allowed && !guessed || bytes.Equal(got[i:i+size], want[i:i+size]) {
				continue
			}
			if e := excess(x, b, allowed, guessed); e > worst {
				worst, where = e, i
			}
		}
	}
	return differenceAt(t, where, max(worst, 0), got, want)
}

// excess gives the error of x over what is allowed. One NaN is as good as another, and an infinity equals only itself.
func excess(x, b, allowed float64, guessed bool) float64 {
	ratio := math.Abs(x-b) / allowed
	switch {
	case guessed && (!plausible(x) || !plausible(b)):
		return math.Inf(1)
	case x == b, math.IsNaN(x) && math.IsNaN(b):
		return 0
	case math.IsNaN(ratio):
		return math.Inf(1)
	}
	return ratio
}

// decode reads the elements of p into values.
func decode(t configs.Type, values []float64, p []byte) []float64 {
	size := t.Size()
	values = values[:len(p)/size]
	if t == configs.Float32 { // the commonest type is spared the choice of type for each element
		for i := range values {
			values[i] = float64(math.Float32frombits(binary.LittleEndian.Uint32(p[4*i:])))
		}
		return values
	}
	for i := range values {
		values[i] = t.Decode(p[i*size:])
	}
	return values
}

func plausible(x float64) bool { return x == 0 || math.Abs(x) > 1e-30 && math.Abs(x) < 1e30 }

// typical is the median magnitude of a sample of the values, without zeros and markers such as FLT_MAX.
func typical(t configs.Type, values []byte) float64 {
	const samples, marker = 256, 1e18
	var magnitudes []float64
	// An odd stride meets every column of a matrix whose width is a power of two.
	stride := (len(values)/t.Size()/samples | 1) * t.Size()
	for i := 0; i < len(values); i += stride {
		if x := math.Abs(t.Decode(values[i:])); x > 0 && x < marker {
			magnitudes = append(magnitudes, x)
		}
	}
	if len(magnitudes) == 0 {
		return 0
	}
	slices.Sort(magnitudes)
	return magnitudes[(len(magnitudes)-1)/2]
}

func differenceAt(t configs.Type, offset int, excess float64, got, want []byte) Difference {
	if len(got) == 0 {
		return Difference{As: t}
	}
	return Difference{Excess: excess, Offset: int64(offset), As: t, Got: format(t, got[offset:]), Want: format(t, want[offset:])}
}

func format(t configs.Type, p []byte) string {
	switch {
	case t == configs.Int64:
		return strconv.FormatInt(int64(binary.LittleEndian.Uint64(p)), 10)
	case t == configs.Uint64:
		return strconv.FormatUint(binary.LittleEndian.Uint64(p), 10)
	case t == configs.Float64:
		return strconv.FormatFloat(t.Decode(p), 'g', -1, 64)
	case t.IsFloat():
		return strconv.FormatFloat(t.Decode(p), 'g', -1, 32)
	}
	return strconv.FormatFloat(t.Decode(p), 'f', 0, 64)
}

// WroteNumber reports whether some element has changed to a finite value.
func WroteNumber(t configs.Type, before, after []byte) bool {
	for i := 0; i < len(after); i += t.Size() {
		if x := t.Decode(after[i:]); !math.IsNaN(x) && !math.IsInf(x, 0) && !bytes.Equal(before[i:i+t.Size()], after[i:i+t.Size()]) {
			return true
		}
	}
	return false
}
