// Package execute is the workflow of `tune exec`, which runs a program with the stored winners in the place of its own code.
// Whatever goes wrong with a winner, the program still runs, with its own code.
package execute

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"

	"lbtune/cmd/tune/internal/inject"
	"lbtune/cmd/tune/internal/project"
	"lbtune/cmd/tune/internal/tuning/swaps"
	"lbtune/cmd/tune/internal/winners"
	"lbtune/compile"
	"lbtune/gpu"
	"lbtune/internal/fault"
	"lbtune/internal/fspath"
	"lbtune/internal/symbol"
	"lbtune/results"
	"lbtune/results/store"
)

// Options say what to run, and where its winners are.
type Options struct {
	DB      string
	Program []string
	Compile compile.Options
	// Say is told, in a sentence, of what is built and of what is left out. Several builds may call it at once.
	Say func(string)
}

// Exec turns this process into the program, which so has its input, output, signals and status. It returns only an error.
func Exec(ctx context.Context, o Options) error {
	path, err := exec.LookPath(o.Program[0])
	if err != nil && !errors.Is(err, exec.ErrDot) {
		return fault.Inputf("%w: after --, give the program as a shell would take it, such as ./main", err)
	}
	settings, err := o.env(ctx, path)
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if err != nil {
		o.Say(fmt.Sprintf("%s runs as it is: %s", o.Program[0], firstLine(err)))
	}
	restoreSignals()
	env := (&exec.Cmd{Env: append(os.Environ(), settings...)}).Environ()
	if err = syscall.Exec(path, o.Program, env); errors.Is(err, syscall.ENOEXEC) && isText(path) {
		err = syscall.Exec("/bin/sh", slices.Concat([]string{"sh", "--", path}, o.Program[1:]), env)
	}
	return fault.Inputf("run %s: %w", path, err)
}

// isText tells a script that has no #! line, which a shell would still run, from a program for another machine.
func isText(path string) bool {
	start, err := fspath.Head(path, 80)
	return err == nil && !slices.Contains(start, 0)
}

func firstLine(err error) string {
	line, _, _ := strings.Cut(err.Error(), "\n")
	return line
}

// env gives the settings that swap the winners in. It builds their images if this is their first use.
func (o Options) env(ctx context.Context, program string) ([]string, error) {
	studies, err := o.studies(ctx)
	if err != nil {
		return nil, err
	}
	targets, vendor := o.forOneVendor(o.targets(studies))
	platform := inject.For(vendor)
	var replacements []inject.Replacement
	o.buildAll(ctx, targets, platform)
	for _, t := range targets {
		if t.err != nil {
			o.Say(fmt.Sprintf("left out %s: %s", t.names(), firstLine(t.err)))
			continue
		}
		for _, w := range t.winners {
			r := inject.Replacement{ID: t.ID, Digest: t.Digest, Arch: t.arch, Path: t.path, Symbol: w.symbol, Name: w.Study.Kernel, Text: w.text()}
			r.From, r.To = w.blocks()
			replacements = append(replacements, r)
		}
	}
	if len(replacements) == 0 {
		return nil, fmt.Errorf("%s has no winner to swap in", o.DB)
	}
	return platform.ExecEnv(ctx, program, replacements)
}

// forOneVendor keeps, where both vendors have winners, those that the program can use here.
func (o Options) forOneVendor(targets []*target) (_ []*target, vendor gpu.Vendor) {
	isOthers := func(t *target) bool { return t.vendor() != vendor }
	if len(targets) > 0 {
		vendor = targets[0].vendor()
	}
	if slices.ContainsFunc(targets, isOthers) {
		vendor = inject.Program{Args: o.Program}.Vendor()
	}
	return slices.DeleteFunc(targets, isOthers), vendor
}

// studies gives the current ones, the newest first.
func (o Options) studies(ctx context.Context) ([]results.Study, error) {
	if _, err := os.Stat(o.DB); errors.Is(err, os.ErrNotExist) {
		return nil, fmt.Errorf("there is no %s, which `tune app` makes", o.DB)
	}
	s, err := store.OpenExisting(ctx, o.DB)
	if err != nil {
		return nil, err
	}
	defer s.Close()
	studies, err := s.Studies(ctx, store.Filter{Relocate: project.Finder{DB: o.DB}.Relocate})
	slices.SortFunc(studies, func(a, b results.Study) int { return cmp.Compare(b.ID, a.ID) })
	return studies, err
}

// targets gives the images that have a winner. Where two studies are about one kernel of an image, the newer counts.
func (o Options) targets(studies []results.Study) (targets []*target) {
	decided := map[[3]string]bool{}
	for i := range studies {
		s := &studies[i]
		gain := Winner(s)
		tried, err := swaps.Beside(o.DB).Tried(s)
		switch {
		case gain == nil && s.Application != nil && len(s.Gains()) > 0:
			o.Say(fmt.Sprintf("left out %s: it gained only in a replay; run `tune app` with a trial (--runs)", s.Kernel))
		case gain != nil && errors.Is(err, os.ErrNotExist):
			o.Say(fmt.Sprintf("left out %s: %s does not say which image it was tried in; run `tune app` here", s.Kernel, swaps.Beside(o.DB)))
		case gain != nil && err != nil:
			o.Say(fmt.Sprintf("left out %s: %v", s.Kernel, err))
		}
		if err != nil {
			continue
		}
		for _, image := range tried.Images {
			about := [3]string{image.Digest, gpu.Chip(s.Arch), symbol.Signature(tried.Symbol)}
			if gain != nil && !decided[about] {
				at := slices.IndexFunc(targets, func(t *target) bool { return t.Digest == about[0] && t.arch == about[1] })
				if at < 0 {
					at, targets = len(targets), append(targets, &target{Image: image, arch: about[1]})
				}
				targets[at].winners = append(targets[at].winners, winner{winners.Choice{Study: s, Candidate: gain.Candidate, Gain: gain}, tried.Symbol})
			}
			decided[about] = true
		}
	}
	return targets
}
