package inject

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"os"
	"strings"
)

// process is what the library reports of one process.
type process struct {
	Survey
	Queried []string `json:"occupancy_queried"`
	Series  []namedSeries
	// Ended is set once it has reported all that it will.
	Ended bool
	// Recorded counts the tracer's records of launches other than nodes, and Dropped those that the tracer had no room for.
	Recorded, Dropped int64
	LastGraph         int64 `json:"last_graph_recorded"`
	// tally is what the process asked of the driver. See src/tally.c.
	tally struct{ Launches, GraphLaunches, FirstLaunch int64 }
}

func readProcess(path string) (p process, err error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return p, err
	}
	tally, err := os.ReadFile(strings.TrimSuffix(path, ".survey") + ".tally")
	if err == nil {
		_, err = binary.Decode(tally, binary.NativeEndian, &p.tally)
	}
	if err != nil {
		return p, err
	}
	return p, json.Unmarshal(text, &p)
}

// unseen counts the launches of which there is no record, by the cause.
type unseen struct{ dropped, taken, killed int64 }

func (u *unseen) add(p process) {
	missing := max(p.tally.Launches-p.Recorded-p.Dropped, 0)
	if u.dropped += p.Dropped; p.Ended {
		u.taken += missing
	} else { // a graph need not have a kernel, so its launches count only here
		u.killed += missing + max(p.tally.GraphLaunches-p.LastGraph, 0)
	}
}

func (u unseen) sentences(unrecorded string) (list []string) {
	for _, cause := range []struct {
		launches int64
		why      string
	}{
		{u.taken, unrecorded},
		{u.killed, "since their process was killed, or skipped its exit handlers, before it had reported them: let it exit"},
		{u.dropped, "since the tracer had no room for their records: give the program less to do"},
	} {
		if cause.launches > 0 {
			list = append(list, fmt.Sprintf("%d of the program's launches went unseen, %s.", cause.launches, cause.why))
		}
	}
	return list
}
