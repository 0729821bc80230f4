package report

import (
	"bufio"
	"encoding/json"
	"fmt"
	"time"

	"lbtune/gpu"
	"lbtune/internal/jsonout"
	"lbtune/results"
)

const jsonSchema = 1

// A pointer is null where the fact is absent. An embedded pointer holds one vendor's keys.

type jsonStudy struct {
	ID          int64            `json:"id"`
	Kernel      string           `json:"kernel"`
	Symbol      *string          `json:"symbol"`
	Arch        string           `json:"arch"`
	VirtualArch *string          `json:"virtual_arch"`
	Vendor      gpu.Vendor       `json:"vendor"`
	Timed       bool             `json:"timed"`
	NotTimed    *string          `json:"not_timed"`
	Verdict     *jsonVerdict     `json:"verdict"`
	Warnings    []string         `json:"warnings"`
	Job         *string          `json:"job"`
	Macro       *string          `json:"macro"`
	Defined     *jsonPlace       `json:"defined"`
	Lambda      *jsonPlace       `json:"lambda"`
	Key         *string          `json:"key"`
	Build       jsonBuild        `json:"build"`
	Device      *jsonDevice      `json:"device"`
	Application *jsonApplication `json:"application"`
	Workloads   []jsonWorkload   `json:"workloads"`
	Planned     int              `json:"planned"`
	Started     *time.Time       `json:"started"`
	Finished    *time.Time       `json:"finished"`

	FurtherCandidates []jsonFurtherCandidate `json:"further_candidates"`
}

type jsonPlace struct {
	File string `json:"file"`
	Line int    `json:"line"`
}

type jsonBuild struct {
	Root            *string              `json:"root"`
	Source          *string              `json:"source"`
	SourceHash      *string              `json:"source_hash"`
	Dir             *string              `json:"dir"`
	Flags           []string             `json:"flags"`
	Link            []results.LinkedUnit `json:"link"`
	Compiler        *string              `json:"compiler"`
	CompilerVersion *string              `json:"compiler_version"`
}

type jsonDevice struct {
	Name            string `json:"name"`
	UUID            string `json:"uuid"`
	Driver          string `json:"driver"`
	Multiprocessors int    `json:"multiprocessors"`
}

type jsonApplication struct {
	Command       []string   `json:"command"`
	Share         float64    `json:"share"`
	TotalMS       float64    `json:"total_ms"`
	Launches      int64      `json:"launches"`
	ReplaySpeedup *float64   `json:"replay_speedup"`
	InProgram     *jsonTrial `json:"in_program"`
}

type jsonTrial struct {
	Speedup     float64 `json:"speedup"`
	SpeedupLow  float64 `json:"speedup_low"`
	SpeedupHigh float64 `json:"speedup_high"`
	Runs        int     `json:"runs"`
}

type jsonProgram struct {
	Command []string        `json:"command"`
	Arch    string          `json:"arch"`
	GPU     jsonChange      `json:"gpu_ms"`
	Wall    jsonChange      `json:"wall_ms"`
	Kernels []jsonHotKernel `json:"kernels"`
	Advised *float64        `json:"advised_gpu_ms"`
}

type jsonChange struct {
	Before *float64 `json:"before"`
	After  *float64 `json:"after"`
}

type jsonHotKernel struct {
	Kernel  string  `json:"kernel"`
	Symbol  *string `json:"symbol"`
	Share   float64 `json:"share"`
	Skipped *string `json:"skipped"`
}

type jsonWorkload struct {
	Name        string   `json:"name"`
	Weight      float64  `json:"weight"`
	Block       *gpu.Dim `json:"block"`
	Grid        *gpu.Dim `json:"grid"`
	SharedBytes int      `json:"shared_bytes"`
	Cooperative bool     `json:"cooperative"`
}

type jsonBound struct {
	MaxThreads *int `json:"max_threads"`
	*nvidiaBound
	*amdBound
}

type nvidiaBound struct {
	MinBlocks *int `json:"min_blocks"`
}

type amdBound struct {
	MinWaves   *int `json:"min_waves"`
	MinThreads *int `json:"min_threads"`
}

type jsonVerdict struct {
	Kind results.Kind `json:"kind"`
	jsonBound
	Params      results.Params `json:"params"`
	Speedup     *float64       `json:"speedup"`
	SpeedupLow  *float64       `json:"speedup_low"`
	SpeedupHigh *float64       `json:"speedup_high"`
	Reason      string         `json:"reason"`
	Winner      *int64         `json:"winner"`
	Shortlist   []int64        `json:"shortlist"`
	jsonLevers
}

