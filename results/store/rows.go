package store

import (
	"slices"
	"time"

	"lbtune/gpu"
	"lbtune/results"
)

// part is a struct that a record may lack, laid out flat so that columns can point into it.
type part[T any] struct {
	value   T
	present bool
}

func partOf[T any](p *T) part[T] {
	if p == nil {
		return part[T]{}
	}
	return part[T]{*p, true}
}

func (p part[T]) pointer() *T {
	if !p.present {
		return nil
	}
	return &p.value
}

// columns makes the columns NULL whenever the part is absent.
func (p *part[T]) columns(columns ...column) []column {
	for i := range columns {
		columns[i].present = &p.present
	}
	return columns
}

type studyRow struct {
	results.Study
	device      part[results.Device]
	application part[results.Application]
	trial       part[results.Trial]
	program     part[results.Program]
	verdict     part[results.Verdict]
	saved       time.Time
}

func rowOfStudy(s *results.Study, saved time.Time) studyRow {
	r := studyRow{Study: *s, device: partOf(s.Device), application: partOf(s.Application), verdict: partOf(s.Verdict), saved: saved}
	r.trial, r.program = partOf(r.application.value.InProgram), partOf(r.application.value.Program)
	changePaths(&r.Study, relative)
	return r
}

func (r *studyRow) record() results.Study {
	s := r.Study
	s.Device, s.Application, s.Verdict = r.device.pointer(), r.application.pointer(), r.verdict.pointer()
	if a := s.Application; a != nil {
		a.InProgram, a.Program = r.trial.pointer(), r.program.pointer()
	}
	changePaths(&s, absolute)
	return s
}

func studyColumns(r *studyRow) []column {
	b, d, a, v := &r.Build, &r.device.value, &r.application.value, &r.verdict.value
	t, p := &r.trial.value, &r.program.value
	return slices.Concat(
		[]column{
			nullable("id", &r.ID), plain("key", &r.Key), nullable("job", &r.Job),
			plain("kernel", &r.Kernel), plain("symbol", &r.Symbol), nullable("macro", &r.Macro),
			plain("source", &b.Source), plain("link", list(&b.Link)), nullable("dir", &b.Dir),
			nullable("source_hash", &b.SourceHash), plain("flags", list(&b.Flags)),
			nullable("compiler", &b.Compiler), nullable("compiler_version", &b.CompilerVersion),
			plain("arch", &r.Arch), nullable("virtual_arch", &r.VirtualArch), plain("vendor", (*string)(&r.Vendor)),
			nullable("not_timed", &r.NotTimed), plain("planned", &r.Planned), plain("warnings", list(&r.Warnings)),
			nullable("started", &r.Started), nullable("finished", &r.Finished), plain("saved", &r.saved),
			nullable("updated", &r.Updated), nullable("deadline", &r.Deadline), nullable("queued", &r.Queued),
			nullable("host", &r.Host), nullable("pid", &r.PID),
		},
		r.device.columns(
			plain("device", &d.Name), nullable("device_uuid", &d.UUID), nullable("driver", &d.Driver),
			nullable("multiprocessors", &d.Multiprocessors)),
		r.application.columns(
			plain("app_command", list(&a.Command)), plain("app_share", &a.Share),
			plain("app_total_ms", &a.TotalMS), plain("app_launches", &a.Launches)),
		r.verdict.columns(
			plain("verdict", (*string)(&v.Kind)), nullable("winner_id", &v.Winner), nullable("speedup", &v.Speedup),
			nullable("speedup_low", &v.SpeedupLow), nullable("speedup_high", &v.SpeedupHigh),
			plain("reason", &v.Reason), plain("shortlist", list(&v.Shortlist))),
		addedIn(2,
			[]column{
				nullable("root", &b.Root), nullable("defined_file", &r.Defined.File), nullable("defined_line", &r.Defined.Line),
				nullable("lambda_file", &r.Lambda.File), nullable("lambda_line", &r.Lambda.Line),
				plain("further", list(&r.Further)),
			},
			r.application.columns(nullable("replay_speedup", &a.ReplaySpeedup)),
			r.trial.columns(
				plain("trial_speedup", &t.Speedup), plain("trial_speedup_low", &t.SpeedupLow),
				plain("trial_speedup_high", &t.SpeedupHigh), plain("trial_runs", &t.Runs)),
			r.program.columns(
				nullable("program_gpu_before_ms", &p.GPU.BeforeMS), nullable("program_gpu_after_ms", &p.GPU.AfterMS),
				nullable("program_wall_before_ms", &p.Wall.BeforeMS), nullable("program_wall_after_ms", &p.Wall.AfterMS),
				nullable("program_gpu_advised_ms", &p.AdvisedGPUMS), plain("program_kernels", list(&p.Kernels)))),
		addedIn(3,
			[]column{
				plain("other_units", list(&b.Others)), plain("blocks", encode(&r.Blocks, "{}", cloneBlocks)),
				nullable("no_patch", &r.NoPatch), nullable("no_cap", &r.NoCap), nullable("cluster_blocks", &r.ClusterBlocks),
			},
			r.verdict.columns(nullable("advice", &v.Advice)),
			r.application.columns(nullable("app_no_replay", &a.NoReplay), plain("app_limit", encode(&a.Limit, "{}", func(l results.Limit) results.Limit { return l }))),
			r.program.columns(plain("program_gaps", list(&p.Gaps)))))
}

