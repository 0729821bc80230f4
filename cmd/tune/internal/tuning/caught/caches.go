package caught

import (
	"os"
	"path/filepath"
)

// Caches gives the settings that move every framework's disk cache under a folder. A kernel is then compiled where that
// can be seen, and the user's own caches stay as they are.
func Caches(dir string) (env []string, err error) {
	for _, f := range frameworks {
		if f.cache != "" {
			path := filepath.Join(dir, f.cache)
			if err := os.MkdirAll(path, 0o700); err != nil {
				return nil, err
			}
			env = append(env, f.cache+"="+path)
		}
	}
	return append(env, "JAX_ENABLE_COMPILATION_CACHE=false"), nil // to name a folder would turn its cache on
}

// Autotuned reports whether a framework that times its own variants while its cache is cold has filled one under dir.
func Autotuned(dir string) bool {
	for _, f := range frameworks {
		if entries, _ := os.ReadDir(filepath.Join(dir, f.cache)); f.autotunes && len(entries) > 0 {
			return true
		}
	}
	return false
}
