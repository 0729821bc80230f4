package tool

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// Stamp tells a program from another, and from itself once replaced or edited, by its real path, size and
// time. Two compilers may print the same version, and a wrapper prints that of the one behind it.
func Stamp(programs ...string) string {
	var b strings.Builder
	for _, path := range programs {
		resolved, _ := filepath.EvalSymlinks(path)
		if info, err := os.Stat(resolved); err == nil && filepath.IsAbs(path) && info.Mode().IsRegular() {
			fmt.Fprintf(&b, "%q %d %d\n", resolved, info.Size(), info.ModTime().UnixNano())
		}
	}
	return b.String()
}
