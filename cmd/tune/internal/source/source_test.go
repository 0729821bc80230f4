package source

import (
	"fmt"
	"strings"
	"testing"

	"lbtune/compile"
)

// headOf reads the kernel k, which is declared on the text's lines from first on, with any bound on the first.
func headOf(text string, first int, bounded bool) (*File, *Head, error) {
	f, d := New("k.cu", text), compile.Declaration{FirstLine: first, LastLine: strings.Count(text, "\n") + 1}
	if bounded {
		d.BoundLine = first
	}
	d.Line, d.Lines = first, []int{first, d.LastLine}
	h, err := f.ReadHead(d, "k", "M", macrosOf(text))
	return f, h, err
}

func TestReadHead(t *testing.T) {
	for _, c := range []struct {
		text    string
		first   int
		bounded bool
		// want is the text from the specifiers to the name, and then each branch.
		want string
	}{
		{"// k(x)\n/* __launch_bounds__(1) */\n__global__ void k() {}", 3, false, "__global__ void |:"},
		{"auto s = \"/*\"; int n = 1'0;\nextern \"C\" __global__ void k(); // */", 2, false, "__global__ void |:"},
		{"\ufefftemplate <int N> static __launch_bounds__(N) __global__ void\na :: b::k (int x) {}", 1, true, "static __launch_bounds__(N) __global__ void\n|:__launch_bounds__(N)"},
		{"__global__ void k() __launch_bounds__(f(1), 2);", 1, true, "__global__ void |:__launch_bounds__(f(1), 2)"},
		{"__global__ void __launch_bounds__(1) j(); __global__ void k();", 1, false, "__global__ void |:"},
		{"#define B(t, ...) __launch_bounds__(t, __VA_ARGS__)\n__global__ void B(N * 2, 3, 4) k();", 2, true, "__global__ void B(N * 2, 3, 4) |:__launch_bounds__(N * 2, 3, 4)"},
		{"#if A\n#ifndef B\n__maxnreg__(32)\n#elif C\n// none\n#endif\n__global__ void k();", 7, false, "__global__ void |!defined(B):__maxnreg__(32)|C:// none|:"},
		{"#undef M\n#ifndef M\n#define M\n#endif\n__global__ void M k();", 5, true, ErrFirstRelease.Error()},
		{"#if !defined(M) && \\\n    A\n#  define M __launch_bounds__(2)\n#endif  // M\n#ifndef M\n#define M\n#endif\n__global__ void M k();", 8, true, "__global__ void M |A:__launch_bounds__(2)|:"},
		{"#if A\n__global__ __launch_bounds__(1)\n#else\n__global__\n#endif\nvoid k();", 2, true, "__global__ __launch_bounds__(1)\n#else\n__global__\n#endif\nvoid |:__launch_bounds__(1)"},
		{"#if A\nstatic __launch_bounds__(1)\n#endif\n__global__ void k();", 4, false, errSkipped.Error()},
		{"__global__ void __launch_bounds__(1\n#if A\n, 2\n#endif\n) k();", 1, true, errInside.Error()},
		{"__global__ void __launch_bounds__(1) __launch_bounds__(2) k();", 1, true, errTwoBounds.Error()},
		{"#define A(t) B(2, t)\n#define B(b, t) __launch_bounds__(t, b)\n__global__ void A(64) k();", 3, true, "__global__ void A(64) |:__launch_bounds__(64, 2)"},
		{"#define A A B\n__global__ void A k();", 2, true, errMacro.Error()},
		{"__global__ void LIB(j)(int); __global__ void __cluster_dims__(2) a::LIB(k)(int);", 1, false, "__global__ void __cluster_dims__(2) |:"},
		{"#define KERNEL extern \"C\" __global__ void\nKERNEL LIB(k)(int);", 2, false, "|:"},
		{"template <> __global__ void k<P<1>, 2>(int);", 1, false, "__global__ void |:"},
		{"#define B __global__ __launch_bounds__(1)\nB void k();", 2, true, "B void |:__launch_bounds__(1)"},
		{"__global__ void __attribute__((amdgpu_waves_per_eu(2))) k();", 1, true, ErrAttribute.Error()},
		{"__global__ void M k();", 1, true, ErrExported.Error()},
		{"__global__ void (k)(int) __launch_bounds__(2) {}", 1, true, "__global__ void |:__launch_bounds__(2)"},
		{"__global__ void\n( a::k ) (int);", 1, false, "__global__ void\n|:"},
		{"__global__ void k PARAMETERS(float) {}", 1, false, "__global__ void |:"},
		{"DECLARE(k)(int) {}", 1, false, errGenerated.Error()},
		{"DECLARE(__global__ void k PARAMETERS)", 1, false, errArgument.Error()},
		{"DECLARE(void k(int))", 1, false, errGenerated.Error()},
	} {
		f, h, err := headOf(c.text, c.first, c.bounded)
		got := fmt.Sprint(err)
		if err == nil {
			got = f.Text[h.Specifiers:h.Name]
			for _, b := range h.Branches {
				got += "|" + b.If + ":" + b.Attribute
			}
		}
		if got != c.want {
			t.Errorf("%q gives %q, want %q", c.text, got, c.want)
		}
	}
}

