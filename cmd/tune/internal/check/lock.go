package check

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/google/renameio/v2"
	"go.yaml.in/yaml/v4"

	"lbtune/gpu"
	"lbtune/internal/fault"
)

const (
	lockVersion  = 1
	maxLockBytes = 64 << 20 // some 200,000 kernels
	lockHeading  = "# What each kernel compiled to when its bound was last accepted. Commit this file.\n" +
		"# `tune check --lock FILE` compares with it, and --update rewrites it.\n"
)

// lock is the file that docs/check.md describes. Its paths are relative to its own folder.
type lock struct {
	Version int           `yaml:"version"`
	Units   []*lockedUnit `yaml:"units"`

	path string
}

type lockedInput struct {
	Source string   `yaml:"source"`
	Dir    string   `yaml:"dir,omitempty"`
	Flags  []string `yaml:"flags,flow,omitempty"`
}

// lockedUnit is a translation unit for one architecture.
type lockedUnit struct {
	lockedInput `yaml:",inline"`
	// With CompileCommands the build's flags are read afresh each time, and Flags are added to them.
	CompileCommands string          `yaml:"compile_commands,omitempty"`
	Link            []lockedInput   `yaml:"link,omitempty"`
	Arch            string          `yaml:"arch"`
	Compiler        string          `yaml:"compiler"`
	Kernels         []*lockedKernel `yaml:"kernels"`

	arch gpu.Arch
}

type lockedKernel struct {
	Kernel string `yaml:"kernel"`
	Bound  string `yaml:"bound"`
	// Block and SharedBytes are kept only where they were given.
	Block       string  `yaml:"block,omitempty"`
	SharedBytes int     `yaml:"shared_bytes,omitempty"`
	Registers   int     `yaml:"registers"`
	Spilled     int     `yaml:"spilled"`
	Blocks      int     `yaml:"blocks_per_sm"`
	Occupancy   float64 `yaml:"occupancy"`
	Code        string  `yaml:"code"`
	Job         string  `yaml:"job,omitempty"`
	Accepted    []Kind  `yaml:"accepted,flow,omitempty"`
}

func (k *lockedKernel) state(in *lockedUnit) *State {
	return &State{k.Bound, k.Registers, k.Spilled, k.Blocks, k.Occupancy, in.Compiler, k.Code}
}

// launch gives what the entry records of the launch. The entry may be nil.
func (k *lockedKernel) launch() gpu.Launch {
	if k == nil {
		return gpu.Launch{}
	}
	block, _ := gpu.ParseDim(k.Block) // checked on reading; an empty one is all zeros
	return gpu.Launch{Block: block, SharedBytes: k.SharedBytes}
}

// renewed gives the entry that accepts a kernel as it is now. The old entry may be nil.
func (k *lockedKernel) renewed(now *Kernel, launch gpu.Launch) *lockedKernel {
	renewed := &lockedKernel{Kernel: now.Name, Bound: now.Bound, SharedBytes: launch.SharedBytes, Registers: now.Registers,
		Spilled: now.Spilled, Blocks: now.Blocks, Occupancy: math.Round(1000*now.Occupancy) / 1000, Code: now.CodeHash}
	if launch.Block != (gpu.Dim{}) {
		renewed.Block = launch.Block.String()
	}
	if k != nil {
		renewed.Job = k.Job
	}
	for _, f := range now.Findings {
		renewed.Accepted = append(renewed.Accepted, f.Kind)
	}
	return renewed
}

func (r Request) openLock() (*lock, error) {
	switch {
	case r.Lock != "":
		return readLock(r.Lock, r.Update)
	case r.Update:
		return nil, fault.Inputf("--update needs --lock FILE")
	}
	return &lock{}, nil
}

// readLock gives an empty lock for a file that is missing or empty, if it is about to be written.
func readLock(path string, writing bool) (*lock, error) {
	l := &lock{Version: lockVersion, path: absolute(path)}
	info, err := os.Stat(path)
	switch {
	case writing && (errors.Is(err, fs.ErrNotExist) || err == nil && info.Mode().IsRegular() && info.Size() == 0):
		return l, nil
	case errors.Is(err, fs.ErrNotExist):
		return nil, fault.Inputf("there is no lock at %s: name the sources and add --update to write one", path)
	case err == nil && (!info.Mode().IsRegular() || info.Size() > maxLockBytes):
		return nil, fault.Inputf("%s is not a file of at most %d MiB: give --lock the path of a lock file", path, maxLockBytes>>20)
	}
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, fault.Inputf("read the lock: %w", err)
	}
	if err := l.parse(text); err != nil {
		return nil, fault.Inputf("%s: %w; mend it, or delete it and write it again with --update", path, err)
	}
	return l, nil
}

