package report

import (
	"encoding/csv"
	"io"
	"strconv"
	"strings"

	"lbtune/internal/jsonout"
	"lbtune/results"
)

var csvColumns = strings.Fields(`study kernel arch verdict id max_threads min_blocks min_waves min_threads params
	baseline winner status notes registers spill_store_bytes spill_load_bytes spilled_registers shared_bytes stack_bytes
	blocks_per_sm occupancy occupancy_limit code_hash output time_ms low_ms high_ms samples detail`)

// writeCSV writes one row a candidate. The values are JSON's, with an empty cell for null.
func writeCSV(out io.Writer, studies []results.Study) error {
	w := csv.NewWriter(out)
	err := w.Write(csvColumns)
	for i := range studies {
		s := &studies[i]
		study := []string{strconv.FormatInt(s.ID, 10), csvText(s.Kernel), csvText(s.Arch), string(valueOf(s.Verdict).Kind)}
		winner, row := s.Winner(), make([]string, 0, len(csvColumns))
		for j := 0; j < len(s.Candidates) && err == nil; j++ {
			err = w.Write(appendCandidate(append(row, study...), s, &s.Candidates[j], winner))
		}
	}
	w.Flush()
	return w.Error()
}

func appendCandidate(row []string, s *results.Study, candidate, winner *results.Candidate) []string {
	c := candidateJSON(s.Vendor, candidate)
	nvidia, amd := valueOf(c.nvidiaResources), valueOf(c.amdResources)
	var notes string
	for _, note := range c.Notes {
		notes = join(" ", notes, string(note))
	}
	return append(row, strconv.FormatInt(c.ID, 10),
		csvInt(c.MaxThreads), csvInt(valueOf(c.nvidiaBound).MinBlocks), csvInt(valueOf(c.amdBound).MinWaves), csvInt(valueOf(c.amdBound).MinThreads),
		csvText(c.Params.String()), strconv.FormatBool(c.Baseline), strconv.FormatBool(candidate == winner), csvText(string(c.Status)), csvText(notes),
		csvInt(c.Registers), csvInt(nvidia.SpillStoreBytes), csvInt(nvidia.SpillLoadBytes), csvInt(amd.SpilledRegisters),
		csvInt(c.SharedBytes), csvInt(c.StackBytes), csvInt(c.BlocksPerSM), csvFloat(c.Occupancy), csvText(string(valueOf(c.OccupancyLimit))),
		csvText(candidate.CodeHash), csvText(string(candidate.Output)), csvFloat(c.TimeMS), csvFloat(c.LowMS), csvFloat(c.HighMS),
		csvInt(jsonout.OrNull(samplesOf(candidate))), csvText(candidate.Detail))
}

// csvText keeps a spreadsheet from running text as a formula.
func csvText(s string) string {
	s = clean(s)
	if text := strings.TrimLeft(s, " "); text != "" && strings.ContainsRune("=+-@", rune(text[0])) {
		return "'" + s
	}
	return s
}

func csvInt(n *int) string {
	if n == nil {
		return ""
	}
	return strconv.Itoa(*n)
}

func csvFloat(x *float64) string {
	if x == nil {
		return ""
	}
	return strconv.FormatFloat(*x, 'f', -1, 64)
}
