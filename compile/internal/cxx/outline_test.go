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
		{Text: "24u", Value: "24"}:              {Text: "24"},
		{Text: "(char)97", Value: "97"}:         {Text: "97"},
		{Text: "(plain)6", Value: "6"}:          {Text: "six"},
		{Text: "(plain)7", Value: "7"}:          {},
		{Text: "(a::v1::Mode)0", Value: "0"}:    {Text: "Mode::fast"},
		{Text: "(a::Early::Kind)7", Value: "7"}: {Text: "Early::big"},
		{Text: "(a::Later)0", Value: "0"}:       {},
		{Text: "a::Pair<a::Early const*>"}:      {Text: "Pair<Early const*>"},
		{Text: "a::Late"}:                       {Text: "Late", Forward: "class Late;"},
		{Text: "a::v1::Versioned"}:              {},
		{Text: "a::Early::Inner"}:               {},
		{Text: "&a::add"}:                       {Text: "add"},
		{Text: "&a::twice"}:                     {},
		{Text: "&a::later"}:                     {},
		{Text: "b::Late"}:                       {},
	} {
		if got := o.Spell(arg, site, "a::", nil); got != want {
			t.Errorf("%s: got %+v, want %+v", arg.Text, got, want)
		}
	}
}

func FuzzOutline(f *testing.F) {
	f.Add(outlined)
	f.Add("void f() { g([=] __attribute__((device)) (int i) { [&] { a[i] = {1}; }(); }); } }")
	f.Fuzz(func(t *testing.T, text string) {
		o := ReadOutline([]byte(text))
		o.enumerator("plain", "1", func(string, token) bool { return true })
		for _, l := range o.suspects(symbol.Lambda{Function: "f", Path: []symbol.Closure{{Params: 1}}}) {
			if text[l.inside-1] != '{' {
				t.Errorf("a lambda's body begins at %q", text[l.inside-1:])
			}
		}
	})
}
