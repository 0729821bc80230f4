package inject

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"lbtune/internal/capture"
)

// captureTime is how long saving the captures of one run may take.
const captureTime = 10 * time.Minute

// Request names a launch to capture, or whose output to hash.
type Request struct {
	// Name is that of its file, without spaces or an extension.
	Name, Symbol string
	// Image, unless empty, is the ID of the bare image that the kernel must come from.
	Image string
	// Skip is how many launches of that Shape to let pass. The zero Shape matches every launch.
	Shape capture.Shape
	Skip  int64
	// Globals are the symbols of the variables in the kernel's module.
	Globals []string
}

// Limits bound a capturing run.
type Limits struct {
	// DiskBytes is the most that one process stores.
	DiskBytes uint64
	// TakeAllBytes is the device memory up to which all is captured. Above it, only what a launch reaches is.
	TakeAllBytes uint64
	// LaunchBytes, unless zero, is the most that one launch may reach.
	LaunchBytes uint64
	// Time, unless zero, stops the program once it has run that long between its captures. StopEarly does so as soon as every
	// request is answered.
	Time      time.Duration
	StopEarly bool
}

// Outcome is the answer to a request: the path of a capture, or why the library refused. Both are empty
// if the launch never came.
type Outcome struct{ Path, Refusal string }

// Capture saves the memory that each launch reaches, before and after it.
func (c *CUDA) Capture(ctx context.Context, p Program, requests []Request, limits Limits) ([]Outcome, error) {
	r := c.newRun(p, "capture", captureTime+limits.Time)
	defer os.RemoveAll(r.folder()) // with any file that was being written
	outcomes := make([]Outcome, len(requests))
	answered := func() bool {
		for i, request := range requests {
			outcomes[i] = r.outcome(request)
		}
		return !slices.Contains(outcomes, Outcome{})
	}
	last, ran := time.Now(), time.Duration(0)
	r.enough = func() bool {
		if !r.serving() {
			ran += time.Since(last)
		}
		last = time.Now()
		return limits.StopEarly && answered() || limits.Time > 0 && ran > limits.Time
	}
	if err := os.MkdirAll(filepath.Join(p.Dir, capture.DataFolder), 0o700); err != nil {
		return outcomes, err
	}
	_, err := r.execute(ctx, map[string][]byte{"requests": encodeRequests(requests), "limits": fmt.Appendln(nil, limits.DiskBytes, limits.TakeAllBytes, limits.LaunchBytes)})
	answered()
	return outcomes, err
}

func (r *run) outcome(request Request) Outcome {
	path := filepath.Join(r.program.Dir, request.Name+capture.Extension)
	if _, err := os.Stat(path); err == nil {
		return Outcome{Path: path}
	}
	refusal, _ := os.Readlink(filepath.Join(r.folder(), request.Name+".refused"))
	return Outcome{Refusal: refusal}
}

// encodeRequests writes what src/requests.c reads: words between spaces, which no symbol holds.
func encodeRequests(requests []Request) []byte {
	var b bytes.Buffer
	fmt.Fprintln(&b, len(requests))
	for _, r := range requests {
		grid, block := r.Shape.Grid, r.Shape.Block
		fmt.Fprintln(&b, r.Name, r.Symbol, cmp.Or(r.Image, "0"), r.Skip, grid[0], grid[1], grid[2], block[0], block[1], block[2], r.Shape.SharedBytes,
			len(r.Globals), strings.Join(r.Globals, " "))
	}
	return b.Bytes()
}
