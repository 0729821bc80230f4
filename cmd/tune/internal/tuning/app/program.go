package app

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"lbtune/cmd/tune/internal/inject"
	"lbtune/cmd/tune/internal/tuning/caught"
	"lbtune/cmd/tune/internal/tuning/runner"
	"lbtune/cmd/tune/internal/units"
	"lbtune/gpu"
	"lbtune/internal/fault"
	"lbtune/internal/phrase"
	"lbtune/internal/progress"
	"lbtune/measure"
)

// program is the user's program on this machine's GPU.
type program struct {
	Options
	runner   *runner.Runner
	platform inject.Platform
	device   measure.Device
	arch     gpu.Arch
	// units are those of the build that are for that GPU's vendor, the program's own first.
	units []units.Entry

	// folder and survey are set by takeSurvey.
	folder *folder
	survey *inject.Survey
}

// newProgram checks what can be checked without running the program. It must be closed.
func newProgram(r *runner.Runner, o Options) (*program, error) {
	p := &program{Options: o, runner: r}
	if r.CompileOnly {
		p.Runs = 0
	}
	traits, err := o.Program.Inspect()
	if err != nil {
		return nil, err
	}
	switch {
	case o.Build != nil:
		p.notifyf("Using %s.", o.Build.Origin)
		for _, warning := range o.Build.Warnings {
			p.notifyf("tune: warning: %s", warning)
		}
	case traits.OnlyBuiltKernels:
		return nil, o.NoBuild
	case !errors.Is(o.NoBuild, units.ErrNoBuild):
		p.notifyf("Only kernels that are compiled at run time can be tuned, since %v.", o.NoBuild)
	}
	return p, p.findGPU(traits)
}

// findGPU also settles the platform and the units, which are those of its vendor.
func (p *program) findGPU(traits inject.Traits) error {
	devices, err := p.runner.GPUs()
	if errors.Is(err, measure.ErrNoDevice) {
		return fmt.Errorf("`tune app` runs the program, and so needs a GPU: %w. Without one, use `tune run SOURCE --block N --arch ARCH` or `tune check`", err)
	} else if err != nil {
		return err
	}
	p.device = devices[0]
	if p.arch, err = gpu.Lookup(p.device.Arch); err != nil {
		return err
	}
	vendor := p.arch.Vendor()
	if p.platform = inject.For(vendor); p.Build != nil {
		p.units = slices.DeleteFunc(slices.Clone(p.Build.Entries), func(u units.Entry) bool { return !u.IsFor(vendor) })
	}
	if traits.HIP && vendor != gpu.AMD || p.Build != nil && len(p.Build.Entries) > 0 && len(p.units) == 0 {
		return fault.Inputf("%s or its build is for another vendor's GPU than the %s here: tune it on a machine with its own", p.Program.Args[0], p.device.Name)
	}
	return nil
}

// close removes a recording that is of no use.
func (p *program) close() {
	if p.folder != nil && !p.folder.kept {
		_ = os.RemoveAll(p.folder.path) // the error that made it useless matters more
	}
}

func (p *program) notifyf(format string, args ...any) { p.runner.Notify(fmt.Sprintf(format, args...)) }

func (p *program) announce() {
	const surveysAndCaptures = 5
	if !p.runner.CompileOnly {
		p.notifyf("%s will be run several times, and %d at most: up to %d of those try bounds in it (--runs). Only the survey needs a whole run.",
			p.Program.Args[0], surveysAndCaptures+p.Runs, p.Runs)
	}
}

// takeSurvey runs the program, unless an unfinished run of the same command has left its survey.
func (p *program) takeSurvey(ctx context.Context) (err error) {
	var compiler string
	if len(p.units) > 0 {
		compiler = p.Build.Spec(p.units[0]).Compiler
	}
	if err := p.platform.Prepare(ctx, compiler); err != nil {
		return err
	}
	if p.folder, p.survey, err = openFolder(p.Options, p.runner.Fresh); err != nil {
		return err
	}
	if gap := p.Program.Unprotected(); gap != "" {
		p.notifyf("tune: warning: each run of %s will really change the files that it writes, since %s: give it paths that you can spare.", p.Program.Args[0], gap)
	} else {
		p.notifyf("Each run starts from the files as they are now, and what it writes is not kept.")
	}
	caches := p.folder.file("caches")
	p.Program.Dir = p.folder.path
	if p.Program.Env, err = caught.Caches(caches); err != nil {
		return err
	}
	if len(p.runner.Devices) > 0 {
		selected := p.platform.Select(p.runner.Devices)
		p.Program.Env = append(p.Program.Env, selected...)
		p.notifyf("It runs with %s, for --devices.", strings.Join(selected, " "))
	}
	if p.survey != nil {
		p.notifyf("Going on with the launches recorded in %s; --fresh runs the program again.", p.folder.path)
		return nil
	}
	err = p.runner.WithGPUs(ctx, func() (err error) {
		p.notifyf("Running %s to survey its kernels.", p.Program.Args[0])
		defer progress.Begin(ctx, fmt.Sprintf("surveying %s, for at most %s", p.Program.Args[0], p.SurveyTime)).End()
		// A framework may spend the first run on timing its own variants. The other runs find those chosen, and must be
		// compared with one that did too.
		if p.survey, err = p.platform.Survey(ctx, p.Program, p.SurveyTime); err == nil && caught.Autotuned(caches) {
			p.notifyf("Running it again, now that its kernels are compiled.")
			p.survey, err = p.platform.Survey(ctx, p.Program, p.SurveyTime)
		}
		return err
	})
	if err != nil {
		return err
	}
	p.notifyf("It ran for %.2f s, and spent %s in %s.", p.survey.Wall.Seconds(), p.survey.Time().Round(time.Microsecond), phrase.Count(len(p.survey.Kernels), "kernel"))
	if p.survey.Stopped {
		p.survey.Gaps = append(p.survey.Gaps, fmt.Sprintf("The figures are for the program's first %.0f s: if it later does other work, raise --survey-time.", p.SurveyTime.Seconds()))
	}
	if err := p.checkGPUs(); err != nil {
		return err
	}
	for _, gap := range p.survey.Gaps {
		p.notifyf("tune: warning: %s", gap)
	}
	return nil
}

// checkGPUs holds the GPUs that the program used against those that are locked for it, and that its code is built for.
func (p *program) checkGPUs() error {
	devices, err := p.runner.GPUs()
	for _, used := range p.survey.GPUs {
		id, name, _ := strings.Cut(used, " ")
		const cure = "name the program's GPUs with --devices"
		switch {
		case err != nil || slices.ContainsFunc(devices, func(d measure.Device) bool { return d.UUID == id }):
		case name != p.device.Name:
			return fault.Inputf("%s ran on a %s (%s), and not on the %s that it was to be tuned for: %s", p.Program.Args[0], name, id, p.device.Name, cure)
		default:
			p.survey.Gaps = append(p.survey.Gaps, fmt.Sprintf("The program ran on %s, which other tuners were not kept from: %s.", id, cure))
		}
	}
	return err
}
