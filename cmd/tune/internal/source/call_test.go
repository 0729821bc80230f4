package source

import (
	"strings"
	"testing"

	"lbtune/internal/testenv"
)

// macrosOf gives the macros of a unit that is one text.
func macrosOf(text string) Macros {
	m := Macros{files: map[string][]func() map[string][]definition{}}
	all := New("k.cu", text).definitions()
	for name := range all {
		m.files[name] = append(m.files[name], func() map[string][]definition { return all })
	}
	return m
}

func TestACallIsEditedAsAnAttribute(t *testing.T) {
	const edited = "__launch_bounds__(64, N ? 8 : 2)"
	for _, c := range []struct{ definitions, call, own, want string }{
		{"B(t, b) __launch_bounds__((t), (FIT((t), (b))))", "B(T, 2)", "T, 2", "B(64, N ? 8 : 2)"},
		{"B(b, name, t) __launch_bounds__(t, b)", "B(2, x, T)", "T, 2", "B(N ? 8 : 2, x, 64)"},
		{"B(t, b) __launch_bounds__(t, b < 4 ? b : 4)", "B(T, 2)", "T, 2", "B(64, (N ? 8 : 2))"},
		{"B(t) __launch_bounds__(t, 2048 / t)", "B(T)", "T, 0", "B(64)"},
		{"B(w, b) __launch_bounds__(w * 32, b)", "B(W, 2)", "W * 32, 2", "B(W, N ? 8 : 2)"},
		{"B(...) __launch_bounds__(__VA_ARGS__)", "B(T)", "T, 0", "B(64, N ? 8 : 2)"},
		{"B(t, ...) __launch_bounds__(t, ## __VA_ARGS__)", "B(T)", "T, 0", "B(64, N ? 8 : 2)"},
		{"B(t, b) __launch_bounds__(t)|B(t, b) C(b, t)|B(t, b)|C(x, y) __global__ __launch_bounds__(y, x)", "B(T, 2)", "T, 2", "B(64, N ? 8 : 2)"},
		{"B(...) PICK(__VA_ARGS__, B2, B1, 0)(__VA_ARGS__)|PICK(a, b, c, ...) c|B1(t) __launch_bounds__(t)|B2(t, b) __launch_bounds__(t, b)", "B(T)", "T, 0", "B(64, N ? 8 : 2)"},
		{"B(t, b, w) __launch_bounds__(t, w)|B(t, b, w) __launch_bounds__(t, b)", "B(T, 2, 4)", "T, 2", "B(64, N ? 8 : 2, 4)"},
		{"B(n) __launch_bounds__(SIZE_##n)", "B(1)", "", ""},
		{"B __launch_bounds__(256)", "B", "", ""},
	} {
		b, ok := macrosOf("#define "+strings.ReplaceAll(c.definitions, "|", "\r\n#define ")).branch(c.call, []string{"256", "2"})
		own, got := "", ""
		if b.Call != nil {
			own, got = strings.TrimSpace(b.Call.Attribute[len("__launch_bounds__("):len(b.Call.Attribute)-1]), b.Call.Text(edited)
		}
		if !ok || own != c.own || got != c.want {
			t.Errorf("with %s, %s is read as (%s) and written as %s", c.definitions, c.call, own, got)
		}
	}
}

func TestAConstantIsTheSameInEveryBuild(t *testing.T) {
	m := ReadMacros([]string{testenv.Write(t, t.TempDir(), "k.h", `#ifndef K_H
#define K_H
constexpr int fixed = 256;
static const unsigned old = 128u;
constexpr int derived = BS * 2;
#ifdef BIG
constexpr int chosen = 512;
#endif
namespace a { constexpr int twice = 1; }
namespace b { constexpr int twice = BS; }
static_assert(fixed == 256, "");
#endif
`)})
	for name, want := range map[string]bool{"fixed": true, "old": true, "derived": false, "chosen": false, "twice": false, "BS": false, "fixed * BS": false} {
		if m.IsConstant(name) != want {
			t.Errorf("%s: want %v", name, want)
		}
	}
}

// Whatever the macros, reading a call ends, and what is read can be written.
func FuzzCall(f *testing.F) {
	f.Add("#if A\n#define B(t, ...) C(t, ##__VA_ARGS__)\n#else\n#define B(t) B(t) B(t)\n#endif\n#define C(t, b) __launch_bounds__((t), F(t, b))", "// a\nB(1, /* b */ N ? 2 : 3)")
	f.Fuzz(func(_ *testing.T, definitions, text string) {
		if b, _ := macrosOf(definitions).branch(text, []string{"1", "2"}); b.Call != nil {
			b.Call.Text(b.Call.Attribute)
		}
	})
}
