package configs

import (
	"cmp"
	"fmt"
	"math"
	"strings"

	"github.com/cespare/xxhash/v2"
	"go.yaml.in/yaml/v4"
)

// maxBufferBytes is far beyond any GPU, and keeps sums of sizes from overflowing.
const maxBufferBytes = 1 << 44

var (
	bufferKeys = []string{"count", "fill", "range", "mean", "deviation", "seed", "values", "file", "offset", "check"}
	argKeys    = append([]string{"name", "type", "value", "fields", "align"}, bufferKeys...)
)

func readArgs(n node, names scope, read func(record, scope) Arg) []Arg {
	var args []Arg
	seen := map[string]bool{}
	for i, item := range n.list() {
		r := item.record(argKeys...)
		a := read(r, names)
		a.Name, a.Where = cmp.Or(r.get("name").text(), fmt.Sprintf("arg%d", i+1)), item.where()
		if seen[a.Name] {
			item.failf("two %s are named %s; rename one", n.key, a.Name)
		}
		if (a.Data.Fill == FillRandom || a.Data.Fill == FillNormal) && !r.has("seed") {
			a.Data.Seed = xxhash.Sum64String(a.Name)
		}
		seen[a.Name], args = true, append(args, a)
	}
	return args
}

func readArg(r record, names scope) Arg {
	if r.has("count", "fill", "values", "file") {
		return readBuffer(r, names)
	}
	if !r.has("value", "fields") {
		r.failf("%s needs a value if it is passed by value, or a count if it is a pointer", cmp.Or(r.get("name").text(), "the argument"))
	}
	r.forbid("an argument passed by value", bufferKeys...)
	v := readValue(r, names)
	if len(v.bytes) != v.element.Size() {
		v.element = Struct
	}
	return Arg{Type: v.element, Value: v.bytes}
}

// readSymbol reads a variable, which is a buffer even where it holds one value.
func readSymbol(r record, names scope) Arg {
	r.get("name").required("coefficients")
	if r.has("count", "fill", "values", "file") || !r.has("value", "fields") {
		return readBuffer(r, names)
	}
	r.forbid("a symbol with a value", "range", "mean", "deviation", "seed", "offset")
	v := readValue(r, names)
	if v.element == Struct {
		v.element = Uint8
	}
	return Arg{
		Type: v.element, Count: int64(len(v.bytes) / v.element.Size()),
		Data: Data{Fill: FillPattern, Pattern: v.bytes}, Unchecked: !r.get("check").boolean(true),
	}
}

func readBuffer(r record, names scope) Arg {
	r.forbid("a buffer, whose elements have one type", "fields", "align")
	a := Arg{Unchecked: !r.get("check").boolean(true)}
	lanes := 1
	if r.has("type") || !r.has("file") {
		a.Type, lanes = readType(r.get("type"))
	}
	if count := r.get("count"); count.present() {
		n := count.integer(names)
		if n < 1 || n > maxBufferBytes/int64(lanes*max(a.Type.Size(), 1)) {
			count.failf("count is %d; a buffer holds from one element to 16 TiB, and a null pointer is {type: uint64, value: 0}", n)
		}
		a.Count = n * int64(lanes)
	}
	if r.has("file") {
		r.forbid("a buffer read from a file", "fill", "range", "mean", "deviation", "seed", "value", "values")
		a.readFileHeader(r, names)
		return a
	}
	r.forbid("a buffer without a file", "offset")
	a.Data = readFill(r, a.Type, names)
	if !r.has("values") {
		r.get("count").required("1024")
	}
	if listed := int64(len(a.Data.Pattern) / a.Type.Size()); listed > 0 {
		if a.Count = cmp.Or(a.Count, listed); a.Count%listed != 0 {
			r.failf("%d values do not fill %d elements; list them all, or a part that repeats a whole number of times", listed, a.Count)
		}
	}
	return a
}

func readFill(r record, t Type, names scope) Data {
	fill := r.get("fill")
	name := strings.ToLower(fill.text())
	if name != "random" && name != "uniform" {
		r.forbid("this fill, only to `fill: random`", "range")
		if name != "normal" {
			r.forbid("this fill, only to random and normal", "seed")
		}
	}
	if name != "normal" {
		r.forbid("this fill, only to `fill: normal`", "mean", "deviation")
	}
	if name != "" && name != "constant" {
		r.forbid("`fill: "+name+"`", "value", "values")
	}
	seed := uint64(r.get("seed").integer(names))
	switch name {
	case "", "constant":
		if r.has("values") {
			r.forbid("a buffer with values", "value")
			return Data{Fill: FillPattern, Pattern: readElements(r.get("values"), t, names)}
		}
		if name != "" || r.has("value") {
			return Data{Fill: FillPattern, Pattern: readElements(r.get("value").required("1"), t, names)}
		}
		return Data{}
	case "zeros", "zero":
		return Data{}
	case "ones":
		return Data{Fill: FillPattern, Pattern: t.append(nil, t.encode(1))}
	case "index", "iota":
		if t == Bool {
			fill.failf("a bool cannot hold an index; use an integer type")
		}
		return Data{Fill: FillIndex}
	case "random", "uniform":
		low, high := readRange(r.get("range"), t, names)
		return Data{Fill: FillRandom, Seed: seed, Low: low, High: high}
	case "normal":
		if !t.IsFloat() {
			fill.failf("normal is for floating-point types; for %s use random with a range", t)
		}
		return Data{Fill: FillNormal, Seed: seed, Mean: r.get("mean").real(names), Deviation: r.get("deviation").nonNegative(1)}
	}
	if identifier.MatchString(name) {
		fill.failf("unknown fill %q; %s", name, suggest(name, []string{"zeros", "ones", "random", "normal", "index", "constant"}))
	}
	return Data{Fill: FillPattern, Pattern: readElements(fill, t, names)}
}

func readRange(n node, t Type, names scope) (low, high float64) {
	switch {
	case n.present():
	case t.IsFloat():
		return 0, 1
	case t == Bool:
		return 0, 2
	default:
		return 0, 100
	}
	ends := n.list()
	if !n.is(yaml.SequenceNode) || len(ends) != 2 {
		n.failf("range takes the lowest value and the first one too high, such as [0, 10]")
		return 0, 1
	}
	var fits bool
	if t.IsFloat() {
		low, high = ends[0].real(names), ends[1].real(names)
		fits = t.holds(low) && t.holds(high) && !math.IsInf(high-low, 0)
	} else {
		least, greatest := t.limits()
		low, high = float64(ends[0].integer(names)), float64(ends[1].integer(names))
		fits = low >= max(float64(least), -1<<53) && high <= min(float64(greatest)+1, 1<<53)
	}
	if !fits || !(low < high) {
		n.failf("range [%g, %g] is empty or too wide for %s; give the lowest value and the first one too high", low, high, t)
	}
	return low, high
}
