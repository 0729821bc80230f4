package command

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"lbtune/configs"
	"lbtune/measure/internal/timing"
)

// runScript prepares a code whose run command is script.
func runScript(t *testing.T, script string) *timing.Failure {
	t.Helper()
	c := New(0)
	defer c.Close()
	if err := c.Load(t.Context(), []configs.Workload{{Name: "main", Command: &configs.Command{Run: script, Pattern: `t (\d+)`, UnitMS: 1}}}); err != nil {
		t.Fatal(err)
	}
	_, err := c.Prepare(t.Context(), timing.Code{Key: "code"})
	failed, ok := errors.AsType[*timing.Failure](err)
	if err != nil && !ok {
		t.Fatal(err)
	}
	return failed
}

func TestOutputIsHeldWithinItsLimit(t *testing.T) {
	defer func(usual int64) { outputLimit = usual }(outputLimit)
	outputLimit = 1 << 20
	if failed := runScript(t, "yes | head -c 1048572; echo t 1"); failed != nil {
		t.Errorf("output of just the limit gave %v", failed)
	}
	failed := runScript(t, "trap '' PIPE; while :; do yes; done")
	if failed == nil || failed.Transient || !strings.Contains(failed.Message, "more than the 1.0 MiB") || len(failed.Log) > timing.LogBytes {
		t.Errorf("endless output gave %v", failed)
	}
}

func TestOutputThatFindsTheDiskFullIsTheMachinesFailure(t *testing.T) {
	log := filepath.Join(t.TempDir(), "log")
	if err := os.Symlink("/dev/full", log); err != nil {
		t.Fatal(err)
	}
	_, err := new(build).shell(t.Context(), workload{name: "main"}, "run", "echo t 1", log, time.Minute)
	if failed, ok := errors.AsType[*timing.Failure](err); !ok || !failed.Transient || !strings.Contains(failed.Message, "no space left") {
		t.Errorf("got %#v", err)
	}
}
