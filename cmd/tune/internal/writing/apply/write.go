package apply

import (
	"context"
	"path/filepath"
	"slices"
	"strings"

	"github.com/aymanbagabas/go-udiff"

	"lbtune/cmd/tune/internal/project"
	"lbtune/cmd/tune/internal/winners"
	"lbtune/internal/fault"
)

// Patch gives the edits as a unified diff, which is empty if there are none. It is for `patch -p1` in root,
// the nearest folder at or above dir that holds all the files, since patch refuses a path that climbs.
func (p *Plan) Patch(dir string) (patch, root string, err error) {
	if root, err = filepath.EvalSymlinks(dir); err != nil {
		return "", "", err
	}
	prefix := func() string { return strings.TrimSuffix(root, "/") + "/" }
	for slices.ContainsFunc(p.edited, func(f editedFile) bool { return !strings.HasPrefix(f.path, prefix()) }) {
		root = filepath.Dir(root)
	}
	for _, f := range p.edited {
		name := strings.TrimPrefix(f.path, prefix())
		if strings.Contains(name, " ") {
			name += "\t" // else patch takes the name to end at the space
		}
		patch += udiff.Unified("a/"+name, "b/"+name, f.before, f.after)
	}
	return patch, root, nil
}

// Write edits the files and compiles them as they then are. If that is not the recorded code, it puts
// them back. It gives warnings.
func (p *Plan) Write(ctx context.Context) ([]string, error) {
	for _, c := range p.changes {
		if b := c.Study.Build; len(p.edited) > 0 && !p.options.RootNamed && project.OtherCheckout(b) {
			return nil, fault.Inputf("%s was tuned in %s, which is not in this checkout; name the folder of the one to edit with --root", nameOf(c.Study), b.Source)
		}
	}
	var warnings []string
	err := writeFiles(ctx, p.edited, func() (err error) {
		warnings, err = p.confirm(ctx)
		return err
	})
	return warnings, err
}

func (p *Plan) confirm(ctx context.Context) (warnings []string, err error) {
	choices := p.applied()
	if err := winners.Reopen(ctx, p.project.Pool, choices, p.project.Compiler); err != nil {
		return nil, err
	}
	for _, c := range choices {
		err := c.Confirm(c.Unit.Baseline)
		if err != nil && winners.SameResources(c.Kernel, c.Candidate) {
			warnings, err = append(warnings, nameOf(c.Study)+" has its bound, registers and spills as recorded, but not the very same code, "+
				"as when it holds line numbers (an assert, say) that the patch has moved"), nil
		}
		if err != nil {
			return nil, err
		}
	}
	return warnings, nil
}

// Written gives the choices that the source now follows, kept ones included, reopened on it as Write left it.
func (p *Plan) Written(ctx context.Context) ([]winners.Choice, error) {
	choices := slices.Concat(p.applied(), p.kept)
	var found []winners.Choice
	for i, err := range winners.NewProject(p.project.Pool, nil, p.project.Compiler).ReopenEach(ctx, choices) {
		if err == nil {
			found = append(found, choices[i])
		} else if !isTheSources(err) { // a kernel that was kept may be gone by now
			return nil, err
		}
	}
	return found, nil
}
