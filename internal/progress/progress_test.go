package progress

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

// shown gives what f makes a line write, on a clock that only sleeping moves. A terminal has columns, and a log none.
func shown(t *testing.T, columns int, f func(context.Context, *Line)) string {
	var out strings.Builder
	synctest.Test(t, func(t *testing.T) {
		l := &Line{w: &out}
		if columns > 0 {
			l.columns = func() int { return columns }
		}
		f(l.start(t.Context()), l)
	})
	return strings.ReplaceAll(out.String(), "\r\x1b[K", "|")
}

func work(step *Step, d time.Duration) {
	time.Sleep(d + tick/10)
	step.End()
}

func TestQuickWorkSaysNothing(t *testing.T) {
	for _, columns := range []int{0, 80} {
		if got := shown(t, columns, func(ctx context.Context, _ *Line) { work(Begin(ctx, "reading"), 900*time.Millisecond) }); got != "" {
			t.Errorf("with %d columns it showed %q", columns, got)
		}
	}
	work(Count(t.Context(), "without a line", 2), 0)
}

func TestALogTellsEachSlowStepAndWhatIsLeft(t *testing.T) {
	got := shown(t, 0, func(ctx context.Context, _ *Line) {
		checking := Count(ctx, "checking", 10)
		checking.Advance()
		jobs := []*Step{Queue(ctx, "compiling a\n.cu"), Queue(ctx, "compiling b.cu"), Queue(ctx, "compiling c.cu")}
		jobs[0].Start()
		jobs[1].Start()
		work(jobs[0], 5*time.Second)
		jobs[1].End()
		jobs[2].Start()
		work(jobs[2], 10*time.Second)
		checking.End()
		work(Begin(ctx, "quick"), time.Second)
		work(Begin(ctx, "writing"), 3*time.Second)
	})
	const want = "[2s] checking, 9 of 10 left; compiling a .cu and 1 more, 1 waiting\n[12s] checking, 9 of 10 left; compiling c.cu\n[18s] writing\n"
	if got != want {
		t.Errorf("got:\n%swant:\n%s", got, want)
	}
}

func TestAnHourDoesNotFloodALog(t *testing.T) {
	got := shown(t, 0, func(ctx context.Context, _ *Line) {
		defer Begin(ctx, "tuning").End()
		for range 1200 {
			work(Begin(ctx, "a kernel"), 3*time.Second)
		}
	})
	if lines := strings.Count(got, "\n"); lines < 12 || lines > 40 {
		t.Errorf("it took %d lines:\n%s", lines, got)
	}
}

func TestATerminalsLineFitsAndMakesWay(t *testing.T) {
	got := shown(t, 16, func(ctx context.Context, l *Line) {
		step := Begin(ctx, "compiling a long name")
		time.Sleep(1550 * time.Millisecond)
		fmt.Fprint(l.Beside(l.w), "half a ")
		time.Sleep(2 * time.Second)
		fmt.Fprintln(l.Beside(l.w), "line")
		work(step, 1200*time.Millisecond)
	})
	if want := "|[1s] compiling |half a line\n|[4s] compiling |"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
