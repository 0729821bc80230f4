package main

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"lbtune/gpu"
	"lbtune/internal/testenv"
	"lbtune/results"
)

// follow makes in the source the change that a study advises. Written is how the source spells the grid and the block.
func (w workbench) follow(s *results.Study, written string) (speedup float64) {
	w.t.Helper()
	f, c := s.Gain(results.Block)
	if c == nil || f.Runs == 0 || c.Block.Count() >= f.FromBlock.Count() || len(f.Sites) != 1 {
		w.t.Fatalf("%s: want a smaller block at one launch, confirmed in the program; got %+v", s.Kernel, s.Further)
	}
	to, _ := gpu.Launch{Block: f.FromBlock, Grid: f.FromGrids[0]}.WithBlock(c.Block)
	text := testenv.Read(w.t, f.Sites[0].File)
	if line := strings.Split(text, "\n")[f.Sites[0].Line-1]; !strings.Contains(line, s.Kernel) || !strings.Contains(text, written) {
		w.t.Fatalf("%s is not launched by %q", s.Kernel, line)
	}
	name, _, _ := strings.Cut(written, "<<<")
	shape := fmt.Sprintf("dim3(%d, %d), dim3(%d, %d)", to.Grid[0], to.Grid[1], to.Block[0], to.Block[1])
	if name != written {
		shape = name + "<<<" + shape
	}
	w.must(os.WriteFile(f.Sites[0].File, []byte(strings.Replace(text, written, shape, 1)), 0o644))
	return f.Speedup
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

func TestGPUOnlyAnIndependentKernelIsAdvisedAnotherBlock(t *testing.T) {
	w := inPrograms(t)
	studies := w.app("blocks", "--levers=all")
	wantNoAdvice(t, studies["grouped"], "blockIdx.x other than in")
	before := w.timedLines("blocks")
	speedup := w.follow(studies["independent"], "independent<<<size / BLOCK, BLOCK")
	if wantFollowed(t, before, w.timedLines("blocks"), map[string]float64{"independent": speedup}); speedup < 1.1 {
		t.Errorf("independent gains only %.2fx", speedup)
	}
}

func TestGPUNoKernelGetsWrongAdvice(t *testing.T) {
	w := inPrograms(t)
	studies := w.app("shapes", "--levers=block", "--coverage=100", "--min-blocks=0")
	for name, why := range map[string]string{
		"reduction": "shared memory", "shuffle": "warp", "fixed": "fixed block size", "per_block": "blockIdx.x", "unchanged": "cannot be compared",
	} {
		wantNoAdvice(t, studies[name], why)
	}
	before, advised := w.timedLines("shapes"), map[string]float64{}
	for name, written := range map[string]string{"stride": "stride<<<3, 512", "unguarded": "unguarded<<<7, 512", "plane": "dim3(2, 2), dim3(32, 32)"} {
		advised[name] = w.follow(studies[name], written)
	}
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
