package runner

import (
	"context"
	"fmt"

	"lbtune/cmd/tune/internal/header"
	"lbtune/compile"
	"lbtune/results"
)

// export adds a study's winner to the run's header. Done study by study, it leaves a header of all that
// was finished, however the run ends.
func (r *Runner) export(ctx context.Context, study *results.Study) error {
	if r.Header == "" || !study.Timed() || study.Winner() == nil || compile.LanguageOf(study.Build.Source) != compile.CXX {
		return nil
	}
	r.exporting.Lock()
	defer r.exporting.Unlock()
	warnings, err := header.Write(ctx, r.Pool, []results.Study{*study}, r.Header)
	if err != nil {
		return fmt.Errorf("%s was left out of %s: %w", study.Kernel, r.Header, err)
	}
	for _, warning := range warnings {
		r.Notify("tune: warning: " + warning)
	}
	if r.log.Info("exported", "kernel", study.Kernel, "header", r.Header); !r.exported {
		r.exported = true
		r.progress.say("tune: the winners go to " + r.Header)
	}
	return nil
}
