package cxx

import (
	"testing"

	"lbtune/internal/symbol"
)

const outlined = `typedef enum { zero, four = 1 << 2, five, six = five + 1u, hidden = sizeof(int), after } plain;
namespace a { inline namespace v1 { enum class Mode : char { slow = -1, fast }; }
struct __attribute__((aligned(8))) Early final : Base<int, 2> { enum Kind { big = 7 }; struct Inner {}; Early() : x{1} {} };
template <class T = struct Unrelated> struct Pair;
float add(float x) { return x; } void twice(int) {} void twice(char) {}
__attribute__((global)) void k();
void later() {} class Late {}; enum Later { late }; namespace v1 { struct Versioned; }
}
namespace b { struct Late { void add() {} }; }
`

func TestSpell(t *testing.T) {
	o, site := ReadOutline([]byte(outlined)), FindSites([]byte(outlined))[0]
	for arg, want := range map[symbol.TemplateArg]Spelling{
		{Text: "24u", Value: "24"}:              {"24", true, ""},
		{Text: "(char)97", Value: "97"}:         {"97", true, ""},
		{Text: "(plain)6", Value: "6"}:          {"six", true, ""},
		{Text: "(plain)7", Value: "7"}:          {},
		{Text: "(a::v1::Mode)0", Value: "0"}:    {"Mode::fast", true, ""},
		{Text: "(a::Early::Kind)7", Value: "7"}: {"Early::big", true, ""},
		{Text: "(a::Later)0", Value: "0"}:       {"late", false, ""},
		{Text: "a::Pair<a::Early const*>"}:      {"Pair<Early const*>", true, ""},
		{Text: "a::Late const*"}:                {"Late const*", false, "const a::Late *"},
		{Text: "a::v1::Versioned"}:              {"Versioned", false, ""},
		{Text: "a::Early::Inner"}:               {"Early::Inner", false, "a::Early::Inner"},
		{Text: "&a::add"}:                       {"add", true, "a::add"},
		{Text: "&a::twice"}:                     {"", false, "a::twice"},
		{Text: "&a::later"}:                     {"later", false, "a::later"},
		{Text: "b::Late"}:                       {"b::Late", false, "b::Late"},
	} {
		if got := o.Spell(arg, site, "a::", func(string, int, string) bool { return true }); got != want {
			t.Errorf("%s: got %+v, want %+v", arg.Text, got, want)
		}
	}
}

func FuzzOutline(f *testing.F) {
	f.Add(outlined)
	f.Add("void f() { g([=] __attribute__((device)) (int i) { [&] { a[i] = {1}; }(); }); } }")
	f.Fuzz(func(t *testing.T, text string) {
		o := ReadOutline([]byte(text))
		o.enumerator("plain", "1")
		for _, l := range o.suspects(symbol.Lambda{Function: "f", Path: []symbol.Closure{{Params: 1}}}) {
			if text[l.inside-1] != '{' {
				t.Errorf("a lambda's body begins at %q", text[l.inside-1:])
			}
		}
	})
}
