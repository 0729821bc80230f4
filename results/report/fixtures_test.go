package report

import (
	"cmp"
	"fmt"
	"time"

	"lbtune/gpu"
	"lbtune/results"
)

// The studies here are made up to exercise the layout. Their figures are not measurements.

func bound(threads, resident int) gpu.Bound {
	return gpu.Bound{MaxThreads: threads, MinResident: resident}
}

type builder struct{ results.Study }

func newStudy(id int64, kernel string) *builder {
	return &builder{results.Study{
		ID: id, Key: "key", Kernel: kernel, Symbol: "_Z" + kernel, Arch: "sm_90", VirtualArch: "compute_90", Vendor: gpu.NVIDIA,
		Build:     results.Build{Source: "/src/kernels.cu", Flags: []string{"-O3"}, Compiler: "/bin/nvcc", CompilerVersion: "nvcc 13.0.88"},
		Device:    &results.Device{Name: "Test GPU", UUID: "GPU-1", Driver: "580.1", Multiprocessors: 132},
		Workloads: []results.Workload{{Name: "large", Weight: 1, Launch: gpu.Launch{Block: gpu.Dim{16, 16}, Grid: gpu.Dim{32, 32}}}},
		Started:   time.Date(2026, 1, 2, 18, 0, 0, 0, time.UTC),
	}}
}

// add appends a built candidate, the first as the baseline. The pointer lasts until the next add.
func (s *builder) add(b gpu.Bound, registers, spill int, ms float64, notes ...results.Note) *results.Candidate {
	r := gpu.Resources{Registers: registers, SpillStoreBytes: spill, SpillLoadBytes: spill}
	if s.Vendor == gpu.AMD {
		r = gpu.Resources{Registers: registers, SpilledRegisters: spill, ScalarRegisters: 30, WaveSize: 64}
	}
	arch, _ := gpu.Lookup("sm_90")
	c := results.Candidate{
		ID: s.ID*1_000_000 + int64(len(s.Candidates)) + 1, Bound: b, Baseline: len(s.Candidates) == 0, Status: results.OK, Notes: notes,
		Resources: &r, Occupancy: new(arch.Occupancy(r, s.Workloads[0].Launch)), CodeHash: fmt.Sprintf("code-%d-%d", registers, spill),
	}
	if ms > 0 {
		c.Output, c.TimeMS, c.LowMS, c.HighMS = results.Identical, ms, ms-ms/256, ms+ms/128
		c.Timings = []results.Timing{{Workload: "large", MedianMS: ms, LowMS: c.LowMS, HighMS: c.HighMS, Samples: 12}}
	}
	s.Candidates = append(s.Candidates, c)
	return &s.Candidates[len(s.Candidates)-1]
}

func (s *builder) refuse(b gpu.Bound, status results.Status, detail string) *results.Candidate {
	c := s.add(b, 1, 0, 0)
	c.Resources, c.Occupancy, c.CodeHash, c.Status, c.Detail = nil, nil, "", status, detail
	return c
}

func (s *builder) improve(winner int64, speedup float64) {
	s.Verdict = &results.Verdict{Kind: results.Improved, Winner: winner, Speedup: speedup, SpeedupLow: speedup - 1.0/64, SpeedupHigh: speedup + 1.0/64,
		Reason: s.Candidate(winner).Bound.String() + " lets the compiler use more registers, and it beat the source as written on fresh samples."}
	s.Finished = s.Started.Add(time.Minute)
}

