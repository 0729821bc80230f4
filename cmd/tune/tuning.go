package main

import (
	"cmp"
	"errors"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"lbtune/cmd/tune/internal/tuning/runner"
	"lbtune/configs"
	"lbtune/internal/fault"
	"lbtune/internal/proc"
	"lbtune/results"
	"lbtune/results/report"
	"lbtune/tuner"
)

// tuning is what `tune run` and `tune app` share: the flags of a run, and its ending.
type tuning struct {
	options runner.Options
	format  report.Format
	detail  report.Detail
	budget  time.Duration
	until   time.Time
}

func (t *tuning) flags(cmd *cobra.Command) {
	flags, o := cmd.Flags(), &t.options
	dbFlag(flags, &o.DB)
	formatFlag(flags, &t.format)
	poolFlags(flags, &o.Compile)
	parsedVar(flags, &o.Measure.Timeout, "timeout", "duration", parseDuration, "time limit of one launch or command (default: a multiple of the baseline's time)")
	flags.BoolVar(&o.Measure.WarmCache, "warm-cache", false, "do not flush the L2 cache before each sample")
	flags.BoolVar(&o.CompileOnly, "compile-only", false, "compile the candidates and time none of them")
	parsedVar(flags, &o.Devices, "devices", "list", configs.ParseList, "the GPUs to time on, such as 0-3; each takes whole kernels (default 0)")
	parsedVar(flags, &t.budget, "budget", "duration", parseDuration, "end within this time, such as 10h, shared among the kernels")
	parsedVar(flags, &t.until, "until", "HH:MM", parseUntil, "end by this time of day")
	flags.StringVar(&o.Header, "header", "", "export each winner to this `file` (default: DB.h under --budget or --until, else none)")
	flags.BoolVar(&o.Fresh, "fresh", false, "start new studies, even where stored ones could go on")
}

func (t *tuning) searchFlags(cmd *cobra.Command) {
	flags, s := cmd.Flags(), &t.options.Search
	parsedVar(flags, &s.Method, "search", "method", parseMethod, "for a job with params: sweep or tpe (default: sweep if there is time)")
	parsedVar(flags, &s.Trials, "trials", "count", parseCount, "for a job with params, the most candidates to try")
	flags.Uint64Var(&s.Seed, "seed", 0, "the `number` that seeds the search")
}

// parseUntil also takes a whole date, which is how a Slurm task gets its deadline.
func parseUntil(text string) (time.Time, error) {
	if at, err := time.Parse(time.RFC3339, text); err == nil {
		return at, nil
	}
	return runner.NextClockTime(text, time.Now())
}

func parseMethod(text string) (tuner.Method, error) {
	switch method := tuner.Method(strings.ToLower(text)); method {
	case tuner.Sweep, tuner.TPE:
		return method, nil
	case "auto":
		return tuner.Auto, nil
	}
	return "", errors.New("choose sweep, tpe or auto")
}

// header gives the file for the winners. A run that is left alone has one without being asked.
func (t *tuning) header() string {
	if t.options.Header == "" && (t.budget > 0 || !t.until.IsZero()) {
		return t.options.DB + ".h"
	}
	return t.options.Header
}

func (t *tuning) validate() error {
	if t.budget > 0 && !t.until.IsZero() {
		return fault.Inputf("give --budget or --until, not both")
	}
	return nil
}

// open starts the clock. From here on the first Ctrl-C only winds the run down.
func (t *tuning) open(cmd *cobra.Command) (*runner.Runner, error) {
	o := t.options
	if err := t.validate(); err != nil {
		return nil, err
	}
	if o.Deadline = t.until; t.budget > 0 {
		o.Deadline = time.Now().Add(t.budget)
	}
	o.Header = t.header()
	o.Stop, o.Progress = windDown(cmd.Context()), cmd.ErrOrStderr()
	return runner.Open(cmd.Context(), o)
}

// finish prints what was tuned, even if other kernels failed with tuneErr, and closes the runner.
func (t *tuning) finish(cmd *cobra.Command, r *runner.Runner, studies []results.Study, tuneErr error) error {
	var err error
	if len(studies) > 0 {
		w := cmd.OutOrStdout()
		err = report.Write(w, studies, report.Options{Format: t.format, Color: wantsColor(w), Detail: t.detail, Flags: repeatedDB(cmd)})
	}
	return errors.Join(tuneErr, cmp.Or(err, r.Close()))
}

// repeatedDB gives the --db that a suggested command needs, if the user named one.
func repeatedDB(cmd *cobra.Command) string {
	if db := cmd.Flags().Lookup("db"); db.Changed {
		return " --db " + proc.Quote(db.Value.String())
	}
	return ""
}
