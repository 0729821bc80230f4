package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/shlex"

	"lbtune/cmd/tune/internal/inject/injecttest"
	"lbtune/internal/testenv"
)

var fencedBlock = regexp.MustCompile("(?ms)^```(?:sh|console)?\n(.*?)^```$|^```.*?^```$")

// commandsOf gives what follows "tune" in a page's code blocks. The quick start's `tune app` is left to its own
// GPU test, since the stand-in GPU cannot run its example.
func commandsOf(t *testing.T, page string) (lines []string) {
	for _, block := range fencedBlock.FindAllStringSubmatch(testenv.Read(t, page), -1) {
		for _, match := range commandLine.FindAllStringSubmatch(block[1], -1) {
			if !strings.Contains(match[1], "build/reactor") {
				lines = append(lines, match[1])
			}
		}
	}
	return lines
}

// needsHardware matches the commands that time a kernel or a program, or use a cluster.
var needsHardware = regexp.MustCompile(`^(app |exec |run \S+\.yaml)|slurm`).MatchString

// manualProject makes the folder that the manual's commands assume, and goes into it.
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

// Each page's commands run in order in a project of its own, which has a stored winner. They may find something, and may not fail.
func TestDocumentedCommandsRun(t *testing.T) {
	// The pages share a cache, and the project's path, which is part of what is compiled.
	project := filepath.Join(newWorkbench(t, "nvcc", "hipcc", "llc-19").dir, "project")
	t.Setenv("CUDA_VISIBLE_DEVICES", "")
	t.Setenv("HIP_VISIBLE_DEVICES", "-1")
	ran := 0
	for _, page := range manual(t) {
		lines := slices.DeleteFunc(commandsOf(t, page), needsHardware)
		if ran += len(lines); len(lines) == 0 {
			continue
		}
		t.Run(filepath.Base(page), func(t *testing.T) {
			manualProject(t, project)
			for _, line := range append([]string{"run stored.yaml"}, lines...) {
				args, _ := shlex.Split(line) // TestDocumentedCommandLinesParse reports an error
				if slices.Contains(args, "e0.cubin") {
					for extra := range 2 {
						cubin := testenv.Build(t, "nvcc", "-cubin", "-arch=sm_90", fmt.Sprint("-DEXTRA=", extra), testenv.Case(t, "constant_bank.cu"))
						testenv.Write(t, ".", fmt.Sprintf("e%d.cubin", extra), testenv.Read(t, cubin))
					}
				}
				var output strings.Builder
				if status := tune(t.Context(), args, &output, &output); status > 1 {
					t.Errorf("tune %s: status %d\n%s", line, status, &output)
				}
			}
		})
	}
	if ran < 20 {
		t.Errorf("only %d commands were found", ran)
	}
}

// The other commands run as a shell takes them, in one project. They must succeed, and `tune exec` must find a winner.
func TestDocumentedCommandsRunOnAStandInGPU(t *testing.T) {
	w := newWorkbench(t, "nvcc", "make", "python3")
	program, gpu := testenv.Program(t), injecttest.NewGPU(t, `if (registers > 32) ms = 0.5;`)
	manualProject(t, filepath.Join(w.dir, "project"))
	testenv.Write(t, ".", "build/compile_commands.json", strings.ReplaceAll(testenv.Read(t, "build/compile_commands.json"), "gemm.", "main."))
	w.must(os.WriteFile("build/simulate", []byte(testenv.Read(t, gpu.Build("main.cu"))), 0o755))
	testenv.Script(t, w.dir, "sbatch", `SLURM_ARRAY_TASK_ID=0 sh >&2 && echo 17`)
	for _, client := range []string{"squeue", "scancel"} { // no command may reach a real cluster
		testenv.Script(t, w.dir, client, "")
	}
	t.Setenv("PATH", strings.Join([]string{w.dir, filepath.Dir(program), os.Getenv("PATH")}, ":"))
	t.Setenv("NVCC_APPEND_FLAGS", strings.Join(gpu.Flags[1:], " ")) // all but -arch, so that the builds share their compiles
	allowMPI(t)

	var apps, execs, jobs []string
	for _, page := range manual(t) {
		for _, line := range commandsOf(t, page) {
			switch name, _, _ := strings.Cut(line, " "); {
			case name == "app":
				apps = append(apps, line)
			case name == "exec":
				execs = append(execs, line)
			case name == "init" || needsHardware(line):
				jobs = append(jobs, line)
			}
		}
	}
	if len(apps) < 5 || len(execs) < 2 || len(jobs) < 5 {
		t.Fatalf("only %q were found", slices.Concat(apps, execs, jobs))
	}
	for _, line := range slices.Concat(apps, execs, jobs) {
		if line == jobs[0] { // one header cannot hold both the program's winner and a job's
			w.must(os.RemoveAll("tune.db"))
		}
		t.Run(line, func(t *testing.T) {
			if strings.Contains(line, "mpirun") {
				testenv.Tool(t, "mpirun")
			}
			out, err := exec.CommandContext(t.Context(), "sh", "-c", "tune "+line).CombinedOutput()
			if err != nil || strings.HasPrefix(line, "exec ") && !strings.Contains(string(out), "gemm runs with the bound") {
				t.Errorf("%v\n%s", err, out)
			}
		})
	}
}
