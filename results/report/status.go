package report

import (
	"bufio"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"lbtune/internal/order"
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
	var lines []string
	tuner := func(v *view) string { return fmt.Sprintf("%s (process %d)", v.Host, v.PID) }
	for _, own := range order.Groups(filter(views, func(v *view) bool { return running(v.Study) }), tuner) {
		left := "with no time limit"
		if end := slices.MaxFunc(order.Map(own, func(v *view) time.Time { return v.Deadline }), time.Time.Compare); !end.IsZero() {
			left = fmt.Sprintf("with at most %s left, until %s", period(time.Until(end)), end.Local().Format("Mon 15:04"))
		}
		if queued := slices.Min(order.Map(own, func(v *view) int { return v.Queued })); queued > 0 {
			left += "; " + phrase.Count(queued, "more kernel") + " to come"
		}
		lines = append(lines, fmt.Sprintf("Running on %s, %s.", tuner(own[0]), left))
	}
	if len(lines) == 0 {
		lines = append(lines, "No run is going.")
	}
	if stopped := filter(views, func(v *view) bool { return !running(v.Study) && hasWorkLeft(v) }); len(stopped) > 0 {
		last := slices.MaxFunc(order.Map(stopped, func(v *view) time.Time { return v.Updated }), time.Time.Compare)
		lines = append(lines, fmt.Sprintf("Stopped before a verdict: %s, last at work %s ago. Run the same command to resume.",
			phrase.Count(len(stopped), "kernel"), period(time.Since(last))))
	}
	return lines
}

// period gives "40s", "3m20s", or "9h58m".
func period(d time.Duration) string {
	if d < time.Hour {
		return max(d, 0).Round(time.Second).String()
	}
	return strings.TrimSuffix(d.Round(time.Minute).String(), "0s")
}
