package cxx

import (
	"bytes"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"lbtune/compile/internal/draft"
)

// Line is a line of a source, whose file is as the line markers give it.
type Line struct {
	File string
	Line int
}

// markHelpers calls __lbtune_mark straight after the kernel. Braces evaluate the block first, as a launch does. The asm
// that comes before keeps clang from making one call of two launches.
const markHelpers = `extern "C++" {
struct __lbtune_block { unsigned x, y, z, gx, gy, gz; };
template <int Site> ` + inlined + ` void __lbtune_mark(unsigned, unsigned, unsigned, unsigned, unsigned, unsigned);
template <int Site> struct __lbtune_launch {
  ` + inlined + ` __lbtune_launch(__lbtune_block b, int) { __lbtune_mark<Site>(b.x, b.y, b.z, b.gx, b.gy, b.gz); }
};
template <int Site, class... Rest> ` + inlined + ` __lbtune_block __lbtune_configure(dim3 g, dim3 b, const Rest&...) {
  __asm__ __volatile__("" :: "n"(Site));
  return {b.x, b.y, b.z, g.x, g.y, g.z};
}
template <int Site, class Kernel, class... Rest> ` + inlined + ` int __lbtune_api(Kernel* k, dim3 g, dim3 b, const Rest&...) {
  __lbtune_launch<Site>{__lbtune_configure<Site>(g, b), (((void (*)())k)(), 0)};
  return 0;
}
template <int Site, class Config, class Kernel, class... Rest> ` + inlined + ` int __lbtune_ex(const Config* c, Kernel* k, const Rest&...) {
  return __lbtune_api<Site>(k, c->gridDim, c->blockDim);
}
__attribute__((host)) __attribute__((device)) int __lbtune_unknown(void*);
template <class... Rest> ` + inlined + ` int __lbtune_set(const Rest&...) { return __lbtune_unknown(0); }
template <class... Rest> ` + inlined + ` int __lbtune_get(void* answer, const Rest&...) { return __lbtune_unknown(answer); }
}`

// MarkDefinition follows a marked text, for the host compiler alone, since nvcc's front end would answer
// __builtin_constant_p itself. It writes into the assembly a launch's number, its block and its grid, with zeros for what
// is not known, and whether x is known to have at most ShortRow threads. A grid that is negative as an int never starts.
const MarkDefinition = `
template <int Site> ` + inlined + ` void __lbtune_mark(unsigned x, unsigned y, unsigned z, unsigned gx, unsigned gy, unsigned gz) {
  int short_row = (int)gx <= (int)((1ULL << 33) / (x < 8 ? 8 : x));
  if (__builtin_constant_p(x) && __builtin_constant_p(y) && __builtin_constant_p(z))
    __asm__ __volatile__(".ascii \"` + mark + `%c0 %c1 %c2 %c3 %c4 %c5 %c6 %c7\"" :: "i"(Site), "i"(x), "i"(y), "i"(z),
                         "i"(__builtin_constant_p(gx) ? gx : 0), "i"(__builtin_constant_p(gy) ? gy : 0),
                         "i"(__builtin_constant_p(gz) ? gz : 0), "i"(__builtin_constant_p(short_row) ? short_row : 0));
  else
    __asm__ __volatile__(".ascii \"` + mark + `%c0 0 0 0\"" :: "i"(Site));
}
`

const inlined = "__attribute__((host)) __attribute__((device)) __attribute__((always_inline)) inline"

// standIns replace the runtimes' functions that take a kernel: those that launch it, and those that only ask about it or
// set its attributes, and so must not count as taking its address. A name here lacks its "cuda" or "hip".
var standIns = map[string]string{
	"LaunchKernel": "__lbtune_api", "LaunchCooperativeKernel": "__lbtune_api", "LaunchKernelEx": "__lbtune_ex", "LaunchKernelExC": "__lbtune_ex",
	"FuncSetAttribute": "__lbtune_set", "FuncSetCacheConfig": "__lbtune_set", "FuncSetSharedMemConfig": "__lbtune_set",
	"FuncGetAttributes": "__lbtune_get", "OccupancyMaxActiveBlocksPerMultiprocessor": "__lbtune_get",
}

var runtimeCall = regexp.MustCompile(`^(cuda|hip)(\w+)`)

// runtimeHeader matches the files in which those call each other.
var runtimeHeader = regexp.MustCompile(`/(cuda|hip|amd_hip)_runtime(_api)?\.h$`)

