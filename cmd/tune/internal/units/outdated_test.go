package units

import (
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"lbtune/internal/fault"
	"lbtune/internal/testenv"
)

// No object here depends on a makefile, so make by itself would compile nothing again.
func TestAWatchedBuildIsWatchedAgainOnceItChanges(t *testing.T) {
	testenv.Tool(t, "make")
	testenv.Tool(t, "nvcc")
	const makefile = "DIR = .\ninclude $(DIR)/flags.mk\nall: a.ptx b.ptx\n%.ptx: %.cu\n\tnvcc -DTHREADS=$(THREADS) -ptx $< -o $@\n"
	dir := inProject(t, map[string]string{"Makefile": makefile, "flags.mk": "THREADS ?= 32\n", "a.cu": "", "b.cu": ""})
	want := func(build, threads string, compiles int) *Database {
		t.Helper()
		var log strings.Builder
		db, err := Options{Build: build}.OfProgram(t.Context(), nil, nil, &log)
		if err != nil || !slices.Contains(find(t, db, "a.cu").Flags, "-DTHREADS="+threads) || strings.Count(log.String(), "nvcc -D") != compiles {
			t.Fatalf("want %s threads after %d compiles, got %+v, %v\n%s", threads, compiles, db, err, &log)
		}
		return db
	}
	db := want("make", "32", 2)
	if info, err := os.Stat(db.Path); err != nil || info.Mode() != 0o600 {
		t.Errorf("the record is not private: %v, %v", info, err)
	}
	want("make -j2", "32", 0)
	want("", "32", 0)
	if db = want("make THREADS=64", "64", 2); strings.Contains(db.Origin, "64") {
		t.Errorf("%s shows a value", db.Origin)
	}
	want("make", "32", 2)

	testenv.Write(t, dir, "flags.mk", "THREADS ?= 96\n")
	if _, err := (Options{CompileCommands: db.Path}).Spec("a.cu"); !fault.IsInput(err) || !strings.Contains(err.Error(), "flags.mk has changed") {
		t.Errorf("where nothing can be run, got %v", err)
	}
	want("", "96", 2)
	if out, err := exec.Command("make", "-B", "a.ptx").CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	want("", "96", 1)

	t.Setenv("THREADS", "128")
	want("", "128", 2)
	os.Unsetenv("THREADS")
	if _, err := (Options{}).OfProgram(t.Context(), nil, nil, io.Discard); !fault.IsInput(err) || !strings.Contains(err.Error(), "THREADS in its environment") {
		t.Errorf("without the variable, got %v", err)
	}

	// A build that fails settles nothing, and leaves the times of the files as they were.
	before := stamp("b.ptx")
	if _, err := (Options{Build: "make a.ptx; false"}).OfProgram(t.Context(), nil, nil, io.Discard); err == nil || stamp("b.ptx") != before {
		t.Errorf("a failed build gave %v, and turned %s into %s", err, before, stamp("b.ptx"))
	}
	want("make", "96", 2)

	testenv.Write(t, dir, "Makefile", strings.Replace(makefile, " b.ptx", "", 1))
	if db = want("", "96", 1); names(db.Entries) != "a.cu" {
		t.Errorf("after a source left the build, got %s", names(db.Entries))
	}
}
