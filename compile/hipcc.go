package compile

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"lbtune/gpu"
	"lbtune/internal/fault"
	"lbtune/internal/toolchain"
)

// hipcc is the dialect of HIP C++, compiled by hipcc or by the clang behind it.
type hipcc struct {
	pool          *Pool
	path, version string
	arch          gpu.Arch
	input         Input
	flags         hipFlags
}

// Left to itself hipcc may choose nvcc, and asks the machine's GPUs for a target.
var hipEnvironment = []string{"HIP_PLATFORM=amd", "HCC_AMDGPU_TARGET=gfx90a"}

func newHIPCC(ctx context.Context, p *Pool, u *Unit) (*hipcc, error) {
	var err error
	if u.Compiler, u.CompilerVersion, err = p.HIPCC(ctx, u.Compiler); err != nil {
		return nil, err
	}
	if len(u.Link) > 0 {
		return nil, fault.Inputf("linking HIP units is not supported, since -fgpu-rdc makes the code from the whole program: " +
			"tune a source that includes the kernel's callees")
	}
	flags := parseHIPFlags(u.Flags)
	u.Arch = flags.chooseTarget(u.Arch)
	for _, warning := range flags.warnings {
		u.warnf("%s", warning)
	}
	return &hipcc{pool: p, path: u.Compiler, version: u.CompilerVersion, arch: u.Arch, input: u.Input, flags: flags}, nil
}

var (
	hipVersion   = regexp.MustCompile(`HIP version: ([\d.]+)`)
	clangVersion = regexp.MustCompile(`clang version (\S+)`)
)

// HIPCC gives the path and version of the named hipcc or clang, or of the usual hipcc if the name is empty.
func (p *Pool) HIPCC(ctx context.Context, name string) (path, version string, err error) {
	if name != "" {
		path, err = toolchain.Named(name)
	} else if found := toolchain.Programs(append([]string{"hipcc"}, toolchain.InROCm("bin/hipcc")...)); len(found) > 0 {
		path = found[0]
	} else {
		err = errors.New("hipcc is not on PATH or under ROCM_PATH: install ROCm or the hipcc package, or name hipcc or amdclang++ with --compiler")
	}
	if err != nil {
		return "", "", err
	}
	banner, err := p.version(ctx, path, hipEnvironment...)
	if err != nil {
		return "", "", err
	}
	clang := clangVersion.FindStringSubmatch(banner)
	if clang == nil {
		return "", "", fault.Inputf("%s is neither hipcc nor clang, which C++ for a gfx architecture needs: give --compiler hipcc or amdclang++", path)
	}
	if hip := hipVersion.FindStringSubmatch(banner); hip != nil {
		return path, "hipcc " + hip[1] + ", clang " + clang[1], nil
	}
	return path, "clang " + clang[1], nil
}

func (h *hipcc) run(w *workspace, args ...string) (string, error) {
	// Without -c, hipcc adds the linker's flags.
	target := []string{"--offload-arch=" + h.arch.Name(), "--cuda-device-only", "-c", "-Qunused-arguments"}
	log, err := w.run(h.input.Dir, hipEnvironment, h.path, slices.Concat(h.flags.code, target, args)...)
	switch {
	case err == nil:
	case strings.Contains(log, "invalid target ID"), strings.Contains(log, "unsupported HIP gpu architecture"):
		err = fault.Inputf("%s cannot compile for %s: choose another --arch, or a newer ROCm with --compiler", h.version, h.arch.Name())
	case strings.Contains(log, "cannot find ROCm device library"):
		err = fault.Inputf("%s has no device library for %s: install a ROCm that has one, or add --rocm-device-lib-path=DIR to the flags", h.version, h.arch.Name())
	}
	return log, err
}

func (h *hipcc) preprocess(ctx context.Context, include ...string) (src []byte, err error) {
	err = h.pool.work(ctx, func(w *workspace) error {
		args := slices.Clone(h.flags.preprocessor)
		for _, path := range include {
			args = append(args, "-include", path)
		}
		if _, err := h.run(w, append(args, "-E", "-x", "hip", h.input.Source, "-o", w.path("unit.hip"))...); err != nil {
			return err
		}
		src, err = os.ReadFile(w.path("unit.hip"))
		return err
	})
	return src, err
}

func (h *hipcc) key(d draft, more ...string) string {
	settings := []string{h.path, h.version, h.arch.Name()}
	for _, name := range []string{"HIPCC_COMPILE_FLAGS_APPEND", "HIP_DEVICE_LIB_PATH", "DEVICE_LIB_PATH", "ROCM_PATH"} {
		settings = append(settings, os.Getenv(name))
	}
	return d.key(slices.Concat(settings, h.flags.code, more)...)
}