// markLaunches gives the host side's text with each launch marked, each kernel kept from being inlined or merged with
// another, and the launches in the order of their numbers.
func markLaunches(src []byte) (marked []byte, sites []Launch) {
	var edits []draft.Edit
	l, statement, depth := lexer{src: src, line: 1}, tokens{src: src}, 0
	helpersAt, declaresLaunch := 0, false // the helpers follow what the runtime declares for launches
	for t, ok := l.next(); ok; t, ok = l.next() {
		statement.list = append(statement.list, t)
		last := len(statement.list) - 1
		switch c := src[t.start]; {
		case c == '(':
			depth++
		case c == ')':
			depth--
		case c == 'g' && statement.is(last, "global") && statement.is(last-1, "(") && statement.is(last-2, "(") && statement.is(last-3, "__attribute__"):
			edits = append(edits, draft.Replace(t.end, t.end, ", noinline, noipa"))
		case c == '_' && (statement.is(last, "__cudaPushCallConfiguration") || statement.is(last, "__hipPushCallConfiguration")):
			declaresLaunch = helpersAt == 0
		case c == ';' && depth <= 0:
			if declaresLaunch {
				helpersAt, declaresLaunch = t.end, false
			}
			edits = append(edits, statement.markLaunches(&sites)...)
			statement.list, depth = statement.list[:0], 0
		}
	}
	onLine := map[Line]int{}
	for _, s := range sites {
		onLine[s.Line]++
	}
	for i, s := range sites {
		if onLine[s.Line] > 1 {
			sites[i].Arguments = 0
		}
	}
	if helpersAt > 0 {
		edits = append(edits, draft.Replace(helpersAt, helpersAt, strings.ReplaceAll(markHelpers, "\n", " ")))
	}
	return draft.NewText(src).With(edits...).Bytes(), sites
}

// markLaunches turns "kernel<<<grid, block>>>(arguments)" into a launch whose constructor follows the call.
func (ts tokens) markLaunches(sites *[]Launch) (edits []draft.Edit) {
	text := ts.src[ts.list[0].start:ts.list[len(ts.list)-1].end]
	if !slices.ContainsFunc([]string{"<<<", "Launch", "Func", "Occupancy"}, func(part string) bool { return bytes.Contains(text, []byte(part)) }) {
		return nil
	}
	for i, t := range ts.list {
		number := len(*sites)
		if m := runtimeCall.FindStringSubmatch(ts.word(i)); m != nil && standIns[m[2]] != "" && ts.is(i+1, "(") && ts.isCall(i) && !runtimeHeader.MatchString(t.file) {
			call := fmt.Sprintf("(decltype(%sGetLastError()))%s", m[1], standIns[m[2]])
			if strings.HasPrefix(m[2], "Launch") {
				*sites, call = append(*sites, Launch{Line: Line{t.file, t.line}}), fmt.Sprintf("%s<%d>", call, number)
			}
			edits = append(edits, draft.Replace(ts.list[ts.qualified(i)].start, t.end, call))
		}
		if !ts.thrice(i, "<") || ts.is(i-1, "operator") {
			continue
		}
		end := i + 3
		for ; end < len(ts.list) && (!ts.thrice(end, ">") || !ts.is(end+3, "(")); end++ {
			if ts.opens(end) {
				end = ts.closing(end)
			}
		}
		first := ts.callee(i - 1)
		if end >= len(ts.list) || first < 0 {
			continue
		}
		*sites = append(*sites, Launch{Line: Line{ts.list[first].file, ts.list[first].line}, Arguments: len(ts.slice(i+3, end).split())})
		start, last := ts.list[first].start, ts.list[ts.closing(end+3)].end
		edits = append(edits, draft.Replace(start, start, fmt.Sprintf("void(__lbtune_launch<%d>{__lbtune_configure<%[1]d>(%s), (", number, ts.slice(i+3, end))),
			draft.Replace(last, last, ", 0)})"))
		for _, word := range ts.list[i+3 : end] { // the line markers between them stay
			edits = append(edits, draft.Replace(word.start, word.end, ""))
		}
		edits = append(edits, draft.Replace(ts.list[end].start, ts.list[end].start, "1, 1"))
	}
	return edits
}

// thrice reports whether three of a mark stand side by side at i.
func (ts tokens) thrice(i int, mark string) bool {
	return ts.is(i, mark) && ts.is(i+1, mark) && ts.is(i+2, mark) && ts.list[i+2].start == ts.list[i].start+2
}

// isCall tells a function's call from its declaration, which has a type before the name.
func (ts tokens) isCall(name int) bool {
	before := ts.qualified(name) - 1
	return before < 0 || !ts.isIdentifier(before) || ts.isKeyword(before)
}

// qualified gives the index of a "::" that stands before the name, or else of the name.
func (ts tokens) qualified(name int) int {
	if ts.is(name-1, ":") && ts.is(name-2, ":") {
		return name - 2
	}
	return name
}

