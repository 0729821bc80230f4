package shape

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
)

// A value with more terms than this, or longer ones, has those that no block changes made one variable. If what
// is left is still too much, it counts as a dependence.
const mostTerms, mostDegree = 12, 8

// follower evaluates each instruction of a function once, for one axis.
type follower struct {
	function
	axis string
	// values has the registers that are written once, and what is never written.
	values map[string]polynomial
	// writers counts the instructions that write each register. Of those with several, merged has the moving part,
	// which all must give it alike.
	writers map[string]int
	merged  map[string]polynomial
	// varying tells for each opaque variable whether it may take several values in one thread.
	varying []bool
	why     string
}

// follow says how f depends on the block's size on an axis, or gives nothing.
func follow(f function, axis string) string {
	x := &follower{function: f, axis: axis, writers: map[string]int{}, merged: map[string]polynomial{}, values: map[string]polynomial{
		"%ctaid." + axis: single(blockIdx), "%ntid." + axis: single(blockDim), "%nctaid." + axis: single(gridDim),
		"%tid." + axis: single(globalIndex).plus(single(blockIdx).times(single(blockDim)), -1),
	}}
	var pending []int
	for i, in := range f.code {
		pending = append(pending, i)
		for _, name := range in.writes {
			if x.writers[name]++; in.predicated { // it may keep what it had
				x.writers[name]++
			}
		}
	}
	for len(pending) > 0 && x.why == "" {
		before := len(pending)
		if pending = slices.DeleteFunc(pending, x.evaluate); len(pending) == before {
			x.assumeUnmoved(pending[0])
		}
	}
	return x.why
}

func (x *follower) known(name string) bool {
	return x.writers[name] == 0 || x.values[name] != nil || x.merged[name] != nil
}

// assumeUnmoved breaks a circle of registers that have no first value. Their writers are then held to the assumption.
func (x *follower) assumeUnmoved(i int) {
	for _, name := range x.code[i].reads {
		if !x.known(name) {
			x.writers[name]++
			x.merged[name] = polynomial{}
		}
	}
}

func (x *follower) opaque(varying bool) polynomial {
	x.varying = append(x.varying, varying)
	return single(firstOpaque + variable(len(x.varying)-1))
}

// read gives the value of a name or a number at instruction i.
func (x *follower) read(i int, operand string) polynomial {
	if n, err := strconv.ParseInt(strings.TrimSuffix(operand, "U"), 0, 64); err == nil {
		return constant(n)
	}
	if x.writers[operand] > 1 {
		return x.merged[operand].plus(x.opaque(x.repeats[i]), 1)
	}
	if x.values[operand] == nil {
		x.values[operand] = x.opaque(false)
	}
	return x.values[operand]
}

// evaluate reports false if the instruction reads a register whose value is not known yet.
func (x *follower) evaluate(i int) bool {
	in := x.code[i]
	if slices.ContainsFunc(in.reads, func(name string) bool { return !x.known(name) }) {
		return false
	}
	result := x.arithmetic(i)
	if result == nil {
		for _, name := range in.reads {
			x.requireUnmoved(x.read(i, name))
		}
	}
	for _, name := range in.writes {
		if result == nil {
			x.write(i, name, x.opaque(x.repeats[i]))
		} else {
			x.write(i, name, result)
		}
	}
	return true
}

func (x *follower) write(i int, name string, value polynomial) {
	moving := value.moving()
	long := func(p polynomial) bool {
		return len(p) > mostTerms || p.any(func(t term) bool { return utf8.RuneCountInString(string(t)) > mostDegree })
	}
	varies := func(t term) bool {
		return strings.ContainsFunc(string(t), func(v variable) bool { return v >= firstOpaque && x.varying[v-firstOpaque] })
	}
	switch {
	case long(moving):
		x.requireUnmoved(moving)
		x.values[name], x.merged[name] = polynomial{}, polynomial{}
	case x.writers[name] == 1 && long(value):
		x.values[name] = moving.plus(x.opaque(x.repeats[i]), 1)
	case x.writers[name] == 1:
		x.values[name] = value
	case x.merged[name] == nil:
		if x.merged[name] = moving; moving.any(varies) {
			x.requireUnmoved(moving)
		}
	case !maps.Equal(x.merged[name], moving):
		x.requireUnmoved(moving.plus(x.merged[name], -1))
	}
}

var (
	integerType = regexp.MustCompile(`^[bsu](32|64)$`)
	whole       = regexp.MustCompile(`^(-?\w+|[\w$%]+(id\.[xyz])?)$`)
)

// arithmetic gives the result of an instruction that adds, multiplies or copies integers, and nil for any other.
func (x *follower) arithmetic(i int) polynomial {
	in := x.code[i]
	op := strings.Join(slices.DeleteFunc(slices.Clone(in.op), integerType.MatchString), ".")
	if len(in.writes) != 1 || in.operands[0] != in.writes[0] || !integerType.MatchString(in.op[len(in.op)-1]) {
		return nil
	}
	if op == "ld.param" && len(in.operands) == 2 && len(in.reads) == 1 && strings.Contains(in.reads[0], "_param_") && x.writers[in.reads[0]] == 0 {
		return x.read(i, in.op[2]+in.operands[1]) // each load of one of the function's parameters gives the same
	}
	var v []polynomial
	for _, operand := range in.operands[1:] {
		if !whole.MatchString(operand) {
			return nil
		}
		v = append(v, x.read(i, operand))
	}
	switch fmt.Sprint(op, " ", len(v)) {
	case "mov 1", "cvt 1", "cvta.to.global 1", "cvta.global 1":
		return v[0]
	case "neg 1":
		return constant(0).plus(v[0], -1)
	case "not 1":
		return constant(-1).plus(v[0], -1)
	case "add 2":
		return v[0].plus(v[1], 1)
	case "sub 2":
		return v[0].plus(v[1], -1)
	case "mul.lo 2", "mul.wide 2":
		return v[0].times(v[1])
	case "mad.lo 3", "mad.wide 3":
		return v[0].times(v[1]).plus(v[2], 1)
	case "shl 2":
		if bits, err := strconv.ParseUint(in.operands[2], 0, 5); err == nil {
			return v[0].times(constant(1 << bits))
		}
	}
	return nil
}

// requireUnmoved notes a value that is put to use although another block would change it.
func (x *follower) requireUnmoved(p polynomial) {
	moving := p.moving()
	if len(moving) == 0 || x.why != "" {
		return
	}
	product := moving.any(func(t term) bool { return t.degree(blockIdx) > 0 && t.degree(blockDim) > 0 })
	index := moving.any(func(t term) bool { return t.degree(blockIdx) > 0 && t.degree(blockDim) == 0 })
	const global = "blockIdx.# * blockDim.# + threadIdx.#"
	switch {
	case product && index:
		x.why = "it multiplies blockIdx.# by something other than blockDim.#, such as a fixed block size"
	case product && p.any(func(t term) bool { return t.degree(globalIndex) > 0 }):
		x.why = "it uses threadIdx.# other than in " + global
	case product:
		x.why = "it uses threadIdx.# or blockIdx.# other than in " + global
	case index:
		x.why = "it uses blockIdx.# other than in " + global
	default:
		x.why = "it uses blockDim.# or gridDim.# other than in their product or in " + global
	}
	x.why = strings.ReplaceAll(x.why, "#", x.axis)
}
