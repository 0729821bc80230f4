package apply

import (
	"context"
	"errors"
	"fmt"
	"os"

	"lbtune/internal/fault"
	"lbtune/internal/outfile"
)

// writeFiles edits the files, and puts them all back unless confirm then accepts them.
func writeFiles(ctx context.Context, edited []editedFile, confirm func() error) error {
	var written []editedFile
	for _, f := range edited {
		unlock, err := outfile.Lock(ctx, f.path)
		if err == nil {
			defer unlock()
			err = f.write()
		}
		if err != nil {
			return putBack(written, err)
		}
		written = append(written, f)
	}
	if err := confirm(); err != nil {
		return putBack(written, err)
	}
	return nil
}

func (f editedFile) write() error {
	if now, err := os.ReadFile(f.path); err != nil || string(now) != f.before {
		return fault.Inputf("%s was changed while its patch was being checked, so run the command again", f.path)
	}
	return outfile.Replace(f.path, []byte(f.after))
}

// putBack undoes the edits, and adds to the reason for that how the files now stand.
func putBack(written []editedFile, reason error) error {
	var errs []error
	for _, f := range written {
		errs = append(errs, outfile.Replace(f.path, []byte(f.before)))
	}
	if err := errors.Join(errs...); err != nil {
		return fmt.Errorf("%w; these files are still edited, since they could not be put back:\n%w", reason, err)
	}
	return fmt.Errorf("%w; the files are as they were", reason)
}
