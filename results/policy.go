package results

import (
	"cmp"
	"fmt"

	"lbtune/gpu"
)

// Policy is how the user's call of Kokkos or RAJA is edited to give its kernel a bound.
type Policy struct {
	// Old is the text to replace, which begins at a line and a column, counted in bytes from 1.
	At     Place  `json:"at"`
	Column int    `json:"column"`
	Old    string `json:"old"`
	// New is the text before, between and after the bound's two numbers.
	New [3]string `json:"new"`
}

// UsersPlace gives the user's line for a library's kernel: its likeliest call, or else its lambda or its functor.
func (s *Study) UsersPlace() Place {
	if len(s.Blocks.Sites) > 0 {
		return s.Blocks.Sites[0]
	}
	return cmp.Or(s.Lambda, s.Defined)
}

// With gives the text that takes the place of Old.
func (p Policy) With(b gpu.Bound) string {
	return fmt.Sprintf("%s%d%s%d%s", p.New[0], b.MaxThreads, p.New[1], b.MinResident, p.New[2])
}
