package launches

import (
	"strings"
	"testing"

	"lbtune/compile"
	"lbtune/gpu"
	"lbtune/internal/fspath"
	"lbtune/internal/testenv"
	"lbtune/results"
)

// Each case launches k with a constant block, on the line that has a mark.
func TestALaunchThatAnotherConfigurationMayChangeIsNotKnown(t *testing.T) {
	const head = "#ifndef TILE\n#define TILE \\\n 8\n#endif\n#define AREA (TILE * TILE)\nconstexpr int kFixed = 96, kWide = 3 * WARPS;\n"
	either := func(big, small string) string { return "\n#ifdef BIG\n" + big + "\n#else\n" + small + "\n#endif\n" }
	body := func(statements string) string { return "void f(int n) {\n" + statements + "\n}\n" }
	for want, cases := range map[results.Doubt][]string{
		"": {
			body("k<<<n / TILE, kFixed>>>(p); //*"),
			body("timed(AREA, [&] { k<<<1, kFixed>>>(p); }); //*"),
			body("k<<<dim3(n, TILE), dim3(12, 8), 0, s>>>(p); //*"),
			body("hipLaunchKernelGGL(k, dim3(TILE), dim3(256), 0, 0, p); //*"),
			body("dim3 grid(TILE), block(96);\nk<<<grid, block>>>(p); //*") + "void g() {" + either("dim3 block(1);", "") + "}",
			"#ifdef USE_GPU\n" + body("int t = 96;\nk<<<1, t>>>(p); //*") + "#endif\n",
			"static void go(int n, int t) { k<<<n, t>>>(p); } //*\n" + body("go(TILE, 96);"),
			"#define RUN(g, b) k<<<g, b>>>(p)\n" + body("RUN(TILE, 96); //*"),
		},
		results.ByOption: {
			body("k<<<1, AREA + 32>>>(p); //*"),
			body("k<<<1, kWide>>>(p); //*"),
			"template <class F> void each(int t, F f) { k<<<1, t>>>(f); } //*\n" + body("each(AREA, [=] __device__(int i) { p[i] = 0; });"),
			body("timed(AREA, [&] { k<<<1, AREA>>>(p); }); //*"),
			body("dispatch(AREA, [&](int t) { k<<<1, t>>>(p); }); //*"),
			body("dim3 g(1), b(2 * AREA - 32); k<<<g, b>>>(p); //*"),
			body("dim3 b; b.x = 16 * WARPS; k<<<h(n, 2), //*\n b, 0>>>(p);"),
			body("hipLaunchKernelGGL(k, 1, dim3(TILE * 16), 0, 0, p); //*"),
			body("config.blockDim = dim3(AREA);\ncudaLaunchKernelEx(&config, k, p); //*"),
			body(either("dim3 b(32, 16);", "dim3 b(16, 8);") + "k<<<1, b>>>(p); //*"),
			body("int t = 128;" + either("t *= 4;", "") + "k<<<1, t>>>(p); //*"),
			either("constexpr int t{512};", "constexpr int t{128};") + body("k<<<1, t>>>(p); //*"),
			either("typedef short real;", "typedef double real;") + body("k<<<1, 1024 / sizeof(real)>>>(p); //*"),
			"constexpr int threads() {" + either("return 512;", "return 128;") + "}\n" + body("k<<<1, threads()>>>(p); //*"),
			"static void go(int n, int t) { k<<<n, t>>>(p); } //*\n" + body(either("go(n, 512);", "go(n, 128);")),
			"static void go(int n, int t) { k<<<n, t>>>(p); } //*\nvoid on(int u) { go(1, 2 * u); }\n" + body("on(AREA);"),
			"template <class T, int B>\nvoid go(T n) { k<<<n, B>>>(p); } //*\n" + body(either("go<int, 512>(n);", "go<int, 128>(n);")),
			"template <int B> struct Go { static void run() { k<<<1, B>>>(p); } }; //*\n" + body("Go<AREA>::run();"),
			body("auto go = [&](int t) { k<<<1, t>>>(p); }; //*\ngo(AREA);"),
			"#define RUN(g, b) k<<<g, b>>>(p)\n" + body("RUN(1, AREA); //*"),
		},
		results.UnderIf: {
			body("k<<<1, 128>>>(p); //*" + either("k<<<1, 512>>>(p);", "")),
			"#define RUN(b) k<<<1, b>>>(p)\n" + body(either("RUN(512);", "RUN(128); //*")),
		},
	} {
		for _, launch := range cases {
			path := fspath.Real(testenv.Write(t, t.TempDir(), "k.cu", head+launch))
			before, _, _ := strings.Cut(head+launch, "//*")
			at := []compile.Launch{{File: path, Line: 1 + strings.Count(before, "\n"), Block: gpu.Dim{96, 1, 1}}}
			u := &Unit{Spec: compile.Spec{Input: compile.Input{Flags: []string{"-DWARPS=6"}}}}
			if got, place := new(Build).otherConfigurations(u, []string{path}, "k", compile.Launches{List: at, Named: at}); got != want {
				t.Errorf("got the doubt %q at line %d, want %q, for\n%s", got, place.Line, want, launch)
			}
		}
	}
}

func FuzzOtherConfigurations(f *testing.F) {
	f.Add("#define RUN(b) k<<<1, b>>>(p)\ntemplate <int B> void go(int t = 1) { dim3 a(B), b{t};\nRUN(b); }\n#if A\ngo<2>(3);\n#endif\n", 3)
	f.Fuzz(func(t *testing.T, code string, line int) {
		path := fspath.Real(testenv.Write(t, t.TempDir(), "k.cu", code))
		doubt, at := new(Build).otherConfigurations(&Unit{}, []string{path}, "k", compile.Launches{List: []compile.Launch{{File: path, Line: line}}})
		if doubt != "" && (at.File != path || at.Line < 1) {
			t.Errorf("the doubt %q is at %v", doubt, at)
		}
	})
}
