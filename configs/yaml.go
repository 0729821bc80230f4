package configs

import (
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/agnivade/levenshtein"
	"go.yaml.in/yaml/v4"

	"lbtune/internal/fault"
)

// maxNodes bounds a job with its aliases written out.
const maxNodes = 1 << 20

// document is a job file being read. It keeps the first error and lets reading go on with zero values,
// so that the schema reads as a plain list of keys.
type document struct {
	path, dir string
	lines     [][]rune
	err       error
}

// node is a place in a document. Its YAML is nil for a key that is absent or has no value.
type node struct {
	doc  *document
	yaml *yaml.Node
	key  string
	line int
}

func (d *document) parse(text []byte) node {
	root := node{doc: d, key: "the job", line: 1}
	for line := range strings.Lines(string(text)) {
		d.lines = append(d.lines, []rune(line))
	}
	var files []yaml.Node
	if err := yaml.Load(text, &files, yaml.WithAllDocuments()); err != nil {
		if syntax, ok := errors.AsType[*yaml.LoadError](err); ok {
			root.line, err = max(syntax.Mark.Line, 1), errors.New(syntax.Message)
		}
		root.failf("this is not valid YAML: %v; %s", err, syntaxCure(string(text)))
		return root
	}
	for _, file := range files {
		budget := maxNodes
		switch top := root.child(root.key, file.Content[0]); {
		case !top.present():
		case root.present():
			top.failf("a second job starts here; give each job a file of its own")
		case !fits(top.yaml, 0, &budget):
			root.failf("with its aliases written out, the job is too large or too deep; put data in a file")
		default:
			root = top
		}
	}
	if !root.present() {
		root.failf("the job is empty; `tune init SOURCE` writes one to start from")
	}
	return root
}

// syntaxCure names what an editor or a paste most likely did to a file that does not parse.
func syntaxCure(text string) string {
	switch {
	case strings.Contains(text, "\u00a0"):
		return "replace its no-break spaces (U+00A0) with plain ones"
	case strings.HasPrefix(strings.TrimSpace(text), "```"):
		return "remove the ``` lines"
	case strings.Contains(text, "\t"):
		return "indent with spaces, not tabs"
	}
	return "check the indentation, save as UTF-8, and put quotes around text with punctuation"
}

// fits reports whether n, with its aliases written out, is within the budget of nodes and a sane depth.
func fits(n *yaml.Node, depth int, budget *int) bool {
	if *budget -= 1 + len(n.Value)/16; *budget < 0 || depth > 100 {
		return false
	}
	if n.Alias != nil {
		return fits(n.Alias, depth+1, budget)
	}
	return !slices.ContainsFunc(n.Content, func(c *yaml.Node) bool { return !fits(c, depth+1, budget) })
}

func (n node) child(key string, y *yaml.Node) node {
	c := node{doc: n.doc, yaml: y, key: key, line: y.Line}
	if y.Alias != nil {
		c.yaml = y.Alias
	}
	if y.Kind == yaml.ScalarNode && n.doc.at(y) == '!' {
		c.failf("YAML reads a leading ! as a tag; put quotes around the value")
	}
	if c.yaml.ShortTag() == "!!null" {
		c.yaml = nil
	}
	return c
}

// at gives the character that y starts with. The parser leaves no other trace of the tag in "! A".
func (d *document) at(y *yaml.Node) rune {
	if y.Line < 1 || y.Line > len(d.lines) || y.Column < 1 || y.Column > len(d.lines[y.Line-1]) {
		return 0
	}
	return d.lines[y.Line-1][y.Column-1]
}

func (n node) where() string { return fmt.Sprintf("%s:%d", n.doc.path, n.line) }

func (n node) errorf(format string, args ...any) error {
	return fault.Inputf("%s: %s", n.where(), fmt.Sprintf(format, args...))
}

func (n node) failf(format string, args ...any) {
	if n.doc.err == nil {
		n.doc.err = n.errorf(format, args...)
	}
}

func (n node) present() bool          { return n.yaml != nil }
func (n node) is(kind yaml.Kind) bool { return n.present() && n.yaml.Kind == kind }

// required fails for an absent key, with an example of its value.
func (n node) required(example string) node {
	if !n.present() {
		n.failf("%s is missing; add, for example, `%s: %s`", n.key, n.key, example)
	}
	return n
}

// list gives the items of a list. A single value stands for a list of one.
func (n node) list() []node {
	if !n.present() {
		return nil
	}
	if !n.is(yaml.SequenceNode) {
		return []node{n}
	}
	var items []node
	for _, y := range n.yaml.Content {
		if item := n.child(n.key, y); item.present() {
			items = append(items, item)
		} else {
			item.failf("%s has an empty item; fill it in or remove it", n.key)
		}
	}
	return items
}

