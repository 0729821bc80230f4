package runner

import (
	"context"
	"fmt"

	"lbtune/cmd/tune/internal/header"
	"lbtune/cmd/tune/internal/winners"
	"lbtune/compile"
	"lbtune/results"
)

// export adds a study's winner to the run's header. Done study by study, it leaves a header of all that
// was finished, however the run ends.
func (r *Runner) export(ctx context.Context, study *results.Study) error {
	if r.Header == "" || !study.Timed() || study.Winner() == nil || compile.LanguageOf(study.Build.Source) != compile.CXX {
		return nil
	}
	if study.Application != nil && study.NoPatch != "" { // no source of the user's could include it
		return nil
	}
	r.exporting.Lock()
	defer r.exporting.Unlock()
	warnings, err := header.Write(ctx, r.headerProject(), []results.Study{*study}, r.Header)
	if err != nil {
		return fmt.Errorf("%s was left out of %s: %w", study.Kernel, r.Header, err)
	}
	for _, warning := range warnings {
		r.Notify("tune: warning: " + warning)
	}
	if r.log.Info("exported", "kernel", study.Kernel, "header", r.Header); !r.exported {
		r.exported = true
		r.say("tune: the winners go to " + r.Header)
	}
	return nil
}

// headerProject reads the sources anew, since they may include the header that the last export changed.
func (r *Runner) headerProject() *winners.Project {
	p := winners.NewProject(r.Pool, r.Project.Studies, "")
	p.MaxBlock, p.Generated = r.MaxBlock, true
	p.AddDatabase(r.Build)
	return p
}
