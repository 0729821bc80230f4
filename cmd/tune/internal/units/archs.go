package units

import (
	"context"
	"errors"
	"regexp"
	"strings"

	"lbtune/compile"
	"lbtune/gpu"
	"lbtune/internal/fault"
	"lbtune/internal/order"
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

// cmakeArch matches an item of CMAKE_CUDA_ARCHITECTURES.
var cmakeArch = regexp.MustCompile(`(?i)^(?:sm_|compute_)?(\d+[af]?)(?:-real|-virtual)?$`)

// ParseArchs looks up architectures by name, each once. It also takes CMake's spellings, such as 90-virtual.
func ParseArchs(names []string) ([]gpu.Arch, error) {
	var archs []gpu.Arch
	for _, name := range names {
		arch, err := gpu.Lookup(cmakeArch.ReplaceAllString(strings.TrimSpace(name), "sm_$1"))
		if err != nil {
			return nil, fault.Input(err)
		}
		archs = append(archs, arch)
	}
	return order.Distinct(archs), nil
}

// IsArchSet reports whether a name stands for a set of architectures that only the compiler can list.
func IsArchSet(name string) bool { return name == "all" || name == "all-major" }

// ExpandArchSets adds the architectures of o.ArchSets to o.Archs.
func (o *Options) ExpandArchSets(ctx context.Context, pool *compile.Pool) error {
	for _, set := range o.ArchSets {
		archs, unknown, err := pool.Targets(ctx, []string{"-arch=" + set}, o.Compiler)
		if err != nil {
			return err
		}
		if len(unknown) > 0 {
			return fault.Inputf("--arch %s includes %s, whose limits this tune does not know: name the other architectures, or use a newer tune", set, strings.Join(unknown, ", "))
		}
		o.Archs = order.Distinct(append(o.Archs, archs...))
	}
	o.ArchSets = nil
	return nil
}
