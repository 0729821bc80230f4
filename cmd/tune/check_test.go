package main

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"lbtune/internal/testenv"
)

// withoutDB runs a command that takes no database, and gives all that it printed.
func (w workbench) withoutDB(status int, args ...string) string {
	w.t.Helper()
	var out strings.Builder
	if got := tune(w.t.Context(), args, &out, &out); got != status {
		w.t.Fatalf("tune %q: status %d, want %d\n%s", args, got, status, &out)
	}
	return out.String()
}

// wantJSON compares the named keys of each object in one of a document's lists, written as "a b; a b".
func wantJSON(t *testing.T, document, list, keys, want string) {
	t.Helper()
	var top map[string]json.RawMessage
	var objects []map[string]any
	if json.Unmarshal([]byte(document), &top) != nil || json.Unmarshal(top[list], &objects) != nil {
		t.Fatalf("no list %q in %s", list, document)
	}
	var rows []string
	for _, object := range objects {
		var values []string
		for key := range strings.FieldsSeq(keys) {
			values = append(values, fmt.Sprint(object[key]))
		}
		rows = append(rows, strings.Join(values, " "))
	}
	if got := strings.Join(rows, "; "); got != want {
		t.Errorf("%s: got %q, want %q", list, got, want)
	}
}

func TestAnExportedLockHoldsTheSourceToItsBound(t *testing.T) {
	w := newWorkbench(t, "nvcc")
	t.Chdir(w.dir)
	plain := testenv.Read(t, testenv.Case(t, "column_dot.cu"))
	testenv.Write(t, w.dir, "k.cu", plain)
	s := w.study("k.cu", "--block=128", "--arch=sm_90", "--max-threads=128", "--min-blocks=0,1")
	_, said := w.tune(0, "export", "--bound=128,1", "-o", "tuned_bounds.h", "--lock", "tune.lock")
	wantAll(t, said, "the lock holds column_dot to the bound")
	if out := w.withoutDB(1, "check", "--lock=tune.lock"); !strings.Contains(out, "the bound is none and the lock has (128,1)") {
		t.Errorf("the header is not in use, and the check says:\n%s", out)
	}

	ids := map[string]string{}
	for _, c := range s.Candidates {
		ids[c.Bound.String()] = fmt.Sprint(c.ID)
	}
	out, _ := w.tune(1, "diff", ids["none"], ids["(128,1)"], "--format=json")
	wantJSON(t, out, "kernels", "kernel arch verdict", "column_dot sm_90 changed")
	w.tune(0, "diff", ids["(128,1)"], ids["(128,1)"])
	w.tune(2, "diff", ids["none"], "999")

	testenv.Write(t, w.dir, "k.cu", "#include \"tuned_bounds.h\"\n"+strings.Replace(plain, "void column_dot", "void TUNED_BOUNDS_column_dot column_dot", 1))
	out = w.withoutDB(0, "check", "--lock=tune.lock", "--format=json")
	wantJSON(t, out, "findings", "kind", "")
	wantJSON(t, out, "accepted", "kernel bound kind", "column_dot (128,1) occupancy-loss")
	wantJSON(t, w.withoutDB(1, "check", "k.cu", "--arch=sm_90", "--format=json"), "findings", "file kind", "k.cu occupancy-loss")
}

func TestDiffFailsOnlyForWhatNeedsTiming(t *testing.T) {
	w := newWorkbench(t, "nvcc")
	build := func(define string) string {
		return testenv.Build(t, "nvcc", "-cubin", "-arch=sm_90", define, testenv.Case(t, "constant_bank.cu"))
	}
	before, after := build("-DEXTRA=0"), build("-DEXTRA=1")
	out, _ := w.tune(1, "diff", before, after, "--format=json")
	wantJSON(t, out, "kernels", "kernel arch verdict", "scale sm_90 offsets-only; shift sm_90 added")
	wantJSON(t, out, "retime", "kernel", "shift")
	w.tune(0, "diff", before, after, "--kernel=scale")
	w.tune(2, "diff", before, testenv.Case(t, "constant_bank.cu"))
}

func TestExplainTakesFlagsAndGivesJSON(t *testing.T) {
	w := newWorkbench(t, "nvcc")
	out := w.withoutDB(0, "explain", testenv.Case(t, "descriptors.cu"), "--arch=sm_100a", "--format=json", "--", "-DSPLIT=1")
	wantJSON(t, out, "kernels", "kernel arch cure", "mma_loop sm_100a source")
}

func TestCheckRefusesBadCommandLines(t *testing.T) {
	w := newWorkbench(t)
	t.Chdir(w.dir)
	for want, args := range map[string][]string{
		"nothing to check":  {},
		"needs --lock":      {"k.cu", "--update"},
		"give --update":     {"--lock", w.dir + "/absent.lock"},
		"json, sarif, text": {"k.cu", "--format=xml"},
		"check the path":    {w.dir + "/absent.cu", "--arch=sm_90"},
	} {
		if out := w.withoutDB(2, append([]string{"check"}, args...)...); !strings.Contains(out, want) {
			t.Errorf("%q: got %s, want %q", args, out, want)
		}
	}
}

func TestCheckTakesAWatchedBuildAndCMakesArchitectures(t *testing.T) {
	w := newWorkbench(t, "nvcc")
	t.Chdir(w.dir)
	testenv.Write(t, w.dir, "k.cu", "__global__ void __launch_bounds__(THREADS, 8) k() {}\n")
	out := w.withoutDB(1, "check", "--build=nvcc -DTHREADS=256 -arch=sm_86 -ptx k.cu", "--format=json")
	wantJSON(t, out, "findings", "arch bound kind", "sm_86 (256,8) ignored")
	wantJSON(t, w.withoutDB(0, "check", "--arch=80-real;90-virtual", "--format=json"), "kernels", "arch", "sm_80; sm_90")
	if out := w.withoutDB(1, "check", "--arch=all-major"); !strings.Contains(out, "Using the watched build") || !strings.Contains(out, "sm_80, sm_90") {
		t.Errorf("got %s", out)
	}
}

func TestCheckReadsTheDatabaseBesideIt(t *testing.T) {
	w := newWorkbench(t, "nvcc")
	t.Chdir(w.dir)
	testenv.Write(t, w.dir, "k.cu", "__global__ void k() {}\n")
	w.withoutDB(0, "run", "k.cu", "--block=8,8", "--arch=sm_90", "--max-threads=64", "--min-blocks=0")
	wantJSON(t, w.withoutDB(0, "check", "k.cu", "--arch=sm_90", "--format=json"), "kernels", "block", "8x8")
	wantJSON(t, w.withoutDB(0, "check", "k.cu", "--arch=sm_90", "--format=json", "--db="), "kernels", "block", "<nil>")
	w.withoutDB(2, "check", "k.cu", "--arch=sm_90", "--db=absent.db")
	testenv.Write(t, w.dir, "tune.db", "another program's file")
	if out := w.withoutDB(0, "check", "k.cu", "--arch=sm_90"); !strings.Contains(out, "without measurements") {
		t.Errorf("got %s", out)
	}
}