func (ts tokens) isKeyword(i int) bool {
	return slices.Contains([]string{"return", "else", "do", "if", "while", "for", "switch", "constexpr"}, ts.word(i))
}

// callee gives the first token of the postfix expression that ends at i, or -1.
func (ts tokens) callee(i int) (first int) {
	for first = -1; i >= 0; {
		switch {
		case ts.is(i, ">"):
			i = ts.opening(i) - 1
			continue
		case ts.is(i, ")") || ts.is(i, "]"):
			open := ts.opening(i)
			if open > 0 && ts.isKeyword(open-1) && !ts.is(open-1, "return") && !ts.is(open-1, "else") && !ts.is(open-1, "do") {
				return first // the condition of an if or a loop
			}
			if first, i = open, open-1; i < 0 || !ts.isIdentifier(i) && !ts.is(i, "]") && !ts.is(i, ">") {
				return first
			}
			continue
		case !ts.isIdentifier(i) || ts.isKeyword(i):
			return first
		}
		if first, i = i, i-1; ts.is(i, "template") {
			i--
		}
		switch {
		case ts.is(i, ":") && ts.is(i-1, ":"):
			if first, i = i-1, i-2; ts.is(i, ")") {
				return first
			}
		case ts.is(i, ">") && ts.is(i-1, "-"):
			i -= 2
		case ts.is(i, "."):
			i--
		default:
			return first
		}
	}
	return first
}

// opening undoes closing. It gives -1 if nothing opens the bracket at i.
func (ts tokens) opening(i int) int {
	angled, depth := ts.is(i, ">"), 0
	for j := i - 1; j >= 0; j-- {
		switch {
		case ts.is(j, ")") || ts.is(j, "]") || ts.is(j, "}"):
			j = ts.opening(j)
		case angled && ts.is(j, ">"):
			depth++
		case angled && ts.is(j, "<") && depth > 0:
			depth--
		case angled && ts.is(j, "<"), !angled && ts.opens(j):
			return j
		}
	}
	return -1
}

// notNames stand before a bracket in a declaration, as its name does.
var notNames = []string{"__attribute__", "template", "decltype", "alignas", "noexcept", "requires"}

// Use is a line that has a kernel's name. OnDevice is set if that is in a function or a variable of the device's.
type Use struct {
	Line
	OnDevice bool
}

// Uses gives, for each name that a kernel's declaration could be declaring, the lines that have it outside those
// declarations.
func Uses(src []byte) map[string][]Use {
	uses, declaring := map[string][]Use{}, map[int]bool{}
	for _, s := range FindSites(src) {
		for i, word := range s.Words() {
			if declaring[s.head.list[i].start] = true; s.mention(word) == i && s.head.isIdentifier(i) && !slices.Contains(notNames, word) {
				uses[word] = nil
			}
		}
	}
	const none = math.MaxInt
	l, depth, deviceDepth := lexer{src: src, line: 1}, 0, none // the depth of the declaration that is the device's
	for t, ok := l.next(); ok; t, ok = l.next() {
		switch word := src[t.start:t.end]; string(word) {
		case "(", "{":
			depth++
		case ")":
			depth--
		case "}", ";":
			if word[0] == '}' {
				depth--
			}
			if depth <= deviceDepth {
				deviceDepth = none
			}
		case "device", "global", "constant":
			if bytes.HasSuffix(src[:t.start], []byte("__attribute__((")) {
				deviceDepth = min(deviceDepth, depth-2)
			}
		}
		if lines, isKernel := uses[string(src[t.start:t.end])]; isKernel && !declaring[t.start] && !runtimeHeader.MatchString(t.file) {
			uses[string(src[t.start:t.end])] = append(lines, Use{Line{t.file, t.line}, deviceDepth != none})
		}
	}
	return uses
}

// SameTokens reports whether two preprocessed texts differ only in their layout, and in numbers that have moved as far
// as their lines, as those from __LINE__ do.
func SameTokens(a, b []byte) bool {
	for first, second := (lexer{src: a}), (lexer{src: b}); ; {
		s, more := first.next()
		t, _ := second.next()
		if was, now := a[s.start:s.end], b[t.start:t.end]; !bytes.Equal(was, now) {
			const longestCall = 50 // the lines of a macro's arguments, over which __LINE__ may be off
			m, errWas := strconv.Atoi(string(was))
			n, errNow := strconv.Atoi(string(now))
			if errWas != nil || errNow != nil || n-m != t.line-s.line || m < s.line || m > s.line+longestCall {
				return false
			}
		}
		if !more {
			return true
		}
	}
}
