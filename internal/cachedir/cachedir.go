// Package cachedir names the folder for everything that the tuner can make again.
package cachedir

import (
	"fmt"
	"os"
	"path/filepath"
)

// Variable is the environment variable that moves the cache.
const Variable = "LBTUNE_CACHE"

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
