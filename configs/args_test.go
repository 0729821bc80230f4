package configs

import (
	"encoding/hex"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"lbtune/gpu"
	"lbtune/internal/code"
)

func argJob(args string) string {
	return "source: k.cu\nworkloads:\n- vars: {n: 4}\n  block: 1\n  grid: 1\n  args: [" + args + "]\n"
}

func TestValuesAreLaidOutAsInC(t *testing.T) {
	for arg, want := range map[string]string{
		"{type: int, value: -n}":                       "fcffffff",
		"{type: size_t, value: 0xffffffffffffffff}":    "ffffffffffffffff",
		"{type: bool, value: true}":                    "01",
		"{type: half, value: -.inf}":                   "00fc",
		"{type: float, value: n * 2}":                  "00000041",
		"{type: dim3, value: [1, 2, 3]}":               "01000000 02000000 03000000",
		"{fields: []}":                                 "00",
		"{fields: [{type: char, value: 1}], align: 4}": "01000000",
		"{fields: [{type: i8, value: 1}, {type: short2, value: [2, 3]}, {type: i8, value: 4}]}":               "01000000 02000300 04000000",
		"{fields: [{type: i8, value: 1}, {type: short3, value: [2, 3, 4]}]}":                                  "0100 020003000400",
		"{fields: [{fields: [{type: short, value: 1}, {type: i8, value: 2}]}, {type: i8, value: [3, 4, 5]}]}": "01000200 030405 00",
	} {
		_, w := mustLoad(t, argJob(arg))
		if a := w[0].Args[0]; hex.EncodeToString(a.Value) != strings.ReplaceAll(want, " ", "") || a.Count != 0 {
			t.Errorf("%s is %x, want %s", arg, a.Value, want)
		}
	}
}

// npy gives a file as numpy.save writes it.
func npy(descr, fortran, shape, data string) string {
	return "\x93NUMPY\x01\x00\x76\x00" + fmt.Sprintf("%-117s\n", fmt.Sprintf("{'descr': '%s', 'fortran_order': %s, 'shape': (%s), }", descr, fortran, shape)) + data
}

var dataFiles = []string{
	"raw", "\x01\x00\x02\x00\x03\x00",
	"a.npy", npy("<i2", "False", "1, 2", "\x07\x00\xff\xff"),
	"bf.npy", npy("<V2", "False", "", "\xc0\x3f"),
	"complex.npy", npy("<c8", "False", "1,", "\x00\x00\x80\x3f\x00\x00\x00\x40"),
	"fortran.npy", npy("|u1", "True", "2, 2", "abcd"),
	"big.npy", npy(">i2", "False", "1,", "ab"),
	"short.npy", npy("<f4", "False", "9,", "abcd"),
	"text.npy", "1,2,3",
}

func TestBuffers(t *testing.T) {
	for arg, want := range map[string][]float64{
		"{type: double, count: 2}":                           {0, 0},
		"{type: half, count: n, fill: index}":                {0, 1, 2, 3},
		"{type: float2, count: 1, fill: ones}":               {1, 1},
		"{type: float, count: 2, fill: -1.5}":                {-1.5, -1.5},
		"{type: int, count: 2, fill: constant, value: n}":    {4, 4},
		"{type: int, values: [3, n]}":                        {3, 4},
		"{type: int, count: 4, values: [3, 5]}":              {3, 5, 3, 5},
		"{type: int, count: 2, fill: random, range: [7, 8]}": {7, 7},
		"{type: int16, file: raw}":                           {1, 2, 3},
		"{type: int16, file: raw, offset: 2, count: 1}":      {2},
		"{file: a.npy}":                                      {7, -1},
		"{file: bf.npy, type: bf16}":                         {1.5},
		"{file: complex.npy, type: float2, count: 1}":        {1, 2},
	} {
		_, w := mustLoad(t, argJob(arg), dataFiles...)
		if got := elements(t, w[0].Args[0]); !slices.Equal(got, want) {
			t.Errorf("%s holds %v, want %v", arg, got, want)
		}
	}
}

func TestRandomBuffersDifferUnlessSeededAlike(t *testing.T) {
	const random = "{type: float, count: 8, fill: random"
	_, w := mustLoad(t, argJob(random+"},"+random+"},"+random+", seed: 1},"+random+", seed: 1}"))
	same := func(i, j int) bool { return slices.Equal(contents(t, w[0].Args[i]), contents(t, w[0].Args[j])) }
	if same(0, 1) || !same(2, 3) {
		t.Errorf("unseeded buffers equal: %v; seeded alike: %v", same(0, 1), same(2, 3))
	}
}

