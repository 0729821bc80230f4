package apply

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/aymanbagabas/go-udiff"

	"lbtune/internal/fault"
	"lbtune/internal/outfile"
)

// writeFiles edits the files, and puts them all back unless confirm then accepts them.
func writeFiles(ctx context.Context, edited []editedFile, confirm func() error) error {
	err := journalled(ctx, edited, func() error {
		for _, f := range edited {
			if now, err := os.ReadFile(f.path); err != nil || string(now) != f.before {
				return fault.Inputf("%s was changed while its patch was being checked, so run the command again", f.path)
			}
		}
		for i, f := range edited {
			if err := outfile.Replace(f.path, []byte(f.after)); err != nil {
				return putBack(edited[:i], err)
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	reason := confirm()
	if reason == nil {
		return nil
	}
	err = journalled(context.WithoutCancel(ctx), reversed(edited), func() error { return putBack(edited, reason) })
	if !errors.Is(err, reason) {
		return stillEdited(reason, err)
	}
	return err
}

// putBack undoes the edits, and adds to the reason for that how the files now stand.
func putBack(written []editedFile, reason error) error {
	if err := carryOver(reversed(written)); err != nil {
		return stillEdited(reason, err)
	}
	return fmt.Errorf("%w; the files are as they were", reason)
}

func stillEdited(reason, err error) error {
	return fmt.Errorf("%w; these files are still edited, since they could not be put back:\n%w", reason, err)
}

func reversed(files []editedFile) (back []editedFile) {
	for _, f := range files {
		back = append(back, editedFile{path: f.path, before: f.after, after: f.before})
	}
	return back
}

// carryOver makes each edit that its file lacks, and keeps what else has been changed there.
func carryOver(files []editedFile) error {
	var errs []error
	for _, f := range files {
		now, wanted, err := f.carriedOver()
		if err == nil && wanted != now {
			err = outfile.Replace(f.path, []byte(wanted))
		}
		errs = append(errs, err)
	}
	return errors.Join(errs...)
}

// carriedOver gives the file's present text, and that text with the edit.
func (f editedFile) carriedOver() (now, wanted string, err error) {
	text, err := os.ReadFile(f.path)
	switch now = string(text); {
	case err != nil:
		return "", "", err
	case f.isTorn(now):
		return now, f.after, nil
	case f.isMadeIn(now):
		return now, now, nil
	}
	edits, ok := udiff.Merge(udiff.Lines(f.before, now), udiff.Lines(f.before, f.after))
	if !ok {
		return now, "", fmt.Errorf("%s has been changed in the lines of its patch", f.path)
	}
	wanted, err = udiff.Apply(f.before, edits)
	return now, wanted, err
}

// isMadeIn reports whether a text of the file descends from the edited one, by being nearer to that than to the original.
func (f editedFile) isMadeIn(text string) bool {
	distance := func(from string) (bytes int) {
		for _, e := range udiff.Lines(from, text) {
			bytes += e.End - e.Start + len(e.New)
		}
		return bytes
	}
	return distance(f.after) < distance(f.before)
}

// isTorn reports whether text is the start of the edited text and then the rest of the original, which is what a kill
// leaves of a file that has hard links and so is written in place.
func (f editedFile) isTorn(text string) bool {
	n := 0
	for n < min(len(text), len(f.after)) && text[n] == f.after[n] {
		n++
	}
	if len(text) > len(f.before) {
		return n == len(text) && n%os.Getpagesize() == 0 && text != f.after
	}
	return text != f.before && text != f.after && len(text) == len(f.before) && strings.HasSuffix(f.before, text[n:])
}
