package configs

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"lbtune/internal/code"
	"lbtune/internal/fault"
)

const pointerBytes = 8

// CheckArguments holds a described workload against the compiled kernel, so that a slip in the job is a
// message and not a crash or a meaningless time.
func (w Workload) CheckArguments(kernel string, params []code.Param, globals map[string]string) error {
	if len(w.Args) != len(params) {
		var list []string
		for _, p := range params {
			list = append(list, describeParam(p))
		}
		return fault.Inputf("%s: workload %s gives %d arguments, but %s takes %d: %s; list one entry for each, in order",
			w.Where, w.Name, len(w.Args), kernel, len(params), strings.Join(list, ", "))
	}
	for i, arg := range w.Args {
		if problem := mismatch(arg, params[i]); problem != "" {
			return fault.Inputf("%s: argument %d of %s is %s, but %s %s", arg.Where, i+1, kernel, describeParam(params[i]), arg.Name, problem)
		}
	}
	for _, symbol := range w.Symbols {
		if globals[symbol.Name] == "" {
			known := cmp.Or(strings.Join(slices.Sorted(maps.Keys(globals)), ", "), "it has none")
			return fault.Inputf("%s: the source has no __constant__ or __device__ variable %q; choose among: %s", symbol.Where, symbol.Name, known)
		}
	}
	return nil
}

func describeParam(p code.Param) string {
	if p.Type == "" {
		return fmt.Sprintf("%d bytes", p.Size)
	}
	return strings.TrimSpace(p.Type + " " + p.Name)
}

// mismatch finds only what is surely wrong: a typedef can hide a pointer, and bytes can hold anything.
func mismatch(arg Arg, p code.Param) string {
	buffer, pointer := arg.Count > 0, p.IsPointer()
	element, known := parseType(elementName(p.Type))
	null := !buffer && slices.Equal(arg.Value, make([]byte, pointerBytes))
	switch {
	case buffer && (p.Size != pointerBytes || known && !pointer):
		return "is a buffer; give it a value in place of count"
	case !buffer && pointer && !null:
		return "is a scalar; give it a count, or the uint64 value 0 for a null pointer"
	case !buffer && int(arg.Bytes()) != p.Size:
		return fmt.Sprintf("has %d bytes and not %d; change its type", arg.Bytes(), p.Size)
	case !known || arg.Type == Struct || pointer && (null || element.Size() == 1 || arg.Type.Size() == 1):
		return ""
	case element.Size() != arg.Type.Size() || (element.IsFloat() || arg.Type.IsFloat()) && element != arg.Type:
		return fmt.Sprintf("is %s; write type: %s", arg.Type, element)
	}
	return ""
}
