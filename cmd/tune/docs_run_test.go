package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/shlex"

	"lbtune/internal/testenv"
)

var fencedBlock = regexp.MustCompile("(?ms)^```(?:sh|console)?\n(.*?)^```$|^```.*?^```$")

// needsHardware reports whether a documented command times a kernel or a program, or goes to a cluster.
func needsHardware(args []string) bool {
	timed := func(arg string) bool { return strings.HasSuffix(arg, ".yaml") || strings.HasPrefix(arg, "--slurm") }
	return args[0] == "app" || args[0] == "exec" || args[0] == "run" && slices.ContainsFunc(args, timed)
}

// manualProject makes the folder that the manual's commands assume, with a stored winner, and goes into it.
func manualProject(t *testing.T, dir string) {
	root := testenv.Root(t)
	if err := errors.Join(os.RemoveAll(dir), os.CopyFS(dir, os.DirFS(filepath.Join(root, "cmd", "tune", "testdata", "manual")))); err != nil {
		t.Fatal(err)
	}
	testenv.Write(t, dir, "descriptors.cu", testenv.Read(t, testenv.Case(t, "descriptors.cu")))
	testenv.Write(t, dir, "kernel.ll", testenv.Read(t, filepath.Join(root, "configs", "examples", "gemm_gfx942", "gemm.ll")))
	testenv.Write(t, dir, "build/compile_commands.json",
		fmt.Sprintf(`[{"directory": %q, "file": "gemm.cu", "command": "nvcc -arch=sm_90 -c gemm.cu -o gemm.o"}]`, dir))
	t.Chdir(dir)
}

// Each page's commands run in order in a project of its own. They may find something, and may not fail.
func TestDocumentedCommandsRun(t *testing.T) {
	// The pages share a cache, and the project's path, which is part of what is compiled.
	project := filepath.Join(newWorkbench(t, "nvcc", "hipcc", "llc-19").dir, "project")
	t.Setenv("CUDA_VISIBLE_DEVICES", "")
	t.Setenv("HIP_VISIBLE_DEVICES", "-1")
	ran := 0
	for _, page := range manual(t) {
		var lines [][]string
		for _, block := range fencedBlock.FindAllStringSubmatch(testenv.Read(t, page), -1) {
			for _, match := range commandLine.FindAllStringSubmatch(block[1], -1) {
				if args, _ := shlex.Split(match[1]); !needsHardware(args) { // TestDocumentedCommandLinesParse reports an error
					lines = append(lines, args)
				}
			}
		}
		if ran += len(lines); len(lines) == 0 {
			continue
		}
		t.Run(filepath.Base(page), func(t *testing.T) {
			manualProject(t, project)
			for _, args := range append([][]string{{"run", "stored.yaml"}}, lines...) {
				if slices.Contains(args, "e0.cubin") {
					for extra := range 2 {
						cubin := testenv.Build(t, "nvcc", "-cubin", "-arch=sm_90", fmt.Sprint("-DEXTRA=", extra), testenv.Case(t, "constant_bank.cu"))
						testenv.Write(t, ".", fmt.Sprintf("e%d.cubin", extra), testenv.Read(t, cubin))
					}
				}
				var output strings.Builder
				if status := tune(t.Context(), args, &output, &output); status > 1 {
					t.Errorf("tune %s: status %d\n%s", strings.Join(args, " "), status, &output)
				}
			}
		})
	}
	if ran < 20 {
		t.Errorf("only %d commands were found", ran)
	}
}
