package configs

import (
	"bytes"
	"io"
	"math"
	"testing"

	"pgregory.net/rapid"
)

func contents(t testing.TB, a Arg) []byte {
	t.Helper()
	p, err := io.ReadAll(io.NewSectionReader(a, 0, math.MaxInt64))
	if err != nil || int64(len(p)) != a.Bytes() {
		t.Fatalf("read %d of %d bytes of %s: %v", len(p), a.Bytes(), a.Name, err)
	}
	return p
}

func elements(t testing.TB, a Arg) []float64 {
	t.Helper()
	var values []float64
	for p := contents(t, a); len(p) > 0; p = p[a.Type.Size():] {
		values = append(values, a.Type.Decode(p))
	}
	return values
}

func TestAnyPieceEqualsThatPartOfTheWhole(t *testing.T) {
	rapid.Check(t, func(r *rapid.T) {
		a := Arg{Type: rapid.SampledFrom(elementTypes).Draw(r, "type"), Count: rapid.Int64Range(1, 200).Draw(r, "count")}
		a.Data = Data{
			Fill: rapid.SampledFrom([]Fill{FillZeros, FillRandom, FillNormal, FillIndex, FillPattern}).Draw(r, "fill"),
			Seed: rapid.Uint64().Draw(r, "seed"), High: 100, Deviation: 10, Pattern: []byte("twenty-four bytes of it."),
		}
		from := rapid.Int64Range(0, a.Bytes()-1).Draw(r, "from")
		to := rapid.Int64Range(from, a.Bytes()).Draw(r, "to")
		piece := bytes.Repeat([]byte{0xff}, int(to-from))
		if _, err := a.ReadAt(piece, from); err != nil || !bytes.Equal(piece, contents(t, a)[from:to]) {
			r.Fatalf("bytes %d to %d differ from the whole's: %v", from, to, err)
		}
	})
}

func TestRandomFillsHaveTheirMoments(t *testing.T) {
	for _, c := range []struct {
		t               Type
		d               Data
		mean, deviation float64
	}{
		{Float32, Data{Fill: FillRandom, Low: -1, High: 3}, 1, 4 / math.Sqrt(12)},
		{BFloat16, Data{Fill: FillRandom, High: 1}, 0.5, 1 / math.Sqrt(12)},
		{Int16, Data{Fill: FillRandom, Low: -3, High: 3}, -0.5, math.Sqrt(35.0 / 12)},
		{Float16, Data{Fill: FillNormal, Mean: 5, Deviation: 2}, 5, 2},
	} {
		const n = 50000
		var sum, squares float64
		for _, x := range elements(t, Arg{Type: c.t, Count: n, Data: c.d}) {
			sum, squares = sum+x, squares+x*x
		}
		mean := sum / n
		if deviation := math.Sqrt(squares/n - mean*mean); math.Abs(mean-c.mean) > 0.03 || math.Abs(deviation-c.deviation) > 0.03 {
			t.Errorf("%s %s: mean %g and deviation %g, want %g and %g", c.d.Fill, c.t, mean, deviation, c.mean, c.deviation)
		}
	}
}

func TestEncodings(t *testing.T) {
	for _, c := range []struct {
		t    Type
		x    float64
		want string
	}{
		{Float16, -2, "\x00\xc0"}, {BFloat16, 1.5, "\xc0\x3f"}, {Float32, 1, "\x00\x00\x80\x3f"},
		{Int16, -2, "\xfe\xff"}, {Uint8, 200, "\xc8"}, {Int8, -56, "\xc8"},
	} {
		if p := c.t.append(nil, c.t.encode(c.x)); string(p) != c.want || c.t.Decode(p) != c.x {
			t.Errorf("%s %g is %x, which decodes to %g", c.t, c.x, p, c.t.Decode(p))
		}
	}
}

func BenchmarkRandomFloat32(b *testing.B) {
	a := Arg{Type: Float32, Count: 32 << 20, Data: Data{Fill: FillRandom, High: 1}}
	p := make([]byte, 1<<20)
	b.SetBytes(a.Bytes())
	for b.Loop() {
		for off := int64(0); off < a.Bytes(); off += int64(len(p)) {
			if _, err := a.ReadAt(p, off); err != nil {
				b.Fatal(err)
			}
		}
	}
}
