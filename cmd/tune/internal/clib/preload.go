package clib

import (
	"os"
	"path/filepath"
	"strings"

	"lbtune/internal/cachedir"
)

// Preload gives the settings that load libraries into a program and its descendants, after any that the user preloads.
func Preload(libraries ...string) []string {
	return []string{
		"LD_PRELOAD=" + strings.TrimPrefix(os.Getenv("LD_PRELOAD")+":"+strings.Join(libraries, ":"), ":"),
		"ASAN_OPTIONS=verify_asan_link_order=0:" + os.Getenv("ASAN_OPTIONS"), // or AddressSanitizer refuses any preloaded library
	}
}

// CanPreload reports whether LD_PRELOAD can hold a path, since it has no way to quote.
func CanPreload(path string) bool { return !strings.ContainsAny(path, " :") }

// Preloadable gives a path to a library that LD_PRELOAD can hold, which lasts until remove is called.
func Preloadable(library string) (path string, remove func() error, err error) {
	if CanPreload(library) {
		return library, func() error { return nil }, nil
	}
	if path, remove, err = cachedir.Scratch("/tmp"); err != nil {
		return "", nil, err
	}
	path = filepath.Join(path, filepath.Base(library))
	return path, remove, os.Symlink(library, path)
}
