package amd

import (
	"context"
	"os"
	"path/filepath"
	"slices"

	"lbtune/compile/internal/cxx"
	"lbtune/compile/internal/draft"
	"lbtune/compile/internal/tool"
)

// hostOutput runs the compiler for the host side alone, and gives what it writes.
func (h *HIPCC) hostOutput(w *tool.Workspace, args ...string) ([]byte, error) {
	fixed := []string{"--offload-arch=" + h.arch.Name(), "--cuda-host-only", "-c", "-Qunused-arguments", "-o", w.Path("host")}
	if _, err := w.Run(h.input.Dir, hipEnvironment, h.path, slices.Concat(h.flags.code, fixed, args)...); err != nil {
		return nil, err
	}
	return os.ReadFile(w.Path("host"))
}

// PreprocessHost runs the compiler with -E.
func (h *HIPCC) PreprocessHost(ctx context.Context) ([]byte, error) {
	return tool.Do(ctx, h.pool, func(w *tool.Workspace) ([]byte, error) {
		return h.hostOutput(w, slices.Concat(h.flags.preprocessor, []string{"-E", "-x", "hip", h.input.Source})...)
	})
}

// alwaysConfigured leaves no branch between a launch and its mark.
const alwaysConfigured = `extern "C" inline __attribute__((always_inline)) hipError_t __hipPushCallConfiguration(dim3, dim3, size_t, hipStream_t) { return hipSuccess; }` + "\n"

// HostAssembly needs nothing of the device side, since clang gives a kernel one name on both.
func (h *HIPCC) HostAssembly(ctx context.Context, host []byte, _ func() (*draft.Text, error), keep func([]byte) []byte) ([]byte, error) {
	d := draft.NewText(host).With(draft.Replace(len(host), len(host), alwaysConfigured+cxx.MarkDefinition))
	return h.pool.Compiling("the host code of "+filepath.Base(h.input.Source)).CachedText(ctx, h.key(d, "host"), func(w *tool.Workspace) ([]byte, error) {
		if err := d.Write(w.Path("unit.hip")); err != nil {
			return nil, err
		}
		assembly, err := h.hostOutput(w, slices.Concat(tool.ToHostAssembly, []string{"-nogpuinc", "-cuid=lbtune", "-x", "hip", w.Path("unit.hip")})...)
		return keep(assembly), err
	})
}
