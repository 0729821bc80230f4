package app

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"time"

	"github.com/google/renameio/v2"

	"lbtune/cmd/tune/internal/inject"
	"lbtune/internal/cachedir"
	"lbtune/internal/fault"
)

const (
	unfinishedFile    = "unfinished.json"
	unfinishedVersion = 3
)

// folder holds one recording of a program: its logs, the modules that it loaded, and its captures.
type folder struct {
	path string
	// kept is set once it is worth going on with.
	kept bool
}

func (f *folder) file(name string) string { return filepath.Join(f.path, name) }

// openFolder gives the newest unfinished recording of the same command, with its survey, or else a new folder. That is
// private to the user, since it will hold the program's data.
func openFolder(o Options, fresh bool) (f *folder, survey *inject.Survey, err error) {
	root, err := filepath.Abs(o.Folder)
	if o.Folder == "" {
		root, err = cachedir.Root()
		root = filepath.Join(root, cachedir.Captures)
	}
	if err != nil {
		return nil, nil, err
	}
	entries, _ := os.ReadDir(root)
	for _, entry := range entries {
		cachedir.Sweep(filepath.Join(root, entry.Name())) // of the files that a killed run's program wrote
	}
	for _, entry := range slices.Backward(entries) {
		f = &folder{path: filepath.Join(root, entry.Name()), kept: true}
		var u unfinished
		if text, err := os.ReadFile(f.file(unfinishedFile)); err != nil || json.Unmarshal(text, &u) != nil ||
			u.Version != unfinishedVersion || !slices.Equal(u.Stamp, o.stamp()) {
			continue
		}
		if !fresh {
			return f, u.Survey, nil
		}
		_ = f.markFinished() // or a later run would go back to it
	}
	f = &folder{}
	if err = os.MkdirAll(root, 0o755); err == nil {
		f.path, err = os.MkdirTemp(root, filepath.Base(o.Program.Args[0])+time.Now().Format("-20060102-150405-"))
	}
	if err != nil {
		return nil, nil, fault.Inputf("make a folder for the captures: %w; name another with --captures", err)
	}
	return f, nil, nil
}

// unfinished marks a recording whose kernels do not all have a verdict yet.
type unfinished struct {
	Version int
	Stamp   []string
	Survey  *inject.Survey
}

// stamp changes with the command, and with the program and any file that the command names.
func (o Options) stamp() []string {
	dir, _ := os.Getwd()
	program, _ := exec.LookPath(o.Program.Args[0])
	stamp := append([]string{dir, fmt.Sprint(o.SurveyTime, o.AllMemory)}, o.Program.Args...)
	for _, path := range append([]string{program, o.Program.Stdin}, o.Program.Args[1:]...) {
		if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() {
			stamp = append(stamp, fmt.Sprint(info.Size(), info.ModTime().UnixNano()))
		}
	}
	return stamp
}

// keep marks the recording as one to go on with. In the cache, older ones give way to it.
func (f *folder) keep(o Options, s *inject.Survey) error {
	f.kept = true
	text, err := json.Marshal(unfinished{unfinishedVersion, o.stamp(), s})
	if err != nil {
		return err
	}
	if err := renameio.WriteFile(f.file(unfinishedFile), text, 0o600); err != nil || o.Folder != "" {
		return err
	}
	return cachedir.Trim(filepath.Dir(f.path), o.LimitBytes)
}

func (f *folder) markFinished() error { return os.RemoveAll(f.file(unfinishedFile)) }
