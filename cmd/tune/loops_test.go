package main

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"lbtune/cmd/tune/internal/winners"
	"lbtune/compile"
	"lbtune/internal/testenv"
	"lbtune/results"
)

// described gives a study what a run of the tuner records of its source.
func (w workbench) described(s *results.Study) {
	pool, err := compile.NewPool(compile.Options{})
	w.must(err)
	choices := []winners.Choice{{Study: s, Candidate: &results.Candidate{}}}
	w.must(winners.Reopen(w.t.Context(), pool, choices, ""))
	w.must(winners.NewProject(pool, nil, "").Describe(w.t.Context(), s, choices[0].Unit, choices[0].Kernel))
}

func TestAKokkosWinnerGoesFromItsVerdictToAPassingCheck(t *testing.T) {
	w := newWorkbench(t, "nvcc")
	testenv.Write(t, w.dir, "Kokkos_Core.hpp", testenv.Read(t, filepath.Join("internal", "policy", "testdata", "Kokkos_Core.hpp")))
	text := `#include "Kokkos_Core.hpp"
__device__ inline void work` + hungry + `template <class T> struct Force {
  struct Full {};
  using policy = Kokkos::TeamPolicy<Full>;
  T* p;
  __device__ void operator()(Full, int) const { work((float*)p); }
  void compute() { Kokkos::parallel_for("force", policy(1, 32), *this); }
};
template struct Force<float>;
template struct Force<int>;
`
	source := testenv.Write(t, w.dir, "k.cu", text)
	w.win(source, "sm_90", bounds{"Force<float>": "256,4"}, w.described)
	const advice = "At k.cu:14, write `Kokkos::TeamPolicy<Full, Kokkos::LaunchBounds<256, 4>>` in the place of `policy`."
	report, _ := w.tune(0, "report", "--kernel", "Full")
	wantAll(t, strings.Join(strings.Fields(report), " "), "Force<float>/Full on sm_90: improved", "At k.cu:14, write the line below in the place of `policy`.", "Kokkos::TeamPolicy<Full, Kokkos::LaunchBounds<256, 4>>")

	w.must(os.Rename(source, source+".away")) // so apply cannot have compiled it
	_, said := w.tune(1, "apply")
	wantAll(t, said, source+":14: Force<float>/Full on sm_90 is not changed, since the kernel belongs to Kokkos. "+advice)

	var printed struct {
		Studies []struct {
			Verdict struct{ Edit struct{ Old, New string } }
		}
	}
	report, _ = w.tune(0, "report", "--format", "json")
	w.must(json.Unmarshal([]byte(report), &printed))
	edit := printed.Studies[0].Verdict.Edit
	text = strings.Replace(text, edit.Old+"(1, 32)", edit.New+"(1, 32)", 1)
	testenv.Write(t, w.dir, "k.cu", text)
	_, said = w.tune(0, "apply")
	wantAll(t, said, "has (256,4) in its call's policy already")

	check := []string{source, "--arch", "sm_90"}
	wantAll(t, w.withoutDB(1, append([]string{"check"}, check...)...), "k.cu:14: spills: Force<float>/Full (256,4)", "give the call's policy Kokkos::LaunchBounds<256")
	w.tune(0, "check", check...)

	testenv.Write(t, w.dir, "k.cu", strings.ReplaceAll(text, "60", "70"))
	if found, _ := w.tune(1, "check", check...); !strings.Contains(found, "tune it again before you change the bound") || strings.Contains(found, "give the call's policy") {
		t.Errorf("for changed code under a measured bound, got:\n%s", found)
	}
}

func TestAnInstantiationGoesByItsNameWithoutDefaultArguments(t *testing.T) {
	w := newWorkbench(t, "nvcc")
	source := testenv.Write(t, w.dir, "k.cu", `template <class T, int Unroll = 4> __global__ void fill(T* p) { p[threadIdx.x] = Unroll; }
void go(float* f, int* i) { fill<float><<<1, 256>>>(f); fill<float, 8><<<1, 256>>>(f); fill<int><<<1, 256>>>(i); }
`)
	w.win(source, "sm_90", bounds{"fill<float>": "keep"})
	report, _ := w.tune(0, "report", "--kernel", "fill<float>")
	wantAll(t, report, "fill<float, 4> on sm_90")
}

func TestAppGivesAKokkosLoopItsEditAndPromisesNoPatch(t *testing.T) {
	kokkos, err := filepath.Abs(filepath.Join("internal", "policy", "testdata", "Kokkos_Core.hpp"))
	if err != nil {
		t.Fatal(err)
	}
	a := newStandInApp(t, `#include "`+kokkos+`"
enum class Step { predict, correct };
template <Step> struct Dot {
  float *y, *A;
  int n;
  __device__ void operator()(int i) const {
    float s = 0;
    for (int r = 0; r < n; r++) s += A[(long)r * n + i] * A[r];
    y[i] = s;
  }
};
int main() {
  float *A, *y;
  cudaMalloc(&A, 4096), cudaMalloc(&y, 4096);
  for (int i = 0; i < 3; i++) Kokkos::parallel_for("predict", 32, Dot<Step::predict>{y, A, 8});
  for (int i = 0; i < 3; i++) Kokkos::parallel_for("correct", 32, Dot<Step::correct>{y, A, 8});
  return cudaDeviceSynchronize();
}
`, `ms = registers > 32 ? 1 : 2;`)
	studies, said := a.app("--kernel=Dot<Step::correct>", "--max-threads=128", "--min-blocks=1", "--levers=bounds")
	wantAll(t, strings.Join(strings.Fields(said), " "), "At main.cu:16, write the line below in the place of `32`", "Kokkos::RangePolicy<Kokkos::LaunchBounds<128, 1>>(0, 32)")
	if len(studies) != 1 || strings.Contains(said, "tune apply") || strings.Contains(said, "Kokkos_Core") {
		t.Errorf("got %d studies, and:\n%s", len(studies), said)
	}
}
