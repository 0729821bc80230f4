package command

import (
	"errors"
	"testing"
	"time"

	"lbtune/configs"
	"lbtune/measure/internal/timing"
)

func TestTheBaselineKeepsItsOwnTimeLimit(t *testing.T) {
	usual := runLimit
	defer func() { runLimit = usual }()
	runLimit = timing.Limit{Baseline: time.Hour, Least: 100 * time.Millisecond}
	c := New(0)
	defer c.Close()
	if err := c.Load(t.Context(), []configs.Workload{{Command: &configs.Command{Run: "sleep 0.3; echo t 1", Pattern: `t (\d+)`, UnitMS: 1}}}); err != nil {
		t.Fatal(err)
	}
	_, first := c.Prepare(t.Context(), timing.Code{Key: "baseline"})
	_, again := c.Sample(t.Context(), "baseline", 0)
	_, other := c.Prepare(t.Context(), timing.Code{Key: "candidate"})
	if failure, ok := errors.AsType[*timing.Failure](other); first != nil || again != nil || !ok || failure.Kind != timing.Timeout {
		t.Errorf("the baseline gave %v and then %v, and the candidate %v", first, again, other)
	}
}
