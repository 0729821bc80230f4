package main

import (
	"os"
	"strings"
	"testing"

	"lbtune/internal/cachedir"
	"lbtune/internal/testenv"
)

func TestALockFollowsAMakefileAndHoldsNoneOfItsSecrets(t *testing.T) {
	const secret = "made-up-77e1d2"
	for _, writer := range []string{"check", "apply"} {
		w := newWorkbench(t, "nvcc", "make")
		t.Chdir(w.dir)
		t.Setenv(cachedir.Variable, t.TempDir())
		testenv.Write(t, w.dir, "k.cu", "__global__ void __launch_bounds__(BLOCK) k(int* x) { *x = 1; }\n__global__ void tuned(int* x) { *x = 2; }\n")
		testenv.Write(t, w.dir, "Makefile", "include flags.mk\nk.ptx: k.cu\n\t@nvcc -arch=sm_90 -DBLOCK=$(BLOCK) -DL=$(L) -ptx k.cu -o k.ptx\n")
		testenv.Write(t, w.dir, "flags.mk", "BLOCK = 128\n")
		const build = "--build=make L=" + secret
		if writer == "check" {
			w.withoutDB(0, "check", build, "--lock=tune.lock", "--update")
		} else {
			w.tune(0, "run", "k.cu", build, "--kernel=tuned", "--block=32", "--arch=sm_90", "--max-threads=1024", "--min-blocks=2")
			w.tune(0, "apply", "--bound=1024,2", "--write", "--lock=tune.lock")
			if info, err := os.Stat(w.db); err != nil || info.Mode() != 0o600 {
				t.Errorf("the database is not private: %v, %v", info, err)
			}
		}
		if text := testenv.Read(t, "tune.lock"); strings.Contains(text, secret) || strings.Contains(text, "make") || !strings.Contains(text, "version: 2") {
			t.Errorf("%s wrote\n%s", writer, text)
		}
		w.withoutDB(0, "check", "--lock=tune.lock")
		testenv.Write(t, w.dir, "flags.mk", "BLOCK = 256\n")
		wantAll(t, w.withoutDB(1, "check", "--lock=tune.lock"), "flags.mk has changed", "k.cu:1: fewer blocks fit")

		clone := t.TempDir()
		w.must(os.Remove("k.ptx"))
		w.must(os.CopyFS(clone, os.DirFS(w.dir)))
		t.Chdir(clone)
		t.Setenv(cachedir.Variable, t.TempDir())
		wantAll(t, w.withoutDB(2, "check", "--lock=tune.lock", "--db="), "--build")
		wantAll(t, w.withoutDB(1, "check", "--lock=tune.lock", "--db=", build), "k.cu:1: fewer blocks fit")
	}
}
