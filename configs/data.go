package configs

import (
	"encoding/binary"
	"errors"
	"io"
	"math"
	"math/bits"
	"os"

	"lbtune/internal/fault"
)

// Data says what a buffer holds, without holding it. The zero value is all zeros.
type Data struct {
	Fill Fill
	// Seed picks the stream of FillRandom and FillNormal.
	Seed uint64
	// Low and High are FillRandom's range. High itself is left out.
	Low, High float64
	// Mean and Deviation shape FillNormal.
	Mean, Deviation float64
	// Pattern is FillPattern's elements, repeated to the end of the buffer.
	Pattern []byte
	// File holds FillFile's elements, from Offset on.
	File   string
	Offset int64
}

// Fill is a way of filling a buffer.
type Fill string

// The fills.
const (
	FillZeros   Fill = ""
	FillRandom  Fill = "random"  // uniform
	FillNormal  Fill = "normal"  // Gaussian
	FillIndex   Fill = "index"   // 0, 1, 2, ...
	FillPattern Fill = "pattern" // a constant or a list
	FillFile    Fill = "file"
)

// Bytes is the size of a buffer, a symbol or a scalar.
func (a Arg) Bytes() int64 {
	if a.Count == 0 {
		return int64(len(a.Value))
	}
	return a.Count * int64(a.Type.Size())
}

// ReadAt implements io.ReaderAt for what the argument holds before the launch. Each element depends
// only on its index, so pieces can be made in any order and in parallel.
func (a Arg) ReadAt(p []byte, off int64) (int, error) {
	if off < 0 {
		return 0, errors.New("negative offset")
	}
	if off >= a.Bytes() {
		return 0, io.EOF
	}
	n := int(min(int64(len(p)), a.Bytes()-off))
	switch {
	case a.Count == 0:
		copy(p, a.Value[off:])
	case a.Data.Fill == FillZeros:
		clear(p[:n])
	case a.Data.Fill == FillPattern:
		repeat(p[:n], a.Data.Pattern, int(off%int64(len(a.Data.Pattern))))
	case a.Data.Fill == FillFile:
		if err := a.readFile(p[:n], off); err != nil {
			return 0, fault.Inputf("%s: reading %s from %s: %w", a.Where, a.Name, a.Data.File, err)
		}
	case a.Data.Fill == FillRandom && a.Type == Float32 && off%4 == 0 && n%4 == 0:
		a.Data.randomFloat32(p[:n], uint64(off/4))
	default:
		a.generate(p[:n], off)
	}
	if n < len(p) {
		return n, io.EOF
	}
	return n, nil
}

func (a Arg) readFile(p []byte, off int64) error {
	f, err := os.Open(a.Data.File)
	if err != nil {
		return err
	}
	defer f.Close()
	if _, err = f.ReadAt(p, a.Data.Offset+off); errors.Is(err, io.EOF) {
		return errors.New("the file has become shorter since the job was read")
	}
	return err
}

// repeat fills p with pattern, starting at its byte phase.
func repeat(p, pattern []byte, phase int) {
	n := copy(p, pattern[phase:])
	n += copy(p[n:], pattern[:phase])
	for n < len(p) {
		n += copy(p[n:], p[:n])
	}
}

// generate fills p with computed elements, from byte off of the buffer.
func (a Arg) generate(p []byte, off int64) {
	size := int64(a.Type.Size())
	element := a.generator()
	index, skip := uint64(off/size), off%size
	var word [8]byte
	for len(p) > 0 {
		if skip == 0 && len(p) >= len(word) {
			// The bytes past a narrow element are overwritten by those that follow it.
			binary.LittleEndian.PutUint64(p, element(index))
			p = p[size:]
		} else {
			binary.LittleEndian.PutUint64(word[:], element(index))
			p, skip = p[copy(p, word[skip:size]):], 0
		}
		index++
	}
}

// randomFloat32 is generate for the commonest fill, without a call for each element.
func (d Data) randomFloat32(p []byte, index uint64) {
	key, low, width := splitMix(d.Seed, 0), d.Low, d.High-d.Low
	for ; len(p) >= 4; p, index = p[4:], index+1 {
		binary.LittleEndian.PutUint32(p, math.Float32bits(float32(low+width*unit(splitMix(key, index)))))
	}
}

// generator gives the function from an element's index to its bits.
func (a Arg) generator() func(index uint64) uint64 {
	t, d := a.Type, a.Data
	key := splitMix(d.Seed, 0)
	low, width := d.Low, d.High-d.Low
	switch {
	case d.Fill == FillIndex && t.IsFloat():
		return func(i uint64) uint64 { return t.encode(float64(i)) }
	case d.Fill == FillIndex:
		return func(i uint64) uint64 { return i }
	case d.Fill == FillNormal:
		return func(i uint64) uint64 {
			return t.encode(d.Mean + d.Deviation*math.Sqrt2*math.Erfinv(2*unit(splitMix(key, i))-1))
		}
	case t.IsFloat():
		return func(i uint64) uint64 { return t.encode(low + width*unit(splitMix(key, i))) }
	}
	first, count := uint64(int64(low)), uint64(int64(d.High)-int64(low))
	return func(i uint64) uint64 {
		step, _ := bits.Mul64(splitMix(key, i), count)
		return first + step
	}
}

// splitMix gives output i of the SplitMix64 stream that starts at key. The generators of math/rand cannot
// start in mid-stream.
func splitMix(key, i uint64) uint64 {
	z := key + (i+1)*0x9e3779b97f4a7c15
	z = (z ^ z>>30) * 0xbf58476d1ce4e5b9
	z = (z ^ z>>27) * 0x94d049bb133111eb
	return z ^ z>>31
}

// unit turns random bits into a number strictly between 0 and 1.
func unit(random uint64) float64 { return (float64(int64(random>>12)) + 0.5) * 0x1p-52 }