type jsonCandidate struct {
	ID int64 `json:"id"`
	jsonBound
	Params    results.Params `json:"params"`
	Baseline  bool           `json:"baseline"`
	Status    results.Status `json:"status"`
	Notes     []results.Note `json:"notes"`
	Registers *int           `json:"registers"`
	*nvidiaResources
	*amdResources
	SharedBytes    *int            `json:"shared_bytes"`
	StackBytes     *int            `json:"stack_bytes"`
	BlocksPerSM    *int            `json:"blocks_per_sm"`
	Occupancy      *float64        `json:"occupancy"`
	OccupancyLimit *gpu.Limit      `json:"occupancy_limit"`
	CodeHash       *string         `json:"code_hash"`
	Output         *results.Output `json:"output"`
	TimeMS         *float64        `json:"time_ms"`
	LowMS          *float64        `json:"low_ms"`
	HighMS         *float64        `json:"high_ms"`
	Timings        []jsonTiming    `json:"timings"`
	Detail         *string         `json:"detail"`
	Log            *string         `json:"log"`
}

type nvidiaResources struct {
	SpillStoreBytes  *int `json:"spill_store_bytes"`
	SpillLoadBytes   *int `json:"spill_load_bytes"`
	Barriers         *int `json:"barriers"`
	SharedSpillBytes *int `json:"shared_spill_bytes"`
}

type amdResources struct {
	SpilledRegisters       *int  `json:"spilled_registers"`
	SpilledScalarRegisters *int  `json:"spilled_scalar_registers"`
	AccumulatorRegisters   *int  `json:"accumulator_registers"`
	ScalarRegisters        *int  `json:"scalar_registers"`
	WaveSize               *int  `json:"wave_size"`
	CUMode                 *bool `json:"cu_mode"`
	ReservedRegisters      *int  `json:"reserved_registers"`
}

type jsonTiming struct {
	Workload string  `json:"workload"`
	MedianMS float64 `json:"median_ms"`
	LowMS    float64 `json:"low_ms"`
	HighMS   float64 `json:"high_ms"`
	Samples  int     `json:"samples"`
}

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
		for j := range s.Candidates {
			line, err := json.Marshal(candidateJSON(s.Vendor, &s.Candidates[j]))
			if err != nil {
				return err
			}
			fmt.Fprintf(out, "%s\n    %s", comma(j), line)
		}
		fmt.Fprint(out, "\n  ]\n}")
	}
	programs, err := json.MarshalIndent(programsJSON(studies), "", "  ")
	fmt.Fprintf(out, "], \"programs\": %s}\n", programs)
	return err
}

func programsJSON(studies []results.Study) []jsonProgram {
	change := func(c results.Change) jsonChange {
		return jsonChange{jsonout.OrNull(c.BeforeMS), jsonout.OrNull(c.AfterMS)}
	}
	list := []jsonProgram{}
	for _, p := range programsOf(studies) {
		kernels := []jsonHotKernel{}
		for _, k := range p.Kernels {
			kernels = append(kernels, jsonHotKernel{k.Kernel, jsonout.OrNull(k.Symbol), k.Share, jsonout.OrNull(k.Skipped)})
		}
		list = append(list, jsonProgram{orEmpty(p.command), p.arch, change(p.GPU), change(p.Wall), kernels, jsonout.OrNull(p.AdvisedGPUMS)})
	}
	return list
}

func comma(index int) string {
	if index == 0 {
		return ""
	}
	return ","
}

func orEmpty[T any](list []T) []T {
	if list == nil {
		return []T{}
	}
	return list
}

var noParams = results.Params{}

func paramsJSON(p results.Params) results.Params {
	if p == nil {
		return noParams
	}
	return p
}

