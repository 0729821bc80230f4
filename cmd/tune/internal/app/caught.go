package app

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"lbtune/cmd/tune/internal/caught"
	"lbtune/cmd/tune/internal/inject"
	"lbtune/cmd/tune/internal/swaps"
	"lbtune/compile"
	"lbtune/internal/compilation"
)

// prepareCatching makes every run of the program use caches of the recording's own, and its survey log its compilations.
func (r *recorder) prepareCatching(ctx context.Context) (err error) {
	if r.Program.Catcher, err = inject.BuildCatcher(ctx); err == nil {
		r.Program.Env, err = caught.Caches(r.folder.file("caches"))
	}
	return err
}

// surveyWarm runs the program once more where a framework spent the first run on timing its own variants. The other
// runs find those chosen, and must be compared with one that did too.
func (r *recorder) surveyWarm(ctx context.Context) error {
	if !caught.Autotuned(r.folder.file("caches")) {
		return nil
	}
	r.notifyf("Running it again, now that its kernels are compiled.")
	cold := r.folder.file("cold")
	if err := os.Rename(r.folder.file("survey"), cold); err != nil {
		return err
	}
	warm, err := r.library.Survey(ctx, r.Program, string(r.folder), r.SurveyTime)
	if err == nil {
		warm.Calls, r.survey = append(inject.CallsIn(cold), warm.Calls...), warm
	}
	return err
}

// traced is a kernel's way back to a source that its program compiled, or why there is none.
type traced struct {
	*compilation.Compilation
	source *source
	err    error
}

// trace gives the zero value for a kernel that came in a fatbin. The kernels of one compilation share their source.
func (l *locator) trace(k *inject.Kernel) traced {
	t, known := l.traces[k]
	if known || k.Image == "" {
		return t
	}
	if t.Compilation, t.err = l.log.Trace(k.Image, k.Symbol, l.arch.Name()); t.err == nil {
		path := swaps.Beside(l.db).Source(t.Compilation)
		if i := slices.IndexFunc(l.caught, func(s *source) bool { return s.spec.Source == path }); i >= 0 {
			t.source = l.caught[i]
		} else {
			t.source = &source{spec: compile.Spec{Input: compile.Input{Source: path}, Arch: l.arch}}
			l.caught = append(l.caught, t.source)
			l.prepare(t.source, func() error { return swaps.Beside(l.db).SaveSource(t.Compilation) })
		}
	}
	l.traces[k] = t
	return t
}

// sourcesFor gives the units that may hold a kernel. The build's come before PTX that it may have made, since they can be patched.
func (l *locator) sourcesFor(k *inject.Kernel) []*source {
	switch t := l.trace(k); {
	case t.source == nil:
		return l.holders(k.Symbol)
	case caught.IsPlainPTX(t.Compilation, k.Symbol):
		return append(slices.Clone(l.holders(k.Symbol)), t.source)
	default:
		return []*source{t.source}
	}
}

// compilationOf gives nil unless the unit is what the program compiled at run time.
func (l *locator) compilationOf(k *inject.Kernel, u *compile.Unit) *compilation.Compilation {
	if compile.LanguageOf(u.Source) != compile.Caught {
		return nil
	}
	return l.trace(k).Compilation
}

const cacheAdvice = "if it was compiled in an earlier run, empty the cache that holds it"

// whyNone says why a kernel has no unit, unless a unit's own failure does.
func (l *locator) whyNone(k *inject.Kernel) error {
	if err := l.trace(k).err; errors.Is(err, caught.ErrNotSeen) {
		return noSource{fmt.Errorf("%w; %s", err, cacheAdvice)}
	} else if err != nil {
		return noSource{err}
	}
	if len(l.sources) == 0 {
		return noSource{fmt.Errorf("%w, as a library's kernel does; if it is the program's own, name its build with --build", caught.ErrMachineCode)}
	}
	return errNoSource
}

// noSource is errNoSource with another reason.
type noSource struct{ error }

func (noSource) Is(target error) bool { return target == errNoSource }

// ranAs leaves out the modules that hold other kernels of t's name, where it can be told which is t's.
func (t *hotKernel) ranAs() []loaded {
	own := slices.DeleteFunc(slices.Clone(t.ran), func(m loaded) bool { return m.kernel.CodeHash != t.rebuilt.CodeHash })
	if t.Image == "" || len(own) == 0 {
		return t.ran
	}
	return own
}
