package source

import (
	"bytes"
	"os"
	"regexp"
	"slices"
	"strings"
)

// ExportedMark begins each record of an exported header.
const ExportedMark = "// lbtune-record-"

// Macros are those of a unit that stand for a bound.
type Macros struct {
	// definitions has the distinct ones of each name that are one attribute.
	definitions map[string][]definition
	// otherwise has the names with any other definition, such as an empty one, in a file that has a bound.
	otherwise map[string]bool
	// exported has the names that an exported header defines.
	exported map[string]bool
	// Headers are the exported headers among the unit's files.
	Headers []string
	// files are all the unit's.
	files []string
}

type definition struct{ params, body string }

var define = regexp.MustCompile(`(?m)^[ \t]*#[ \t]*define[ \t]+(\w+)(\([^()]*\))?(.*)$`)

// ReadMacros looks through the files of a unit.
func ReadMacros(files []string) Macros {
	m := Macros{definitions: map[string][]definition{}, otherwise: map[string]bool{}, exported: map[string]bool{}, files: files}
	for _, path := range files {
		text, _ := os.ReadFile(path) // a #line directive may name any file
		exported := bytes.Contains(text, []byte("\n"+ExportedMark))
		if exported {
			m.Headers = append(m.Headers, path)
		} else if !bytes.Contains(text, []byte("__launch_bounds__")) && !bytes.Contains(text, []byte("__maxnreg__")) {
			continue
		}
		for _, parts := range define.FindAllStringSubmatch(Blank(string(text)), -1) {
			name, d := parts[1], definition{Squeeze(parts[2]), Squeeze(parts[3])}
			m.exported[name] = m.exported[name] || exported
			if at := attribute.FindStringIndex(d.body); at == nil || at[0] != 0 || Closing(d.body, at[1]-1) != len(d.body) {
				m.otherwise[name] = true
			} else if !attribute.MatchString(name+"(") && !slices.Contains(m.definitions[name], d) {
				m.definitions[name] = append(m.definitions[name], d)
			}
		}
	}
	return m
}

// countsArguments reports whether the unit defines a macro of that name with a fixed number of parameters.
func (m Macros) countsArguments(name string) bool {
	pattern := regexp.MustCompile(`define[ \t]+` + name + `\([^().]*\)`)
	return slices.ContainsFunc(m.files, func(path string) bool {
		text, _ := os.ReadFile(path) // as in ReadMacros
		return bytes.Contains(text, []byte(name+"(")) && pattern.Match(text)
	})
}

// Branch reads text that is one attribute, one macro or nothing. It fails for a macro without a single definition.
func (m Macros) Branch(text string) (b Branch, ok bool) {
	text = strings.TrimSpace(text)
	code := Squeeze(Blank(text))
	if code == "" || attribute.MatchString(code) {
		return Branch{Text: text, Attribute: text}, true
	}
	name := identifier.FindString(code)
	if len(m.definitions[name]) != 1 {
		return Branch{Text: text}, false
	}
	d := m.definitions[name][0]
	params, args := arguments(d.params), arguments(code)
	if len(params) > 0 && params[len(params)-1] == "..." && len(args) >= len(params) {
		last := len(params) - 1
		params[last], args = "__VA_ARGS__", append(args[:last], strings.Join(args[last:], ", "))
	}
	return Branch{Text: text, Varies: m.otherwise[name], Attribute: identifier.ReplaceAllStringFunc(d.body, func(word string) string {
		if i := slices.Index(params, word); i >= 0 && i < len(args) {
			return args[i]
		}
		return word
	})}, len(params) == len(args)
}

// arguments gives those between the first parentheses of some code.
func arguments(code string) (args []string) {
	open := strings.IndexByte(code, '(')
	if open < 0 {
		return nil
	}
	for _, s := range Split(code, Span{open + 1, max(Closing(code, open)-1, open+1)}, ",") {
		args = append(args, Squeeze(code[s.Start:s.End]))
	}
	return args
}

// readDefinitions reads the lines that give a kernel's own macro a bound for each of some targets, and then a default:
//
//	#if !defined(MACRO) && TARGET
//	#define MACRO __launch_bounds__(128, 2)
//	#endif
//	#ifndef MACRO
//	#define MACRO
//	#endif
//
// It reports whether the file has them. A formatter may have indented or wrapped them.
func (f *File) readDefinitions(h *Head, name string) bool {
	block := `[ \t]*#\s*(?:if\s*!\s*defined\s*\(` + name + `\)\s*&&(.*)|ifndef\s+` + name + `\b.*)\n` +
		`(\s*)#\s*define\s+` + name + `\b(?:\([^()]*\))?(.*)\n\s*#\s*endif.*\n?`
	for _, at := range regexp.MustCompile(`(?m)^`+block).FindAllStringSubmatchIndex(f.Code[:h.Bound.Start], -1) {
		b := Branch{Directive: Span{at[0], at[0]}, Body: Span{at[0], at[1]}, Text: Squeeze(f.Code[at[6]:at[7]])}
		if b.Attribute = b.Text; at[2] >= 0 {
			b.If = Squeeze(f.Code[at[2]:at[3]])
			b.Attribute = strings.TrimSpace(strings.TrimSpace(f.Text[at[4]:at[5]]) + "\n" + b.Text)
		}
		if h.Branches = append(h.Branches, b); b.If != "" {
			continue
		}
		h.Form, h.Definitions = Overridable, Span{h.Branches[0].Body.Start, at[1]}
		return true
	}
	h.Branches = nil
	return false
}

// Exported reports whether one of the unit's exported headers defines the macro.
func (m Macros) Exported(name string) bool { return m.exported[name] }