func cloneBlocks(b results.Blocks) results.Blocks {
	b.Sites = slices.Clone(b.Sites)
	return b
}

type workloadRow struct {
	results.Workload
	study    int64
	position int
}

func workloadColumns(r *workloadRow) []column {
	l := &r.Launch
	return []column{
		plain("study_id", &r.study), plain("position", &r.position), plain("name", &r.Name), plain("weight", &r.Weight),
		plain("block_x", &l.Block[0]), plain("block_y", &l.Block[1]), plain("block_z", &l.Block[2]),
		nullable("grid_x", &l.Grid[0]), nullable("grid_y", &l.Grid[1]), nullable("grid_z", &l.Grid[2]),
		plain("shared_bytes", &l.SharedBytes), plain("cooperative", &l.Cooperative),
	}
}

type candidateRow struct {
	results.Candidate
	study     int64
	resources part[gpu.Resources]
	occupancy part[gpu.Occupancy]
}

func rowOfCandidate(study int64, c *results.Candidate) candidateRow {
	return candidateRow{*c, study, partOf(c.Resources), partOf(c.Occupancy)}
}

func (r *candidateRow) record() results.Candidate {
	c := r.Candidate
	c.Resources, c.Occupancy = r.resources.pointer(), r.occupancy.pointer()
	return c
}

func candidateColumns(r *candidateRow) []column {
	b, u, o := &r.Bound, &r.resources.value, &r.occupancy.value
	return slices.Concat(
		[]column{
			nullable("id", &r.ID), plain("study_id", &r.study),
			nullable("max_threads", &b.MaxThreads), nullable("min_resident", &b.MinResident), nullable("min_threads", &b.MinThreads),
			plain("params", object(&r.Params)), plain("baseline", &r.Baseline),
			plain("status", (*string)(&r.Status)), plain("notes", list(&r.Notes)), nullable("detail", &r.Detail),
			nullable("log", &r.Log), nullable("code_hash", &r.CodeHash), nullable("output", (*string)(&r.Output)),
			nullable("time_ms", &r.TimeMS), nullable("low_ms", &r.LowMS), nullable("high_ms", &r.HighMS),
		},
		r.resources.columns(
			plain("registers", &u.Registers), plain("shared_bytes", &u.SharedBytes), plain("stack_bytes", &u.StackBytes),
			plain("spill_store_bytes", &u.SpillStoreBytes), plain("spill_load_bytes", &u.SpillLoadBytes), plain("barriers", &u.Barriers),
			plain("accumulator_registers", &u.AccumulatorRegisters), plain("scalar_registers", &u.ScalarRegisters),
			plain("spilled_registers", &u.SpilledRegisters), plain("spilled_scalar_registers", &u.SpilledScalarRegisters),
			nullable("wave_size", &u.WaveSize), plain("cu_mode", &u.CUMode)),
		r.occupancy.columns(
			plain("blocks_per_sm", &o.Blocks), plain("occupancy", &o.Fraction), plain("occupancy_limit", (*string)(&o.Limit))),
		addedIn(2,
			r.resources.columns(nullable("shared_spill_bytes", &u.SharedSpillBytes), nullable("reserved_registers", &u.ReservedRegisters)),
			[]column{
				nullable("max_registers", &r.MaxRegisters),
				nullable("block_x", &r.Block[0]), nullable("block_y", &r.Block[1]), nullable("block_z", &r.Block[2]),
			}))
}

type timingRow struct {
	results.Timing
	candidate int64
	position  int
}

func timingColumns(r *timingRow) []column {
	return []column{
		plain("candidate_id", &r.candidate), plain("position", &r.position), plain("workload", &r.Workload),
		plain("median_ms", &r.MedianMS), plain("low_ms", &r.LowMS), plain("high_ms", &r.HighMS), plain("samples", &r.Samples),
	}
}

func sampleColumns(s *results.Sample) []column {
	return []column{
		plain("candidate_id", &s.Candidate), plain("workload", &s.Workload), plain("phase", (*string)(&s.Phase)),
		plain("ms", &s.MS), nullable("device_uuid", &s.Device), nullable("discarded", &s.Discarded),
	}
}

// tables are one transaction's.
type tables struct {
	version    int
	studies    table[studyRow]
	workloads  table[workloadRow]
	candidates table[candidateRow]
	timings    table[timingRow]
	samples    table[results.Sample]
}

func newTables(version int) *tables {
	return &tables{
		version,
		newTable("studies", version, studyColumns), newTable("workloads", version, workloadColumns),
		newTable("candidates", version, candidateColumns), newTable("timings", version, timingColumns),
		newTable("samples", version, sampleColumns),
	}
}
