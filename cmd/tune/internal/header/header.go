// Package header makes the macros that carry tuned bounds into a build, and the header that holds them.
package header

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"lbtune/cmd/tune/internal/source"
	"lbtune/cmd/tune/internal/spell"
	"lbtune/cmd/tune/internal/winners"
	"lbtune/compile"
	"lbtune/internal/fault"
	"lbtune/internal/outfile"
	"lbtune/results"
)

const (
	title = "// Launch bounds from lbtune. Do not edit: `tune export -o` this file to add kernels and targets.\n"
	// A header ends with one such line a macro, from which a later export reads it back.
	recordPrefix = source.ExportedMark + "2 "
)

// Kind is what an exported header is among the files that -o may name.
var Kind = outfile.Kind{Name: "an exported header",
	Pattern: regexp.MustCompile(`\A(?:\s|//.*\n|<<<<<<< .*\n|/\*(?s:.*?)\*/)*// Launch bounds from lbtune\. Do not edit`)}

// Check refuses a path that Write would refuse, for a command that exports only after long work.
func Check(path string) error {
	old, err := outfile.File{Path: path, Kind: Kind, NoForceFlag: true}.Read()
	if err == nil {
		_, err = parseHeader(path, old)
	}
	return err
}

// Verified gives a verified header for the choices, which must have been reopened. It keeps the other
// kernels and targets of old, which is the header at path so far, if there is one.
func Verified(ctx context.Context, pool *compile.Pool, choices []winners.Choice, path string, old []byte) (header []byte, warnings []string, err error) {
	set, err := parseHeader(path, old)
	if err != nil {
		return nil, nil, err
	}
	singles, err := set.add(ctx, pool, choices)
	if err != nil {
		return nil, nil, err
	}
	if header, err = set.header(); err != nil {
		return nil, nil, err
	}
	warnings = winners.Warnings(choices)
	for i, m := range singles {
		warnings = append(warnings, m.instantiation.Warnings(choices[i].Study.Kernel)...)
	}
	for _, m := range set {
		warnings = append(warnings, m.warnings()...)
		for _, t := range m.Targets {
			if !maps.Equal(t.Params, m.Params) {
				warnings = append(warnings, fmt.Sprintf("%s: host code can have only one set of parameters, so the header gives %s; for %s, build with -D for %s",
					m.Kernel, m.Params, t.Arch, t.Params))
			}
		}
	}
	return header, warnings, set.verify(ctx, choices, singles)
}

// Write exports the winners of a run's own studies to the header at path.
func Write(ctx context.Context, p *winners.Project, studies []results.Study, path string) (warnings []string, err error) {
	choices, warnings, err := winners.Choose(studies, nil, results.Gain.KeepsLaunches)
	if err != nil {
		return nil, err
	}
	if err := cmp.Or(p.Settle(ctx, choices)...); err != nil {
		return nil, err
	}
	err = outfile.File{Path: path, Kind: Kind, NoForceFlag: true}.Update(ctx, func(old []byte) ([]byte, error) {
		header, more, err := Verified(ctx, p.Pool, choices, path, old)
		warnings = append(warnings, more...)
		return header, err
	})
	return warnings, err
}

func (set Macros) header() ([]byte, error) {
	var b bytes.Buffer
	b.WriteString(title)
	b.WriteString(set.preamble())
	params := results.Params{}
	for _, m := range set {
		name, _, _ := strings.Cut(m.Kernel, "(")
		fmt.Fprintf(&b, "\n// __global__ void %s %s(...)\n", m.Use(), spell.Comment(name))
		if len(m.Params) > 0 {
			b.WriteString("// Include this before the source's own defaults, in host code too.\n")
		}
		for _, name := range slices.Sorted(maps.Keys(m.Params)) {
			if value, ok := params[name]; ok && value != m.Params[name] {
				return nil, fault.Inputf("%s and another kernel both have a parameter %s, with different winners: export each to a header of its own, with --kernel", m.Kernel, name)
			}
			params[name] = m.Params[name]
			fmt.Fprintf(&b, "#ifndef %s\n#define %[1]s %d\n#endif\n", name, m.Params[name])
		}
		for _, t := range m.Targets {
			b.WriteString(m.definition(t))
		}
		b.WriteString(m.otherwise())
	}
	b.WriteString("\n// clang-format off\n")
	for _, m := range set {
		b.WriteString(recordPrefix)
		encoder := json.NewEncoder(&b)
		encoder.SetEscapeHTML(false)
		if err := encoder.Encode(m); err != nil {
			return nil, err
		}
	}
	return b.Bytes(), nil
}

var recordLine = regexp.MustCompile(`^` + source.ExportedMark + `(\d+) `)

func parseHeader(path string, text []byte) (Macros, error) {
	var set Macros
	for i, line := range strings.Split(string(text), "\n") {
		if strings.HasPrefix(line, "<<<<<<< ") {
			return nil, fault.Inputf("%s:%d: the header has a merge conflict; take either side, and export again", path, i+1)
		}
		version := recordLine.FindStringSubmatch(line)
		if version == nil {
			continue
		}
		if version[1] != "1" && version[1] != "2" {
			return nil, fault.Inputf("%s:%d: this tune reads headers of versions 1 and 2, not version %s; upgrade it", path, i+1, version[1])
		}
		m := new(Macro)
		err := json.Unmarshal([]byte(line[len(version[0]):]), m)
		if version[1] == "1" {
			m.upgrade()
		}
		if err != nil || !m.whole() {
			return nil, fault.Inputf("%s:%d: the record is damaged; restore the line, or delete the header and export again", path, i+1)
		}
		if set.find(m.Name) != nil {
			return nil, fault.Inputf("%s:%d: %s has a second record, as after a merge; delete either line, and export again", path, i+1, m.Name)
		}
		for _, t := range m.Targets {
			for j := range t.Bounds {
				t.Bounds[j].When = spell.WithoutStd(t.Bounds[j].When)
			}
		}
		set = append(set, m)
	}
	if len(set) == 0 && len(bytes.TrimSpace(text)) > 0 {
		return nil, fault.Inputf("%s has lost its records and would be lost too: restore its last lines, or delete it and export again", path)
	}
	slices.SortStableFunc(set, func(a, b *Macro) int { return strings.Compare(a.Name, b.Name) })
	return set, nil
}

// upgrade completes a record of version 1, which has the source's whole bound only for a template or with a third argument.
func (m *Macro) upgrade() {
	own := []string{m.MaxThreads}
	for _, t := range m.Targets {
		if len(t.Own) >= 2 && t.Own[0] == m.MaxThreads {
			own, m.MaxThreads = t.Own, ""
			break
		}
	}
	m.Otherwise = []Fallback{{Attribute: launchBounds(own)}}
}

// whole reports whether a record has all its parts, and no line break in those that are written as code.
func (m *Macro) whole() bool {
	code := slices.Concat([]string{m.Name, m.MaxThreads}, m.Args, slices.Collect(maps.Keys(m.Params)))
	for _, t := range m.Targets {
		if len(t.Bounds) == 0 {
			return false
		}
		code = slices.Concat(code, []string{string(t.Arch)}, t.Own, slices.Collect(maps.Keys(t.Params)))
		for _, e := range t.Bounds {
			code = append(code, e.When, e.Guard)
		}
	}
	for _, f := range m.Otherwise {
		code = append(code, f.If, f.Attribute)
	}
	return m.Name != "" && len(m.Otherwise) > 0 && m.Otherwise[len(m.Otherwise)-1].If == "" && len(m.Targets) > 0 && !strings.ContainsAny(strings.Join(code, ""), "\r\n")
}
