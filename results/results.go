// Package results holds the records of tuning as plain data. The tuner fills them, results/store keeps
// them and results/report prints them. A record must be enough to rebuild what was measured.
package results

import (
	"slices"
	"time"

	"lbtune/gpu"
)

// Study is the tuning of one kernel for one architecture.
type Study struct {
	// ID is the store's; it is zero until stored.
	ID int64
	// Key is a digest of everything that the results depend on. Equal keys mean the same study.
	Key string
	// Job is the job file, if there was one.
	Job string

	// Kernel is the readable name, and Symbol the linker's.
	Kernel, Symbol string
	// Macro is the header macro's name when the user chose one.
	Macro string
	Build Build
	// Defined is where the kernel is written, and Lambda where the lambda that it runs is. Each is zero if not known.
	// A functor that Kokkos or RAJA runs counts as defined at the user's call.
	Defined, Lambda Place

	// Blocks is how far a winner may lower the largest block. NoPatch says why the source is not the project's to edit,
	// and NoCap why it cannot take a register cap. They describe the source as it was tuned.
	Blocks         Blocks
	NoPatch, NoCap string
	// ClusterBlocks is the third argument of the source's own bound, which any other must keep, or zero.
	ClusterBlocks int

	// Arch is the real target, such as sm_90. VirtualArch is its compute_90, and empty on AMD.
	Arch, VirtualArch string
	Vendor            gpu.Vendor

	// Device is where the study was timed. It is nil when nothing was, and NotTimed then says why.
	Device   *Device
	NotTimed string

	Workloads []Workload
	// Application is set when the kernel was captured from a running program.
	Application *Application
	// Planned is how many candidates the search means to try.
	Planned int

	// Verdict is nil while the study is unfinished.
	Verdict    *Verdict
	Candidates []Candidate
	// Further has an entry for each lever that was asked for beyond the bound, and FurtherCandidates what those tried.
	// The verdict is about launch bounds alone.
	Further           []Further
	FurtherCandidates []Candidate
	// Warnings are sentences that the reader of the verdict must see.
	Warnings []string

	// Finished is zero while the study is unfinished.
	Started, Finished time.Time
	// Updated is the store's: the time of the study's last write or heartbeat.
	Updated time.Time
	// Deadline is the end of the run's budget, or zero.
	Deadline time.Time
	// Queued is how many of the run's studies had yet to start when this one did.
	Queued int
	// Host and PID are the tuner that last worked on the study.
	Host string
	PID  int
}

// Place is a line of a source file, whose path is absolute.
type Place struct {
	File string `json:"file"`
	Line int    `json:"line"`
}

// Build is how a study's source is compiled.
type Build struct {
	// Root is the folder of the project that the paths are in, or empty if it is not known.
	Root string
	// Source is an absolute path. Dir is the compiler's working directory.
	Source string
	Link   []LinkedUnit
	Dir    string
	// Others are the build's other units that may launch the kernel or include its declaration.
	Others []LinkedUnit
	// SourceHash covers the preprocessed source, and so every header.
	SourceHash string
	// Flags are the user's, as given.
	Flags []string
	// Compiler is a path, and CompilerVersion reads like "nvcc 13.0.88".
	Compiler, CompilerVersion string
}

// LinkedUnit is another source of a build, with its own directory and flags.
type LinkedUnit struct {
	Source string   `json:"source"`
	Dir    string   `json:"dir"`
	Flags  []string `json:"flags"`
}

// Device is a GPU and its driver.
type Device struct {
	Name, UUID, Driver string
	Multiprocessors    int
}

// Workload is one way of running the kernel.
type Workload struct {
	Name string
	// Weight is the workload's share in a candidate's time. A study's weights add up to 1.
	Weight float64
	Launch gpu.Launch
}

// Launches gives the launch of each workload.
func (s *Study) Launches() (launches []gpu.Launch) {
	for _, w := range s.Workloads {
		launches = append(launches, w.Launch)
	}
	return launches
}

// Timed reports whether any candidate has a time.
func (s *Study) Timed() bool {
	return s.find(func(c *Candidate) bool { return c.TimeMS > 0 }) != nil
}

// Baseline gives the source as written, or nil if the study did not get that far.
func (s *Study) Baseline() *Candidate {
	return s.find(func(c *Candidate) bool { return c.Baseline })
}

// Winner gives the candidate that the verdict chose, or nil.
func (s *Study) Winner() *Candidate {
	if s.Verdict == nil || s.Verdict.Winner == 0 {
		return nil
	}
	return s.Candidate(s.Verdict.Winner)
}

// Candidate gives the candidate with that ID, or nil.
func (s *Study) Candidate(id int64) *Candidate {
	return s.find(func(c *Candidate) bool { return c.ID == id })
}

func (s *Study) find(match func(*Candidate) bool) *Candidate {
	for _, list := range [][]Candidate{s.Candidates, s.FurtherCandidates} {
		for i := range list {
			if match(&list[i]) {
				return &list[i]
			}
		}
	}
	return nil
}

// Kind is the class of a verdict.
type Kind string

// The kinds of verdict.
const (
	Improved  Kind = "improved"  // the winner beat the baseline on fresh samples
	Keep      Kind = "keep"      // nothing beats the baseline
	Open      Kind = "open"      // the samples ran out before a gain was either shown or ruled out
	NoEffect  Kind = "no-effect" // every bound gives one code
	Shortlist Kind = "shortlist" // nothing was timed
	Failed    Kind = "failed"    // the baseline itself could not be built or run
)

// Verdict is the answer of a study.
type Verdict struct {
	Kind Kind
	// Winner is a candidate's ID: the baseline's under Keep, Open and NoEffect, zero under Shortlist and Failed.
	Winner int64
	// Speedup is the baseline's time over the winner's, with its 95% interval. It is zero if not timed.
	// Under Open it is 1, and SpeedupHigh is the most that a candidate could still gain.
	Speedup, SpeedupLow, SpeedupHigh float64
	// Reason is a sentence or two that a kernel author can act on.
	Reason string
	// Advice says what to write for the winner, where the program compiles the kernel at run time.
	Advice string
	// Shortlist is the IDs of the candidates most worth timing, best first.
	Shortlist []int64
}

// Paths gives each absolute path of the study, other than its compiler's and those in flags, for a caller to change.
// The study first gets lists of its own, so that a copy of it keeps its paths.
func (s *Study) Paths() []*string {
	b := &s.Build
	b.Link, b.Others, s.Blocks.Sites, s.Further = slices.Clone(b.Link), slices.Clone(b.Others), slices.Clone(s.Blocks.Sites), slices.Clone(s.Further)
	paths := []*string{&s.Job, &b.Source, &b.Dir, &s.Defined.File, &s.Lambda.File, &s.Blocks.At.File, &s.Blocks.DoubtAt.File, &s.Blocks.Policy.At.File}
	for _, units := range [][]LinkedUnit{b.Link, b.Others} {
		for i := range units {
			paths = append(paths, &units[i].Source, &units[i].Dir)
		}
	}
	places := [][]Place{s.Blocks.Sites}
	for i := range s.Further {
		s.Further[i].Sites = slices.Clone(s.Further[i].Sites)
		places = append(places, s.Further[i].Sites)
		if r := s.Further[i].Relaunch; r != nil {
			var more []*string
			s.Further[i].Relaunch, more = r.ownPaths()
			paths = append(paths, more...)
		}
	}
	for _, list := range places {
		for i := range list {
			paths = append(paths, &list[i].File)
		}
	}
	return paths
}
