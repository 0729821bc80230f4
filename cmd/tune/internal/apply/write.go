package apply

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"lbtune/cmd/tune/internal/header"
	"lbtune/cmd/tune/internal/winners"

	"github.com/aymanbagabas/go-udiff"
)

// change is a file whose text the plan alters.
type change struct{ path, before, after string }

func (p *Plan) changes() ([]change, error) {
	var changes []change
	for _, path := range slices.Sorted(maps.Keys(p.files)) {
		after, err := p.files[path].result()
		if err != nil {
			return nil, err
		}
		if after != p.files[path].text {
			changes = append(changes, change{path, p.files[path].text, after})
		}
	}
	return changes, nil
}

// Patch gives the edits as a unified diff, which is empty if there are none. It is for `patch -p1` in root,
// the nearest folder at or above dir that holds all the files, since patch refuses a path that climbs.
func (p *Plan) Patch(dir string) (patch, root string, err error) {
	changes, err := p.changes()
	if err != nil {
		return "", "", err
	}
	if root, err = filepath.EvalSymlinks(dir); err != nil {
		return "", "", err
	}
	prefix := func() string { return strings.TrimSuffix(root, "/") + "/" }
	for slices.ContainsFunc(changes, func(c change) bool { return !strings.HasPrefix(c.path, prefix()) }) {
		root = filepath.Dir(root)
	}
	for _, c := range changes {
		name := strings.TrimPrefix(c.path, prefix())
		if strings.Contains(name, " ") {
			name += "\t" // else patch takes the name to end at the space
		}
		patch += udiff.Unified("a/"+name, "b/"+name, c.before, c.after)
	}
	return patch, root, nil
}

// Write edits the files and compiles them as they then are. If that is not the measured code, it puts
// them back. It gives warnings.
func (p *Plan) Write(ctx context.Context) ([]string, error) {
	changes, err := p.changes()
	var written []change
	for _, c := range changes {
		if err == nil {
			if err = header.Save(c.path, []byte(c.after)); err == nil {
				written = append(written, c)
			}
		}
	}
	var warnings []string
	if err == nil {
		warnings, err = p.confirm(ctx)
	}
	if err != nil {
		return nil, putBack(written, err)
	}
	return warnings, nil
}

// putBack undoes the changes, and adds to the reason for that how the files now stand.
func putBack(written []change, reason error) error {
	var errs []error
	for _, c := range written {
		errs = append(errs, header.Save(c.path, []byte(c.before)))
	}
	if err := errors.Join(errs...); err != nil {
		return fmt.Errorf("%w; these files are still edited, since they could not be put back:\n%w", reason, err)
	}
	return fmt.Errorf("%w; the files are as they were", reason)
}

func (p *Plan) confirm(ctx context.Context) (warnings []string, err error) {
	if err := winners.Reopen(ctx, p.pool, p.choices, p.compiler); err != nil {
		return nil, err
	}
	for _, c := range p.choices {
		err := c.Confirm(c.Unit.Baseline)
		// The macros gave the very code when they moved no line, so only __LINE__ can differ now.
		if err != nil && sameBuild(c) {
			warnings, err = append(warnings, c.Study.Kernel+" has its bound and resources as measured, but holds line numbers (an assert, say), which have moved"), nil
		}
		if err != nil {
			return nil, err
		}
	}
	return warnings, nil
}

func sameBuild(c winners.Choice) bool {
	got, want := c.Kernel, c.Candidate
	return got.Bound == want.Bound && got.Resources.Registers == want.Resources.Registers && got.Resources.Spill() == want.Resources.Spill()
}
