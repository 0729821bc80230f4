// Package ir reads and edits the launch bounds in the text of an LLVM module, for AMDGPU and NVPTX.
package ir

import (
	"bytes"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"lbtune/compile/internal/draft"
	"lbtune/internal/code"
	"lbtune/internal/order"
)

// Module indexes the text of an LLVM module as far as bounds need: where each function's attributes
// stand, and what its attribute groups and annotations hold. Whether the text is valid is for llc to say.
type Module struct {
	// Text has its comments blanked, so that its offsets are the original's.
	Text      string
	Triple    string
	Functions map[string]*Function // the definitions, by symbol
	groups    map[string]string    // by "#0"
	// nodes are the metadata nodes that start with a function, by its symbol.
	nodes map[string][]draft.Span
	// variables has the line that defines or declares each, and declared the symbols that another module must define.
	variables map[string]string
	declared  map[string]bool
	// dynamicLDS has the symbols of the arrays in LDS whose size only a launch tells.
	dynamicLDS []string
	// unused is above the number of every attribute group and metadata node.
	unused int
}

// Function is a definition.
type Function struct {
	// name is as the text spells it, with its @.
	name, symbol string
	// Span is from the end of the parameters and the address space, where attributes begin, to the body.
	draft.Span
	// defined is where the definition begins.
	defined    int
	parameters []string
	// fresh is a number for a new attribute group or metadata node, which no other function has.
	fresh int
}

const irName = `@(?:"[^"]*"|[-\w$.]+)`

var (
	irTriple    = regexp.MustCompile(`^target\s+triple\s*=\s*"([^"]*)"`)
	irDefine    = regexp.MustCompile(`^define\s[^@]*(` + irName + `)\s*\(`)
	irAddress   = regexp.MustCompile(`^(?:\s*(?:local_)?unnamed_addr)?(?:\s*addrspace\([^)]*\))?`)
	irGroup     = regexp.MustCompile(`^attributes\s+(#(\d+))\s*=\s*\{((?:"[^"]*"|[^"}])*)\}`)
	irNode      = regexp.MustCompile(`^!(\d+)\s*=\s*(?:!\{([^@"!]*(` + irName + `)\s*,\s*!"[^}]*)\})?`)
	irOpenLDS   = regexp.MustCompile(`^(` + irName + `)\s*=\s*external\s[^\n]*addrspace\(3\)\s+global\s+\[0 x`)
	irVariable  = regexp.MustCompile(`^(` + irName + `)\s*=\s*(external\s)?[^\n]*`)
	irDeclare   = regexp.MustCompile(`^declare\s[^@\n]*(` + irName + `)`)
	irSymbols   = regexp.MustCompile(irName)
	irEscape    = regexp.MustCompile(`\\[[:xdigit:]]{2}`)
	irStrings   = regexp.MustCompile(`"([^"]*)"(?:\s*=\s*"([^"]*)")?|#\d+`)
	irParameter = regexp.MustCompile(`(?:\([^)]*\)|\{[^}]*\}|"[^"]*"|[^,])+`)
	irSections  = regexp.MustCompile(`\b(?:section|partition|gc)\s*"`)
)

// Parse indexes src.
func Parse(src []byte) *Module {
	m := &Module{Text: blankIRComments(src), Functions: map[string]*Function{}, groups: map[string]string{}, nodes: map[string][]draft.Span{},
		variables: map[string]string{}, declared: map[string]bool{}}
	at := 0
	for line := range strings.Lines(m.Text) {
		if word := strings.TrimLeft(line, " \t"); word != "" && strings.IndexByte("tda!@", word[0]) >= 0 {
			m.index(at + len(line) - len(word))
		}
		at += len(line)
	}
	for _, f := range m.Functions {
		f.fresh += m.unused
	}
	return m
}

// index notes what starts at an offset, if it is of interest.
func (m *Module) index(at int) {
	rest := m.Text[at:]
	use := func(number string) {
		n, _ := strconv.ParseUint(number, 10, 32)
		m.unused = max(m.unused, int(n)+1)
	}
	if match := irTriple.FindStringSubmatch(rest); match != nil {
		m.Triple = match[1]
	} else if match := irGroup.FindStringSubmatch(rest); match != nil {
		m.groups[match[1]] = match[3]
		use(match[2])
	} else if match := irOpenLDS.FindStringSubmatch(rest); match != nil {
		m.dynamicLDS = append(m.dynamicLDS, irSymbol(match[1]))
	} else if match := irVariable.FindStringSubmatch(rest); match != nil {
		m.variables[irSymbol(match[1])], m.declared[irSymbol(match[1])] = match[0], match[2] != ""
	} else if match := irDeclare.FindStringSubmatch(rest); match != nil {
		m.declared[irSymbol(match[1])] = true
	} else if i := irNode.FindStringSubmatchIndex(rest); i != nil {
		use(rest[i[2]:i[3]])
		if i[4] >= 0 {
			symbol := irSymbol(rest[i[6]:i[7]])
			m.nodes[symbol] = append(m.nodes[symbol], draft.Span{Start: at + i[4], End: at + i[5]})
		}
	} else if match := irDefine.FindStringSubmatch(rest); match != nil {
		open := at + len(match[0])
		start := min(m.find(open, ')')+1, len(m.Text))
		parameters := irParameter.FindAllString(m.Text[open:max(start-1, open)], -1)
		start += len(irAddress.FindString(m.Text[start:]))
		f := &Function{name: match[1], symbol: irSymbol(match[1]), Span: draft.Span{Start: start, End: m.find(start, '{')}, defined: at,
			parameters: parameters, fresh: len(m.Functions)}
		if section := irSections.FindStringIndex(m.Text[f.Start:f.End]); section != nil {
			f.End = f.Start + section[0] // the strings from here on are not attributes
		}
		m.Functions[f.symbol] = f
	}
}