func TestFindLambda(t *testing.T) {
	// The lambda that is looked for is between « and ».
	for _, c := range []struct {
		marked, expanded string
		twins            int
	}{
		{`run(a[i], f(x), «[=] __device__(int i) -> int { return "}"[i]; }»);`, "[=]\n# 1 \"k.cu\"\n__attribute__((device))(int i) -> int { return \"}\"[i]; }", 0},
		{"if (n) { for (;;) { auto f = «KOKKOS_LAMBDA(int i) { x[i] = 1; }»; } }", "[=](int i) { x[i] = 1; }", 0},
		{"CHECK\n(run(n,\n  «[] DEVICE { }»));", "[] { }", 0},
		{"FILL(x);\nrun([] {});", "[] { }", 0},
		{"FILL(x); run([] { y += 1; });", "[] { x[0] = 1; }", 0},
		{"EACH([&] { run([=] { SET(a); });\n run(«[=] { SET(b); }»); });", "[=] { b = 1; }", 1},
		{"TWICE(run([] { a(); }),\n run(«[] { a(); }»));", "[] { a(); }", 3},
		{"run(«[] {\r\n#if A\r\n a = 1;\r\n#else\r\n a = 2;\r\n#endif\r\n#pragma unroll\r\n#include \"b\"\r\n}»);", "[] { a = 2; b(); }", 0},
	} {
		text := strings.NewReplacer("«", "", "»", "").Replace(c.marked)
		at, err := New("k.cu", text).FindLambda(compile.Lambda{Line: 1, Text: c.expanded, Twins: c.twins}, Macros{})
		if err == nil {
			text = text[:at.Start] + "«" + text[at.Start:at.End] + "»" + text[at.End:]
		}
		if text != c.marked {
			t.Errorf("got %q, %v; want %q", text, err, c.marked)
		}
	}
}

func TestAHelperGoesWhereEveryBuildSeesIt(t *testing.T) {
	for _, marked := range []string{
		"// Licence.\n#ifndef K_H\n#define K_H\n#include <a>\n\n@// A comment.\nnamespace a {\nint b;\nKERNEL\n}\n#endif\n",
		"#pragma once\nint a;\n@#ifdef __CUDACC__\nint b;\nKERNEL\n#endif\n",
		"\ufeff@template <class T>\nKERNEL",
		"#ifndef NOMINMAX\n#define NOMINMAX\n#endif\n@KERNEL\n",
		"int a;\n@NS_BEGIN int b;\nint c;\nKERNEL\nNS_END\n",
		"int a;\n@#if NESTED\nnamespace_begin(lib);\n#endif\nint b;\nKERNEL\n",
	} {
		text := strings.Replace(marked, "@", "", 1)
		if got := New("k.h", text).TopLevelBefore(strings.Index(text, "KERNEL")); got != strings.Index(marked, "@") {
			t.Errorf("%q: got the place before %q", marked, text[got:])
		}
	}
}

func TestWrapBreaksOnlyNewLines(t *testing.T) {
	old, words := "int "+strings.Repeat("a, ", 50)+"b;\n", strings.Repeat("defined(A) && ", 10)
	text := old + "#if " + words + "B\n  f(" + strings.Repeat(`"x y", `, 20) + "z);  // why\n"
	want := old + "#if " + words[:8*14] + "\\\n    " + words[8*14:] + "B\n  // why\n  f(" + strings.Repeat(`"x y", `, 15) + "\"x y\",\n      " + strings.Repeat(`"x y", `, 4) + "z);\n"
	if got := New("k.cu", old).Wrap(text); got != want {
		t.Errorf("got:\n%s\nwant:\n%s", got, want)
	}
}

// Whatever the text, the spans lie inside it, and wrapping changes nothing but white space and splices.
func FuzzRead(f *testing.F) {
	f.Add("\ufeff/* a */\r\n#if A\n__launch_bounds__(1)\n#endif\n__global__ void a::k(int) { f(w<1, 2>([] {})); }", uint8(3), uint8(2))
	f.Add("#ifndef M\n#define M(a\n#endif\nM k(", uint8(4), uint8(0))
	f.Fuzz(func(t *testing.T, text string, first, more uint8) {
		file, d := New("k.cu", text), compile.Declaration{FirstLine: int(first), LastLine: int(first) + int(more), BoundLine: int(more)}
		d.Line, d.Lines = d.FirstLine, []int{d.FirstLine, d.LastLine}
		if h, err := file.ReadHead(d, "k", "M", macrosOf(text)); err == nil {
			_, _ = text[h.Start:h.Name], text[h.Start:h.Specifiers]+text[h.Bound.Start:h.Bound.End]+text[file.TopLevelBefore(h.Start):]
			_ = h.Branches[file.Taken(h, d, func(string) bool { return false })]
		}
		if at, err := file.FindLambda(compile.Lambda{Line: int(first), Text: "[] {}", Twins: int(more) % 3}, Macros{}); err == nil {
			for _, w := range file.Wrappers("w", at) {
				_ = text[w.Open.Start:w.Close.End] + w.Args[0]
			}
		}
		bare := strings.NewReplacer(" ", "", "\t", "", "\r", "", "\n", "", `\`, "").Replace
		if long := strings.Repeat("a, ", 35) + text; !strings.Contains(text, "//") && bare(New("k.cu", "").Wrap(long)) != bare(long) {
			t.Errorf("wrapping changes %q", long)
		}
	})
}
