package gpu

// MaxGrid is the most blocks that a launch can have on each axis.
var MaxGrid = Dim{1<<31 - 1, 65535, 65535}

// WithBlock gives the launch of the very same threads in blocks of another shape. It reports false unless such
// blocks fill the launch exactly on every axis, in a grid that a GPU can start.
func (l Launch) WithBlock(block Dim) (Launch, bool) {
	from, grid := l.Block.Axes(), l.Grid.Axes()
	l.Block = block.Axes()
	for axis, size := range l.Block {
		threads := from[axis] * grid[axis]
		if l.Grid[axis] = threads / size; threads%size != 0 {
			return l, false
		}
	}
	return l, l.Validate() == nil
}
