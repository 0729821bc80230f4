package report

import (
	"bufio"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"lbtune/internal/phrase"
	"lbtune/results"
)

// WriteStatus prints how far each study has come, its best so far, and the time that each run has left.
// running says whether a study's tuner is still at work.
func WriteStatus(w io.Writer, studies []results.Study, running func(*results.Study) bool, color bool) error {
	t := &terminal{out: bufio.NewWriter(w), color: color}
	views := viewsOf(studies)
	t.paragraphs(neutral, runs(views, running)...)
	g := grid{Columns: []heading{
		{Title: "study", Numeric: true}, {Title: "kernel", Name: true}, {Title: "arch"}, {Title: "state"}, {Title: "tried", Numeric: true},
		{Title: "best so far", Wraps: true}, {Title: "time", Numeric: true}, {Title: "speed-up", Numeric: true},
	}}
	for _, v := range views {
		state, tried := v.kind(), strconv.Itoa(len(v.Candidates))
		if hasWorkLeft(v) {
			if state = "stopped"; running(v.Study) && v.rerunning() {
				state = "rerunning"
			} else if running(v.Study) {
				state = "running"
			}
			if v.Planned > 0 {
				tried += "/" + strconv.Itoa(max(v.Planned, len(v.Candidates)))
			}
		}
		var bound, ms, speedup string
		if c := v.choice; c != nil {
			if bound, speedup = label(c), v.gain(); c.TimeMS > 0 {
				ms = duration(c.TimeMS)
			}
		}
		g.add(v.tone(), v.id(), v.fullName(), v.Arch, state, tried, bound, ms, speedup)
	}
	if len(views) > 0 {
		t.table(g.trim())
	}
	return t.out.Flush()
}

func hasWorkLeft(v *view) bool { return v.Verdict == nil || v.rerunning() || v.AwaitsTrial() }

// runs has a sentence for each tuner at work, and one for the studies that none will finish.
func runs(views []*view, running func(*results.Study) bool) []string {
	var tuners, lines []string
	var stopped int
	var last time.Time
	deadlines, queued := map[string]time.Time{}, map[string]int{}
	for _, v := range views {
		switch name := fmt.Sprintf("%s (process %d)", v.Host, v.PID); {
		case running(v.Study):
			if !slices.Contains(tuners, name) {
				tuners, queued[name] = append(tuners, name), v.Queued
			}
			deadlines[name], queued[name] = later(deadlines[name], v.Deadline), min(queued[name], v.Queued)
		case hasWorkLeft(v):
			stopped, last = stopped+1, later(last, v.Updated)
		}
	}
	for _, name := range tuners {
		left := "with no time limit"
		if end := deadlines[name]; !end.IsZero() {
			left = fmt.Sprintf("with at most %s left, until %s", period(time.Until(end)), end.Local().Format("Mon 15:04"))
		}
		if queued[name] > 0 {
			left += "; " + phrase.Count(queued[name], "more kernel") + " to come"
		}
		lines = append(lines, fmt.Sprintf("Running on %s, %s.", name, left))
	}
	if len(lines) == 0 {
		lines = append(lines, "No run is going.")
	}
	if stopped > 0 {
		lines = append(lines, fmt.Sprintf("Stopped before a verdict: %s, last at work %s ago. Run the same command to resume.",
			phrase.Count(stopped, "kernel"), period(time.Since(last))))
	}
	return lines
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}

// period gives "40s", "3m20s", or "9h58m".
func period(d time.Duration) string {
	if d < time.Hour {
		return max(d, 0).Round(time.Second).String()
	}
	return strings.TrimSuffix(d.Round(time.Minute).String(), "0s")
}
