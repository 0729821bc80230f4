package apply

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"lbtune/cmd/tune/internal/lock"
	"lbtune/cmd/tune/internal/project"
	"lbtune/internal/cachedir"
	"lbtune/internal/fspath"
	"lbtune/internal/outfile"
	"lbtune/results"
)

// A journal holds the edits of a write while that is under way. It lies in the cache, where no project can commit it.
const journalName = "patch-1.json"

// journalEntry has bytes, since a source need not be UTF-8.
type journalEntry struct {
	Path          string
	Before, After []byte
}

// journalled runs write with the files locked, and with their edits on record for Finish should the process be killed.
func journalled(ctx context.Context, files []editedFile, write func() error) error {
	if len(files) == 0 {
		return nil
	}
	var entries []journalEntry
	for _, f := range files {
		entries = append(entries, journalEntry{f.path, []byte(f.before), []byte(f.after)})
	}
	text, _ := json.Marshal(entries) // strings and bytes cannot fail
	dir, err := cachedir.Private(cachedir.Patches)
	if err != nil {
		return err
	}
	path := filepath.Join(dir, fmt.Sprintf("%.12x-%s", sha256.Sum256(text), journalName))
	unlock, err := outfile.Lock(ctx, path)
	if err != nil {
		return err
	}
	defer unlock()
	if err := outfile.Replace(path, text); err != nil {
		return err
	}
	defer os.Remove(path)
	return withLocks(ctx, files, write)
}

// withLocks holds the lock of each file that is still there. To take one clears away what a killed writer left beside it.
func withLocks(ctx context.Context, files []editedFile, do func() error) error {
	for _, f := range files {
		if _, err := os.Stat(filepath.Dir(f.path)); err != nil {
			continue
		}
		unlock, err := outfile.Lock(ctx, f.path)
		if err != nil {
			return err
		}
		defer unlock()
	}
	return do()
}

// Finish completes each write to the studies' projects that was killed between two files, and says what it did.
// Changes that the user has made since then stay. If they are in the way of an edit, the others are taken back.
func Finish(ctx context.Context, studies []results.Study) (notes []string, err error) {
	root, err := cachedir.Root()
	if err != nil {
		return nil, err
	}
	journals, _ := fs.Glob(os.DirFS(root), cachedir.Patches+"/*-"+journalName)
	for _, name := range journals {
		note, err := finish(ctx, filepath.Join(root, name), studies)
		if err != nil {
			return notes, fmt.Errorf("finish the patch that an earlier `tune apply` was writing: %w", err)
		}
		if note != "" {
			notes = append(notes, note)
		}
	}
	return notes, nil
}

func finish(ctx context.Context, journal string, studies []results.Study) (note string, err error) {
	unlock, err := outfile.Lock(ctx, journal) // a writer that is alive holds it, and then removes the journal
	if err != nil {
		return "", err
	}
	defer unlock()
	var entries []journalEntry
	if text, err := os.ReadFile(journal); err != nil || json.Unmarshal(text, &entries) != nil {
		return "", nil //nolint:nilerr // there is nothing to finish
	}
	var files []editedFile
	ours := false
	for _, e := range entries {
		files = append(files, editedFile{path: e.Path, before: string(e.Before), after: string(e.After)})
		ours = ours || slices.ContainsFunc(studies, func(s results.Study) bool { return fspath.Holds(lock.Absolute(project.RootOf(s.Build)), e.Path) })
	}
	if !ours {
		return "", nil
	}
	if err := withLocks(ctx, files, func() (err error) { note, err = makeWhole(files); return err }); err != nil {
		return "", err
	}
	return note, os.Remove(journal)
}

// makeWhole leaves the files with all of their edits or with none.
func makeWhole(files []editedFile) (note string, err error) {
	var begun []editedFile
	var lacking []string
	var obstacle error
	for _, f := range files {
		now, wanted, err := f.carriedOver()
		if obstacle = errors.Join(obstacle, err); err == nil && (wanted == now || f.isTorn(now)) {
			begun = append(begun, f)
		}
		if wanted != now {
			lacking = append(lacking, f.path)
		}
	}
	const killed = "An earlier `tune apply` was killed while it wrote its patch"
	switch {
	case len(begun) == 0 || len(lacking) == 0 && obstacle == nil:
		return "", nil
	case obstacle == nil:
		return fmt.Sprintf("%s, so that is now finished in %s.", killed, strings.Join(lacking, ", ")), carryOver(files)
	}
	if err := carryOver(reversed(begun)); err != nil {
		return fmt.Sprintf("%s, which can be neither finished (%v) nor taken back (%v). Mend those files by hand.", killed, obstacle, err), nil
	}
	return fmt.Sprintf("%s. That is now taken back, since it cannot be finished: %v.", killed, obstacle), nil
}
