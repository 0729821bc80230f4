package report

import (
	"bufio"
	"encoding/json"
	"fmt"
	"slices"

	"lbtune/gpu"
	"lbtune/internal/order"
	"lbtune/results"
)

// jsonSchema changes only if a key goes or changes its meaning. docs/reference.md describes each.
const jsonSchema = 1

// writeJSON streams one candidate a line, which keeps a large report out of memory and fit for grep.
func writeJSON(out *bufio.Writer, studies []results.Study) error {
	fmt.Fprintf(out, `{"schema": %d, "studies": [`, jsonSchema)
	for i := range studies {
		s := &studies[i]
		head, err := json.MarshalIndent(studyJSON(s), "", "  ")
		if err != nil {
			return err
		}
		fmt.Fprintf(out, "%s%s,\n  \"candidates\": [", comma(i), head[:len(head)-len("\n}")])
		for j, c := range s.Candidates {
			line, err := candidateJSON(s.Vendor, c).MarshalJSON()
			if err != nil {
				return err
			}
			fmt.Fprintf(out, "%s\n    %s", comma(j), line)
		}
		fmt.Fprint(out, "\n  ]\n}")
	}
	programs, err := json.MarshalIndent(order.Map(programsOf(studies), programJSON), "", "  ")
	fmt.Fprintf(out, "], \"programs\": %s}\n", programs)
	return err
}

func programJSON(p *program) object {
	change := func(c results.Change) object {
		return object{{"before", orNull(c.BeforeMS)}, {"after", orNull(c.AfterMS)}}
	}
	kernels := order.Map(p.Kernels, func(k results.HotKernel) object {
		return object{{"kernel", k.Kernel}, {"symbol", orNull(k.Symbol)}, {"share", k.Share}, {"skipped", orNull(k.Skipped)}, {"library", orNull(k.Library)}}
	})
	return object{
		{"command", orEmpty(p.command)}, {"arch", p.arch},
		{"gpu_ms", change(p.GPU)}, {"wall_ms", change(p.Wall)},
		{"kernels", kernels}, {"advised_gpu_ms", orNull(p.AdvisedGPUMS)}, {"gaps", orEmpty(p.Gaps)},
	}
}

func studyJSON(s *results.Study) object {
	further := order.Map(s.FurtherCandidates, func(c results.Candidate) object {
		return append(leverJSON(&c), candidateJSON(s.Vendor, c)...)
	})
	return object{
		{"id", s.ID}, {"kernel", s.Kernel}, {"symbol", orNull(s.Symbol)},
		{"arch", s.Arch}, {"virtual_arch", orNull(s.VirtualArch)}, {"vendor", s.Vendor},
		{"timed", s.Timed()}, {"not_timed", orNull(s.NotTimed)},
		{"verdict", verdictJSON(s)}, {"warnings", orEmpty(warningsOf(s))},
		{"job", orNull(s.Job)}, {"macro", orNull(s.Macro)},
		{"defined", orNull(s.Defined)}, {"lambda", orNull(s.Lambda)},
		{"key", orNull(s.Key)}, {"build", buildJSON(s.Build)},
		{"device", objectOf(s.Device, deviceJSON)},
		{"application", objectOf(s.Application, applicationJSON)},
		{"workloads", order.Map(s.Workloads, workloadJSON)},
		{"planned", s.Planned}, {"started", orNull(s.Started.UTC())}, {"finished", orNull(s.Finished.UTC())},
		{"further_candidates", further},
		{"blocks", blocksJSON(s.Blocks)}, {"no_patch", orNull(s.NoPatch)}, {"no_cap", orNull(s.NoCap)}, {"cluster_blocks", orNull(s.ClusterBlocks)},
	}
}

func blocksJSON(b results.Blocks) object {
	return object{
		{"largest", orNull(b.Largest)}, {"at", orNull(b.At)}, {"study", orNull(b.Study)},
		{"seen", orNull(b.Seen)}, {"stated", orNull(b.Stated)},
		{"doubt", orNull(b.Doubt)}, {"doubt_at", orNull(b.DoubtAt)}, {"sites", orEmpty(b.Sites)},
	}
}

func buildJSON(b results.Build) object {
	return object{
		{"root", orNull(b.Root)}, {"source", orNull(b.Source)}, {"source_hash", orNull(b.SourceHash)},
		{"dir", orNull(b.Dir)}, {"flags", orEmpty(b.Flags)}, {"link", orEmpty(b.Link)},
		{"compiler", orNull(b.Compiler)}, {"compiler_version", orNull(b.CompilerVersion)},
	}
}

func deviceJSON(d results.Device) object {
	return object{{"name", d.Name}, {"uuid", d.UUID}, {"driver", d.Driver}, {"multiprocessors", d.Multiprocessors}}
}

func applicationJSON(a results.Application) object {
	trial := objectOf(a.InProgram, func(t results.Trial) object {
		return append(speedupJSON(t.Speedup, t.SpeedupLow, t.SpeedupHigh), field{"runs", t.Runs})
	})
	return object{
		{"command", a.Command}, {"share", a.Share}, {"total_ms", a.TotalMS}, {"launches", a.Launches},
		{"replay_speedup", orNull(a.ReplaySpeedup)}, {"in_program", trial}, {"no_replay", orNull(a.NoReplay)}, {"limit", limitJSON(a.Limit)},
	}
}

func limitJSON(l results.Limit) object {
	if l == (results.Limit{}) {
		return nil
	}
	return object{
		{"block", dimJSON(l.Block)}, {"grid", dimJSON(l.Grid)}, {"kernel_ms", l.KernelMS}, {"empty_ms", l.EmptyMS},
		{"larger", dimJSON(l.Larger)}, {"larger_ms", orNull(l.LargerMS)},
	}
}

