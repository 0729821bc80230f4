package spell

import (
	"fmt"
	"strconv"
	"strings"

	"lbtune/cmd/tune/internal/source"
	"lbtune/gpu"
)

// Relaunch is the statements that cut a launch's threads into other blocks. They work out the launch's own grid and block
// once, and change them only if the new blocks hold exactly the same threads in a grid that a GPU can start.
// source.File.Relaunches reads them back.
type Relaunch struct {
	From, To gpu.Dim
	// Grid and Block are the launch's own expressions, and Suffix follows the names of the variables that take their place.
	Grid, Block, Suffix string
	Note                string
	// NotForHIP keeps the change from hipcc.
	NotForHIP bool
}

// Names gives the variables that the launch is to take its grid and its block from.
func (r Relaunch) Names() (grid, block string) {
	return source.TunedGrid + r.Suffix, source.TunedBlock + r.Suffix
}

// Text gives whole lines, each with an indent, to which step is added inside braces.
func (r Relaunch) Text(indent, step string) string {
	grid, block := r.Names()
	from, to := r.From.Axes(), r.To.Axes()
	var isFrom, fits, changes []string
	for axis, name := range []string{"x", "y", "z"} {
		isFrom = append(isFrom, fmt.Sprintf("%s.%s == %d", block, name, from[axis]))
		if from[axis] != to[axis] {
			test, change := regrid(grid+"."+name, from[axis], to[axis], gpu.MaxGrid[axis])
			fits, changes = append(fits, test), append(changes, change)
		}
	}
	changes = append(changes, fmt.Sprintf("%s = dim3(%d, %d, %d);", block, to[0], to[1], to[2]))
	tests := append([]string{strings.Join(isFrom, " && ")}, fits...)
	test := indent + "if (" + strings.Join(tests, " && ") + ") {"
	if !source.Fits(test) {
		test = indent + "if (" + strings.Join(tests, " &&\n"+indent+"    ") + ") {"
	}
	change := test + "\n" + indent + step + strings.Join(changes, "\n"+indent+step) + "\n" + indent + "}\n"
	if r.NotForHIP {
		change = "#ifndef __HIP__\n" + change + "#endif\n"
	}
	return fmt.Sprintf("%s// %s\n%[1]sdim3 %[3]s = %s, %s = %s;\n%s", indent, Comment(r.Note), grid, r.Grid, block, r.Block, change)
}

// regrid gives what must hold of one axis of a grid, and the statement that changes it. The limit is tested before any
// product is taken, so none overflows. A grid that is already past it stays so, and its launch fails as it did.
func regrid(axis string, from, to, limit int) (test, change string) {
	common := from
	for rest := to; rest != 0; {
		common, rest = rest, common%rest
	}
	times, over, most := from/common, to/common, strconv.Itoa(limit)
	if limit > 1<<16 {
		most = fmt.Sprintf("%#x", limit)
	}
	if times > over {
		most += fmt.Sprintf(" / %d", times)
	}
	if over == 1 {
		return axis + " <= " + most, fmt.Sprintf("%s *= %d;", axis, times)
	}
	if times > over {
		most += fmt.Sprintf(" * %d", over)
	}
	test = fmt.Sprintf("%s %% %d == 0 && %[1]s <= %[3]s", axis, over, most)
	if times == 1 {
		return test, fmt.Sprintf("%s /= %d;", axis, over)
	}
	return test, fmt.Sprintf("%s = %[1]s / %d * %d;", axis, over, times)
}