func improvedStudy() results.Study {
	s := newStudy(1, "column_dot")
	s.add(gpu.Bound{}, 32, 0, 0.5)
	s.add(bound(256, 0), 32, 0, 0.5)
	s.add(bound(256, 8), 32, 0, 0.5)
	s.add(bound(256, 1), 48, 0, 0.3125, results.OccupancyLoss).Detail = "5 blocks fit, against 8 under (256)"
	winner := s.Candidates[3].ID
	s.add(bound(256, 2), 48, 0, 0.3125, results.OccupancyLoss).Detail = "5 blocks fit, against 8 under (256)"
	s.add(bound(256, 5), 48, 0, 0.3125)
	s.add(bound(256, 6), 40, 0, 0.498).Output = results.WithinTolerance
	slow := s.add(bound(1024, 2), 24, 2976, 12, results.Spills, results.OverConstrained)
	slow.Timings[0].Samples, slow.Detail = 1, "spills 2976 bytes and gains no resident block"
	wrong := s.add(bound(512, 4), 30, 8, 0)
	wrong.Status, wrong.Output, wrong.Detail = results.WrongOutput, results.Wrong, "out[7] is 0, not 1.5"
	s.refuse(bound(256, 9), results.Ignored, "9 blocks of 256 threads are more than the 2048 threads that sm_90 holds, so the compiler drops min-blocks; the most is 8")
	s.refuse(bound(512, 3), results.CompileError, "nvlink error: too many registers").Log = "nvlink error: too many registers\nnvlink fatal\n"
	s.improve(winner, 1.6)
	s.Warnings = []string{"The winner lowers max-threads to 256: a larger block will fail to launch."}
	return s.Study
}

// sweptStudy is exhaustive, and ends in keep.
func sweptStudy() results.Study {
	s := newStudy(2, "gemm")
	arch, _ := gpu.Lookup("sm_90")
	s.add(gpu.Bound{}, 126, 0, 4.75)
	for threads := 256; threads <= 1024; threads += 32 {
		for _, b := range arch.Bounds(threads) {
			switch registers := min(arch.RegisterCap(b), 136); registers {
			case 136:
				s.add(b, registers, 0, 6.25, results.OccupancyLoss)
			case 128:
				s.add(b, registers, 0, 4.76)
			default:
				s.add(b, registers, (128-registers)*24, 4.75*float64(144-registers)/12, results.Spills).Detail = fmt.Sprintf("a cap of %d registers spills", registers)
			}
		}
	}
	s.Finished = s.Started
	s.Verdict = &results.Verdict{Kind: results.Keep, Winner: s.Candidates[0].ID, Speedup: 1, Reason: "No bound beat the source as written."}
	return s.Study
}

func amdStudy() results.Study {
	s := newStudy(3, "gemm")
	s.Arch, s.VirtualArch, s.Vendor, s.Device, s.NotTimed = "gfx942", "", gpu.AMD, nil, "no AMD GPU was found"
	s.Build.Source, s.Build.Compiler, s.Build.CompilerVersion = "/src/gemm.hip", "/bin/hipcc", "clang 19.1.7"
	s.add(gpu.Bound{}, 128, 82, 0)
	first := s.add(bound(256, 0), 180, 0, 0).ID
	s.add(bound(256, 2), 180, 0, 0)
	second := s.add(bound(256, 3), 168, 20, 0).ID
	s.refuse(bound(256, 9), results.Ignored, "gfx942 holds 8 waves a SIMD, not 9")
	s.Finished = s.Started
	s.Verdict = &results.Verdict{Kind: results.Shortlist, Shortlist: []int64{first, second}, Reason: "(256) removes the spills."}
	return s.Study
}

// searchStudy is an unfinished joint search over n points.
func searchStudy(id int64, n int) results.Study {
	s := newStudy(id, "tiled_gemm")
	s.Planned = 2 * n
	for i := range n {
		c := s.add(bound(256<<(i%2), i%4), 64+i*8%96, i%5/4*64, 0.02+float64((i*7919+900)%1009)/10000)
		c.Params = results.Params{"TILE_M": 32 << (i % 3), "TILE_N": 32 << (i / 3 % 3), "UNROLL": int64(i/9 + 1)}
	}
	return s.Study
}

