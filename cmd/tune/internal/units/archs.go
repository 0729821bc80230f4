package units

import (
	"context"
	"errors"
	"slices"

	"lbtune/gpu"
	"lbtune/internal/fault"
	"lbtune/measure"
)

// LocalArchs gives the architecture of the first GPU, for the commands that compile and do not time.
func LocalArchs(ctx context.Context) ([]gpu.Arch, error) {
	session, err := measure.Open(ctx, measure.Options{})
	if errors.Is(err, measure.ErrNoDevice) {
		return nil, fault.Inputf("there is no GPU to take the architecture from (%w): name one, as in --arch sm_90", err)
	} else if err != nil {
		return nil, err
	}
	defer session.Close()
	return ParseArchs([]string{session.Device().Arch})
}

// ParseArchs looks up architectures by name, each once.
func ParseArchs(names []string) ([]gpu.Arch, error) {
	var archs []gpu.Arch
	for _, name := range names {
		arch, err := gpu.Lookup(name)
		if err != nil {
			return nil, fault.Input(err)
		}
		if !slices.Contains(archs, arch) {
			archs = append(archs, arch)
		}
	}
	return archs, nil
}