// entries gives a mapping's values in order. Those merged in by "<<" come first, unless overridden.
func (n node) entries() []node {
	if !n.is(yaml.MappingNode) {
		if n.present() {
			n.failf("%s takes `key: value` pairs, with a space after each colon", n.key)
		}
		return nil
	}
	var merged, own []node
	lines := map[string]int{}
	for pair := range slices.Chunk(n.yaml.Content, 2) {
		entry := n.child(pair[0].Value, pair[1])
		entry.line = pair[0].Line
		if entry.key == "<<" {
			for _, base := range entry.list() {
				merged = append(merged, base.entries()...)
			}
			continue
		}
		if first, ok := lines[entry.key]; ok {
			entry.failf("%s is already given on line %d; keep one", entry.key, first)
		}
		lines[entry.key], own = entry.line, append(own, entry)
	}
	return append(slices.DeleteFunc(merged, func(entry node) bool {
		_, overridden := lines[entry.key]
		lines[entry.key] = entry.line
		return overridden
	}), own...)
}

// record is a mapping with known keys.
type record struct {
	node
	fields map[string]node
}

// record reads a mapping whose keys are among those given, in any letter case and with - for _.
func (n node) record(keys ...string) record {
	r := record{n, map[string]node{}}
	for _, entry := range n.entries() {
		key := strings.ReplaceAll(strings.ToLower(entry.key), "-", "_")
		switch first, repeated := r.fields[key]; {
		case repeated:
			entry.failf("%s is already given on line %d; keep one", key, first.line)
		case slices.Contains(keys, key):
		case !entry.present() && !identifier.MatchString(key):
			entry.failf("%q stands where a key belongs; put a space after each colon, and quotes around a value that has a comma", entry.key)
		default:
			entry.failf("unknown key %q in %s; %s", entry.key, n.key, suggest(key, keys))
		}
		entry.key = key
		r.fields[key] = entry
	}
	return r
}

func (r record) get(key string) node {
	if n, ok := r.fields[key]; ok {
		return n
	}
	return node{doc: r.doc, key: key, line: r.line}
}

func (r record) has(keys ...string) bool {
	return slices.ContainsFunc(keys, func(key string) bool { return r.get(key).present() })
}

// forbid fails for any of the keys that is given, since it would have no effect.
func (r record) forbid(why string, keys ...string) {
	for _, key := range keys {
		if r.has(key) {
			r.get(key).failf("%s does not apply to %s; remove it", key, why)
		}
	}
}

func (n node) text() string {
	if n.is(yaml.ScalarNode) {
		return strings.TrimSpace(n.yaml.Value)
	}
	if n.present() {
		n.failf("%s takes a single value here; put quotes around text that has a colon or starts with a bracket", n.key)
	}
	return ""
}

func (n node) texts() (texts []string) {
	for _, item := range n.list() {
		texts = append(texts, item.text())
	}
	return texts
}

func (n node) boolean(otherwise bool) bool {
	switch strings.ToLower(n.text()) {
	case "true", "yes", "on", "1":
		return true
	case "false", "no", "off", "0":
		return false
	case "":
	default:
		n.failf("%s is %q; write true or false", n.key, n.text())
	}
	return otherwise
}

// nonNegative reads a finite number from zero up.
func (n node) nonNegative(otherwise float64) float64 {
	if !n.present() {
		return otherwise
	}
	x, err := strconv.ParseFloat(n.text(), 64)
	if err != nil || !(x >= 0) || math.IsInf(x, 0) {
		n.failf("%s is %q; write a number from 0 up, such as 0.5", n.key, n.text())
	}
	return x
}

// path reads the name of something that exists, and makes it absolute.
func (n node) path() string {
	path := n.text()
	if path == "" {
		return ""
	}
	if !filepath.IsAbs(path) {
		path = filepath.Join(n.doc.dir, path)
	}
	if _, err := os.Stat(path); err != nil {
		n.failf("%s %s: %v; a path is absolute, or relative to the job file", n.key, path, errors.Unwrap(err))
	}
	return path
}

// nearest gives the choice that word is most likely a slip for, or nothing.
func nearest(word string, choices []string) string {
	best, distance := "", 1+min(len(word)/2, 2)
	for _, choice := range choices {
		if d := levenshtein.ComputeDistance(strings.ToLower(word), strings.ToLower(choice)); d < distance {
			best, distance = choice, d
		}
	}
	return best
}

func suggest(word string, choices []string) string {
	if near := nearest(word, choices); near != "" {
		return "did you mean " + near + "?"
	}
	return "choose among " + strings.Join(choices, ", ")
}
