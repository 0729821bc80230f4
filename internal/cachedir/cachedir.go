// Package cachedir names the folder for everything that the tuner can make again.
package cachedir

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/dustin/go-humanize"

	"lbtune/internal/fault"
)

// Variable is the environment variable that moves the cache.
const Variable = "LBTUNE_CACHE"

// LimitVariable is the environment variable that sets how much compiled code is kept.
const LimitVariable = "LBTUNE_CACHE_LIMIT"

// The folders under the root.
const (
	Builds    = "builds"
	Injection = "inject"
	Captures  = "captures"
	Watched   = "watched"
	Patches   = "patches"
)

// BuildLimit gives the most bytes of compiled code to keep.
func BuildLimit() (uint64, error) {
	limit, err := humanize.ParseBytes(cmp.Or(os.Getenv(LimitVariable), "4GiB"))
	if err != nil {
		return 0, fault.Inputf("%s is %q: give a size, such as 20GiB", LimitVariable, os.Getenv(LimitVariable))
	}
	return limit, nil
}

// Root gives the cache folder, which need not exist yet.
func Root() (string, error) {
	if dir := os.Getenv(Variable); dir != "" {
		return filepath.Abs(dir)
	}
	dir, err := os.UserCacheDir()
	if err != nil {
		return "", fmt.Errorf("find a cache folder: %w; set %s", err, Variable)
	}
	return filepath.Join(dir, "lbtune"), nil
}

// Private makes a folder under the root that only this user can enter, and gives its path.
func Private(name string) (string, error) {
	root, err := Root()
	if err != nil {
		return "", err
	}
	dir := filepath.Join(root, name)
	if err := errors.Join(os.MkdirAll(root, 0o755), os.MkdirAll(dir, 0o700)); err != nil {
		return "", fmt.Errorf("make the cache folder: %w; set %s to a writable one", err, Variable)
	}
	return dir, nil
}
