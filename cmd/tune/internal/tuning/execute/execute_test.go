package execute

import (
	"path/filepath"
	"strings"
	"testing"

	"lbtune/cmd/tune/internal/inject"
	"lbtune/cmd/tune/internal/winners"
	"lbtune/gpu"
	"lbtune/results"
)

// The swap itself is tested in package app, which has the stand-in driver.
func TestAWinnerThatCannotBeSwappedInIsNamed(t *testing.T) {
	for want, application := range map[string]*results.Application{
		"left out k: it gained only in a replay": {},
		"does not say which image":               {InProgram: &results.Trial{Runs: 4}},
	} {
		var said string
		o := Options{DB: filepath.Join(t.TempDir(), "tune.db"), Say: func(sentence string) { said += sentence }}
		s := results.Study{Kernel: "k", Application: application, Candidates: []results.Candidate{{ID: 1}}, Verdict: &results.Verdict{Kind: results.Improved, Winner: 1}}
		if targets := o.targets([]results.Study{s}); len(targets) > 0 || !strings.Contains(said, want) {
			t.Errorf("got %d images and %q, want %q", len(targets), said, want)
		}
	}
}

func TestOfTwoVendorsWinnersThoseForThisMachineAreTaken(t *testing.T) {
	of := func(vendor gpu.Vendor) *target {
		return &target{winners: []winner{{Choice: winners.Choice{Study: &results.Study{Vendor: vendor}}}}}
	}
	o, here := Options{Program: []string{"true"}}, inject.Program{Args: []string{"true"}}.Vendor()
	if kept, vendor := o.forOneVendor([]*target{of(gpu.NVIDIA), of(gpu.AMD), of(gpu.NVIDIA), of(gpu.AMD)}); vendor != here || len(kept) != 2 || kept[0].vendor() != here || kept[1].vendor() != here {
		t.Errorf("got %d targets for %v, on a machine for %v", len(kept), vendor, here)
	}
	for _, only := range []gpu.Vendor{gpu.NVIDIA, gpu.AMD} {
		if kept, vendor := o.forOneVendor([]*target{of(only)}); vendor != only || len(kept) != 1 {
			t.Errorf("got %d targets for %v, of one for %v", len(kept), vendor, only)
		}
	}
}