// translate compiles the workspace's unit.hip, which holds HIP's headers already. Expanded macros draw
// warnings that the source does not, so only the back end's are left on for a -Werror to act on.
func (h *hipcc) translate(w *workspace, output string, args ...string) (string, error) {
	fixed := []string{"-nogpuinc", "--no-gpu-bundle-output", "-cuid=lbtune", "-Wno-everything", "-Wpass-failed"}
	return h.run(w, slices.Concat(fixed, args, []string{"-x", "hip", w.path("unit.hip"), "-o", w.path(output)})...)
}

// frontEnd gives the IR of the workspace's unit.hip before any optimisation.
func (h *hipcc) frontEnd(w *workspace, args ...string) ([]byte, error) {
	if _, err := h.translate(w, "unit.ll", append(args, "-S", "-emit-llvm", "-Xclang", "-disable-llvm-passes")...); err != nil {
		return nil, err
	}
	return os.ReadFile(w.path("unit.ll"))
}

func (h *hipcc) compile(ctx context.Context, d draft) (*Module, error) {
	return h.pool.cached(ctx, h.key(d), func(w *workspace) (*Module, error) {
		if err := d.write(w.path("unit.hip")); err != nil {
			return nil, err
		}
		log, err := h.translate(w, "unit.co")
		if err != nil {
			return nil, err
		}
		asked, err := h.askedFor(w, d)
		if err != nil {
			return nil, err
		}
		return readAMDOutput(w, log, asked)
	})
}

func readAMDOutput(w *workspace, log string, asked func(symbol string) irLimits) (*Module, error) {
	image, err := os.ReadFile(w.path("unit.co"))
	if err != nil {
		return nil, fmt.Errorf("the compiler wrote no code object: %w\n%s", err, log)
	}
	return amdModule(image, log, asked)
}

var hipBoundAttributes = []string{"amdgpu_flat_work_group_size", "amdgpu_waves_per_eu", "amdgpu_num_vgpr"}

// askedFor reads the bounds from the front end's IR, since a code object records neither min-waves nor
// whether there was a bound. Clang writes its default as if it were one, so the default is given a
// value that no source has.
func (h *hipcc) askedFor(w *workspace, d draft) (func(symbol string) irLimits, error) {
	const unbounded = 1<<20 + 1
	mentioned := func(name string) bool { return bytes.Contains(d.text.bytes, []byte(name)) }
	if len(d.edits) == 0 && !slices.ContainsFunc(hipBoundAttributes, mentioned) {
		return func(string) irLimits { return irLimits{} }, nil
	}
	text, err := h.frontEnd(w, "--gpu-max-threads-per-block="+strconv.Itoa(unbounded))
	ir := parseIR(text)
	return func(symbol string) irLimits { return ir.amdLimits(symbol, unbounded) }, err
}

// A bound replaces a register limit, as it does on NVIDIA. Clang also takes __name__ for name.
func (*hipcc) isBound(a attribute) bool {
	return slices.Contains(hipBoundAttributes, strings.Trim(a.name, "_"))
}

func (*hipcc) spell(b gpu.Bound, _ []attribute) string {
	if b.IsZero() {
		return ""
	}
	text := fmt.Sprintf("__attribute__((amdgpu_flat_work_group_size(%d, %d)))", max(b.MinThreads, 1), b.MaxThreads)
	if b.MinResident > 0 {
		text += fmt.Sprintf(" __attribute__((amdgpu_waves_per_eu(%d)))", b.MinResident)
	}
	return text
}

// Of two bounds on one declaration, the first counts.
func (*hipcc) arguments(attributes []attribute) []string {
	var threads, waves []string
	for _, a := range slices.Backward(attributes) {
		switch name := strings.Trim(a.name, "_"); {
		case name == "amdgpu_flat_work_group_size" && len(a.args) == 2:
			threads = a.args[1:]
		case name == "amdgpu_waves_per_eu" && len(a.args) > 0:
			waves = a.args[:1]
		}
	}
	if threads == nil {
		return nil
	}
	return slices.Concat(threads, waves)
}

// warnOfSecondBounds tells of declarations with two bounds, as macros can give. Clang says nothing.
func warnOfSecondBounds(u *Unit, c *cxx) {
	for _, s := range c.sites() {
		bounds := slices.DeleteFunc(slices.Clone(s.attributes), func(a attribute) bool { return !strings.Contains(a.name, hipBoundAttributes[0]) })
		if d := u.declaration(c, s); len(bounds) > 1 {
			u.warnf("%s:%d gives a kernel two bounds, and the compiler keeps the first, (%s): remove one.", d.File, d.Line, strings.Join(d.Bound, ", "))
		}
	}
}
