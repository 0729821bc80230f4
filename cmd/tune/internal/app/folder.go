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
	unfinishedVersion = 2
)

// folder holds one recording of a program: its logs, the modules that it loaded, and its captures.
type folder string

func (f folder) file(name string) string { return filepath.Join(string(f), name) }

func (f folder) remove() error { return os.RemoveAll(string(f)) }

func (o Options) root() (string, error) {
	if o.Folder != "" {
		return filepath.Abs(o.Folder)
	}
	cache, err := cachedir.Root()
	return filepath.Join(cache, cachedir.Captures), err
}

// newFolder is private to the user, since it will hold the program's data.
func newFolder(o Options) (folder, error) {
	root, err := o.root()
	if err != nil {
		return "", err
	}
	var path string
	if err = os.MkdirAll(root, 0o755); err == nil {
		path, err = os.MkdirTemp(root, filepath.Base(o.Program.Args[0])+time.Now().Format("-20060102-150405-"))
	}
	if err != nil {
		return "", fault.Inputf("make a folder for the captures: %w; name another with --captures", err)
	}
	return folder(path), nil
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

func (f folder) markUnfinished(o Options, s *inject.Survey) error {
	text, err := json.Marshal(unfinished{unfinishedVersion, o.stamp(), s})
	if err != nil {
		return err
	}
	return renameio.WriteFile(f.file(unfinishedFile), text, 0o600)
}

func (f folder) markFinished() error { return os.RemoveAll(f.file(unfinishedFile)) }

// findUnfinished gives the newest such recording of the same command, or a nil survey.
func findUnfinished(o Options) (found folder, survey *inject.Survey) {
	root, _ := o.root() // newFolder reports a failure
	entries, _ := os.ReadDir(root)
	for _, entry := range entries {
		f := folder(filepath.Join(root, entry.Name()))
		var u unfinished
		if text, err := os.ReadFile(f.file(unfinishedFile)); err != nil || json.Unmarshal(text, &u) != nil ||
			u.Version != unfinishedVersion || !slices.Equal(u.Stamp, o.stamp()) {
			continue
		}
		if o.fresh {
			_ = f.markFinished() // or a later run would go back to it
		} else {
			found, survey = f, u.Survey
		}
	}
	return found, survey
}
