package configs

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// formula is an expression and its place in the job file.
type formula struct {
	node
	expr
}

// formula compiles n. An absent key counts as zero.
func (n node) formula(names scope) formula {
	if !n.present() || n.doc.err != nil {
		return formula{n, literal(0)}
	}
	e, err := compileExpr(n.text(), names)
	if err == nil && e.param == "" {
		_, err = e.eval(nil)
	}
	if err != nil {
		n.failf("%s: %.80s: %v", n.key, n.text(), err)
	}
	return formula{n, e}
}

func (f formula) value(params map[string]int64) (int64, error) {
	v, err := f.eval(params)
	if err != nil {
		return 0, f.errorf("%s: %.80s: %v%s; rule such values out under constraints", f.key, f.text(), err, describe(params))
	}
	return v, nil
}

// integer reads an expression that is the same for every candidate.
func (n node) integer(names scope) int64 {
	f := n.formula(names)
	if f.param != "" {
		n.failf("%s depends on %s, one of the params, but outputs can be compared only if every candidate gets the same data; use a fixed value",
			n.key, f.param)
	}
	v, _ := f.eval(nil) // a failure has been recorded above
	return v
}

// describe gives " (A=1 B=2)", or nothing for no parameters.
func describe(params map[string]int64) string {
	if len(params) == 0 {
		return ""
	}
	var pairs []string
	for _, name := range slices.Sorted(maps.Keys(params)) {
		pairs = append(pairs, fmt.Sprintf("%s=%d", name, params[name]))
	}
	return " (" + strings.Join(pairs, " ") + ")"
}
