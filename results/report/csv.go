package report

import (
	"encoding/csv"
	"fmt"
	"io"
	"strconv"
	"strings"

	"lbtune/results"
)

var csvColumns = strings.Fields(`study kernel arch verdict id max_threads min_blocks min_waves min_threads params
	baseline winner status notes registers spill_store_bytes spill_load_bytes spilled_registers shared_bytes stack_bytes
	blocks_per_sm occupancy occupancy_limit code_hash output time_ms low_ms high_ms samples detail`)

// writeCSV writes one row a candidate. The values are JSON's, with an empty cell for null.
func writeCSV(out io.Writer, studies []results.Study) error {
	w := csv.NewWriter(out)
	err := w.Write(csvColumns)
	row := make([]string, len(csvColumns))
	for _, s := range studies {
		winner := s.Winner()
		for i := 0; i < len(s.Candidates) && err == nil; i++ {
			c := &s.Candidates[i]
			values := append(candidateJSON(s.Vendor, *c), object{
				{"study", s.ID}, {"kernel", s.Kernel}, {"arch", s.Arch}, {"verdict", valueOf(s.Verdict).Kind},
				{"winner", c == winner}, {"samples", orNull(samplesOf(c))},
			}...)
			for j, key := range csvColumns {
				row[j] = csvCell(values.get(key))
			}
			err = w.Write(row)
		}
	}
	w.Flush()
	return w.Error()
}

func csvCell(value any) string {
	switch v := value.(type) {
	case nil:
		return ""
	case float64:
		return strconv.FormatFloat(v, 'f', -1, 64)
	case []results.Note:
		list := fmt.Sprint(v)
		return csvText(list[1 : len(list)-1])
	}
	return csvText(fmt.Sprint(value))
}

// csvText keeps a spreadsheet from running text as a formula.
func csvText(s string) string {
	s = clean(s)
	if text := strings.TrimLeft(s, " "); text != "" && strings.ContainsRune("=+-@", rune(text[0])) {
		return "'" + s
	}
	return s
}
