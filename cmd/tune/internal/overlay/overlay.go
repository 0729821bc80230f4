// Package overlay keeps a program from changing files. A preloaded library sends each change to a layer, which all of the
// run's processes see over the real files, and which is thrown away afterwards. Since the real files are never written, it
// does not matter how a run ends. The package assumes 64-bit Linux with glibc, and needs no privilege. See src/overlay.c.
package overlay

import (
	"cmp"
	"context"
	"debug/elf"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"lbtune/cmd/tune/internal/clib"
	"lbtune/internal/cachedir"
	"lbtune/internal/fspath"
)

//go:embed src
var sources embed.FS

// Layer takes one run's changes. It must be discarded once the run's processes have ended. The zero value takes none.
type Layer struct {
	// Env has the settings that put a process and its descendants under the layer.
	Env []string
	// Preloaded is what Env preloads, for a caller that has more to preload.
	Preloaded []string

	removals []func() error
}

// New makes an empty layer in the kept folder, where cachedir.Sweep removes it if this process is killed. What a run changes
// in that folder really changes, as it does in the system's and the driver's own folders.
func New(ctx context.Context, kept string) (*Layer, error) {
	library, err := clib.Build(ctx, sources, "", []string{"src/overlay.c", "-ldl"})
	if err != nil {
		return nil, fmt.Errorf("build the library that protects the program's files: %w", err)
	}
	l := &Layer{}
	dir, remove, err := cachedir.Scratch(resolved(kept))
	if err == nil {
		l.removals = append(l.removals, remove)
		err = cmp.Or(os.Mkdir(filepath.Join(dir, "hidden"), 0o700), os.WriteFile(filepath.Join(dir, "lock"), nil, 0o600),
			os.WriteFile(filepath.Join(dir, "passing"), []byte(strings.Join(append(passing(), resolved(kept)), "\x00")), 0o600))
	}
	if err == nil {
		if library, remove, err = clib.Preloadable(library); remove != nil {
			l.removals = append(l.removals, remove)
		}
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("make a folder for the files that the program writes: %w", err), l.Discard())
	}
	l.Preloaded = []string{library}
	l.Env = append(clib.Preload(library), "LBTUNE_OVERLAY="+dir)
	return l, nil
}

// Discard removes the layer.
func (l *Layer) Discard() (err error) {
	for _, remove := range l.removals {
		err = errors.Join(err, remove())
	}
	return err
}

// passing lists the folders that hold none of the program's files: the system's, the driver's cache of compiled PTX, and that
// of the MPS daemon. The user may have set either of those to a folder with other uses, such as /tmp.
func passing() []string {
	folders := []string{"/dev", "/proc", "/sys"}
	home, _ := os.UserHomeDir()
	for _, folder := range []string{
		cmp.Or(os.Getenv("CUDA_CACHE_PATH"), filepath.Join(home, ".nv")),
		cmp.Or(os.Getenv("CUDA_MPS_PIPE_DIRECTORY"), "/tmp/nvidia-mps"),
	} {
		if folder = resolved(folder); !holds(folder, ".") && !holds(folder, os.TempDir()) {
			folders = append(folders, folder)
		}
	}
	return folders
}

func holds(folder, path string) bool { return fspath.Holds(folder, resolved(path)) }

// resolved gives a whole path without links, of which the end need not exist.
func resolved(path string) string {
	if !filepath.IsAbs(path) {
		working, _ := os.Getwd()
		path = filepath.Join("/", resolved(cmp.Or(working, "/")), path)
	}
	if target, err := filepath.EvalSymlinks(path); err == nil {
		return target
	}
	return filepath.Join(resolved(filepath.Dir(path)), filepath.Base(path))
}

// Gap says why a layer would not take a command's changes, as far as that shows before it runs. It is otherwise empty.
func Gap(command string) string {
	if holds("/dev", ".") {
		return "the working folder is under /dev"
	}
	path, _ := exec.LookPath(command)
	if info, err := os.Stat(path); err == nil && info.Mode()&(fs.ModeSetuid|fs.ModeSetgid) != 0 {
		return "it is a setuid or setgid program"
	}
	f, err := elf.Open(path)
	if err != nil {
		return ""
	}
	defer f.Close()
	if !slices.ContainsFunc(f.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP }) {
		return "it is linked statically"
	}
	if f.Section(".go.buildinfo") != nil {
		return "Go programs make their own system calls"
	}
	return ""
}
