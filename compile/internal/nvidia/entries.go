package nvidia

import (
	"iter"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"lbtune/gpu"
	"lbtune/internal/code"
)

var (
	ptxFunction   = regexp.MustCompile(`\.func\s+(?:\([^)]*\)\s*)?([\w$%]+)[^{;]*\{`)
	ptxDirective  = regexp.MustCompile(`\.(maxntid|reqntid|minnctapersm|maxnreg|maxclusterrank)\s+(\w+(?:\s*,\s*\w+)*)`)
	ptxParam      = regexp.MustCompile(`\.[bfsu](\d+)\b[^\[]*(?:\[(\d+)\])?`)
	ptxOpenShared = regexp.MustCompile(`\.extern\s+\.shared\s[^;[]*?([\w$%]+)\s*\[\s*\]`)
	ptxSetMaxNReg = regexp.MustCompile(`setmaxnreg\.(inc|dec)\S*\s+(\w+)`)
)

// readPTXEntries reads the kernels that a PTX text defines, by symbol. They have only what the PTX says and a cubin
// does not: their parameters, and what the source asked for.
func readPTXEntries(ptx []byte) map[string]*code.Kernel {
	p, entries := indexPTX(ptx), map[string]*code.Kernel{}
	var functions map[string]string
	var dynamic []string
	for _, m := range ptxOpenShared.FindAllStringSubmatch(p.blanked, -1) {
		dynamic = append(dynamic, m[1])
	}
	if dynamic != nil || strings.Contains(p.blanked, "setmaxnreg") {
		functions = ptxFunctions(p.blanked)
	}
	for name, at := range p.heads {
		e, body := readDirectives(p.directives(at)), withCallees(p.body(at), functions)
		e.Symbol, e.Params = name, ptxParams(at.params)
		e.Reallocation, e.DynamicShared = ptxReallocation(body), namesAny(body, dynamic)
		entries[name] = e
	}
	return entries
}

func readDirectives(directives string) *code.Kernel {
	e := &code.Kernel{}
	for _, d := range ptxDirective.FindAllStringSubmatch(directives, -1) {
		var dim gpu.Dim
		for i, field := range strings.SplitN(d[2], ",", len(dim)) {
			dim[i] = ptxNumber(field)
		}
		switch d[1] {
		case "maxntid":
			e.Bound.MaxThreads = dim.Count()
		case "reqntid":
			e.RequiredBlock = dim.Axes()
		case "minnctapersm":
			e.Bound.MinResident = dim[0]
		case "maxclusterrank":
			e.MaxClusterBlocks = dim[0]
		case "maxnreg":
			e.MaxRegisters = dim[0]
		}
	}
	return e
}

// ptxFunctions gives the bodies of the functions that are not kernels, by symbol.
func ptxFunctions(ptx string) map[string]string {
	bodies := map[string]string{}
	for _, i := range ptxFunction.FindAllStringSubmatchIndex(ptx, -1) {
		bodies[ptx[i[2]:i[3]]] = ptxBody(ptx[i[1]-1:])
	}
	return bodies
}

// withCallees gives a body followed by those of all the functions that it names, and that they name.
func withCallees(body string, functions map[string]string) string {
	bodies, seen := []string{body}, map[string]bool{}
	for i := 0; i < len(bodies) && len(functions) > 0; i++ {
		for word := range ptxWords(bodies[i]) {
			if callee, ok := functions[word]; ok && !seen[word] {
				bodies, seen[word] = append(bodies, callee), true
			}
		}
	}
	return strings.Join(bodies, "\n")
}

func ptxWords(text string) iter.Seq[string] {
	return strings.FieldsFuncSeq(text, func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r) && r != '_' && r != '$' && r != '%'
	})
}

func namesAny(body string, names []string) bool {
	return len(names) > 0 && slices.ContainsFunc(slices.Collect(ptxWords(body)), func(word string) bool { return slices.Contains(names, word) })
}

// ptxBody cuts text, which starts with a brace, after the brace that closes it.
func ptxBody(text string) string {
	depth := 0
	for i := range len(text) {
		switch text[i] {
		case '{':
			depth++
		case '}':
			if depth--; depth == 0 {
				return text[:i+1]
			}
		}
	}
	return text
}

func ptxParams(list string) []code.Param {
	var params []code.Param
	for param := range strings.SplitSeq(list, ",") {
		if m := ptxParam.FindStringSubmatch(param); m != nil {
			params = append(params, code.Param{Size: ptxNumber(m[1]) / 8 * max(ptxNumber(m[2]), 1)})
		}
	}
	return params
}

func ptxReallocation(body string) *code.Reallocation {
	uses := ptxSetMaxNReg.FindAllStringSubmatch(body, -1)
	if uses == nil {
		return nil
	}
	var r code.Reallocation
	for _, m := range uses {
		if m[1] == "inc" {
			r.Claim = max(r.Claim, ptxNumber(m[2]))
		} else {
			r.Release = max(r.Release, ptxNumber(m[2]))
		}
	}
	return &r
}

// ptxNumber gives zero for what is not a number; the assembler has already accepted the text.
func ptxNumber(s string) int {
	n, _ := strconv.ParseInt(strings.TrimSuffix(strings.TrimSpace(s), "U"), 0, 32)
	return int(n)
}