func applicationStudies() []results.Study {
	hot, swept := improvedStudy(), sweptStudy()
	hot.Kernel = "cub::CUB_300001_SM_900::DeviceScanKernel<cub::DeviceScanPolicy<unsigned short, cuda::std::plus<void>>::Policy900, const unsigned short *, 128>"
	library := results.Study{ID: 5, Kernel: "sm90_xmma_gemm_f32", Arch: "sm_90", Vendor: gpu.NVIDIA, NotTimed: "it has no source: it comes from libcublas.so",
		Verdict: &results.Verdict{Kind: results.Failed}}
	command := []string{"./simulate", "input.dat"}
	hot.Application = &results.Application{Command: command, Share: 0.6, TotalMS: 600, Launches: 1200}
	swept.Application = &results.Application{Command: command, Share: 0.35, TotalMS: 350, Launches: 70}
	library.Application = &results.Application{Command: command, Share: 0.05, TotalMS: 50, Launches: 1}
	swept.Candidates = swept.Candidates[:4]
	return []results.Study{hot, swept, library}
}

// programStudies are a run of `tune app` that ended early, with a kernel in every state.
func programStudies() []results.Study {
	const seen = "Every bound allows each launch seen with this input, up to 256 threads a block. Another input may need more."
	program := &results.Program{GPU: results.Change{BeforeMS: 1000, AfterMS: 790}, Wall: results.Change{BeforeMS: 2100, AfterMS: 1900}}
	var studies []results.Study
	add := func(kernel, file string, line int, share float64, kind results.Kind, replay, trial float64) *results.Study {
		s := newStudy(int64(len(studies)+1), kernel)
		s.Build.Root, s.Defined, s.Warnings = "/src", results.Place{File: "/src/" + file, Line: line}, []string{seen}
		s.Application = &results.Application{Command: []string{"./simulate", "input.dat"}, Share: share, TotalMS: 1000 * share, Launches: 100, ReplaySpeedup: replay, Program: program}
		own := s.add(bound(256, 8), 32, 0, 0.5).ID
		best := s.add(bound(256, 1), 48, 0, 0.5/cmp.Or(replay, trial, 1.2)).ID
		if trial > 0 {
			s.Application.InProgram = &results.Trial{Speedup: trial, SpeedupLow: trial - 1.0/64, SpeedupHigh: trial + 1.0/64, Runs: 6}
		}
		if kind == results.Improved {
			s.improve(best, cmp.Or(trial, replay))
		} else if kind != "" {
			s.Verdict, s.Finished = &results.Verdict{Kind: kind, Winner: own, Speedup: 1, SpeedupHigh: 1.07, Reason: "No bound was shown to be faster."}, s.Started
		}
		program.Kernels = append(program.Kernels, results.HotKernel{Kernel: kernel, Symbol: s.Symbol, Share: share})
		studies = append(studies, s.Study)
		return &studies[len(studies)-1]
	}
	add("each<project(float const*, float*, int)::{lambda(int)#1}>", "forall.cuh", 5, 0.3, results.Improved, 2.3, 2.29).Lambda = results.Place{File: "/src/step.cu", Line: 17}
	add("rush_larsen", "cells.cu", 41, 0.25, results.Improved, 1.49, 1.16).Warnings = []string{seen, "The output could not be compared."}
	add("mul_mat_vec_q<(ggml_type)12, 1, false, false, false, false>", "mmvq.cu", 140, 0.1, results.Keep, 1.1, 1.01)
	add("mul_mat_vec_q<(ggml_type)12, 4, false, false, false, false>", "mmvq.cu", 140, 0.12, results.Improved, 0, 1.06)
	add("halo", "halo.cu", 8, 0.06, results.Open, 0, 0).Warnings = []string{seen, "The card throttled."}
	add("reduce<float, 256>", "reduce.cu", 23, 0.05, "", 0, 0)
	program.Kernels = append(program.Kernels, results.HotKernel{Kernel: "sm90_xmma_gemm_f32", Symbol: "sm90_xmma_gemm_f32", Share: 0.07, Skipped: "it comes from libcublas.so, which has no source here"},
		results.HotKernel{Kernel: "pack", Symbol: "_Zpack", Share: 0.03})
	return studies
}
