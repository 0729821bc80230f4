package configs

import (
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// maxAlign is the strictest alignment that a kernel's parameter can ask for.
const maxAlign = 128

// value is something passed by value, laid out as C would.
type value struct {
	element Type // Struct where there are several
	bytes   []byte
	align   int
}

// readValue reads a scalar, a vector, an array or a structure.
func readValue(r record, names scope) value {
	var v value
	if r.has("fields") {
		r.forbid("a structure, whose fields have the values", "value")
		v = readStruct(r.get("fields"), names)
	} else {
		t, lanes := readType(r.get("type"))
		v = value{element: t, bytes: readElements(r.get("value").required("0"), t, names), align: t.Size()}
		if len(v.bytes)%(lanes*t.Size()) != 0 {
			r.get("value").failf("%s takes a list of %d values", r.get("type").text(), lanes)
		}
		if lanes != 3 { // vectors of three are aligned like their elements
			v.align = min(lanes*t.Size(), 16)
		}
	}
	if n := r.get("align"); n.present() {
		if align := n.integer(names); align < 1 || align > maxAlign || align&(align-1) != 0 {
			n.failf("align is %d; write a power of two up to %d", align, maxAlign)
		} else {
			v.align = max(v.align, int(align))
		}
	}
	if v.element == Struct {
		v.bytes = pad(v.bytes, v.align)
	}
	return v
}

func readStruct(fields node, names scope) value {
	v := value{element: Struct, align: 1}
	for _, item := range fields.list() {
		r := item.record(argKeys...)
		r.forbid("a field, which cannot point to a buffer (`tune app` captures such launches)", bufferKeys...)
		field := readValue(r, names)
		v.bytes, v.align = append(pad(v.bytes, field.align), field.bytes...), max(v.align, field.align)
	}
	if len(v.bytes) == 0 {
		v.bytes = []byte{0} // an empty C++ structure takes a byte
	}
	return v
}

func pad(p []byte, align int) []byte { return append(p, make([]byte, -len(p)&(align-1))...) }

var vectorName = regexp.MustCompile(`^(?:(u?(?:char|short|int|long|longlong)|float|double|(?:__)?half|(?:__nv_|nv_|__hip_)?bfloat16)([1-4])|dim3)$`)

// parseVector finds an element type, or a vector of them such as float4.
func parseVector(name string) (t Type, lanes int, ok bool) {
	switch match := vectorName.FindStringSubmatch(strings.ToLower(name)); {
	case match == nil:
		t, ok = parseType(name)
		return t, 1, ok
	case match[1] == "":
		return Uint32, 3, true
	default:
		t, ok = parseType(match[1])
		return t, int(match[2][0] - '0'), ok
	}
}

func readType(n node) (t Type, lanes int) {
	name := n.required("float32").text()
	if t, lanes, ok := parseVector(name); ok {
		return t, lanes
	}
	if strings.Contains(name, "*") {
		n.failf("type %q is a pointer; give the type of its elements, and their count", name)
	}
	var choices []string
	for _, t := range elementTypes {
		choices = append(choices, string(t))
	}
	n.failf("unknown type %q; %s", name, suggest(name, choices))
	return Uint8, 1
}

// readElements gives the bytes of a value or of a list of values.
func readElements(n node, t Type, names scope) []byte {
	var p []byte
	for _, item := range n.list() {
		p = t.append(p, item.bits(t, names))
	}
	if len(p) == 0 {
		n.failf("%s is empty; give at least one value", n.key)
	}
	return p
}

func (n node) bits(t Type, names scope) uint64 {
	if t.IsFloat() {
		x := n.real(names)
		if !math.IsInf(x, 0) && !math.IsNaN(x) && !t.holds(x) {
			n.failf("%g is too large for %s; use a wider type", x, t)
		}
		return t.encode(x)
	}
	if v, err := strconv.ParseUint(n.text(), 0, 64); err == nil && v > math.MaxInt64 && t == Uint64 {
		return v
	}
	v := n.integer(names)
	if least, greatest := t.limits(); v < least || v > 0 && uint64(v) > greatest {
		n.failf("%d does not fit %s, which goes from %d to %d; use another type", v, t, least, greatest)
	}
	return uint64(v)
}

// holds reports whether x is a finite number of the floating-point type t.
func (t Type) holds(x float64) bool {
	return math.Abs(t.Decode(t.append(nil, t.encode(x)))) <= math.MaxFloat64
}

// real reads a number as C or YAML spells it, or an integer expression.
func (n node) real(names scope) float64 {
	text := strings.ToLower(n.text())
	spellings := []string{text, strings.TrimSuffix(text, "f"), strings.NewReplacer(".inf", "inf", ".nan", "nan").Replace(text)}
	if _, variable := names[n.text()]; !variable {
		for _, spelling := range slices.Compact(spellings) {
			if x, err := strconv.ParseFloat(spelling, 64); err == nil {
				return x
			}
		}
	}
	if strings.Contains(text, "/") {
		n.failf("%s: %s would be divided as integers; write the number itself, such as 0.25", n.key, n.text())
	}
	return float64(n.integer(names))
}
