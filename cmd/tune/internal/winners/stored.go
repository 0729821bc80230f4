package winners

import (
	"context"
	"slices"
	"strings"

	"lbtune/internal/fault"
	"lbtune/results"
	"lbtune/results/store"
)

// Stored gives the studies that filter picks from a database. None is bad input that lists the choices.
func Stored(ctx context.Context, db string, filter store.Filter) ([]results.Study, error) {
	s, err := store.OpenExisting(ctx, db)
	if err != nil {
		return nil, err
	}
	defer s.Close()
	studies, err := s.Studies(ctx, filter)
	if err != nil || len(studies) > 0 {
		return studies, err
	}
	if studies, err = s.Studies(ctx, store.Filter{}); err != nil {
		return nil, err
	}
	if len(studies) == 0 {
		return nil, fault.Inputf("%s holds no study yet: `tune app` or `tune run` stores one", db)
	}
	var choices []string
	for _, study := range studies {
		choices = append(choices, study.Kernel+" on "+study.Arch)
	}
	slices.Sort(choices)
	return nil, fault.Inputf("%s holds no such study; choose among:\n  %s", db, strings.Join(slices.Compact(choices), "\n  "))
}
