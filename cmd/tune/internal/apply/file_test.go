package apply

import (
	"strings"
	"testing"

	"lbtune/cmd/tune/internal/header"
	"lbtune/compile"
)

func testMacro(threads int) *header.Macro {
	return &header.Macro{Name: "M", Targets: []header.Target{{Arch: "compute_80", Bounds: []header.Entry{{Kernel: "k", MaxThreads: threads}}}}}
}

// bound gives text with the macro on the kernel k, which is declared on those lines, or else the refusal.
func bound(text string, first, last int, m *header.Macro) string {
	f := newFile("k.cu", text)
	var err error
	if f.edits, err = f.bind(compile.Declaration{FirstLine: first, LastLine: last}, "k", m, true); err == nil {
		text, err = f.result()
	}
	if err != nil {
		return err.Error()
	}
	return text
}

func TestWhereTheMacroGoes(t *testing.T) {
	m := testMacro(64)
	for _, c := range []struct {
		text        string
		first, last int
		// In want, @ stands for the definitions, and own is what other targets keep.
		want, own string
	}{
		{"int a;\n\n// k(x)\n/* __launch_bounds__(1)\n\n*/\n__global__ void k() {}", 7, 7, "int a;\n\n@// k(x)\n/* __launch_bounds__(1)\n\n*/\n__global__ void M k() {}", ""},
		{"int a;\n/* a\n b */ __global__ void k();\n", 3, 3, "int a;\n@/* a\n b */ __global__ void M k();\n", ""},
		{"auto s = \"/*\"; int n = 1'0;\n__global__ void k(); // */\n", 2, 2, "auto s = \"/*\"; int n = 1'0;\n@__global__ void M k(); // */\n", ""},
		{"int a;\n#if A\n#else\nstatic\n#endif\n__global__ void\na :: b::k (int x)\n{}", 4, 7, "int a;\n@#if A\n#else\nstatic\n#endif\n__global__ void\nM a :: b::k (int x)\n{}", ""},
		{"#if A\n__global__ void k() {}\n#endif\n", 2, 2, "#if A\n@__global__ void M k() {}\n#endif\n", ""},
		{"__global__ void k() __launch_bounds__(f(1), // two\n 2);", 1, 2, "@__global__ void k() M;", "__launch_bounds__(f(1), 2)"},
		{"__global__ void __launch_bounds__(1) j(); __global__ void k();", 1, 1, "@__global__ void __launch_bounds__(1) j(); __global__ void M k();", ""},
		{"__global__ void\n#if A\n__launch_bounds__(1)\n#endif\nk();", 1, 5, "the preprocessor chooses its bound", ""},
		{"DECLARE(void k(int))", 1, 1, "a macro generates its declaration", ""},
	} {
		if got, want := bound(c.text, c.first, c.last, m), strings.Replace(c.want, "@", "#undef M\n"+definitions(m)+m.Otherwise(c.own), 1); got != want {
			t.Errorf("got:\n%s\nwant:\n%s", got, want)
		}
	}
}

func TestAFormattedDefinitionIsReplaced(t *testing.T) {
	text := bound("__global__ void k() {}\n", 1, 1, testMacro(64))
	text = strings.NewReplacer(" && defined", " &&   \\\n    defined", "#define", "#  define", "#endif", "#endif  // M").Replace(text)
	line := strings.Count(text, "\n")
	if got := bound(text, line, line, testMacro(96)); strings.Contains(got, "(64)") || strings.Count(got, "(96)") != 1 || strings.Count(got, "#endif") != 2 {
		t.Errorf("got:\n%s", got)
	}
}

func FuzzBind(f *testing.F) {
	f.Add("\ufeff/* a */\r\n#if A\n__global__ __launch_bounds__(1) void a::k(int) {}\n#endif", uint8(3), uint8(0))
	f.Add("#ifndef M\n#endif\nM k(", uint8(3), uint8(1))
	f.Fuzz(func(t *testing.T, text string, first, more uint8) {
		file := newFile("k.cu", text)
		edits, err := file.bind(compile.Declaration{FirstLine: int(first), LastLine: int(first) + int(more)}, "k", testMacro(64), true)
		if err != nil {
			return
		}
		file.edits = edits
		if edited, err := file.result(); err != nil || !strings.Contains(edited, "#define M __launch_bounds__(64)") {
			t.Errorf("%v:\n%s", err, edited)
		}
	})
}
