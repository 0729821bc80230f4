package guard

import (
	"cmp"
	"strings"

	"lbtune/gpu"
	"lbtune/results"
)

// Finding is a status other than OK, or a note, with its arithmetic.
type Finding struct {
	Status results.Status
	Note   results.Note
	Detail string
}

// Judgement is what the guard makes of a case.
type Judgement struct {
	// Status is that of the first finding that has one, or OK.
	Status results.Status
	// Occupancy is for the largest block.
	Occupancy gpu.Occupancy
	Findings  []Finding
}

// Notes lists the notes among the findings.
func (j Judgement) Notes() []results.Note {
	var notes []results.Note
	for _, f := range j.Findings {
		if f.Note != "" {
			notes = append(notes, f.Note)
		}
	}
	return notes
}

// Detail joins the findings' details.
func (j Judgement) Detail() string {
	var details []string
	for _, f := range j.Findings {
		details = append(details, f.Detail)
	}
	return strings.Join(details, "; ")
}

// Judge is Examine in the terms of package results.
func Judge(c Case) Judgement {
	r := Examine(c)
	j := Judgement{Status: results.Status(cmp.Or(r.Fatal(), "ok")), Occupancy: r.Occupancy}
	for _, p := range r.Problems {
		if p.Kind.Fatal() {
			j.Findings = append(j.Findings, Finding{Status: j.Status, Detail: p.Detail})
		} else if p.Kind != CompilerRemark {
			j.Findings = append(j.Findings, Finding{Note: results.Note(p.Kind), Detail: p.Detail})
		}
	}
	return j
}
