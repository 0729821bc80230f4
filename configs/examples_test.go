package configs

import (
	"os"
	"path/filepath"
	"testing"

	"lbtune/internal/fault"
	"lbtune/internal/testenv"
)

func TestExamplesLoadAndCanBeWrittenTwice(t *testing.T) {
	dir := t.TempDir()
	for _, name := range append(Examples(), Examples()...) {
		path, err := WriteExample(name, dir)
		if err != nil {
			t.Fatal(err)
		}
		job, err := Load(path)
		if err != nil {
			t.Fatal(err)
		}
		if workloads, err := job.Workloads(nil); err != nil || !workloads[0].Runs() {
			t.Errorf("%s has nothing to run: %v", name, err)
		}
	}
}

func TestAnExampleOverwritesNothing(t *testing.T) {
	dir := t.TempDir()
	testenv.Write(t, dir, "gemm.yaml", "mine")
	if _, err := WriteExample("gemm", dir); !fault.IsInput(err) {
		t.Errorf("got %v, want a refusal", err)
	}
	text, _ := os.ReadFile(filepath.Join(dir, "gemm.yaml"))
	if files, _ := os.ReadDir(dir); string(text) != "mine" || len(files) != 1 {
		t.Errorf("the folder changed: %q, %v", text, files)
	}
}
