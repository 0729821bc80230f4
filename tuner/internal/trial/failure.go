package trial

import (
	"cmp"
	"maps"
	"slices"

	"lbtune/tuner/internal/race"
)

func (t *Trial) run(kernels []*Kernel, with Lineup) (Outcome, error) {
	t.made++
	return t.Program.Run(kernels, with)
}

// mayRetry allows one run of the trial to fail by chance.
func (t *Trial) mayRetry() bool {
	may := !t.retried && t.allows(1)
	t.retried = true
	return may
}

// agreeingRuns of the source as written must give one output before another is called wrong, since a program whose threads race
// may give the same twice by chance.
const agreeingRuns = 4

// play runs challengers in the place of what they are held against. If the run fails, each half of them is tried alone until
// the one at fault is known.
func (t *Trial) play(reference, challengers Lineup, screening bool) error {
	if len(challengers) == 0 {
		return t.playReference(reference)
	}
	lineup := reference.with(challengers)
	o, err := t.run(t.onTrial(), lineup)
	why := t.fault(o, lineup)
	switch {
	case err != nil:
		return err
	case why != nil && why.Transient && t.mayRetry():
		return t.play(reference, challengers, screening)
	}
	for why != nil && why.Kind == WrongOutput && len(t.asWritten()) < agreeingRuns && t.allows(1) {
		made := len(t.History)
		if err := t.playReference(Lineup{}); err != nil {
			return err
		}
		if why = t.fault(o, lineup); len(t.History) == made {
			break
		}
	}
	suspects := slices.DeleteFunc(t.onTrial(), func(k *Kernel) bool { return challengers[k] == nil })
	for _, k := range suspects {
		k.suspect(challengers[k], why, len(suspects) == 1)
	}
	if why == nil {
		t.History = append(t.History, Run{lineup, o, screening})
		for k, e := range challengers {
			t.prune(k, e)
		}
		return nil
	}
	for half := range slices.Chunk(suspects, max((len(suspects)+1)/2, 1)) {
		part := Lineup{}
		for _, k := range half {
			part[k] = challengers[k]
		}
		if len(suspects) > 1 && t.allows(1) {
			err = cmp.Or(err, t.play(reference, part, screening))
		}
	}
	cleared := !slices.ContainsFunc(suspects, func(k *Kernel) bool { return k.suspected[challengers[k].Code] })
	if err == nil && len(suspects) > 1 && cleared && !t.mayRetry() { // they fail only together, so the one with the least to gain gives way
		least := slices.MinFunc(suspects, func(a, b *Kernel) int { return cmp.Compare(a.Share, b.Share) })
		together := *why
		together.Detail = "beside other kernels' finalists, " + why.Detail
		least.suspect(challengers[least], &together, true)
	}
	return err
}

// suspect notes how a run with an entrant went. If it alone was on trial, a failure is that of its code.
func (k *Kernel) suspect(e *Entrant, why *Failure, alone bool) {
	k.suspected[e.Code] = why != nil
	for _, c := range k.Contests {
		for _, other := range c.Entrants {
			if why != nil && alone && (other == e || other.Code == e.Code && e.Code != k.Code) {
				other.Failure = why
			}
		}
		if c.Finalist != nil && c.Finalist.Failure != nil {
			c.Lost, c.Finalist, c.Decision = append(c.Lost, c.Finalist), nil, race.Undecided
		}
	}
}

// fault says how a run of a lineup failed, or gives nil.
func (t *Trial) fault(o Outcome, lineup Lineup) *Failure {
	if o.Failure != nil {
		return o.Failure
	}
	for _, k := range t.onTrial() {
		if e := lineup[k]; e != nil && (o.Missed[k] != "" || o.MS[k] == 0) {
			return &Failure{Kind: NotLaunched, Detail: cmp.Or(o.Missed[k], "the program did not launch it as it does as written")}
		}
	}
	if lineup.exact() && slices.ContainsFunc(t.onTrial(), func(k *Kernel) bool { return compare(k, o, t.asWritten()) == differs }) {
		return &Failure{Kind: WrongOutput, Detail: "with it the program's kernels write other bytes than they do as written"}
	}
	return nil
}

// playReference runs what the challengers are held against, rebuilt and swapped in as they are. Kernels for which that
// does not work leave the trial.
func (t *Trial) playReference(reference Lineup) error {
	o, err := t.run(t.onTrial(), reference)
	if err == nil && o.Failure != nil && t.mayRetry() {
		o, err = t.run(t.onTrial(), reference)
	}
	switch {
	case err != nil:
		return err
	case o.Failure != nil && o.Failure.Transient:
		return o.Failure
	case o.Failure != nil:
		return t.dropBrokenModules(reference, o.Failure)
	}
	t.History = append(t.History, Run{Lineup: reference, Outcome: o})
	for _, k := range t.onTrial() {
		if k.Excluded = o.Missed[k]; k.Excluded == "" && o.MS[k] == 0 {
			k.Excluded = "the program did not launch it as before when it was run again"
		}
	}
	return nil
}

func (f *Failure) Error() string { return f.Detail }

// dropBrokenModules finds the modules that the program cannot run with even with nothing on trial, and goes on without them.
func (t *Trial) dropBrokenModules(reference Lineup, failure *Failure) error {
	all, broken := t.onTrial(), map[int]bool{}
	for _, first := range all {
		if _, known := broken[first.Module]; known {
			continue
		}
		own := slices.DeleteFunc(slices.Clone(all), func(k *Kernel) bool { return k.Module != first.Module })
		if broken[first.Module] = len(own) == len(all) || !t.allows(1); !broken[first.Module] {
			o, err := t.run(own, reference)
			if err != nil {
				return err
			}
			broken[first.Module], failure = o.Failure != nil, cmp.Or(o.Failure, failure)
		}
	}
	byChance := !slices.Contains(slices.Collect(maps.Values(broken)), true) // and then no run can be trusted
	for _, k := range all {
		switch {
		case !byChance && !broken[k.Module]:
		case reference[k] != nil:
			k.Excluded = "with its best bound, " + failure.Detail
			k.suspect(reference[k], failure, true)
		default:
			k.Excluded = "with its source rebuilt unchanged, " + failure.Detail + ". If the source is newer than the program, rebuild the program"
		}
	}
	return nil
}
