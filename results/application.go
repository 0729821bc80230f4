package results

import "lbtune/gpu"

// Application places a kernel in the program that launches it.
type Application struct {
	Command []string
	// Share is the kernel's part of the program's GPU time, from 0 to 1, and TotalMS its own GPU time.
	Share, TotalMS float64
	Launches       int64

	// ReplaySpeedup is what the best bound gained in a replay of the kernel alone, or zero without a replay.
	ReplaySpeedup float64
	// NoReplay says why there was none, where the program has timed the kernel instead.
	NoReplay string
	// InProgram is what the best bound gained in the running program, or nil without a trial.
	InProgram *Trial
	// Limit is zero unless its launch holds it back.
	Limit Limit
	// Program is the program as a whole. The studies that were made together hold equal copies of it.
	// It is nil in a study from version 1 of the database.
	Program *Program
}

// Limit is a launch that holds a kernel back more than any bound can: it has very many small blocks, or too few to fill the GPU.
type Limit struct {
	Block           gpu.Dim `json:"block"`
	Grid            gpu.Dim `json:"grid"`
	Multiprocessors int     `json:"multiprocessors"`
	// KernelMS is the time of such a launch in the program, and EmptyMS that of an empty kernel with the same block and grid.
	KernelMS float64 `json:"kernel_ms"`
	EmptyMS  float64 `json:"empty_ms"`
	// LargerMS is the empty kernel's time for as many threads in Larger blocks, where the blocks are too many.
	Larger   gpu.Dim `json:"larger,omitzero"`
	LargerMS float64 `json:"larger_ms,omitempty"`
}

// TooManyBlocks tells the two kinds of limit apart.
func (l Limit) TooManyBlocks() bool { return l.Larger != gpu.Dim{} }

// Trial is a bound timed in the program against the source's own, launch by launch.
type Trial struct {
	// Speedup is the kernel's time as written over its time with the bound, with its 95% interval.
	Speedup, SpeedupLow, SpeedupHigh float64
	// Runs is how many runs of the program the figure rests on.
	Runs int
}

// Program is a whole program, as written and with all its winners.
type Program struct {
	// GPU is the sum of the times of its kernels, and Wall the time from its start to its end. Where runs were ended early, Wall has
	// no figure for them, and GPU is scaled from their launches to all of the survey's.
	GPU, Wall Change
	// AdvisedGPUMS is its GPU time with the advised blocks too. It is zero if none is advised, or it did not run so.
	AdvisedGPUMS float64
	// Kernels are those that took enough of the GPU time to be worth tuning, the hottest first.
	Kernels []HotKernel
	// Gaps are sentences on what of the program was not seen, each with its cure.
	Gaps []string
}

// Change is a time as written and with the winners. AfterMS is zero if the program did not run with them.
type Change struct {
	BeforeMS, AfterMS float64
}

// HotKernel is a kernel that a program spends time in.
type HotKernel struct {
	Kernel string `json:"kernel"`
	// Symbol is that of the kernel's study, if it has one.
	Symbol string  `json:"symbol"`
	Share  float64 `json:"share"`
	// Skipped says why the kernel cannot be tuned, and what to do. It is empty for one that was to get a study.
	Skipped string `json:"skipped,omitempty"`
	// Library is set where that is because it is a library's own, such as cuBLAS's. There is then nothing to do.
	Library string `json:"library,omitempty"`
}

// AwaitsTrial reports whether the verdict is a replay's, which the program has yet to confirm.
func (s *Study) AwaitsTrial() bool {
	return s.Verdict != nil && s.Application != nil && s.Application.InProgram == nil && !s.Started.IsZero() && s.Finished.IsZero()
}
