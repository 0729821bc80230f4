package check

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"lbtune/internal/testenv"
)

func TestALossOfOccupancySaysHowMuchDynamicSharedMemoryEndsIt(t *testing.T) {
	gemm := strings.Replace(testenv.Read(t, testenv.Case(t, "gemm.cu")), "void gemm", "void __launch_bounds__(256, 1) gemm", 1)
	dynamic := strings.NewReplacer(" gemm(", " dynamic(", "float acc[8][8] = {};", "float acc[8][8] = {}; extern __shared__ int more[]; more[t] = n;").Replace(gemm)
	pool, r := newPool(t), request(t, "sm_90", testenv.Write(t, t.TempDir(), "k.cu", gemm+dynamic))
	report, caveat := mustRun(t, pool, r), regexp.MustCompile(`over (\d+) bytes of dynamic`)
	wantFindings(t, report, map[string]string{"gemm": "occupancy-loss", "dynamic": "occupancy-loss"})
	most := caveat.FindStringSubmatch(fmt.Sprint(named(t, report, "dynamic").Findings))
	if most == nil || caveat.MatchString(fmt.Sprint(named(t, report, "gemm").Findings)) {
		t.Fatal("the kernel with dynamic shared memory, and no other, should name it")
	}
	r.Kernel = "dynamic"
	r.Launch.SharedBytes, _ = strconv.Atoi(most[1])
	wantFindings(t, mustRun(t, pool, r), map[string]string{"dynamic": "occupancy-loss"})
	r.Launch.SharedBytes++
	wantFindings(t, mustRun(t, pool, r), map[string]string{"dynamic": ""})
}

func TestAKernelThatSpillsWithEveryRegisterTakesNoUncappedBuild(t *testing.T) {
	dir := t.TempDir()
	testenv.Write(t, dir, "mix.cuh", testenv.Read(t, testenv.Case(t, "mix.cuh")))
	r := request(t, "sm_90", testenv.Write(t, dir, "k.cu", generatedHead+"__global__ void __launch_bounds__(128, 2) k(float* p, int n) { *p = mix<270>(p, n); }"))
	r.Compiler = testenv.Script(t, dir, "nvcc", fmt.Sprintf(`echo "$@" >> '%s/calls'; exec nvcc "$@"`, dir))
	report := mustRun(t, newPool(t), r)
	wantFindings(t, report, map[string]string{"k": ""})
	calls := testenv.Read(t, dir+"/calls")
	if compiles := strings.Count(calls, " -cubin ") - strings.Count(calls, " --dryrun "); report.Kernels[0].Spilled == 0 || compiles != 2 {
		t.Errorf("%+v took %d compiles", report.Kernels[0].State, compiles)
	}
}
