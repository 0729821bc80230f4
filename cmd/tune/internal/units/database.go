// Package units finds the GPU translation units of a build, each with the flags that the build really uses,
// from the command line or from compile_commands.json. It assumes POSIX quoting. It leaves the meaning of flags to package
// compile, and knows only enough of them to find the compiler, the source and the target.
package units

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"lbtune/compile"
	"lbtune/internal/fault"
)

const (
	fileName = "compile_commands.json"
	// maxFileBytes is several times the database of a project the size of LLVM or PyTorch.
	maxFileBytes = 512 << 20
	regenerate   = "regenerate it (with CMake, configure with -DCMAKE_EXPORT_COMPILE_COMMANDS=ON)"
)

// Entry is one compilation of a CUDA or HIP source.
type Entry struct {
	// Source and Dir, the compiler's working directory, are absolute.
	Source, Dir string
	// Compiler is an absolute path, or a bare name to look for on PATH.
	Compiler string
	// Flags are the compiler's arguments less the source, with response files expanded.
	Flags []string
	HIP   bool
	// Relocatable is set under -rdc or -fgpu-rdc, where device code is linked across units.
	Relocatable bool
	// Object is the absolute path of the output, or empty if the entry names none.
	Object string
	// Binary is equal for the units of one program or library, as far as their object paths tell.
	Binary string
	// Stale says why the entry no longer describes the tree. Such a unit cannot be built.
	Stale error
}

// Database is the GPU units of one compile_commands.json, in the file's order.
type Database struct {
	Path    string
	Entries []Entry
}

type record struct {
	Directory, File, Command, Output string
	Arguments                        []string
}

// Load reads a compile_commands.json, given the file or the folder that holds it. A database with no
// GPU unit is an error. Stale entries are not: see Entry.Stale.
func Load(path string) (*Database, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		path = filepath.Join(path, fileName)
	}
	text, err := readText(path)
	if err != nil {
		return nil, fault.Inputf("%w: %s", err, regenerate)
	}
	return parse(path, text, readText)
}

// readText reads a file of bounded size and drops its byte-order mark.
func readText(path string) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	text, err := io.ReadAll(io.LimitReader(f, maxFileBytes+1))
	switch {
	case err != nil:
		return nil, err
	case len(text) > maxFileBytes:
		return nil, fmt.Errorf("%s is larger than %d MiB", path, maxFileBytes>>20)
	case bytes.HasPrefix(text, []byte("\xff\xfe")), bytes.HasPrefix(text, []byte("\xfe\xff")):
		return nil, fmt.Errorf("%s is UTF-16, not UTF-8", path)
	}
	return bytes.TrimPrefix(text, []byte("\xef\xbb\xbf")), nil
}

func parse(path string, text []byte, read reader) (*Database, error) {
	var entries []record
	if err := json.Unmarshal(text, &entries); err != nil {
		return nil, fault.Inputf("%s:%d: not a list of compile commands (%w): %s", path, lineOf(text, err), err, regenerate)
	}
	db := &Database{Path: path}
	for i, e := range entries {
		unit, isGPU, err := e.unit(filepath.Dir(path), read)
		if err != nil {
			return nil, fault.Inputf("%s: entry %d %w: %s", path, i+1, err, regenerate)
		}
		if unit.Stale != nil {
			unit.Stale = fault.Inputf("%s is stale (%w): %s", path, unit.Stale, regenerate)
		}
		if isGPU {
			db.Entries = append(db.Entries, unit)
		}
	}
	if len(db.Entries) == 0 {
		return nil, fault.Inputf("%s has no CUDA or HIP source among its %d entries: give the database of the build that compiles the kernels", path, len(entries))
	}
	return db, nil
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

// Find gives the first unit that compiles source. Several targets may compile one source; Entries has them all.
func (db *Database) Find(source string) (Entry, error) {
	want, err := os.Stat(source)
	if err != nil {
		return Entry{}, fault.Input(err)
	}
	namesake := ""
	for _, u := range db.Entries {
		if have, err := os.Stat(u.Source); err == nil && os.SameFile(want, have) {
			return u, u.Stale
		}
		if filepath.Base(u.Source) == filepath.Base(source) {
			namesake = ", only " + u.Source
		}
	}
	return Entry{}, fault.Inputf("%s does not compile %s%s: name a source that the build compiles, or %s", db.Path, source, namesake, regenerate)
}

// Spec says how the build compiles u, with the units that are linked with it.
func (db *Database) Spec(u Entry) compile.Spec {
	spec := compile.Spec{Input: u.input(), Compiler: u.Compiler}
	if u.HIP { // it is compiled alone, with a warning under -fgpu-rdc
		return spec
	}
	for _, other := range db.Link(u) {
		spec.Link = append(spec.Link, other.input())
	}
	return spec
}

func (u Entry) input() compile.Input {
	return compile.Input{Source: u.Source, Flags: u.Flags, Dir: u.Dir}
}

// Link gives the other units whose device code is linked with u's. It is empty unless u is relocatable.
func (db *Database) Link(u Entry) []Entry {
	var units []Entry
	seen := map[string]bool{u.Source: true}
	for _, other := range db.Entries {
		if u.Relocatable && other.Relocatable && other.Binary == u.Binary && other.Stale == nil && !seen[other.Source] {
			seen[other.Source] = true
			units = append(units, other)
		}
	}
	return units
}