// reachesDynamicLDS reports whether a function, or one that it names, uses an array of dynamic LDS.
func (m *Module) reachesDynamicLDS(symbol string) bool {
	return m.dynamicLDS != nil && slices.ContainsFunc(order.Reach(symbol, m.namedBy), func(name string) bool { return slices.Contains(m.dynamicLDS, name) })
}

// NeedsAnotherModule reports whether a function reaches a symbol that neither this module, LLVM nor AMD's device libraries define.
func (m *Module) NeedsAnotherModule(symbol string) bool {
	return slices.ContainsFunc(order.Reach(symbol, m.namedBy), func(name string) bool { return m.declared[name] && !irBuiltIn.MatchString(name) })
}

var irBuiltIn = regexp.MustCompile(`^(llvm\.|__(ocml|ockl|oclc)_)`)

// HasVariable reports whether the module defines or declares a variable.
func (m *Module) HasVariable(symbol string) bool { return m.variables[symbol] != "" }

// namedBy gives the symbols in a function's body, or in a variable's value.
func (m *Module) namedBy(symbol string) (symbols []string) {
	body := m.variables[symbol]
	if f := m.Functions[symbol]; f != nil {
		body, _, _ = strings.Cut(m.Text[f.End:], "\n}")
	}
	for _, name := range irSymbols.FindAllString(body, -1) {
		symbols = append(symbols, irSymbol(name))
	}
	return symbols
}

// find gives the offset of the first c from at on that is outside strings and parentheses, or the end.
func (m *Module) find(at int, c byte) int {
	depth, quoted := 0, false
	for ; at < len(m.Text); at++ {
		switch here := m.Text[at]; {
		case here == '"':
			quoted = !quoted
		case quoted:
		case here == c && depth == 0:
			return at
		case here == '(':
			depth++
		case here == ')':
			depth--
		}
	}
	return at
}

// A string in IR holds no quote, which is written \22.
func blankIRComments(src []byte) string {
	src = bytes.Clone(src)
	quoted, comment := false, false
	for i, c := range src {
		comment = c != '\n' && (comment || c == ';' && !quoted)
		if comment {
			src[i] = ' '
		} else if c == '"' {
			quoted = !quoted
		}
	}
	return string(src)
}

func irSymbol(name string) string {
	name = irEscape.ReplaceAllStringFunc(strings.Trim(name[1:], `"`), func(escape string) string {
		c, _ := strconv.ParseUint(escape[1:], 16, 8)
		return string([]byte{byte(c)})
	})
	return strings.TrimPrefix(name, "\x01")
}

var irScalars = map[string]string{"i1": "bool", "i8": "char", "i16": "short", "i32": "int", "half": "half", "float": "float", "double": "double"}

// Describe gives params the names and the C types that the definition tells. What a pointer points to is
// not among them, and a number of 64 bits may be an address.
func (f *Function) Describe(params []code.Param) {
	if f == nil || len(f.parameters) != len(params) {
		return
	}
	for i, text := range f.parameters {
		words := strings.Fields(text)
		if len(words) == 0 {
			continue
		}
		if name, ok := strings.CutPrefix(words[len(words)-1], "%"); ok && strings.Trim(name, "0123456789") != "" {
			params[i].Name = name
		}
		switch {
		case strings.Contains(text, "byval"), strings.Contains(text, "byref"), words[0] == "i64":
		case words[0] != "ptr" && !strings.Contains(text, "*"):
			params[i].Type = irScalars[words[0]]
		case slices.Contains(words, "readonly"):
			params[i].Type = "const void*"
		default:
			params[i].Type = "void*"
		}
	}
}

// attributes gives a function's string attributes, its groups' included. It is empty for nil.
func (m *Module) attributes(f *Function) map[string]string {
	attributes := map[string]string{}
	if f == nil {
		return attributes
	}
	for _, own := range irStrings.FindAllString(m.Text[f.Start:f.End], -1) {
		for _, match := range irStrings.FindAllStringSubmatch(own+m.groups[own], -1) {
			attributes[match[1]] = match[2]
		}
	}
	return attributes
}
