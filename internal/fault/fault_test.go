package fault

import (
	"errors"
	"fmt"
	"io"
	"testing"

	"lbtune/gpu"
)

func TestAMarkGivesOneClassAndItsStatus(t *testing.T) {
	cases := []struct {
		mark   func(error) error
		class  error
		status int
	}{{Input, gpu.ErrInput, 2}, {Tool, gpu.ErrTool, 3}, {Device, gpu.ErrDevice, 3}, {Interrupted, gpu.ErrInterrupted, 3}}
	for i, c := range cases {
		err := fmt.Errorf("reading: %w", c.mark(io.EOF))
		if err.Error() != "reading: EOF" || !errors.Is(err, io.EOF) || ExitStatus(err) != c.status || c.mark(nil) != nil {
			t.Errorf("%v: got %q with status %d", c.class, err, ExitStatus(err))
		}
		for j, other := range cases {
			if errors.Is(err, other.class) != (i == j) {
				t.Errorf("%v matches %v: %t", c.class, other.class, i != j)
			}
		}
	}
}

func TestExitStatus(t *testing.T) {
	for want, err := range []error{nil, ErrFound, Inputf("no such kernel"), Input(Toolf("nvcc crashed"))} {
		if got := ExitStatus(err); got != want {
			t.Errorf("%v gives status %d, want %d", err, got, want)
		}
	}
}
