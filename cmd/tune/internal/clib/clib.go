// Package clib builds the small C libraries that tune loads into other programs, and keeps them in the cache, since a
// temporary folder may forbid running code. It assumes Linux, and a compiler that takes gcc's options.
package clib

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"

	"lbtune/internal/cachedir"
	"lbtune/internal/fault"
	"lbtune/internal/proc"
	"lbtune/internal/progress"
	"lbtune/internal/toolchain"
)

var commonFlags = []string{
	"-std=gnu11", "-O2", "-shared", "-fPIC",
	"-Werror=implicit-function-declaration", // a part of a library may use only those before it
	"-fvisibility=hidden",                   // no name may clash with the program's
	"-Wl,-z,defs",                           // the driver says nothing when a library fails to load
}

// Build gives the path of the library that the last of the compiler's calls makes of the sources. Stamp covers whatever
// else it depends on. A call may name what an earlier one made as 0.so, 1.so and so on.
func Build(ctx context.Context, sources fs.FS, stamp string, calls ...[]string) (string, error) {
	dir, err := cachedir.Private(cachedir.Injection)
	if err != nil {
		return "", err
	}
	digest := sha256.New()
	system, _ := os.ReadFile("/etc/os-release") // machines with different C libraries may share a cache
	fmt.Fprintf(digest, "%s %q %q %q %q", runtime.GOARCH, system, stamp, commonFlags, calls)
	_ = fs.WalkDir(sources, ".", func(name string, _ fs.DirEntry, _ error) error {
		text, _ := fs.ReadFile(sources, name) // a folder has none
		digest.Write(text)
		return nil
	})
	path := filepath.Join(dir, fmt.Sprintf("%x.so", digest.Sum(nil)[:12]))
	if _, err := os.Stat(path); err == nil {
		return path, nil
	}
	defer progress.Begin(ctx, "building a library of tune's own, which is needed only once").End()
	scratch, remove, err := cachedir.Scratch(dir)
	if err != nil {
		return "", err
	}
	defer remove() //nolint:errcheck // the next build sweeps what is left
	if err := os.CopyFS(scratch, sources); err != nil {
		return "", err
	}
	// The user's $CC may be a cross compiler or MPI's wrapper, so it comes last.
	var failure error
	for _, compiler := range toolchain.Programs([]string{"cc", "gcc", os.Getenv("CC")}) {
		err := compile(ctx, compiler, scratch, calls)
		if err == nil {
			return path, os.Rename(filepath.Join(scratch, fmt.Sprint(len(calls)-1, ".so")), path)
		}
		failure = cmp.Or(failure, err)
	}
	return "", cmp.Or(context.Cause(ctx), failure, fault.Toolf("there is no C compiler: install gcc, or set CC"))
}

func compile(ctx context.Context, compiler, dir string, calls [][]string) error {
	for i, args := range calls {
		cmd := proc.Command(ctx, compiler, slices.Concat(commonFlags, args, []string{"-o", fmt.Sprint(i, ".so")})...)
		cmd.Dir = dir
		if out, err := cmd.CombinedOutput(); err != nil {
			return fault.Toolf("the C compiler %s failed (%w): install gcc, or set CC\n%.2000s", compiler, err, out)
		}
	}
	return nil
}
