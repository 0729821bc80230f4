// Package header makes the macros that carry tuned bounds into a build, and the header that holds them.
package header

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/google/renameio/v2"

	"lbtune/cmd/tune/internal/winners"
	"lbtune/compile"
	"lbtune/internal/fault"
	"lbtune/results"
)

const (
	// Title is the first line of every header.
	Title = "// Launch bounds from lbtune. Do not edit: `tune export -o` this file to add kernels and targets.\n"
	// A header ends with one such line a macro, from which a later export reads it back.
	recordPrefix   = "// lbtune-record-1 "
	maxHeaderBytes = 64 << 20
)

// Verified gives a verified header for the choices, which must have been reopened. It keeps the other
// kernels and targets of the header at path, if there is one. It does not write the file.
func Verified(ctx context.Context, pool *compile.Pool, choices []winners.Choice, path string) (header []byte, warnings []string, err error) {
	set, err := readHeader(path)
	if err != nil {
		return nil, nil, err
	}
	old := slices.Clone(set)
	uses, err := set.Build(ctx, choices)
	if err != nil {
		return nil, nil, err
	}
	for _, m := range set {
		if i := slices.IndexFunc(choices, m.serves); i >= 0 && !slices.Contains(old, m) {
			warnings = append(warnings, m.suitOtherTargets(ctx, pool, choices[i])...)
		}
	}
	if header, err = set.header(); err != nil {
		return nil, nil, err
	}
	for _, c := range choices {
		warnings = append(warnings, c.Warnings()...)
	}
	for _, m := range set {
		for _, t := range m.Targets {
			if !maps.Equal(t.Params, m.Params) {
				warnings = append(warnings, fmt.Sprintf("%s: host code can have only one set of parameters, so the header gives %s; for %s, build with -D for %s",
					m.Kernel, m.Params, t.Arch, t.Params))
			}
		}
	}
	return header, warnings, set.Verify(ctx, header, choices, uses)
}

// Write exports the winners of a run's own studies to the header at path.
func Write(ctx context.Context, pool *compile.Pool, studies []results.Study, path string) (warnings []string, err error) {
	choices, warnings, err := winners.Choose(studies, nil)
	if err != nil {
		return nil, err
	}
	if err := winners.Reopen(ctx, pool, choices, ""); err != nil {
		return nil, err
	}
	header, more, err := Verified(ctx, pool, choices, path)
	if err != nil {
		return nil, err
	}
	return append(warnings, more...), Save(path, header)
}

// Save replaces a file whole or not at all. It keeps the file's permissions, and a symbolic link to it.
func Save(path string, data []byte) error {
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	if info, err := os.Lstat(path); err == nil && !info.Mode().IsRegular() {
		return fault.Inputf("%s is not a regular file: name another, or leave out -o to print", path)
	}
	if err := renameio.WriteFile(path, data, 0o644); err != nil {
		return fault.Inputf("write %s: %w; check that its folder exists and has room", path, err)
	}
	return nil
}

func (set Macros) header() ([]byte, error) {
	var b bytes.Buffer
	b.WriteString(Title)
	b.WriteString(set.Preamble())
	params := results.Params{}
	for _, m := range set {
		name, _, _ := strings.Cut(m.Kernel, "(")
		fmt.Fprintf(&b, "\n// __global__ void %s %s(...)\n", m.Use(), Comment(name))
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
			b.WriteString(m.Definition(t))
		}
		otherwise := ""
		if m.MaxThreads != "" {
			otherwise = "__launch_bounds__((" + m.MaxThreads + "))"
			if number.MatchString(m.MaxThreads) {
				otherwise = "__launch_bounds__(" + m.MaxThreads + ")"
			}
		}
		b.WriteString(m.Otherwise(otherwise))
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

var (
	number     = regexp.MustCompile(`^\d+$`)
	recordLine = regexp.MustCompile(`^// lbtune-record-(\d+) `)
)

func readHeader(path string) (Macros, error) {
	info, err := os.Stat(path)
	if path == "" || errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err == nil && (!info.Mode().IsRegular() || info.Size() > maxHeaderBytes) {
		return nil, fault.Inputf("%s is not a header of at most %d MiB: name another file", path, maxHeaderBytes>>20)
	}
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, fault.Input(err)
	}
	return parseHeader(path, text)
}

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
		record, current := strings.CutPrefix(line, recordPrefix)
		if !current {
			return nil, fault.Inputf("%s:%d: this tune reads version 1 headers, not version %s; upgrade it", path, i+1, version[1])
		}
		m := new(Macro)
		if err := json.Unmarshal([]byte(record), m); err != nil || !m.whole() {
			return nil, fault.Inputf("%s:%d: the record is damaged; restore the line, or delete the header and export again", path, i+1)
		}
		if slices.ContainsFunc(set, func(other *Macro) bool { return other.Name == m.Name }) {
			return nil, fault.Inputf("%s:%d: %s has a second record, as after a merge; delete either line, and export again", path, i+1, m.Name)
		}
		set = append(set, m)
	}
	if len(set) == 0 && len(bytes.TrimSpace(text)) > 0 {
		return nil, fault.Inputf("%s was not written by `tune export` and would be lost: name another file", path)
	}
	slices.SortStableFunc(set, func(a, b *Macro) int { return strings.Compare(a.Name, b.Name) })
	return set, nil
}

// whole reports whether a record has all its parts, and no line break in those that are written as code.
func (m *Macro) whole() bool {
	code := slices.Concat([]string{m.Name, m.MaxThreads}, m.Args, slices.Collect(maps.Keys(m.Params)))
	for _, t := range m.Targets {
		if len(t.Bounds) == 0 {
			return false
		}
		code = slices.Concat(code, []string{t.Arch}, t.Own, slices.Collect(maps.Keys(t.Params)))
		for _, e := range t.Bounds {
			code = append(code, e.When)
		}
	}
	return m.Name != "" && len(m.Targets) > 0 && !strings.ContainsAny(strings.Join(code, ""), "\r\n")
}
