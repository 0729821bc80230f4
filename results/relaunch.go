package results

import (
	"slices"

	"lbtune/gpu"
)

// Relaunch is how the source can give the block To to a kernel's launches that have the block From.
type Relaunch struct {
	From gpu.Dim `json:"from"`
	To   gpu.Dim `json:"to"`
	// Edited are the launches that a patch changes, and Left those that may have that block and cannot be changed.
	Edited []Place      `json:"edited,omitempty"`
	Left   []LeftLaunch `json:"left,omitempty"`
	// Largest is the most threads of any launch of the kernel once it is patched. It is zero if one may still have From,
	// as it does where its grid would not divide, or would pass a limit.
	Largest int `json:"largest,omitempty"`
	// Shared names the other instantiations that those launches start.
	Shared []string `json:"shared,omitempty"`
	// NotForHIP is set if hipcc may build the launches too. Its code was not examined, so the edit must be kept from it.
	NotForHIP bool `json:"not_for_hip,omitempty"`
}

// LeftLaunch is a launch that cannot be edited. Why ends the sentence "It is not changed, since ...". The place is zero
// where the reason holds for them all.
type LeftLaunch struct {
	Place
	Why string `json:"why"`
}

// Least is Blocks.Least for the source with its launches edited, or for the source as it is if r is nil.
func (r *Relaunch) Least(b Blocks, own int) int {
	switch {
	case r == nil:
		return b.Least(own)
	case r.Largest > 0 && b.Doubt == "" && max(b.Largest, b.Stated) <= r.From.Count():
		return r.Largest
	}
	return max(b.Least(own), r.To.Count())
}

// Relaunch gives how the source can have a candidate's block. It is nil if that is not known, or if it needs none.
func (s *Study) Relaunch(c *Candidate) *Relaunch {
	for _, f := range s.Further {
		if f.Relaunch != nil && c.Lever() == Block && f.Relaunch.To == c.Block.Axes() {
			return f.Relaunch
		}
	}
	return nil
}

// ownPaths gives a copy, and the paths in that.
func (r Relaunch) ownPaths() (_ *Relaunch, paths []*string) {
	r.Edited, r.Left = slices.Clone(r.Edited), slices.Clone(r.Left)
	for i := range r.Edited {
		paths = append(paths, &r.Edited[i].File)
	}
	for i := range r.Left {
		paths = append(paths, &r.Left[i].File)
	}
	return &r, paths
}
