package configs

import (
	"math"
	"math/big"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func evaluate(text string) (int64, error) {
	e, err := compileExpr(text, scope{"n": literal(10), "P": Param{Name: "P"}.expr()})
	if err != nil {
		return 0, err
	}
	return e.eval(nil)
}

func TestExpressionsFollowC(t *testing.T) {
	for text, want := range map[string]int64{
		"1 + 2 * 3": 7, "(n + 3) / 4": 3, "-7 / 2": -3, "-7 % 4": -3, "n - 2 - 3": 5, "1 << 2 + 1": 8, "6 & 3 == 2": 0,
		"!P && 5": 1, "P && 1 / P": 0, "1 || 1 / 0": 1, "P ? 1 : n > 5 ? 2 : 3": 2, "1 < 2 == 2 < 3": 1,
		"min(n, 3) + max(n, 3)": 13, "ceil_div(n, 4)": 3, "ceil_div(-n, 4)": -2, "0x1e+1": 31, "1e+3 + 1_000 + 2u + 3.0": 2005,
	} {
		if got, err := evaluate(text); got != want || err != nil {
			t.Errorf("%s = %d, %v; want %d", text, got, err, want)
		}
	}
	for text, want := range map[string]string{
		"n / P": "division by zero", "1 << 63": "does not fit", "1 << -1": "shift", "99999999999999999999": "does not fit",
		"010": "octal", "1.000": "whole number", "4k": "whole number", "2 ^ n": "1 << n", "1 < n < 5": "do not chain",
		"(n": "missing", "n n": "an operator", "n +": "missing", "sqrt(n)": "no function", "n = 1": "an operator",
	} {
		if _, err := evaluate(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}

func TestArithmeticIsExactOrAnError(t *testing.T) {
	exact := map[string]func(z, a, b *big.Int) *big.Int{"+": (*big.Int).Add, "-": (*big.Int).Sub, "*": (*big.Int).Mul, "/": (*big.Int).Quo}
	operand := rapid.OneOf(rapid.Int64(), rapid.SampledFrom([]int64{math.MinInt64, -1, 0, 1, math.MaxInt64}))
	rapid.Check(t, func(r *rapid.T) {
		a, b := operand.Draw(r, "a"), operand.Draw(r, "b")
		for op, calculate := range exact {
			if op == "/" && b == 0 {
				continue
			}
			want := calculate(new(big.Int), big.NewInt(a), big.NewInt(b))
			if got, err := operators[op](a, b); (err == nil) != want.IsInt64() || err == nil && got != want.Int64() {
				r.Fatalf("%d %s %d = %d, %v; want %v", a, op, b, got, err, want)
			}
		}
	})
}