func (l *lock) parse(text []byte) error {
	if at := bytes.Index(text, []byte("\n<<<<<<< ")); at >= 0 {
		return fmt.Errorf("line %d holds an unresolved merge conflict", 2+bytes.Count(text[:at], []byte("\n")))
	}
	var head struct{ Version int }
	switch err := yaml.Unmarshal(text, &head); {
	case err != nil:
		return fmt.Errorf("it is not a lock: %w", err)
	case head.Version == 0:
		return errors.New("it is not a lock, since it has no version")
	case head.Version != lockVersion:
		return fmt.Errorf("it has version %d, and this tune reads version %d", head.Version, lockVersion)
	}
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	decoder.KnownFields(true)
	if err := decoder.Decode(l); err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	for i, u := range l.Units {
		if u == nil || u.Source == "" {
			return fmt.Errorf("unit %d has no source", i+1)
		}
		if err := u.validate(); err != nil {
			return fmt.Errorf("%s for %s: %w", u.Source, u.Arch, err)
		}
	}
	return nil
}

func (u *lockedUnit) validate() (err error) {
	if u.arch, err = gpu.Lookup(u.Arch); err != nil {
		return err
	}
	for _, k := range u.Kernels {
		if k == nil || k.Kernel == "" || k.Code == "" {
			return errors.New("a kernel lacks its name or its code")
		}
		if _, err := gpu.ParseDim(k.Block); err != nil && k.Block != "" {
			return fmt.Errorf("%s: %w", k.Kernel, err)
		}
		if err := k.launch().Validate(); err != nil {
			return fmt.Errorf("%s: %w", k.Kernel, err)
		}
		for i, kind := range k.Accepted {
			if k.Accepted[i] = Kind(strings.ToLower(string(kind))); ruleIndex(k.Accepted[i]) < 0 || k.Accepted[i] == Kind(Retune) {
				return fmt.Errorf("%s accepts %q, which is not a kind of finding", k.Kernel, kind)
			}
		}
	}
	return nil
}

func (l *lock) unitsOf(source string) []*lockedUnit {
	relative := l.relative(source)
	return slices.DeleteFunc(slices.Clone(l.Units), func(u *lockedUnit) bool { return filepath.Clean(u.Source) != relative })
}

// record puts a target's kernels in the lock. Unless they are the whole unit, its other entries are kept.
func (l *lock) record(t *target, whole bool) {
	u := &lockedUnit{lockedInput: l.portable(t.spec.Input), Arch: t.spec.Arch.Name(), arch: t.spec.Arch, Compiler: t.compiler}
	if t.database != "" {
		extra := t.spec.Input
		extra.Flags = t.extra
		u.lockedInput, u.CompileCommands = l.portable(extra), l.relative(t.database)
		u.Dir = ""
	} else {
		for _, in := range t.spec.Link {
			u.Link = append(u.Link, l.portable(in))
		}
	}
	if t.locked != nil && !whole {
		u.Kernels = slices.Clone(t.locked.Kernels)
	}
	for _, e := range t.entries {
		u.Kernels = append(slices.DeleteFunc(u.Kernels, func(k *lockedKernel) bool { return k == e.old }), e.renewed)
	}
	if i := slices.Index(l.Units, t.locked); i >= 0 {
		l.Units[i] = u
	} else {
		l.Units = append(l.Units, u)
	}
}

func (l *lock) save() error {
	// A unit with no kernel says nothing, unless its place tells which of a build's targets the next one is.
	l.Units = slices.DeleteFunc(l.Units, func(u *lockedUnit) bool { return len(u.Kernels) == 0 && u.CompileCommands == "" })
	slices.SortStableFunc(l.Units, func(a, b *lockedUnit) int {
		return cmp.Or(cmp.Compare(a.Source, b.Source), cmp.Compare(a.Arch, b.Arch))
	})
	for _, u := range l.Units {
		slices.SortFunc(u.Kernels, func(a, b *lockedKernel) int { return cmp.Compare(a.Kernel, b.Kernel) })
	}
	text, err := l.marshal()
	if err != nil {
		return err
	}
	if err := renameio.WriteFile(l.path, text, 0o644); err != nil {
		return fault.Inputf("write the lock %s: %w; give --lock a path in a writable folder", l.path, errors.Unwrap(err))
	}
	return nil
}

// marshal puts each kernel on one line, so that a diff of the file names the kernels that changed.
func (l *lock) marshal() ([]byte, error) {
	var document yaml.Node
	if err := document.Encode(l); err != nil {
		return nil, err
	}
	for _, unit := range document.Content[len(document.Content)-1].Content {
		for _, kernel := range unit.Content[len(unit.Content)-1].Content {
			kernel.Style = yaml.FlowStyle
		}
	}
	text, err := yaml.Dump(&document, yaml.WithIndent(2), yaml.WithLineWidth(-1))
	return append([]byte(lockHeading), text...), err
}
