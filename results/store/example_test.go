package store_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"lbtune/gpu"
	"lbtune/results"
	"lbtune/results/store"
)

func must(err error) {
	if err != nil {
		log.Panic(err)
	}
}

// A study is saved, then its candidates, then the verdict that names one of them. A reader would use OpenExisting.
func Example() {
	ctx := context.Background()
	dir, err := os.MkdirTemp("", "example")
	must(err)
	defer os.RemoveAll(dir)
	db, err := store.Open(ctx, filepath.Join(dir, "tune.db"))
	must(err)
	defer db.Close()

	study := &results.Study{Key: "a digest of the job", Kernel: "blas::gemm<float>", Arch: "sm_90a"}
	release, err := db.Claim(ctx, study.Key, func(holder string) { fmt.Println("waiting for", holder) })
	must(err)
	defer release()
	best := &results.Candidate{Bound: gpu.Bound{MaxThreads: 256, MinResident: 2}, Status: results.OK}
	must(db.SaveStudy(ctx, study))
	must(db.SaveCandidates(ctx, study.ID, best))
	study.Verdict = &results.Verdict{Kind: results.Improved, Winner: best.ID}
	must(db.SaveVerdict(ctx, study, best))

	found, err := db.Studies(ctx, store.Filter{Kernel: "gemm", Arch: []string{"sm_90"}})
	must(err)
	for _, s := range found {
		fmt.Println(s.Kernel, s.Arch, s.Verdict.Kind, s.Winner().Bound)
	}
	// Output: blas::gemm<float> sm_90a improved (256,2)
}
