package compile

import (
	"context"
	"fmt"
	"strings"

	"lbtune/compile/internal/cxx"
	"lbtune/compile/internal/draft"
	"lbtune/compile/internal/nvidia"
	"lbtune/gpu"
)

// ptxEditor is a front end whose text is PTX: that of a PTX file, or of a Caught unit.
type ptxEditor interface {
	frontend
	Cap(ctx context.Context, k *Kernel, registers int) ([]draft.Edit, error)
	BlockDependence(k *Kernel) ([3]string, error)
}

// nvcc gives the front end of a CUDA C++ unit, or nil.
func (u *Unit) nvcc() (*cxx.Source, *nvidia.NVCC) {
	if c, ok := u.frontend.(*cxx.Source); ok {
		if nvcc, ok := c.Dialect.(*nvidia.NVCC); ok {
			return c, nvcc
		}
	}
	return nil, nil
}

// TakesNoCap says why __maxnreg__ cannot stand in the place of k's bound, or nothing if it can.
func (u *Unit) TakesNoCap(k *Kernel) string {
	var major, minor int
	version := strings.TrimLeftFunc(u.CompilerVersion, func(r rune) bool { return r < '0' || r > '9' })
	_, _ = fmt.Sscanf(version, "%d.%d", &major, &minor) // nvcc's is known to read so
	_, isPTX := u.frontend.(ptxEditor)
	switch _, nvcc := u.nvcc(); {
	case u.Arch.Vendor() != gpu.NVIDIA:
		return "__maxnreg__ is CUDA's alone"
	case k.Reallocation != nil:
		return "it sets its own registers with setmaxnreg"
	case isPTX && u.KeepsRegisterLimit():
		return ""
	case nvcc == nil && !isPTX:
		return "a cap is written only in a CUDA C++ or PTX source"
	case major < 12 || major == 12 && minor < 4:
		return "__maxnreg__ needs CUDA 12.4 or later, and this is " + u.CompilerVersion
	case k.MaxClusterBlocks > 0:
		return "its __launch_bounds__ has a third argument, which a cap cannot carry"
	case k.RequiredBlock != gpu.Dim{}:
		return "__block_size__ stands where the cap would"
	}
	return ""
}

// edits gives those that put a variant's bound or cap on k.
func (u *Unit) edits(ctx context.Context, k *Kernel, v gpu.Variant) (edits []draft.Edit, err error) {
	if v.MaxRegisters == 0 {
		return u.frontend.Apply(ctx, k, v.Bound)
	}
	if why := u.TakesNoCap(k); why != "" {
		return nil, &Error{Summary: why}
	}
	c, nvcc := u.nvcc()
	if nvcc == nil {
		return u.frontend.(ptxEditor).Cap(ctx, k, v.MaxRegisters)
	}
	sites, err := c.Locate(ctx, k)
	for _, s := range sites {
		edits = append(edits, nvcc.Cap(s, v.MaxRegisters)...)
	}
	return edits, err
}

// BlockDependence says for the axes x, y and z how k, a kernel of the baseline, depends on its block's size there.
// Where it says nothing, each thread does the same work however the launch's threads are cut into blocks on that axis.
// Only PTX is examined, so the code of any other compiler depends on all three.
func (u *Unit) BlockDependence(ctx context.Context, k *Kernel) (why [3]string, err error) {
	if _, nvcc := u.nvcc(); nvcc != nil {
		if u, err = u.AsPTX(ctx); err != nil {
			return why, err
		}
	}
	if ptx, ok := u.frontend.(ptxEditor); ok {
		return ptx.BlockDependence(k)
	}
	const unread = "only CUDA C++ and PTX are examined for a dependence on the block"
	return [3]string{unread, unread, unread}, nil
}
