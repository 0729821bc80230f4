package lock

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"lbtune/gpu"
	"lbtune/internal/fault"
	"lbtune/internal/guard"
	"lbtune/internal/outfile"
)

const (
	version  = 2
	maxBytes = 64 << 20 // some 200,000 kernels
	heading  = "# What each kernel compiled to when its bound was last accepted. Commit this file.\n" +
		"# `tune check --lock FILE` compares with it, and --update rewrites it.\n"
)

var fileKind = outfile.Kind{Name: "a lock", Pattern: regexp.MustCompile(`\A# What each kernel compiled to|(?m)^version: *\d+\s+units:`)}

// Read reads a lock that must exist.
func Read(path string) (*Lock, error) {
	info, err := os.Stat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, fault.Inputf("there is no lock at %s: to write one, give --update with the sources or the build", path)
	case err == nil && (!info.Mode().IsRegular() || info.Size() > maxBytes):
		return nil, fault.Inputf("%s is not a file of at most %d MiB: give --lock the path of a lock file", path, maxBytes>>20)
	}
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, fault.Inputf("read the lock: %w", err)
	}
	return decode(path, text)
}

// Open reads a lock that is about to be saved. It is empty if the file is missing or blank, or with force if the file
// is of another kind.
func Open(path string, force bool) (*Lock, error) {
	text, err := outfile.File{Path: path, Kind: fileKind, Force: force}.Read()
	if err != nil {
		return nil, err
	}
	l := &Lock{path: Absolute(path)}
	if text != nil {
		if l, err = decode(path, text); err != nil {
			return nil, err
		}
	}
	l.force = force
	return l, nil
}

// Check refuses a path that Open would refuse. A command calls it before it changes anything else.
func Check(path string, force bool) error {
	_, err := Open(path, force)
	return err
}

func decode(path string, text []byte) (*Lock, error) {
	l := &Lock{path: Absolute(path), read: text}
	if err := l.parse(text); err != nil {
		return nil, fault.Inputf("%s: %w; mend it, or delete it and write it again with --update", path, err)
	}
	return l, nil
}

func (l *Lock) parse(text []byte) error {
	if at := bytes.Index(text, []byte("\n<<<<<<< ")); at >= 0 {
		return fmt.Errorf("line %d holds an unresolved merge conflict", 2+bytes.Count(text[:at], []byte("\n")))
	}
	var head struct{ Version int }
	switch err := yaml.Unmarshal(text, &head); {
	case err != nil:
		return fmt.Errorf("it is not a lock: %w", err)
	case head.Version == 0:
		return errors.New("it is not a lock, since it has no version")
	case head.Version < 0 || head.Version > version:
		return fmt.Errorf("it has version %d, and this tune reads versions up to %d", head.Version, version)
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

func (u *Unit) validate() error {
	if _, err := gpu.Lookup(u.Arch); err != nil {
		return err
	}
	for _, k := range u.Kernels {
		if k == nil || k.Kernel == "" || k.Code == "" {
			return errors.New("a kernel lacks its name or its code")
		}
		if _, err := gpu.ParseDim(k.Block); err != nil && k.Block != "" {
			return fmt.Errorf("%s: %w", k.Kernel, err)
		}
		if err := k.Launch().Validate(); err != nil {
			return fmt.Errorf("%s: %w", k.Kernel, err)
		}
		for i, kind := range k.Accepted {
			if k.Accepted[i] = guard.Kind(strings.ToLower(string(kind))); !slices.Contains(acceptable, k.Accepted[i]) {
				return fmt.Errorf("%s accepts %q, which is not a kind of finding", k.Kernel, kind)
			}
		}
	}
	return nil
}

// Save writes the lock. What another process has written there since it was read is kept, except for the kernels
// that this one changed too.
func (l *Lock) Save(ctx context.Context) error {
	return outfile.File{Path: l.path, Kind: fileKind, Force: l.force}.Update(ctx, func(present []byte) ([]byte, error) {
		if present != nil && !bytes.Equal(present, l.read) {
			theirs, err := decode(l.path, present)
			if err != nil {
				return nil, err
			}
			var base Lock
			_ = base.parse(l.read) // it was parsed before, or is empty
			l.Units = merge(base.Units, l.Units, theirs.Units)
		}
		l.tidy()
		var err error
		l.read, err = l.marshal()
		return l.read, err
	})
}

// tidy sorts the lock, and gives it the earliest version that can hold it, so that a team need not upgrade all at once.
func (l *Lock) tidy() {
	// A unit with no kernel says nothing, unless its place tells which of a build's targets the next one is.
	l.Units = slices.DeleteFunc(l.Units, func(u *Unit) bool { return len(u.Kernels) == 0 && !u.FollowsBuild() })
	slices.SortStableFunc(l.Units, func(a, b *Unit) int {
		return cmp.Or(cmp.Compare(a.Source, b.Source), cmp.Compare(a.Arch, b.Arch))
	})
	l.Version = 1
	for _, u := range l.Units {
		if u.Watched != "" || u.FollowsBuild() && len(u.Link) > 0 || reference.MatchString(fmt.Sprint(u.Input, u.Link, u.CompileCommands)) {
			l.Version = version
		}
		slices.SortFunc(u.Kernels, func(a, b *Kernel) int { return cmp.Compare(a.Kernel, b.Kernel) })
	}
}

// marshal puts each kernel on one line, so that a diff of the file names the kernels that changed.
func (l *Lock) marshal() ([]byte, error) {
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
	return append([]byte(heading), text...), err
}