func studyJSON(s *results.Study) jsonStudy {
	b := s.Build
	out := jsonStudy{
		ID: s.ID, Kernel: s.Kernel, Symbol: jsonout.OrNull(s.Symbol), Arch: s.Arch, VirtualArch: jsonout.OrNull(s.VirtualArch), Vendor: s.Vendor,
		Timed: s.Timed(), NotTimed: jsonout.OrNull(s.NotTimed), Verdict: verdictJSON(s), Warnings: orEmpty(s.Warnings),
		Job: jsonout.OrNull(s.Job), Macro: jsonout.OrNull(s.Macro), Key: jsonout.OrNull(s.Key),
		Defined: jsonout.OrNull(jsonPlace(s.Defined)), Lambda: jsonout.OrNull(jsonPlace(s.Lambda)),
		Build: jsonBuild{
			jsonout.OrNull(b.Root), jsonout.OrNull(b.Source), jsonout.OrNull(b.SourceHash), jsonout.OrNull(b.Dir),
			orEmpty(b.Flags), orEmpty(b.Link), jsonout.OrNull(b.Compiler), jsonout.OrNull(b.CompilerVersion),
		},
		Device: (*jsonDevice)(s.Device), Workloads: []jsonWorkload{},
		Planned: s.Planned, Started: jsonout.OrNull(s.Started.UTC()), Finished: jsonout.OrNull(s.Finished.UTC()),
		FurtherCandidates: furtherCandidatesJSON(s),
	}
	if a := s.Application; a != nil {
		out.Application = &jsonApplication{a.Command, a.Share, a.TotalMS, a.Launches, jsonout.OrNull(a.ReplaySpeedup), (*jsonTrial)(a.InProgram)}
	}
	for _, w := range s.Workloads {
		l := w.Launch
		out.Workloads = append(out.Workloads, jsonWorkload{w.Name, w.Weight, dimJSON(l.Block), dimJSON(l.Grid), l.SharedBytes, l.Cooperative})
	}
	return out
}

func dimJSON(d gpu.Dim) *gpu.Dim {
	if d == (gpu.Dim{}) {
		return nil
	}
	return new(d.Axes())
}

func verdictJSON(s *results.Study) *jsonVerdict {
	v := s.Verdict
	if v == nil {
		return nil
	}
	winner := valueOf(s.Winner())
	return &jsonVerdict{
		Kind: v.Kind, jsonBound: boundJSON(s.Vendor, winner.Bound), Params: paramsJSON(winner.Params),
		Speedup: jsonout.OrNull(v.Speedup), SpeedupLow: jsonout.OrNull(v.SpeedupLow), SpeedupHigh: jsonout.OrNull(v.SpeedupHigh),
		Reason: v.Reason, Winner: jsonout.OrNull(v.Winner), Shortlist: orEmpty(v.Shortlist), jsonLevers: leversJSON(s),
	}
}

func boundJSON(vendor gpu.Vendor, b gpu.Bound) jsonBound {
	if vendor == gpu.AMD {
		return jsonBound{MaxThreads: jsonout.OrNull(b.MaxThreads), amdBound: &amdBound{jsonout.OrNull(b.MinResident), jsonout.OrNull(b.MinThreads)}}
	}
	return jsonBound{MaxThreads: jsonout.OrNull(b.MaxThreads), nvidiaBound: &nvidiaBound{jsonout.OrNull(b.MinResident)}}
}

func candidateJSON(vendor gpu.Vendor, c *results.Candidate) *jsonCandidate {
	out := &jsonCandidate{
		ID: c.ID, jsonBound: boundJSON(vendor, c.Bound), Params: paramsJSON(c.Params), Baseline: c.Baseline,
		Status: c.Status, Notes: orEmpty(c.Notes), CodeHash: jsonout.OrNull(c.CodeHash), Output: jsonout.OrNull(c.Output),
		TimeMS: jsonout.OrNull(c.TimeMS), LowMS: jsonout.OrNull(c.LowMS), HighMS: jsonout.OrNull(c.HighMS), Timings: []jsonTiming{},
		Detail: jsonout.OrNull(c.Detail), Log: jsonout.OrNull(c.Log),
	}
	var nvidia nvidiaResources
	var amd amdResources
	if r := c.Resources; r != nil {
		out.Registers, out.SharedBytes, out.StackBytes = &r.Registers, &r.SharedBytes, &r.StackBytes
		nvidia = nvidiaResources{&r.SpillStoreBytes, &r.SpillLoadBytes, &r.Barriers, &r.SharedSpillBytes}
		amd = amdResources{
			&r.SpilledRegisters, &r.SpilledScalarRegisters, &r.AccumulatorRegisters, &r.ScalarRegisters,
			jsonout.OrNull(r.WaveSize), &r.CUMode, jsonout.OrNull(r.ReservedRegisters),
		}
	}
	if vendor == gpu.AMD {
		out.amdResources = &amd
	} else {
		out.nvidiaResources = &nvidia
	}
	if o := c.Occupancy; o != nil {
		out.BlocksPerSM, out.Occupancy, out.OccupancyLimit = &o.Blocks, &o.Fraction, &o.Limit
	}
	for _, t := range c.Timings {
		out.Timings = append(out.Timings, jsonTiming(t))
	}
	return out
}
