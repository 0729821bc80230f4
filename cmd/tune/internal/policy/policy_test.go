package policy

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"lbtune/cmd/tune/internal/source"
	"lbtune/compile"
	"lbtune/gpu"
	"lbtune/internal/symbol"
	"lbtune/internal/testenv"
	"lbtune/results"
)

func open(t *testing.T, path string) *compile.Unit {
	t.Helper()
	arch, _ := gpu.Lookup("sm_90")
	pool, err := compile.NewPool(compile.Options{})
	if err != nil {
		t.Fatal(err)
	}
	u, err := pool.Open(t.Context(), compile.Spec{Input: compile.Input{Source: path, Flags: []string{"--extended-lambda", "-std=c++17"}}, Arch: arch})
	if err != nil {
		t.Fatal(err)
	}
	return u
}

func TestEachCallsEditBoundsItsOwnKernel(t *testing.T) {
	t.Parallel()
	testenv.Tool(t, "nvcc")
	dir := t.TempDir()
	if err := os.CopyFS(dir, os.DirFS("testdata")); err != nil {
		t.Fatal(err)
	}
	path, bound := filepath.Join(dir, "loops.cu"), gpu.Bound{MaxThreads: 64, MinResident: 3}
	u, lines := open(t, path), strings.Split(testenv.Read(t, path), "\n")
	var edited []string
	for i, line := range slices.Clone(lines) {
		m := regexp.MustCompile(`// is (.*) \| ?(.*)`).FindStringSubmatch(line)
		if m == nil {
			continue
		}
		k, err := u.Find(m[1])
		if err != nil || k.Name != m[1] {
			t.Fatalf("%s: got %v, %v", m[1], k, err)
		}
		s := &results.Study{Symbol: k.Symbol}
		Describe(t.Context(), s, u, k)
		p := s.Blocks.Policy
		if !slices.Equal(s.Blocks.Sites, []results.Place{{File: path, Line: i + 1}}) || (p.Old == "") != (m[2] == "") {
			t.Errorf("%s on line %d: got the calls %v and the edit %+v", k.Name, i+1, s.Blocks.Sites, p)
		} else if p.Old != "" {
			at := &lines[p.At.Line-1]
			*at = (*at)[:p.Column-1] + p.With(bound) + strings.TrimPrefix((*at)[p.Column-1:], p.Old)
			if code, _, _ := strings.Cut(*at, "//"); !strings.Contains(code, m[2]) {
				t.Errorf("%s: got %s, want %s", k.Name, code, m[2])
			}
			edited = append(edited, k.Name)
		}
	}
	testenv.Write(t, dir, "loops.cu", strings.Join(lines, "\n"))
	after := open(t, path).Baseline.Kernels
	for _, k := range after {
		if (k.Bound == bound) != slices.Contains(edited, k.Name) {
			t.Errorf("%s has the bound %s", k.Name, k.Bound)
		}
		now, _ := symbol.LoopOf(k.Symbol)
		if was, _ := symbol.LoopOf(u.Baseline.Match(k.Name)[0].Symbol); !was.SameWork(now) || was.Async != now.Async || now.Internal != strings.Contains(k.Name, "ViewFill") {
			t.Errorf("%+v became %+v", was, now)
		}
	}
	if len(after) != len(u.Baseline.Kernels) || len(edited) != len(after)-4 {
		t.Errorf("%d kernels became %d, and %d were edited", len(u.Baseline.Kernels), len(after), len(edited))
	}
}

func TestARAJAPolicyKeepsAllButItsNumbers(t *testing.T) {
	for written, want := range map[string]string{
		"cuda_exec<256>":                                   "cuda_exec_explicit<64, 3>",
		"RAJA::cuda_exec<N, async>":                        "RAJA::cuda_exec_explicit<64, 3, async>",
		"cuda_exec_explicit_async<256, 2>":                 "cuda_exec_explicit_async<64, 3>",
		"cuda_exec_grid<256, 80, true>":                    "cuda_exec_grid_explicit<64, 80, 3, true>",
		"cuda_exec_grid_explicit_async<256, 80, 2>":        "cuda_exec_grid_explicit_async<64, 80, 3>",
		"cuda_exec_with_reduce_async<256>":                 "cuda_exec_with_reduce_explicit_async<64, 3>",
		"cuda_exec_occ_fraction<256, Fraction<int, 1, 2>>": "cuda_exec_occ_fraction_explicit<64, 3, Fraction<int, 1, 2>>",
		"KernelPolicy<CudaKernelAsync<For<0, x>>>":         "KernelPolicy<CudaKernelFixedSMAsync<64, 3, For<0, x>>>",
		"KernelPolicy<CudaKernelFixed<256, For<0, x>>>":    "KernelPolicy<CudaKernelFixedSM<64, 3, For<0, x>>>",
		"CudaKernelFixedSMAsync<256, 1, A, B>":             "CudaKernelFixedSMAsync<64, 3, A, B>",
		"LaunchPolicy<seq_launch_t, cuda_launch_t<true>>":  "LaunchPolicy<seq_launch_t, cuda_launch_explicit_t<true, 64, 3>>",
		"cuda_launch_t<false, 256>":                        "cuda_launch_explicit_t<false, 64, 3>",
		"KernelPolicy<CudaKernel<A>, CudaKernel<B>>":       "",
		"cuda_exec_grid<256>":                              "",
		"Policy":                                           "",
	} {
		parts, ok := withRAJABound(written)
		if got := (results.Policy{New: parts}).With(gpu.Bound{MaxThreads: 64, MinResident: 3}); ok != (want != "") || ok && got != want {
			t.Errorf("%s: got %s, want %s", written, got, want)
		}
	}
}

// The symbols are of parallel_for over Fill with a count, and of forall over Fill.
func FuzzAnEditReplacesTextThatIsThere(f *testing.F) {
	f.Add(testenv.Read(f, "testdata/loops.cu"))
	f.Add("void f(int n) { parallel_for(n, Fill{}); using P = cuda_exec<1>; forall<P>(n, Fill()); }")
	f.Add("parallel_for(")
	f.Add("auto p = ; forall<")
	f.Fuzz(func(t *testing.T, code string) {
		for _, kernel := range []string{
			"_ZN6Kokkos6launchINS_11ParallelForI4FillNS_11RangePolicyIJNS_4CudaEEEEEEEEvv", "_ZN4RAJA18forall_cuda_kernelI4FillEEvv",
		} {
			file, s := source.New("/k.cu", code), &results.Study{Symbol: kernel}
			text{file}.describe(s, nil, "")
			if p := s.Blocks.Policy; p.Old != "" && !file.HasAt(p.At.Line, p.Column, p.Old) {
				t.Errorf("%+v is not in the source", p)
			}
		}
	})
}
