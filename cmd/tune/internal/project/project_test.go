package project

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"lbtune/compile"
	"lbtune/gpu"
	"lbtune/internal/testenv"
	"lbtune/results"
)

func TestRoot(t *testing.T) {
	dir := t.TempDir()
	testenv.Write(t, dir, "clone/.git", "gitdir: elsewhere")
	t.Chdir(filepath.Dir(testenv.Write(t, dir, "tarball/build/empty", "")))
	for source, want := range map[string]string{dir + "/clone/src/k.cu": dir + "/clone", dir + "/tarball/src/k.cu": dir + "/tarball", "/far/src/k.cu": "/far/src"} {
		if got := Root(source); got != want {
			t.Errorf("%s: got %s, want %s", source, got, want)
		}
	}
}

func TestAStudyFollowsItsProject(t *testing.T) {
	dir := t.TempDir()
	for _, file := range []string{"node/src/k.cu", "node/build/src/k.cu", "node/trees/b/.git", "node/trees/b/src/k.cu", "laptop/src/k.cu", "far/empty"} {
		testenv.Write(t, dir, file, "")
	}
	for _, c := range []struct{ name, recordedRoot, here, db, flag, want string }{
		{"in place", "node", "node/src", "node", "", "node"},
		{"a build folder is no copy", "node", "node/build", "node", "", "node"},
		{"a work tree inside it", "node", "node/trees/b/src", "node", "", "node/trees/b"},
		{"a copy, with the first one's database", "node", "laptop/src", "node", "", "laptop"},
		{"beside the database", "node", "far", "laptop", "", "laptop"},
		{"named", "node", "node", "node", "laptop", "laptop"},
		{"named, for a database that records no folder", "", "far", "far", "laptop", "laptop"},
		{"not named, for such a database", "", "laptop", "laptop", "", "node"},
	} {
		in := func(path string) string { return strings.TrimSuffix(filepath.Join(dir, path), dir) }
		t.Chdir(in(c.here))
		s := results.Study{Build: results.Build{Root: in(c.recordedRoot), Source: in("node/src/k.cu"), Dir: in("node/build"),
			Flags: []string{"-I" + in("node/src"), "-I", "../src", "-isystem=/usr/include", "-DN=4"}}}
		Finder{Root: in(c.flag), DB: in(c.db + "/tune.db")}.Relocate(&s)
		if _, err := os.Stat(s.Build.Dir); s.Build.Source != in(c.want+"/src/k.cu") || err != nil {
			t.Errorf("%s: got %+v", c.name, s.Build)
		}
		if want := []string{"-I" + in(c.want+"/src"), "-I", in(c.want + "/src"), "-isystem=/usr/include", "-DN=4"}; c.want != "node" && !slices.Equal(s.Build.Flags, want) {
			t.Errorf("%s: got %q", c.name, s.Build.Flags)
		}
		if other := OtherCheckout(s.Build); other != (c.recordedRoot == "" && c.flag == "") {
			t.Errorf("%s: another checkout is %v", c.name, other)
		}
	}
}

// Each lambda is launched with the number of its own line.
func TestPlacesOfLambdas(t *testing.T) {
	testenv.Tool(t, "nvcc")
	source := testenv.Write(t, t.TempDir(), "k.cu", `template <int Line, class F> __global__ void each(F f);
template <int Line, class F> __global__ void each(F f) { f(1); }
template <int Line, class F> void forward(F f) { each<Line><<<1, 1>>>([=] __device__(int i) { f(i); }); }
typedef int Index;
template <int N> struct S {
  int a[2], b;
  S() : a{1, 2}, b{3} {}
  void operator()(int* p) {
    auto host = [&](int) { each<9><<<1, 1>>>([=] __device__(int) { *p = 9; }); };
    if constexpr (N == 1) each<10><<<1, 1>>>([=] __device__(int) { *p = 10; });
    else each<11><<<1, 1>>>([=] __device__(int) { *p = 11; });
    host(a[0]);
  }
};
template struct S<1>;
template struct S<2>;
namespace one { void run(int* p) { each<17><<<1, 1>>>([=] __device__(int) { *p = 17; }); } }
namespace two { void run(int* p) {
  auto held = [=] __device__(Index) { *p = 19; };
  each<20><<<1, 1>>>([=] __device__(int i) { held(i); p[1] = 20; });
  each<19><<<1, 1>>>(held);
  forward<22>([=] __device__(long, int = 0) { *p = 22; });
} }
template <int Line> __global__ void each() {}
template __global__ void each<0>();
`)
	pool, err := compile.NewPool(compile.Options{CacheDir: t.TempDir()})
	if err != nil {
		t.Fatal(err)
	}
	arch, _ := gpu.Lookup("sm_90")
	u, err := pool.Open(t.Context(), compile.Spec{Input: compile.Input{Source: source, Flags: []string{"--extended-lambda"}}, Arch: arch})
	if err != nil {
		t.Fatal(err)
	}
	for _, k := range u.Baseline.Kernels {
		defined, lambda := Places(t.Context(), u, k)
		if k.Name == "each<0>" {
			if defined.Line != 24 || lambda.Line != 0 {
				t.Errorf("the overload is at %v, with a lambda at %v", defined, lambda)
			}
		} else if defined != (results.Place{File: source, Line: 2}) || lambda.File != source || !strings.HasPrefix(k.Name, fmt.Sprintf("each<%d,", lambda.Line)) {
			t.Errorf("%s is at %v, with its lambda at %v", k.Name, defined, lambda)
		}
	}
}
