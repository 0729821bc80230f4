// Package lock reads and writes the lock file that docs/ci.md describes: what each kernel compiled to when its bound
// was last accepted. The file's paths are relative to its own folder, so that it holds in any copy of the checkout.
package lock

import (
	"slices"

	"lbtune/gpu"
	"lbtune/internal/guard"
)

// Lock is the content of a lock file. The zero Lock stands for having none.
type Lock struct {
	Version int     `yaml:"version"`
	Units   []*Unit `yaml:"units"`

	path string
	// force allows a file of another kind to be replaced.
	force bool
	// read is the file's text when it was read, from which Save tells this process's changes from another's.
	read []byte
}

// Input is a source and its flags, as Lock.Portable writes them.
type Input struct {
	Source string   `yaml:"source"`
	Dir    string   `yaml:"dir,omitempty"`
	Flags  []string `yaml:"flags,flow,omitempty"`
}

// Unit is a translation unit for one architecture.
type Unit struct {
	Input `yaml:",inline"`
	// A unit that follows its build has the build's description, or the folder that the build is watched in. The build's
	// flags and links are then read afresh each time, and Flags and Link are added to them.
	CompileCommands string    `yaml:"compile_commands,omitempty"`
	Watched         string    `yaml:"watched,omitempty"`
	Link            []Input   `yaml:"link,omitempty"`
	Arch            string    `yaml:"arch"`
	Compiler        string    `yaml:"compiler"`
	Kernels         []*Kernel `yaml:"kernels"`
}

// FollowsBuild reports whether the unit names its build in place of its flags.
func (u *Unit) FollowsBuild() bool { return u.CompileCommands+u.Watched != "" }

// Target gives the unit's architecture. Its name was checked when the lock was read.
func (u *Unit) Target() gpu.Arch {
	arch, _ := gpu.Lookup(u.Arch)
	return arch
}

// Kernel is one line of the file.
type Kernel struct {
	Kernel string `yaml:"kernel"`
	Bound  string `yaml:"bound"`
	// MaxRegisters is a register cap, or zero.
	MaxRegisters int `yaml:"max_registers,omitempty"`
	// Block and SharedBytes are kept only where they were given.
	Block       string       `yaml:"block,omitempty"`
	SharedBytes int          `yaml:"shared_bytes,omitempty"`
	Registers   int          `yaml:"registers"`
	Spilled     int          `yaml:"spilled"`
	Blocks      int          `yaml:"blocks_per_sm"`
	Occupancy   float64      `yaml:"occupancy"`
	Code        string       `yaml:"code"`
	Job         string       `yaml:"job,omitempty"`
	Accepted    []guard.Kind `yaml:"accepted,flow,omitempty"`
}

// acceptable lists the findings that a lock can accept.
var acceptable = []guard.Kind{
	guard.Unsafe, guard.LaunchError, guard.Ignored, guard.OutOfReach,
	guard.Spills, guard.OverConstrained, guard.OccupancyLoss, guard.CompilerRemark,
}

// Launch gives what the entry records of the launch. The entry may be nil.
func (k *Kernel) Launch() gpu.Launch {
	if k == nil {
		return gpu.Launch{}
	}
	block, _ := gpu.ParseDim(k.Block) // checked on reading; an empty one is all zeros
	return gpu.Launch{Block: block, SharedBytes: k.SharedBytes}
}

// UnitsOf gives the units of a source, whose path is as Absolute gives it.
func (l *Lock) UnitsOf(source string) []*Unit {
	return slices.DeleteFunc(slices.Clone(l.Units), func(u *Unit) bool { return l.Resolve(u.Source) != source })
}

// Replace puts a unit in the place of an old one, or adds it if that is nil.
func (l *Lock) Replace(old, u *Unit) {
	if i := slices.Index(l.Units, old); i >= 0 {
		l.Units[i] = u
	} else {
		l.Units = append(l.Units, u)
	}
}

// Remove drops a unit.
func (l *Lock) Remove(u *Unit) {
	l.Units = slices.DeleteFunc(l.Units, func(other *Unit) bool { return other == u })
}
