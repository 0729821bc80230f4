package report

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"lbtune/results"
)

func TestStatus(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		going, stopped, done := searchStudy(4, 50), sweptStudy(), improvedStudy()
		going.Host, going.PID, going.Deadline = "node4", 71, time.Now().Add(9*time.Hour+58*time.Minute)
		going.Queued = 2
		stopped.Verdict, stopped.Updated = nil, time.Now().Add(-200*time.Second)
		again := improvedStudy()
		again.ID, again.Finished, again.Host, again.PID, again.Queued = 7, time.Time{}, going.Host, going.PID, 3
		var out strings.Builder
		if err := WriteStatus(&out, []results.Study{done, going, stopped, again}, func(s *results.Study) bool { return s.PID == 71 }, false); err != nil {
			t.Fatal(err)
		}
		want := "Running on node4 (process 71), with at most 9h58m left, until " + going.Deadline.Local().Format("Mon 15:04") + `; 2 more kernels to come.
Stopped before a verdict: 1 kernel, last at work 3m20s ago. Run the same command to resume.

study  kernel      arch   state       tried  best so far                       time  speed-up
    1  column_dot  sm_90  improved       11  (256,1)                      0.3125 ms     1.60x
    4  tiled_gemm  sm_90  running    50/100  (512,3) TILE_M=64 TILE_N=32   21.10 µs     5.21x
                                             UNROLL=3
    2  gemm        sm_90  stopped       110  none                          4.750 ms     1.00x
    7  column_dot  sm_90  rerunning      11  (256,1)                      0.3125 ms     1.60x
`
		if out.String() != want {
			t.Errorf("got\n%s\nwant\n%s", &out, want)
		}
	})
}
