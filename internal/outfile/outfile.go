// Package outfile writes the files that a user names, as with -o. It replaces only an earlier output of the same
// kind, keeps what the file system knows of the file, and lets processes that update one file take turns.
package outfile

import (
	"bytes"
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"

	"lbtune/internal/fault"
	"lbtune/internal/fspath"
)

const (
	// headBytes is how much of a file a Kind's pattern sees.
	headBytes = 64 << 10
	// maxUpdateBytes limits the files that Update reads whole.
	maxUpdateBytes = 256 << 20
)

// Kind is one kind of output.
type Kind struct {
	// Name ends the sentence "FILE is not ...", as in "an exported header".
	Name string
	// Pattern matches the first 64 KiB of every output of the kind. It sees no byte-order mark, and CRLF as LF.
	Pattern *regexp.Regexp
}

// File is a file that a command was told to write.
type File struct {
	Path string
	Kind Kind
	// Force allows a file of another kind to be replaced.
	Force bool
	// NoForceFlag is set for a command that has no --force to advise.
	NoForceFlag bool
}

// Check refuses a path that Write would refuse. A command calls it before work that takes long.
func (f File) Check() error {
	_, err := f.holdsEarlierOutput()
	return err
}

// Write creates the file, or replaces one that is blank or an earlier output of the kind.
func (f File) Write(data []byte) error {
	if err := f.Check(); err != nil {
		return err
	}
	return Replace(f.Path, data)
}

// Update replaces the file with what change makes of its content, which is nil unless the file is an earlier output.
// It waits for any other Update of the file, in this process or another. An error from change leaves the file alone.
func (f File) Update(ctx context.Context, change func(old []byte) ([]byte, error)) error {
	unlock, err := Lock(ctx, f.Path)
	if err != nil {
		return err
	}
	defer unlock()
	old, err := f.Read()
	if err != nil {
		return err
	}
	data, err := change(old)
	if err != nil {
		return err
	}
	return Replace(f.Path, data)
}

// Read gives the earlier output that the file holds, or nil if there is none. It refuses what Write would refuse.
func (f File) Read() ([]byte, error) {
	if earlier, err := f.holdsEarlierOutput(); !earlier {
		return nil, err
	}
	text, err := fspath.Head(f.Path, maxUpdateBytes+1)
	if len(text) > maxUpdateBytes {
		return nil, fault.Inputf("%s is over %d MiB, which is too large for %s: name another file", f.Path, maxUpdateBytes>>20, f.Kind.Name)
	}
	return text, fault.Input(err)
}

func (f File) holdsEarlierOutput() (bool, error) {
	info, err := regular(fspath.Real(f.Path))
	if err != nil {
		return false, err
	}
	if info == nil {
		if _, err := os.Stat(filepath.Dir(f.Path)); err != nil {
			return false, cannotWrite(f.Path, err)
		}
		return false, nil
	}
	head, err := fspath.Head(f.Path, headBytes)
	if err != nil {
		return false, fault.Input(err)
	}
	head = bytes.ReplaceAll(bytes.TrimPrefix(head, []byte("\ufeff")), []byte("\r\n"), []byte("\n"))
	switch blank := info.Size() <= headBytes && len(bytes.TrimSpace(head)) == 0; {
	case f.Kind.Pattern.Match(head):
		return true, nil
	case blank || f.Force:
		return false, nil
	}
	if f.NoForceFlag {
		return false, fault.Inputf("%s is not %s and would be lost: name another file, or move this one away", f.Path, f.Kind.Name)
	}
	return false, fault.Inputf("%s is not %s and would be lost: name another file, or add --force to replace it", f.Path, f.Kind.Name)
}

// regular describes the file at path, or gives nil if there is none. It refuses a folder, a device or a pipe.
func regular(path string) (fs.FileInfo, error) {
	info, err := os.Lstat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, nil
	case err != nil:
		return nil, cannotWrite(path, err)
	case !info.Mode().IsRegular():
		return nil, fault.Inputf("%s is not a regular file: name another, or leave out -o to print", path)
	}
	return info, nil
}

func cannotWrite(path string, err error) error {
	return fault.Inputf("write %s: %w; check that its folder exists, is writable and has room", path, err)
}