func workloadJSON(w results.Workload) object {
	return object{
		{"name", w.Name}, {"weight", w.Weight},
		{"block", dimJSON(w.Launch.Block)}, {"grid", dimJSON(w.Launch.Grid)},
		{"shared_bytes", w.Launch.SharedBytes}, {"cooperative", w.Launch.Cooperative},
	}
}

func verdictJSON(s *results.Study) object {
	v, winner := s.Verdict, valueOf(s.Winner())
	if v == nil {
		return nil
	}
	noFurther := order.Map(fruitless(s), func(f results.Further) object { return object{{"lever", f.Lever}, {"reason", f.Reason}} })
	return slices.Concat(
		object{{"kind", v.Kind}},
		boundJSON(s.Vendor, winner.Bound),
		object{{"params", paramsJSON(winner.Params)}},
		speedupJSON(orNull(v.Speedup), orNull(v.SpeedupLow), orNull(v.SpeedupHigh)),
		object{
			{"reason", v.Text()}, {"winner", orNull(v.Winner)}, {"shortlist", orEmpty(v.Shortlist)},
			{"further", order.Map(leverGains(s), gainJSON)}, {"no_further", noFurther}, {"why_no_gain", orNull(whyNoGain(s))},
			{"edit", editJSON(s)},
		})
}

func gainJSON(g leverGain) object {
	var heaviest gpu.Dim
	if len(g.FromGrids) > 0 {
		heaviest = g.gridFor(g.FromGrids[0])
	}
	grids := order.Map(g.FromGrids, func(from gpu.Dim) object { return object{{"from", from}, {"to", g.gridFor(from)}} })
	return slices.Concat(
		object{{"lever", g.Lever}},
		leverJSON(g.winner),
		object{{"grid", dimJSON(heaviest)}},
		boundJSON(g.study.Vendor, g.winner.Bound),
		speedupJSON(g.Speedup, g.SpeedupLow, g.SpeedupHigh),
		object{
			{"runs", orNull(g.Runs)}, {"replay_speedup", orNull(g.ReplaySpeedup)},
			{"reason", g.Text()}, {"winner", g.Winner},
			{"from_block", dimJSON(g.FromBlock)}, {"grids", grids}, {"launches", orEmpty(g.Sites)},
			{"max_block", g.study.MostThreads(g.winner)}, {"not_written", orNull(WhyNotWritten(g.study, g.winner))},
		})
}

func candidateJSON(vendor gpu.Vendor, c results.Candidate) object {
	fit := valueOf(c.Occupancy)
	timings := order.Map(c.Timings, func(t results.Timing) object {
		return object{{"workload", t.Workload}, {"median_ms", t.MedianMS}, {"low_ms", t.LowMS}, {"high_ms", t.HighMS}, {"samples", t.Samples}}
	})
	return slices.Concat(
		object{{"id", c.ID}},
		boundJSON(vendor, c.Bound),
		object{{"params", paramsJSON(c.Params)}, {"baseline", c.Baseline}, {"status", c.Status}, {"notes", orEmpty(c.Notes)}},
		resourcesJSON(vendor, valueOf(c.Resources)).nullUnless(c.Resources != nil),
		object{{"blocks_per_sm", fit.Blocks}, {"occupancy", fit.Fraction}, {"occupancy_limit", fit.Limit}}.nullUnless(c.Occupancy != nil),
		object{
			{"code_hash", orNull(c.CodeHash)}, {"output", orNull(c.Output)},
			{"time_ms", orNull(c.TimeMS)}, {"low_ms", orNull(c.LowMS)}, {"high_ms", orNull(c.HighMS)}, {"timings", timings},
			{"detail", orNull(c.Detail)}, {"log", orNull(c.Log)},
		})
}

func resourcesJSON(vendor gpu.Vendor, r gpu.Resources) object {
	own := object{
		{"spill_store_bytes", r.SpillStoreBytes}, {"spill_load_bytes", r.SpillLoadBytes},
		{"barriers", r.Barriers}, {"shared_spill_bytes", r.SharedSpillBytes},
	}
	if vendor == gpu.AMD {
		own = object{
			{"spilled_registers", r.SpilledRegisters}, {"spilled_scalar_registers", r.SpilledScalarRegisters},
			{"accumulator_registers", r.AccumulatorRegisters}, {"scalar_registers", r.ScalarRegisters},
			{"wave_size", orNull(r.WaveSize)}, {"cu_mode", r.CUMode}, {"reserved_registers", orNull(r.ReservedRegisters)},
		}
	}
	return slices.Concat(object{{"registers", r.Registers}}, own, object{{"shared_bytes", r.SharedBytes}, {"stack_bytes", r.StackBytes}})
}

func boundJSON(vendor gpu.Vendor, b gpu.Bound) object {
	if vendor == gpu.AMD {
		return object{{"max_threads", orNull(b.MaxThreads)}, {"min_waves", orNull(b.MinResident)}, {"min_threads", orNull(b.MinThreads)}}
	}
	return object{{"max_threads", orNull(b.MaxThreads)}, {"min_blocks", orNull(b.MinResident)}}
}

// leverJSON is what a candidate has besides a bound.
func leverJSON(c *results.Candidate) object {
	return object{{"max_registers", orNull(c.MaxRegisters)}, {"block", dimJSON(c.Block)}}
}

func speedupJSON(speedup, low, high any) object {
	return object{{"speedup", speedup}, {"speedup_low", low}, {"speedup_high", high}}
}

func dimJSON(d gpu.Dim) any {
	if d == (gpu.Dim{}) {
		return nil
	}
	return d.Axes()
}

func paramsJSON(p results.Params) results.Params {
	if p == nil {
		return results.Params{}
	}
	return p
}
