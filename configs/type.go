package configs

import (
	"encoding/binary"
	"math"
	"strings"

	"github.com/x448/float16"
)

// Type is the type of a scalar or of a buffer's elements. Values are stored little-endian.
type Type string

// The types.
const (
	Bool     Type = "bool"
	Int8     Type = "int8"
	Int16    Type = "int16"
	Int32    Type = "int32"
	Int64    Type = "int64"
	Uint8    Type = "uint8"
	Uint16   Type = "uint16"
	Uint32   Type = "uint32"
	Uint64   Type = "uint64"
	Float16  Type = "float16"
	BFloat16 Type = "bfloat16"
	Float32  Type = "float32"
	Float64  Type = "float64"
	// Struct is a structure or vector passed by value. Its size is the length of the argument's Value.
	Struct Type = "struct"
)

var elementTypes = []Type{Bool, Int8, Int16, Int32, Int64, Uint8, Uint16, Uint32, Uint64, Float16, BFloat16, Float32, Float64}

// typeAliases are C's, CUDA's and HIP's names on 64-bit Linux. The <stdint.h> names follow a rule.
var typeAliases = map[string]Type{
	"char": Int8, "signed char": Int8, "short": Int16, "int": Int32, "long": Int64, "long long": Int64,
	"longlong": Int64, "ptrdiff_t": Int64, "ssize_t": Int64,
	"unsigned char": Uint8, "uchar": Uint8, "byte": Uint8, "unsigned short": Uint16, "ushort": Uint16,
	"unsigned": Uint32, "unsigned int": Uint32, "uint": Uint32, "unsigned long": Uint64, "ulong": Uint64,
	"unsigned long long": Uint64, "ulonglong": Uint64, "size_t": Uint64,
	"half": Float16, "__half": Float16, "_float16": Float16, "fp16": Float16, "f16": Float16,
	"__nv_bfloat16": BFloat16, "nv_bfloat16": BFloat16, "__hip_bfloat16": BFloat16, "hip_bfloat16": BFloat16, "bf16": BFloat16,
	"float": Float32, "fp32": Float32, "f32": Float32, "double": Float64, "fp64": Float64, "f64": Float64,
	"i8": Int8, "i16": Int16, "i32": Int32, "i64": Int64, "u8": Uint8, "u16": Uint16, "u32": Uint32, "u64": Uint64,
}

// parseType finds an element type by its own name or an alias, in any letter case.
func parseType(name string) (Type, bool) {
	name = strings.TrimPrefix(strings.Join(strings.Fields(strings.ToLower(name)), " "), "std::")
	if t, ok := typeAliases[name]; ok {
		return t, true
	}
	t := Type(strings.TrimSuffix(name, "_t"))
	return t, t.Size() > 0
}

// Size is the bytes of one element. It is zero for Struct.
func (t Type) Size() int {
	switch t {
	case Bool, Int8, Uint8:
		return 1
	case Int16, Uint16, Float16, BFloat16:
		return 2
	case Int32, Uint32, Float32:
		return 4
	case Int64, Uint64, Float64:
		return 8
	}
	return 0
}

// IsFloat reports whether t is a floating-point type.
func (t Type) IsFloat() bool { return t == Float32 || t == Float64 || t == Float16 || t == BFloat16 }

func (t Type) signed() bool { return t == Int8 || t == Int16 || t == Int32 || t == Int64 }

// limits gives the least and the greatest value of an integer type.
func (t Type) limits() (least int64, greatest uint64) {
	greatest = math.MaxUint64 >> (64 - 8*t.Size())
	switch {
	case t == Bool:
		return 0, 1
	case t.signed():
		return -int64(greatest/2) - 1, greatest / 2
	}
	return 0, greatest
}

// Decode gives the value of the element at the start of p. Integers beyond 2^53 are rounded, so compare
// those by their bytes.
func (t Type) Decode(p []byte) float64 {
	switch t {
	case Float32:
		return float64(math.Float32frombits(binary.LittleEndian.Uint32(p)))
	case Float64:
		return math.Float64frombits(binary.LittleEndian.Uint64(p))
	case Float16:
		return float64(float16.Frombits(binary.LittleEndian.Uint16(p)).Float32())
	case BFloat16:
		return float64(math.Float32frombits(uint32(binary.LittleEndian.Uint16(p)) << 16))
	}
	var word [8]byte
	copy(word[:t.Size()], p)
	bits := binary.LittleEndian.Uint64(word[:])
	if unused := 64 - 8*t.Size(); t.signed() {
		return float64(int64(bits<<unused) >> unused)
	}
	return float64(bits)
}

// encode gives the bits of the value of type t that is nearest to x.
func (t Type) encode(x float64) uint64 {
	switch t {
	case Float32:
		return uint64(math.Float32bits(float32(x)))
	case Float64:
		return math.Float64bits(x)
	case Float16:
		return uint64(float16.Fromfloat32(float32(x)).Bits())
	case BFloat16:
		bits := uint64(math.Float32bits(float32(x)))
		return (bits + 0x7fff + bits>>16&1) >> 16 // ties go to even
	}
	return uint64(int64(math.Round(x)))
}

// append adds an element with the given bits to p.
func (t Type) append(p []byte, bits uint64) []byte {
	return binary.LittleEndian.AppendUint64(p, bits)[:len(p)+t.Size()]
}
