package configs

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/cespare/xxhash/v2"

	"lbtune/internal/fault"
)

// Digest identifies the job's workloads, parameters, constraints and data. Comments, spelling and where
// the files lie do not count. It reads every data file; a capture, which may be huge and is never
// edited, is known by its files' sizes and times.
func (j *Job) Digest() (string, error) {
	h := sha256.New()
	fmt.Fprintln(h, jobVersion, j.Params)
	digestFormulas(h, j.constraints)
	for _, t := range j.workloads {
		fmt.Fprintf(h, "%q %v %v %v %d\n", t.Name, t.Weight, t.Launch.Cooperative, t.Tolerance, len(t.Args))
		digestFormulas(h, t.block, t.grid, []formula{t.sharedBytes})
		if c := t.Command; c != nil {
			fmt.Fprintf(h, "%q %q %q %q %v\n", c.Build, c.Run, c.Check, c.Pattern, c.UnitMS)
		}
		if t.Capture != "" {
			if err := digestListing(h, t.Capture); err != nil {
				return "", fault.Inputf("%s: %w", t.Where, err)
			}
		}
		for _, a := range slices.Concat(t.Args, t.Symbols) {
			if err := digestArg(h, a); err != nil {
				return "", fault.Inputf("%s: %w", a.Where, err)
			}
		}
	}
	return hex.EncodeToString(h.Sum(nil)), nil
}

func digestFormulas(w io.Writer, groups ...[]formula) {
	for _, group := range groups {
		for _, f := range group {
			fmt.Fprint(w, f.canonical, ",")
		}
		fmt.Fprintln(w)
	}
}

func digestArg(w io.Writer, a Arg) error {
	content := xxhash.New()
	if a.Data.Fill == FillFile {
		f, err := os.Open(a.Data.File)
		if err != nil {
			return err
		}
		defer f.Close()
		if _, err := io.Copy(content, io.NewSectionReader(f, a.Data.Offset, a.Bytes())); err != nil {
			return err
		}
	}
	a.Where, a.Data.File = "", ""
	fmt.Fprintf(w, "%#v %x\n", a, content.Sum64())
	return nil
}

func digestListing(w io.Writer, root string) error {
	root, err := filepath.EvalSymlinks(root)
	if err != nil {
		return err
	}
	return filepath.WalkDir(root, func(_ string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		info, err := entry.Info()
		if err == nil {
			fmt.Fprintf(w, "%q %d %d\n", entry.Name(), info.Size(), info.ModTime().Unix())
		}
		return err
	})
}
