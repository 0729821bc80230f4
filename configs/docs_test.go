package configs

import (
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"lbtune/internal/testenv"
)

func TestTheManualsJobsLoad(t *testing.T) {
	page, err := os.ReadFile(filepath.Join(testenv.Root(t), "docs", "jobs.md"))
	jobs := regexp.MustCompile("(?s)```yaml\n(source: (\\S+).*?)```").FindAllStringSubmatch(string(page), -1)
	if len(jobs) < 4 {
		t.Fatalf("found %d jobs: %v", len(jobs), err)
	}
	for _, job := range jobs {
		if _, workloads := mustLoad(t, job[1], job[2], ""); !workloads[0].Runs() {
			t.Errorf("the job for %s runs nothing", job[2])
		}
	}
}
