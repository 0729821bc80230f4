package configs

import (
	"bytes"
	"embed"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"

	"github.com/google/renameio/v2"

	"lbtune/internal/fault"
)

// Each example is a folder NAME that holds NAME.yaml and the files that it needs.
//
//go:embed examples
var examples embed.FS

// Examples lists the names of the embedded example jobs.
func Examples() []string {
	var names []string
	folders, _ := examples.ReadDir("examples") // embedded, so it is there
	for _, folder := range folders {
		names = append(names, folder.Name())
	}
	return names
}

// WriteExample writes an example's files into dir, and gives the path of its job file. It writes nothing
// if a different file is in the way.
func WriteExample(name, dir string) (jobPath string, err error) {
	if !slices.Contains(Examples(), name) {
		return "", fault.Inputf("there is no example %q; %s", name, suggest(name, Examples()))
	}
	sources, err := fs.Glob(examples, path.Join("examples", name, "*"))
	if err != nil {
		return "", err
	}
	files := map[string][]byte{}
	for _, source := range sources {
		target := filepath.Join(dir, path.Base(source))
		if files[target], err = examples.ReadFile(source); err != nil {
			return "", err
		}
		if existing, err := os.ReadFile(target); err == nil && !bytes.Equal(existing, files[target]) {
			return "", fault.Inputf("%s exists and is not the example's; move it, or choose another folder", target)
		}
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return "", fault.Input(err)
	}
	for target, text := range files {
		if err := renameio.WriteFile(target, text, 0o644); err != nil {
			return "", fault.Input(err)
		}
	}
	return filepath.Join(dir, name+".yaml"), nil
}
