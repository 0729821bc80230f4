package configs

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v4"

	"lbtune/internal/fault"
)

// maxListValues bounds a list with its ranges written out.
const maxListValues = 1 << 16

// Param is a macro to tune. It reaches the compiler as -DName=value.
type Param struct {
	Name string
	// Values are distinct, in the order written.
	Values []int64
	// Default is the baseline's value, and one of Values.
	Default int64
}

// Defaults gives the baseline's parameters. It is nil for a job without any.
func (j *Job) Defaults() map[string]int64 {
	if len(j.Params) == 0 {
		return nil
	}
	params := map[string]int64{}
	for _, p := range j.Params {
		params[p.Name] = p.Default
	}
	return params
}

// Allows reports whether params meet the job's constraints and give every workload a launch that a GPU
// can start. A parameter that is left out has its default.
func (j *Job) Allows(params map[string]int64) (bool, error) {
	if broken, err := j.brokenConstraint(params); broken != nil || err != nil {
		return false, err
	}
	for i := range j.workloads {
		t := &j.workloads[i]
		launch, err := t.launch(params)
		if valid := err == nil && t.validate(launch) == nil; !valid {
			return false, err
		}
	}
	return true, nil
}

// brokenConstraint stops at the first that fails, so that one constraint can guard a division in the next.
func (j *Job) brokenConstraint(params map[string]int64) (*formula, error) {
	for i := range j.constraints {
		if holds, err := j.constraints[i].value(params); holds == 0 || err != nil {
			return &j.constraints[i], err
		}
	}
	return nil, nil
}

func (j *Job) checkDefaults() error {
	broken, err := j.brokenConstraint(nil)
	if err != nil {
		return err
	}
	if broken != nil {
		return broken.errorf("the baseline%s breaks the constraint %s; put values that meet it first, or name them with `default`",
			describe(j.Defaults()), broken.text())
	}
	_, err = j.Workloads(nil)
	return err
}

func readParam(n node) Param {
	p := Param{Name: n.key}
	if !identifier.MatchString(p.Name) {
		n.failf("%q cannot name a macro; use letters, digits and _", p.Name)
	}
	values, baseline := n, node{}
	if n.is(yaml.MappingNode) {
		r := n.record("values", "default")
		values, baseline = r.get("values"), r.get("default")
	}
	seen := map[int64]bool{}
	for _, item := range values.list() {
		for _, v := range readParamValues(item) {
			if !seen[v] {
				seen[v], p.Values = true, append(p.Values, v)
			}
		}
		if len(p.Values) > maxListValues {
			n.failf("%s has more than %d values; take wider steps", p.Name, maxListValues)
			return p
		}
	}
	if len(p.Values) == 0 {
		n.failf("%s has no values; list them, such as [1, 2, 4]", p.Name)
		return p
	}
	if p.Default = p.Values[0]; baseline.present() {
		if p.Default = baseline.integer(nil); !seen[p.Default] {
			baseline.failf("the default %d is not among the values of %s; add it to them", p.Default, p.Name)
		}
	}
	return p
}

var listLike = regexp.MustCompile(`^\d[\d\s]*[-,]`)

func readParamValues(n node) []int64 {
	if !listLike.MatchString(n.text()) {
		return []int64{n.integer(nil)}
	}
	values, err := expandList(n.text())
	if err != nil {
		n.failf("%s: %v", n.key, err)
	}
	return values
}

// ParseList reads numbers and ranges with commas between them, such as "1,2,4-8". A range may have a
// step: "128-1024:32". The result is sorted and has no repeats.
func ParseList(text string) ([]int, error) {
	values, err := expandList(text)
	var list []int
	for _, v := range values {
		list = append(list, int(v))
	}
	slices.Sort(list)
	return slices.Compact(list), fault.Input(err)
}

// Six digits keep products of bounds from overflowing. A leading zero is refused, as in "1,024".
var listItem = regexp.MustCompile(`^\s*(0|[1-9]\d{0,5})\s*(?:-\s*(0|[1-9]\d{0,5})\s*(?::\s*([1-9]\d{0,5})\s*)?)?$`)

func expandList(text string) ([]int64, error) {
	var values []int64
	for item := range strings.SplitSeq(text, ",") {
		match := listItem.FindStringSubmatch(item)
		if match == nil {
			return nil, fmt.Errorf("%q is neither a number from 0 to 999999 nor a range; write a list such as 1,2,4-8 or 128-1024:32", item)
		}
		number := func(group int, otherwise int64) int64 {
			if v, err := strconv.ParseInt(match[group], 10, 64); err == nil {
				return v
			}
			return otherwise
		}
		first := number(1, 0)
		last, step := number(2, first), number(3, 1)
		if last < first {
			return nil, fmt.Errorf("the range %s runs backwards; write %d-%d", strings.TrimSpace(item), last, first)
		}
		if int64(len(values))+(last-first)/step >= maxListValues {
			return nil, fmt.Errorf("the list has more than %d values; give its ranges a step, as in 128-1024:32", maxListValues)
		}
		for v := first; v <= last; v += step {
			values = append(values, v)
		}
	}
	return values, nil
}
