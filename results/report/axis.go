package report

import (
	"math"
	"strconv"
)

// axis maps values to a chart's coordinates.
type axis struct {
	low, high float64
	from, to  float64
	log       bool
}

// newAxis covers low to high with a margin. Positive values that span a factor of five get a log scale, if mayLog.
func newAxis(low, high, from, to float64, mayLog bool) axis {
	if mayLog && low > 0 && high > 5*low {
		margin := math.Pow(high/low, 0.08)
		return axis{low / margin, high * margin, from, to, true}
	}
	margin := max((high-low)*0.08, high*0.01)
	if margin == 0 {
		margin = 1
	}
	return axis{low - margin, high + margin, from, to, false}
}

// at is a value's coordinate, to a tenth.
func (a axis) at(value float64) float64 {
	part := (value - a.low) / (a.high - a.low)
	if a.log {
		part = math.Log(value/a.low) / math.Log(a.high/a.low)
	}
	return tenths(a.from + min(max(part, 0), 1)*(a.to-a.from))
}

func tenths(x float64) float64 { return math.Round(x*10) / 10 }

type tick struct {
	At    float64
	Label string
}

// ticks are round numbers of the given unit, at least leastStep apart.
func (a axis) ticks(unit, leastStep float64) []tick {
	const most = 6
	low, high := max(a.low/unit, 0), a.high/unit
	var values []float64
	if a.log {
		values = roundNumbers(low, high)
	} else if steps := roundNumbers(max((high-low)/most, leastStep), max(high-low, leastStep)*10); len(steps) > 0 {
		for i := range most + 1 {
			if v := (math.Ceil(low/steps[0]) + float64(i)) * steps[0]; v <= high {
				values = append(values, v)
			}
		}
	}
	var ticks []tick
	for i := 0; i < len(values); i += 1 + len(values)/(most+3) {
		ticks = append(ticks, tick{a.at(values[i] * unit), strconv.FormatFloat(values[i], 'g', 7, 64)})
	}
	return ticks
}

// roundNumbers lists 1, 2, 5, 10, 20 and so on, at any scale, from low to high.
func roundNumbers(low, high float64) []float64 {
	var numbers []float64
	for exponent := -9; exponent <= 12; exponent++ {
		for _, digit := range []float64{1, 2, 5} {
			if n := digit * math.Pow10(exponent); low <= n && n <= high {
				numbers = append(numbers, n)
			}
		}
	}
	return numbers
}
