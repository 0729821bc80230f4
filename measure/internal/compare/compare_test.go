package compare

import (
	"encoding/binary"
	"math"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"lbtune/configs"
)

func packed[T any](values ...T) []byte {
	p, _ := binary.Append(nil, binary.LittleEndian, values) // numbers always encode
	return p
}

func TestCompare(t *testing.T) {
	nan, inf := float32(math.NaN()), float32(math.Inf(1))
	f32, f64 := packed[float32], packed[float64]
	for _, c := range []struct {
		name      string
		t         configs.Type
		chosen    *configs.Tolerance
		got, want []byte
		passes    bool
	}{
		{"rounding", configs.Float32, nil, f32(1, 2.00001), f32(1, 2), true},
		{"a thousandth", configs.Float32, nil, f32(1, 2.002), f32(1, 2), false},
		{"cancellation among large values", configs.Float32, nil, f32(20, 30, 1e-4), f32(20, 30, -1e-4), true},
		{"the same error among small values", configs.Float32, nil, f32(2e-4, 3e-4, 1e-4), f32(2e-4, 3e-4, -1e-4), false},
		{"markers do not loosen it", configs.Float32, nil, f32(3e38, 3e38, 3e38, 5), f32(3e38, 3e38, 3e38, 4), false},
		{"something for zeros", configs.Float32, nil, f32(0, 1e-20), f32(0, 0), false},
		{"signed zeros", configs.Float32, nil, packed[uint32](1 << 31), f32(0), true},
		{"two NaNs", configs.Float32, nil, packed[uint32](0xffc00001), f32(nan), true},
		{"NaN for a number", configs.Float32, nil, f32(1.00001, nan), f32(1, 1), false},
		{"a number for NaN", configs.Float32, nil, f32(1.00001, 1), f32(1, nan), false},
		{"a number for infinity", configs.Float32, nil, f32(1.00001, 3e38), f32(1, inf), false},
		{"the other infinity", configs.Float32, nil, f32(-inf), f32(inf), false},
		{"float32's error in float64", configs.Float64, nil, f64(1 + 1e-7), f64(1), false},
		{"a chosen tolerance", configs.Float32, &configs.Tolerance{Absolute: 0.6}, f32(1.5), f32(1), true},
		{"integers are exact", configs.Int64, &configs.Tolerance{Relative: 1}, packed[int64](1<<60 + 1), packed[int64](1 << 60), false},

		{"untyped float32", "", nil, f32(1.000001, 2, 3), f32(1, 2, 3), true},
		{"untyped float64", "", nil, f64(0.1 + 1e-15), f64(0.1), true},
		{"untyped and wrong", "", nil, f32(1.1, 2), f32(1, 2), false},
		{"untyped integers", "", nil, packed[int32](1000001, 7), packed[int32](1000000, 7), false},
		{"untyped negative integers", "", nil, packed[int32](-2), packed[int32](-1), false},
		{"untyped pointers", "", nil, packed[uint64](0x7f1200000008), packed[uint64](0x7f1200000000), false},
		{"untyped odd bytes", "", nil, []byte{0, 0, 0, 0, 1}, []byte{0, 0, 0, 0, 2}, false},
	} {
		if d := Worst(c.t, c.chosen, c.got, c.want); (d.Excess <= 1) != c.passes {
			t.Errorf("%s: %+v", c.name, d)
		}
	}
}

func TestCompareFindsTheOneWrongElementAmongRoundedOnes(t *testing.T) {
	rapid.Check(t, func(r *rapid.T) {
		want := rapid.SliceOfN(rapid.Float32Range(1, 2), 1, 1500).Draw(r, "want")
		got, wrong := slices.Clone(want), rapid.IntRange(0, len(want)-1).Draw(r, "wrong")
		for i := range got {
			got[i] = math.Nextafter32(got[i], 3)
		}
		got[wrong] *= 1.01
		if d := Worst(configs.Float32, nil, packed(got...), packed(want...)); d.Excess <= 1 || d.Offset != int64(4*wrong) {
			r.Fatalf("got %+v", d)
		}
	})
}

func BenchmarkCompareRoundedFloat32(b *testing.B) {
	const chunkBytes = 256 << 10
	got, want := make([]float32, chunkBytes/4), make([]float32, chunkBytes/4)
	for i := range got {
		want[i] = float32(math.Sin(float64(i)))
		got[i] = math.Nextafter32(want[i], 2)
	}
	x, y := packed(got...), packed(want...)
	b.SetBytes(chunkBytes)
	for b.Loop() {
		Worst(configs.Float32, nil, x, y)
	}
}
