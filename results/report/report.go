// Package report prints studies as a table, JSON, CSV, Markdown or HTML. It prints what the records
// hold and estimates nothing. Every string in a record is taken to be the user's, and stays text.
//
// The formats for people take one path, writeDocument, and differ only in layout. JSON and CSV share their values.
package report

import (
	"bufio"
	"io"
	"strings"

	"lbtune/internal/fault"
	"lbtune/results"
)

// Format is a way of printing studies.
type Format string

// The formats.
const (
	Table    Format = "table"
	JSON     Format = "json"
	CSV      Format = "csv"
	Markdown Format = "markdown"
	HTML     Format = "html"
)

// ParseFormat reads a format's name, in any letter case.
func ParseFormat(name string) (Format, error) {
	switch f := Format(strings.ToLower(strings.TrimSpace(name))); f {
	case Table, JSON, CSV, Markdown, HTML:
		return f, nil
	case "md":
		return Markdown, nil
	}
	return "", fault.Inputf("unknown format %q: choose table, json, csv, markdown or html", name)
}

// Options say how to print. The zero value is a table without colour.
type Options struct {
	Format Format
	// Color allows ANSI colours in a table.
	Color bool
	// Detail is how much follows the summary. JSON and CSV always hold everything.
	Detail Detail
	// Partial says that the studies are a selection, so that the report gives no program's total and
	// does not take its other kernels to be untuned.
	Partial bool
	// Flags follow the name of each command that the report suggests, as in " --db night.db".
	Flags string
}

// Detail is how much of a report for people is printed.
type Detail int

// The levels of detail.
const (
	Full    Detail = iota // the summary, then every study's verdict and candidates
	Winners               // the summary, then the verdict of the only winner, or of each that no patch writes
	Summary               // the summary alone
)

// Write prints studies to w.
func Write(w io.Writer, studies []results.Study, o Options) error {
	out := bufio.NewWriterSize(w, 64<<10) // it keeps the first write error for Flush
	var err error
	switch o.Format {
	case Table, "":
		writeDocument(&terminal{out: out, color: o.Color}, studies, o)
	case Markdown:
		writeDocument(&markdown{out: out}, studies, o)
	case HTML:
		err = writeHTML(out, studies, o)
	case JSON:
		err = writeJSON(out, studies)
	case CSV:
		err = writeCSV(out, studies)
	default:
		return fault.Inputf("unknown format %q", o.Format)
	}
	if err != nil {
		return err
	}
	return out.Flush()
}
