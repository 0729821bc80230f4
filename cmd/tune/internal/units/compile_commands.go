package units

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"lbtune/internal/fault"
	"lbtune/internal/fspath"
	"lbtune/internal/order"
)

const (
	fileName   = "compile_commands.json"
	regenerate = "regenerate it (with CMake, configure with -DCMAKE_EXPORT_COMPILE_COMMANDS=ON), or watch the build with --build COMMAND"
)

// jsonEntry is an entry of compile_commands.json.
type jsonEntry struct {
	Directory, File, Command, Output string
	Arguments                        []string
}

func loadCompileCommands(path string) (*Database, error) {
	text, err := readText(path)
	if err != nil {
		return nil, fault.Inputf("%w: %s", err, regenerate)
	}
	db, err := parse(path, text, readText)
	if err == nil && slices.ContainsFunc(db.Entries, func(u Entry) bool { return u.Relocatable }) {
		db.findLinks()
	}
	return db, err
}

func parse(path string, text []byte, read reader) (*Database, error) {
	var entries []jsonEntry
	if err := json.Unmarshal(text, &entries); err != nil {
		return nil, fault.Inputf("%s:%d: not a list of compile commands (%w): %s", path, lineOf(text, err), err, regenerate)
	}
	db := &Database{Path: path, Origin: path, renew: regenerate}
	for i, e := range entries {
		c, err := e.command(filepath.Dir(path), read)
		if err != nil {
			return nil, fault.Inputf("%s: entry %d %w: %s", path, i+1, err, regenerate)
		}
		db.add(c)
	}
	if len(db.Entries) == 0 {
		return nil, db.noUnits(len(entries))
	}
	return db, nil
}

func (db *Database) noUnits(entries int) error {
	return fault.Inputf("%s has no CUDA or HIP source among its %d entries: give the database of the build that compiles the kernels, "+
		"or watch that build with --build COMMAND%s", db.Origin, entries, strings.Join(slices.Insert(slices.Clone(db.Warnings), 0, ""), "\n"))
}

func lineOf(text []byte, err error) int {
	var offset int64
	if e, ok := errors.AsType[*json.SyntaxError](err); ok {
		offset = e.Offset
	} else if e, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		offset = e.Offset
	}
	return 1 + bytes.Count(text[:min(offset, int64(len(text)))], []byte("\n"))
}

// command gives the compilation of the entry's own file. A relative directory starts at base.
func (e jsonEntry) command(base string, read reader) (command, error) {
	dir := fspath.Resolve(base, e.Directory)
	calls := []call{{Dir: dir, Words: e.Arguments}}
	if len(e.Arguments) == 0 {
		var err error
		if calls, err = splitCalls(dir, e.Command); err != nil {
			return command{}, fmt.Errorf("has a command that cannot be split into words (%w)", err)
		}
	}
	if e.File == "" || len(calls) == 0 {
		return command{}, errors.New(`lacks "file", or both "command" and "arguments"`)
	}
	source := fspath.Resolve(dir, e.File)
	c := calls[0].parse(read)
	for _, other := range calls[1:] {
		if other := other.parse(read); slices.Contains(other.sources, source) && other.stage != noCode {
			c = other
		}
	}
	c.flags = slices.DeleteFunc(c.flags, func(word string) bool { return fspath.Resolve(c.dir, word) == source })
	if c.stage == linked && len(c.sources) <= 1 || c.stage == noCode && c.output == "" {
		c.stage = compiled // some generators leave -c out
	}
	if c.sources = []string{source}; e.Output != "" {
		c.output = fspath.Resolve(dir, e.Output)
	}
	return c, nil
}

// findLinks adds the link commands that compile_commands.json lacks, from what CMake left beside it.
// Without them, relocatable units are grouped by their targets.
func (db *Database) findLinks() {
	if ninja, err := loadNinja(filepath.Join(filepath.Dir(db.Path), ninjaName)); err == nil {
		db.links = append(db.links, ninja.links...)
		return
	}
	for _, target := range order.Groups(db.Entries, func(u Entry) string { return u.Binary }) {
		u := target[0]
		for _, script := range []string{"dlink.txt", "link.txt"} {
			text, _ := readText(filepath.Join(u.Binary, script))
			for line := range strings.Lines(string(text)) {
				calls, _ := splitCalls(u.Dir, line)
				for _, call := range calls {
					if l, links := call.parse(readText).link(); links {
						db.links = append(db.links, l)
					}
				}
			}
		}
	}
}
