package main

import (
	"fmt"
	"strings"
	"testing"

	"lbtune/internal/testenv"
	"lbtune/results"
)

// advisedBlocks gives the speed-up of each of the kernels with a smaller block, which the program must have confirmed.
func advisedBlocks(t *testing.T, studies map[string]*results.Study, kernels ...string) map[string]float64 {
	t.Helper()
	speedups := map[string]float64{}
	for _, name := range kernels {
		f, c := studies[name].Gain(results.Block)
		if c == nil || f.Runs == 0 || c.Block.Count() >= f.FromBlock.Count() {
			t.Fatalf("%s: want a smaller block, confirmed in the program; got %+v", name, studies[name].Further)
		}
		speedups[name] = f.Speedup
	}
	return speedups
}

// underExec gives what a program prints of itself under `tune exec`.
func (w workbench) underExec(program string) (lines map[string]timedLine) {
	swapping := []string{installed(w.t), "exec", "--db", w.db, "--"}
	printed(w.t, append(swapping, "true")...) // builds the image
	alone(w.t, func() { lines = printed(w.t, append(swapping, "./"+program)...) })
	return lines
}

func wantNoAdvice(t *testing.T, s *results.Study, why string) {
	t.Helper()
	if _, c := s.Gain(results.Block); c != nil || !strings.Contains(fmt.Sprint(s.Further), why) {
		t.Errorf("%s: want no other block, because of %q; got %+v", s.Kernel, why, s.Further)
	}
}

// wantFollowed holds the edited program to its checksums, and to the advised speed-ups.
func wantFollowed(t *testing.T, before, after map[string]timedLine, advised map[string]float64) {
	t.Helper()
	t.Logf("advised: %v\nbefore: %v\nafter:  %v", advised, before, after)
	for name, line := range before {
		ratio := line.ms / after[name].ms / advised[name]
		if line.checksum != after[name].checksum || advised[name] > 0 && (ratio < 0.85 || ratio > 1.15) {
			t.Errorf("%s: its checksum changed, or it gained other than was advised", name)
		}
	}
}

func TestGPUOnlyAnIndependentKernelGetsAnotherBlock(t *testing.T) {
	w := inPrograms(t)
	studies := w.app("blocks", "--levers=all")
	wantNoAdvice(t, studies["grouped"], "blockIdx.x other than in")
	before, advised := w.timedLines("blocks"), advisedBlocks(t, studies, "independent")
	if advised["independent"] < 1.1 {
		t.Errorf("independent gains only %.2fx", advised["independent"])
	}
	wantFollowed(t, before, w.underExec("blocks"), advised)
	patch, _ := w.tune(0, "apply", "--launches", "--write")
	wantAll(t, testenv.Read(t, "blocks.cu"), "grouped<<<size / BLOCK, BLOCK>>>", "independent<<<tuned_grid, tuned_block>>>(x, y, size)")
	t.Log("\n" + patch)
	wantFollowed(t, before, w.timedLines("blocks"), advised)
}

func TestGPUABlockThatAnotherTargetNeedsIsKept(t *testing.T) {
	wantNoAdvice(t, inPrograms(t).app("other_arch", "--levers=block", "--min-blocks=0")["count"], "the build also has sm_75, where it uses shared memory")
}

func TestGPUNoKernelGetsWrongAdvice(t *testing.T) {
	w := inPrograms(t)
	studies := w.app("shapes", "--levers=block", "--coverage=100", "--min-blocks=0")
	for name, why := range map[string]string{
		"reduction": "shared memory", "shuffle": "warp", "fixed": "fixed block size", "per_block": "blockIdx.x", "unchanged": "cannot be compared",
	} {
		wantNoAdvice(t, studies[name], why)
	}
	before, advised := w.timedLines("shapes"), advisedBlocks(t, studies, "stride", "unguarded", "plane")
	wantFollowed(t, before, w.underExec("shapes"), advised)
	_, said := w.tune(1, "apply", "--launches", "--write")
	wantAll(t, said, "it is not written with <<< >>>")
	delete(advised, "plane")
	wantFollowed(t, before, w.timedLines("shapes"), advised)
}

// The one bound that is allowed leaves the kernel short of registers. In graph no replay can time the caps.
func TestGPUACapWinsWhereNoBoundReaches(t *testing.T) {
	for program, kernel := range map[string]string{"graph": "project", "linked": "first"} {
		t.Run(program, func(t *testing.T) {
			s := inPrograms(t).app(program, "--levers=registers", "--min-blocks=16")[kernel]
			if f, c := s.Gain(results.Registers); c == nil || f.Runs == 0 || f.Speedup < 1.3 || c.Output != results.Identical {
				t.Errorf("got %+v", s.Further)
			}
		})
	}
}
