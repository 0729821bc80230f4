package winners

import (
	"context"
	"errors"
	"os"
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
		return nil, fault.Inputf("%s holds no study yet: run `tune run` first", db)
	}
	var choices []string
	for _, study := range studies {
		choices = append(choices, study.Kernel+" on "+study.Arch)
	}
	slices.Sort(choices)
	return nil, fault.Inputf("%s holds no such study; choose among:\n  %s", db, strings.Join(slices.Compact(choices), "\n  "))
}

// Merge copies the studies of the database at path into db. It opens the source first,
// so that a mistyped name creates nothing.
func Merge(ctx context.Context, db, path string) (store.Merged, error) {
	if _, err := os.Stat(path); err != nil {
		return store.Merged{}, fault.Inputf("nothing to merge: %w", err)
	}
	from, err := store.OpenExisting(ctx, path)
	if err != nil {
		return store.Merged{}, err
	}
	defer from.Close()
	into, err := store.Open(ctx, db)
	if err != nil {
		return store.Merged{}, err
	}
	merged, err := into.Merge(ctx, from)
	return merged, errors.Join(err, into.Close())
}
