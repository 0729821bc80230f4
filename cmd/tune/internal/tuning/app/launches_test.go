package app

import (
	"math"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"lbtune/cmd/tune/internal/inject"
	"lbtune/gpu"
	"lbtune/internal/capture"
)

func series(block, grid int, bins ...inject.Bin) inject.Series {
	return inject.Series{Shape: capture.Shape{Block: gpu.Dim{block, 1, 1}, Grid: gpu.Dim{grid, 1, 1}}, Bins: bins}
}

func bin(first, count int64, microseconds time.Duration) inject.Bin {
	return inject.Bin{First: first, Later: first + count/2, Count: count, Time: time.Duration(count) * microseconds * time.Microsecond}
}

func TestRepresentatives(t *testing.T) {
	graph := series(1024, 1, bin(0, 1000, 1000))
	graph.Graph = true
	k := &inject.Kernel{Series: []inject.Series{
		series(128, 10, bin(0, 1, 22), bin(1, 900, 10)),               // repeated, with a cold start
		series(128, 11, bin(0, 100, 11)),                              // much the same
		series(128, 500, bin(0, 7, 2), bin(7, 20, 1000)),              // long only once its data has grown
		series(256, 10, bin(0, 300, 10)), series(64, 1, bin(0, 1, 1)), // other blocks, one of them negligible
		graph,
	}}
	picks := representatives(sortsOfLaunch(k), 33*time.Millisecond, 9)
	var got [][4]int
	for _, p := range picks {
		got = append(got, [4]int{p.shape.Block[0], p.shape.Grid[0], int(p.later), int(p.early)})
	}
	if want := [][4]int{{128, 500, 17, 7}, {128, 10, 451, 0}, {256, 10, 150, 0}}; !slices.Equal(got, want) {
		t.Errorf("got block, grid, launch and reserve %v, want %v", got, want)
	}
	if seen := launchesSeen(k); len(seen) != 4 || seen[0].Block.Count() != 1024 || seen[2].Grid.Count() != 500 {
		t.Errorf("got launches %v, want each block at its largest grid, the graph's first", seen)
	}
}

// If each pick's weighted duration is its share of the time, a weighted speed-up is the program's.
func TestWeightsAreSharesOfTime(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		k := &inject.Kernel{}
		for range rapid.IntRange(1, 12).Draw(t, "series") {
			b := bin(0, rapid.Int64Range(1, 1000).Draw(t, "count"), time.Duration(rapid.IntRange(1, 5000).Draw(t, "duration")))
			k.Series, k.Time = append(k.Series, series(32*rapid.IntRange(1, 3).Draw(t, "warps"), 1, b)), k.Time+b.Time
		}
		sorts, most := sortsOfLaunch(k), rapid.IntRange(1, 4).Draw(t, "most")
		picks := representatives(sorts, k.Time, most)
		var sum, mean float64
		list := weights(picks, sorts)
		for i, w := range list {
			sum, mean = sum+w, mean+w*picks[i].mean.Seconds()
		}
		if len(picks) > most || math.Abs(sum-1) > 1e-9 {
			t.Fatalf("%d picks of at most %d weigh %g", len(picks), most, sum)
		}
		for i, p := range picks {
			if got, own := list[i]*p.mean.Seconds()/mean, p.stands.Seconds()/k.Time.Seconds(); got < own-1e-9 {
				t.Fatalf("pick %d counts for %g of the time, less than its own sort's %g", i, got, own)
			}
		}
	})
}
