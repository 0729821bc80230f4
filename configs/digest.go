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
	"strings"

	"github.com/cespare/xxhash/v2"

	"lbtune/internal/fault"
)

// Digest identifies the job's workloads, parameters, constraints and data. Comments, spelling and where
// the files lie do not count. It reads every data file; a capture, which may be huge and is never
// edited, is known by its files' sizes and times.
func (j *Job) Digest() (string, error) {
	h := sha256.New()
	// Stored studies are found by these bytes, so they never change. A new key adds bytes only where it is set.
	const encoding = 1
	fmt.Fprintf(h, "%d [%s]\n", encoding, encodeParams(j.Params))
	digestFormulas(h, j.constraints)
	for _, t := range j.workloads {
		fmt.Fprintf(h, "%q %v %t %s %d\n", t.Name, t.Weight, t.Launch.Cooperative, encodeTolerance(t.Tolerance), len(t.Args))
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
	d := a.Data
	fmt.Fprintf(w, "configs.Arg{Name:%q, Type:%q, Count:%d, Value:%s, ", a.Name, string(a.Type), a.Count, encodeBytes(a.Value))
	fmt.Fprintf(w, `Data:configs.Data{Fill:%q, Seed:%#x, Low:%#v, High:%#v, Mean:%#v, Deviation:%#v, Pattern:%s, File:"", Offset:%d}, `,
		string(d.Fill), d.Seed, d.Low, d.High, d.Mean, d.Deviation, encodeBytes(d.Pattern), d.Offset)
	fmt.Fprintf(w, "Unchecked:%t, Where:\"\"} %x\n", a.Unchecked, content.Sum64())
	return nil
}

func encodeParams(params []Param) string {
	encoded := make([]string, len(params))
	for i, p := range params {
		encoded[i] = fmt.Sprintf("{%s %d %d}", p.Name, p.Values, p.Default)
	}
	return strings.Join(encoded, " ")
}

func encodeTolerance(t *Tolerance) string {
	if t == nil {
		return "<nil>"
	}
	return fmt.Sprintf("&{%v %v}", t.Relative, t.Absolute)
}

func encodeBytes(p []byte) string {
	return "[]uint8" + strings.TrimPrefix(fmt.Sprintf("%#v", p), "[]byte")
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
