package configs

import (
	"errors"
	"math"
)

var (
	errOverflow = errors.New("the value does not fit in 64 bits")
	errDivision = errors.New("division by zero")
	errShift    = errors.New("a shift must be from 0 to 63 bits")
)

// operators are C's on 64-bit integers, with an error wherever C leaves the result undefined.
var operators = map[string]func(a, b int64) (int64, error){
	"+": func(a, b int64) (int64, error) { return checked(a+b, (a+b > a) == (b > 0), errOverflow) },
	"-": func(a, b int64) (int64, error) { return checked(a-b, (a-b < a) == (b > 0), errOverflow) },
	"*": func(a, b int64) (int64, error) {
		return checked(a*b, a == 0 || a*b/a == b && (a != -1 || b != math.MinInt64), errOverflow)
	},
	"/": divide,
	"%": func(a, b int64) (int64, error) {
		quotient, err := divide(a, b)
		return a - quotient*b, err
	},
	"<<": func(a, b int64) (int64, error) {
		if uint64(b) > 63 {
			return 0, errShift
		}
		return checked(a<<b, a<<b>>b == a, errOverflow)
	},
	">>": func(a, b int64) (int64, error) { return checked(a>>uint64(b), uint64(b) <= 63, errShift) },
	"&":  total(func(a, b int64) int64 { return a & b }),
	"|":  total(func(a, b int64) int64 { return a | b }),
	"==": total(func(a, b int64) int64 { return truth(a == b) }),
	"!=": total(func(a, b int64) int64 { return truth(a != b) }),
	"<":  total(func(a, b int64) int64 { return truth(a < b) }),
	"<=": total(func(a, b int64) int64 { return truth(a <= b) }),
	">":  total(func(a, b int64) int64 { return truth(a > b) }),
	">=": total(func(a, b int64) int64 { return truth(a >= b) }),

	"min": total(func(a, b int64) int64 { return min(a, b) }),
	"max": total(func(a, b int64) int64 { return max(a, b) }),
	"ceil_div": func(a, b int64) (int64, error) {
		quotient, err := divide(a, b)
		return quotient + truth(quotient*b != a && (a < 0) == (b < 0)), err
	},
}

// total adapts an operator that cannot fail.
func total(f func(a, b int64) int64) func(a, b int64) (int64, error) {
	return func(a, b int64) (int64, error) { return f(a, b), nil }
}

func divide(a, b int64) (int64, error) {
	if b == 0 {
		return 0, errDivision
	}
	return checked(a/b, a != math.MinInt64 || b != -1, errOverflow)
}

func checked(v int64, ok bool, err error) (int64, error) {
	if !ok {
		return 0, err
	}
	return v, nil
}

func truth(b bool) int64 {
	if b {
		return 1
	}
	return 0
}