func TestBadArgs(t *testing.T) {
	for arg, want := range map[string]string{
		"{name: x, type: int}":                                "job.yaml:6: x needs a value",
		"{type: flaot32, count: 1}":                           "did you mean float32?",
		"{type: float*, count: 1}":                            "is a pointer",
		"{count: 1}":                                          "type is missing",
		"{type: int, fill: random}":                           "count is missing",
		"{type: int, count: 0}":                               "count is 0",
		"{type: int, count: 1 << 62}":                         "16 TiB",
		"{type: int, count: 1,000}":                           "quotes around a value that has a comma",
		"{type: int, value: 1 << 31}":                         "does not fit int32",
		"{type: uint8, value: -1}":                            "does not fit",
		"{type: int, value: 1.5}":                             "not a whole number",
		"{type: half, value: 70000}":                          "too large for float16",
		"{type: float, value: 1 / n}":                         "divided as integers",
		"{type: float4, value: [1, 2]}":                       "list of 4",
		"{type: int, value: 1, seed: 2}":                      "does not apply",
		"{type: int, count: 1, fill: randon}":                 "did you mean random?",
		"{type: int, count: 1, range: [0, 1]}":                "only to `fill: random`",
		"{type: int, count: 1, fill: normal}":                 "floating-point",
		"{type: i8, count: 1, fill: random, range: [0, 129]}": "too wide",
		"{type: int, count: 3, values: [1, 2]}":               "do not fill",
		"{fields: [{type: int, count: 4}]}":                   "tune app",
		"{type: int, file: raw}":                              "not a whole number of int32",
		"{type: int16, file: raw, count: 4}":                  "has 6 bytes",
		"{type: int16, file: raw, count: 2}":                  "offset: 0",
		"{type: int, file: .}":                                "not a plain file",
		"{file: raw}":                                         "type is missing",
		"{file: a.npy, type: half}":                           "holds int16, not float16",
		"{file: a.npy, count: 3}":                             "holds 2 elements",
		"{file: bf.npy}":                                      "bfloat16",
		"{file: fortran.npy}":                                 "Fortran order",
		"{file: big.npy}":                                     "big-endian",
		"{file: short.npy}":                                   "cut short",
		"{file: text.npy, type: i8}":                          "not a .npy file",
	} {
		_, err := loadText(t, argJob(arg), dataFiles...)
		wantRefusal(t, err, want)
	}
}

func FuzzNPY(f *testing.F) {
	f.Add([]byte(npy("<f4", "False", "3, 4", "")))
	f.Fuzz(func(t *testing.T, head []byte) {
		if h, err := parseNPY(head); err == nil && (h.count < 1 || h.count > math.MaxInt64/8 || h.offset > int64(len(head))) {
			t.Errorf("accepted %+v", h)
		}
	})
}

func TestStarterLoadsWithEachParametersSize(t *testing.T) {
	s := Starter{Source: "my #1.cu", Kernel: "ns::k<float, 4>", Flags: []string{"-O3", `-DA="x, y"`}, Block: gpu.Dim{16, 16}, Parameters: []code.Param{
		{Name: "in", Type: "__half const* __restrict__", Size: 8},
		{Name: "out", Type: "float4*", Size: 8},
		{Type: "Node**", Size: 8},
		{Name: "null", Type: "unsigned long", Size: 8},
		{Name: "flag", Type: "bool", Size: 1},
		{Name: "at", Type: "int2", Size: 8},
		{Name: "p", Type: "Params<3>", Size: 20},
		{Size: 4},
	}}
	job, w := mustLoad(t, s.YAML(), s.Source, "")
	if job.Kernel != s.Kernel || !slices.Equal(job.Flags, s.Flags) || w[0].Launch.Grid != (gpu.Dim{64, 64, 1}) {
		t.Errorf("read back %+v from:\n%s", job, s.YAML())
	}
	for i, p := range s.Parameters {
		if a := w[0].Args[i]; (a.Count > 0) != p.IsPointer() || !p.IsPointer() && len(a.Value) != p.Size || (p.Name == "in") != (a.Data.Fill == FillRandom) {
			t.Errorf("%+v became %+v", p, a)
		}
	}
}
