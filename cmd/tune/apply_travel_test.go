package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"lbtune/internal/testenv"
	"lbtune/results"
)

func TestResultsTravel(t *testing.T) {
	for _, recordsRoot := range []bool{true, false} {
		w := newWorkbench(t, "nvcc")
		const text = "__global__ void k(int* x) { *x = 1; }\n"
		node, laptop := filepath.Join(w.dir, "node"), filepath.Join(w.dir, "laptop")
		w.dir, w.db = filepath.Join(node, "build"), filepath.Join(node, "tune.db")
		testenv.Write(t, w.dir, "made", "")
		tuned := testenv.Write(t, node, "src/k.cuh", text)
		w.win(testenv.Write(t, node, "src/k.cu", "#include \"k.cuh\"\n"), "sm_90", bounds{"k": "64,2"}, func(s *results.Study) {
			if s.Build.Flags = append(s.Build.Flags, "-I", "../src", "-ccbin", "/only/on/the/node/g++"); recordsRoot {
				s.Build.Root = node
			} else {
				s.Build.Root = ""
			}
		})
		w.must(os.CopyFS(laptop, os.DirFS(node)))
		w.must(os.RemoveAll(filepath.Join(laptop, "build")))
		w.db = "tune.db"
		t.Chdir(laptop)

		var root []string
		if !recordsRoot {
			_, refusal := w.tune(2, "apply", "--write")
			wantAll(t, refusal, "--root")
			root = []string{"--root=."}
		}
		w.tune(0, "apply", append(root, "--write", "--lock=tune.lock")...)
		if testenv.Read(t, tuned) != text || !strings.Contains(testenv.Read(t, filepath.Join(laptop, "src/k.cuh")), "(64, 2)") {
			t.Errorf("with a recorded root %v, the wrong checkout was edited", recordsRoot)
		}
		w.withoutDB(0, "check", "--lock=tune.lock")
		testenv.Write(t, laptop, "node.lock", strings.Replace(testenv.Read(t, "tune.lock"), "flags: [", "flags: [-ccbin=/only/on/the/node/g++, ", 1))
		w.withoutDB(0, "check", "--lock=node.lock")

		w.must(os.RemoveAll(node))
		if w.tune(0, "export", root...); !recordsRoot {
			w.wantExport(2, "", "", "--root")
		}
	}
}

func TestAUnityBuildIsPatchedWithItsHardLinks(t *testing.T) {
	w := newWorkbench(t, "nvcc")
	part, link := testenv.Write(t, w.dir, "src/k.cu", "__global__ void k(int* x) { *x = 1; }\n"), filepath.Join(w.dir, "link.cu")
	w.must(os.Link(part, link))
	w.win(testenv.Write(t, w.dir, "build/unity.cu", `#include "`+part+`"`), "sm_90a", bounds{"k": "64,2"})
	w.tune(0, "apply", "--write", "--arch=sm_90")
	w.wantPlainBuild(link, "sm_90a", bounds{"k": "64,2"}, nil)
}
