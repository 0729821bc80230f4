package main

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"runtime/debug"
	"strings"
	"syscall"
	"testing"
	"time"

	"lbtune/internal/testenv"
	"lbtune/tuner"
)

// TestMain lets this program stand in for tune, which `make test-rocm` has no Go to build.
func TestMain(m *testing.M) {
	if filepath.Base(os.Args[0]) == "tune" {
		main()
	}
	testenv.Main(m)
}

func TestVersionNamesTheCommit(t *testing.T) {
	checkout := func(modified string) []debug.BuildSetting {
		return []debug.BuildSetting{{Key: "vcs.revision", Value: "abc123"}, {Key: "vcs.modified", Value: modified}}
	}
	for _, c := range []struct {
		settings       []debug.BuildSetting
		fromMake, want string
	}{
		{checkout("false"), "", "v1.2.0, commit abc123\n"},
		{checkout("true"), "", "v1.2.0, commit abc123-dirty\n"},
		{nil, "def456", "v1.2.0, commit def456\n"},
		{nil, "", "v1.2.0, commit unknown (build with make"},
	} {
		info := &debug.BuildInfo{Main: debug.Module{Version: "v1.2.0"}, Settings: c.settings}
		if got := describeBuild(info, c.fromMake) + "\n"; !strings.HasPrefix(got, c.want) {
			t.Errorf("got %q, want %q", got, c.want)
		}
	}
}

func TestAWindDownThatHangsIsEnded(t *testing.T) {
	defer func(usual time.Duration) { windDownLimit = usual }(windDownLimit)
	windDownLimit = 10 * time.Millisecond
	ctx, signals := watchSignals(t.Context(), io.Discard)
	defer signals.release()
	stop := windDown(ctx)
	signals.incoming <- syscall.SIGTERM
	<-stop
	eventually(t, "the context to end", func() bool { return ctx.Err() != nil })
	if cause := context.Cause(ctx); !errors.Is(cause, tuner.ErrStopped) || signals.status() != 143 {
		t.Errorf("ended by %v with status %d", cause, signals.status())
	}
}
