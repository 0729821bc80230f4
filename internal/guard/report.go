package guard

import (
	"strings"

	"lbtune/gpu"
)

// Kind names a rule. The names are those that reports, locks and the database use.
type Kind string

// These rule a bound out.
const (
	Unsafe      Kind = "unsafe"
	LaunchError Kind = "launch-error"
	Ignored     Kind = "ignored"
	OutOfReach  Kind = "unreachable"
)

// These are risks. A bound that has one may still be the fastest.
const (
	Spills          Kind = "spills"
	OverConstrained Kind = "over-constrained"
	OccupancyLoss   Kind = "occupancy-loss"
	CompilerRemark  Kind = "compiler-remark"
)

// Fatal reports whether k rules a bound out.
func (k Kind) Fatal() bool { return k == Unsafe || k == LaunchError || k == Ignored || k == OutOfReach }

// Problem is a rule that a kernel breaks, with its arithmetic.
type Problem struct {
	Kind   Kind
	Detail string
}

// Report is what the guard makes of a case.
type Report struct {
	// Occupancy is for the largest block.
	Occupancy gpu.Occupancy
	// Problems has at most one that is fatal, which comes first.
	Problems []Problem
}

// Fatal gives the kind that rules the bound out, or nothing.
func (r Report) Fatal() Kind {
	if len(r.Problems) > 0 && r.Problems[0].Kind.Fatal() {
		return r.Problems[0].Kind
	}
	return ""
}

// Detail joins the problems' details.
func (r Report) Detail() string {
	var details []string
	for _, p := range r.Problems {
		details = append(details, p.Detail)
	}
	return strings.Join(details, "; ")
}
