// Package amd compiles HIP C++ with hipcc or clang, and reads AMD code objects.
package amd

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"lbtune/compile/internal/cxx"
	"lbtune/compile/internal/draft"
	"lbtune/compile/internal/ir"
	"lbtune/compile/internal/tool"
	"lbtune/gpu"
	"lbtune/internal/cflags"
	"lbtune/internal/code"
	"lbtune/internal/fault"
	"lbtune/internal/toolchain"
)

// HIPCC is the dialect of HIP C++, compiled by hipcc or by the clang behind it.
type HIPCC struct {
	pool          *tool.Pool
	path, version string
	arch          gpu.Arch
	input         tool.Input
	flags         hipFlags
	identity      string
	// cuid sets this unit's file-local names apart from those of the linked units.
	cuid   string
	linked []linkedUnit
}

// Left to itself hipcc may choose nvcc, and asks the machine's GPUs for a target.
var hipEnvironment = append(cflags.HIPCC.Cleared(), "HIP_PLATFORM=amd", "HCC_AMDGPU_TARGET=gfx90a")

// NewHIPCC finds the compiler and reads the flags.
func NewHIPCC(ctx context.Context, p *tool.Pool, u *tool.Request) (*HIPCC, error) {
	var err error
	if u.Compiler, u.CompilerVersion, err = Find(ctx, p, u.Compiler); err != nil {
		return nil, err
	}
	flags := parseHIPFlags(u.Flags)
	if strings.HasPrefix(u.CompilerVersion, "hipcc") { // clang reads no such variable
		flags = parseHIPFlags(cflags.HIPCC.Add(u.Flags))
	}
	flags.relocatable = flags.relocatable || len(u.Link) > 0
	u.Arch = flags.chooseTarget(u.Arch)
	u.Built = len(flags.targets) == 0 || slices.Contains(flags.targets, u.Arch.Name()) // with none, hipcc builds for the GPU that is there
	u.Warn(flags.warnings...)
	h := &HIPCC{pool: p, path: u.Compiler, version: u.CompilerVersion, arch: u.Arch, input: u.Input, flags: flags, cuid: "lbtune"}
	if h.identity, err = tool.Do(ctx, p, h.askForIdentity); err != nil {
		return nil, tool.BlameSource(u.Source, err)
	}
	h.linked, err = h.compileLinked(ctx, u.Link)
	return h, err
}

var (
	hipVersion   = regexp.MustCompile(`HIP version: ([\d.]+)`)
	clangVersion = regexp.MustCompile(`clang version (\S+)`)
)

// Find gives the path and version of the named hipcc or clang, or of the usual hipcc if the name is empty.
func Find(ctx context.Context, p *tool.Pool, name string) (path, version string, err error) {
	if name != "" {
		path, err = toolchain.Named(name)
	} else if found := toolchain.Programs(append([]string{"hipcc"}, toolchain.InROCm("bin/hipcc")...)); len(found) > 0 {
		path = found[0]
	} else {
		err = fault.Toolf("hipcc is not on PATH or under ROCM_PATH: install ROCm or the hipcc package, or name hipcc or amdclang++ with --compiler")
	}
	if err != nil {
		return "", "", err
	}
	banner, err := p.Version(ctx, path, hipEnvironment...)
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

// run calls the compiler for the device side of one target.
func (h *HIPCC) run(w *tool.Workspace, args ...string) (string, error) {
	target := []string{"--offload-arch=" + h.arch.Name(), "--cuda-device-only", "-Qunused-arguments"}
	if h.flags.relocatable {
		target = append(target, "-fgpu-rdc")
	}
	log, err := w.Run(h.input.Dir, hipEnvironment, h.path, slices.Concat(h.flags.code, target, args)...)
	switch {
	case err == nil:
	case strings.Contains(log, "invalid target ID"), strings.Contains(log, "unsupported HIP gpu architecture"):
		err = fault.Inputf("%s cannot compile for %s: choose another --arch, or a newer ROCm with --compiler", h.version, h.arch.Name())
	case strings.Contains(log, "only available on code object version 6"):
		err = fault.Inputf("%s compiles for %s only with -mcode-object-version=6: add that to the flags", h.version, h.arch.Name())
	case strings.Contains(log, "cannot find ROCm device library"):
		err = fault.Inputf("%s has no device library for %s: install a ROCm that has one, or add --rocm-device-lib-path=DIR to the flags", h.version, h.arch.Name())
	}
	return log, err
}

// Preprocess runs the compiler with -E.
func (h *HIPCC) Preprocess(ctx context.Context, include ...string) ([]byte, error) {
	return tool.Do(ctx, h.pool, func(w *tool.Workspace) ([]byte, error) { return h.preprocess(w, nil, include...) })
}

// preprocess puts some flags before the build's, and includes some files after its own.
func (h *HIPCC) preprocess(w *tool.Workspace, first []string, include ...string) ([]byte, error) {
	args := slices.Concat(first, h.flags.preprocessor)
	for _, path := range include {
		args = append(args, "-include", path)
	}
	// Without -c, hipcc adds the linker's flags.
	if _, err := h.run(w, append(args, "-c", "-E", "-x", "hip", h.input.Source, "-o", w.Path("unit.hip"))...); err != nil {
		return nil, err
	}
	return os.ReadFile(w.Path("unit.hip"))
}

// Hash identifies a text as this compiler and its flags see it.
func (h *HIPCC) Hash(t *draft.Text) string {
	settings := []string{h.path, h.version, h.arch.Name(), ""} // the last is there to keep stored hashes
	for _, name := range []string{"HIP_DEVICE_LIB_PATH", "DEVICE_LIB_PATH", "ROCM_PATH"} {
		settings = append(settings, os.Getenv(name))
	}
	if h.flags.relocatable {
		settings = append(settings, "-fgpu-rdc", h.cuid)
	}
	for _, other := range h.linked {
		settings = append(settings, other.bitcode.Key)
	}
	return t.Hash(append(settings, h.flags.code...)...)
}

// key names d in the build cache.
func (h *HIPCC) key(d draft.Draft, more ...string) string {
	return d.Key(append(more, h.Hash(d.Text), h.identity)...)
}

// askForIdentity gives the commands that the driver would run, which show a wrapper's flags and the device libraries.
func (h *HIPCC) askForIdentity(w *tool.Workspace) (string, error) {
	if err := os.WriteFile(w.Path("unit.hip"), nil, 0o644); err != nil {
		return "", err
	}
	plan, err := h.toObject(w, "-###")
	identity := tool.Stamp(h.path)
	for _, word := range slices.Concat(commandsFromIR(plan, w)...) {
		if !strings.Contains(word, w.Dir) && !strings.Contains(word, "-compilation-dir") {
			identity += word + "\n" + tool.Stamp(word)
		}
	}
	return identity, err
}

// translate compiles the workspace's unit.hip, which holds HIP's headers already. Expanded macros draw
// warnings that the source does not, so only the back end's are left on for a -Werror to act on.
func (h *HIPCC) translate(w *tool.Workspace, output string, args ...string) (string, error) {
	fixed := []string{"-c", "-nogpuinc", "--no-gpu-bundle-output", "-cuid=" + h.cuid, "-Wno-everything", "-Wpass-failed"}
	return h.run(w, slices.Concat(fixed, args, []string{"-x", "hip", w.Path("unit.hip"), "-o", w.Path(output)})...)
}

// toObject writes unit.co. Under -fgpu-rdc that is bitcode, in the bundle that the link takes.
func (h *HIPCC) toObject(w *tool.Workspace, args ...string) (string, error) {
	if h.flags.relocatable {
		args = append(args, "--gpu-bundle-output")
	}
	return h.translate(w, "unit.co", args...)
}

// frontEnd gives the IR of the workspace's unit.hip before any optimisation.
func (h *HIPCC) frontEnd(w *tool.Workspace, args ...string) ([]byte, error) {
	if _, err := h.translate(w, "unit.ll", append(args, "-S", "-emit-llvm", "-Xclang", "-disable-llvm-passes")...); err != nil {
		return nil, err
	}
	return os.ReadFile(w.Path("unit.ll"))
}

// Compile builds preprocessed text.
func (h *HIPCC) Compile(ctx context.Context, d draft.Draft) (*code.Module, error) {
	return h.pool.Cached(ctx, h.key(d), func(w *tool.Workspace) (*code.Module, error) {
		if err := d.Write(w.Path("unit.hip")); err != nil {
			return nil, err
		}
		log, err := h.toObject(w)
		if err != nil {
			return nil, err
		}
		module, err := h.askedFor(w, d)
		if err != nil {
			return nil, err
		}
		asked := func(symbol string) *code.Kernel { return module.AMDLimits(symbol, unbounded) }
		machineIR := func() error { _, err := h.translate(w, "unit.mir", "-S", "-mllvm", StopAtMachineIR); return err }
		return h.read(w, module, Output{log, asked, machineIR})
	})
}

// Asked reads the front end's IR. It lists the functions that are not kernels too.
func (h *HIPCC) Asked(ctx context.Context, t *draft.Text) (*code.Module, error) {
	return h.pool.Cached(ctx, h.key(t.With(), "asked"), func(w *tool.Workspace) (*code.Module, error) {
		if err := t.With().Write(w.Path("unit.hip")); err != nil {
			return nil, err
		}
		text, err := h.frontEnd(w, unboundedFlag)
		module, m := ir.Parse(text), &code.Module{}
		for symbol := range module.Functions {
			m.Kernels = append(m.Kernels, module.AMDLimits(symbol, unbounded))
		}
		code.NameKernels(m.Kernels)
		return m, err
	})
}

// Clang writes its default max-threads as if it were a bound, so the default is given a value that no source has.
const unbounded = 1<<20 + 1

var unboundedFlag = "--gpu-max-threads-per-block=" + strconv.Itoa(unbounded)

var hipBoundAttributes = []string{"amdgpu_flat_work_group_size", "amdgpu_waves_per_eu", "amdgpu_num_vgpr"}

// askedFor gives the front end's IR, since a code object records neither min-waves, nor whether there was a bound, nor
// which linked unit a kernel is from. It is empty where none of that is in doubt.
func (h *HIPCC) askedFor(w *tool.Workspace, d draft.Draft) (*ir.Module, error) {
	mentioned := func(name string) bool { return bytes.Contains(d.Text.Bytes, []byte(name)) }
	if len(d.Edits) == 0 && !h.flags.relocatable && !slices.ContainsFunc(hipBoundAttributes, mentioned) {
		return ir.Parse(nil), nil
	}
	text, err := h.frontEnd(w, unboundedFlag)
	return ir.Parse(text), err
}

// IsBound also takes a register limit, which a bound replaces as it does on NVIDIA. Clang also takes __name__ for name.
func (*HIPCC) IsBound(a cxx.Attribute) bool {
	return slices.Contains(hipBoundAttributes, strings.Trim(a.Name, "_"))
}

// Spell writes b as HIP's macro expands.
func (*HIPCC) Spell(b gpu.Bound, _ []cxx.Attribute) string {
	if b.IsZero() {
		return ""
	}
	text := fmt.Sprintf("__attribute__((amdgpu_flat_work_group_size(%d, %d)))", max(b.MinThreads, 1), b.MaxThreads)
	if b.MinResident > 0 {
		text += fmt.Sprintf(" __attribute__((amdgpu_waves_per_eu(%d)))", b.MinResident)
	}
	return text
}

// SpellEach relies on a min-waves of zero being the same to clang as none.
func (*HIPCC) SpellEach(threads, waves string, _ []cxx.Attribute) string {
	return fmt.Sprintf("__attribute__((amdgpu_flat_work_group_size(1, %s))) __attribute__((amdgpu_waves_per_eu(%s)))", threads, waves)
}

// Arguments gives those of __launch_bounds__. Of two bounds on one declaration, the first counts.
func (*HIPCC) Arguments(attributes []cxx.Attribute) []string {
	var threads, waves []string
	for _, a := range slices.Backward(attributes) {
		switch name := strings.Trim(a.Name, "_"); {
		case name == "amdgpu_flat_work_group_size" && len(a.Args) == 2:
			threads = a.Args[1:]
		case name == "amdgpu_waves_per_eu" && len(a.Args) > 0:
			waves = a.Args[:1]
		}
	}
	if threads == nil {
		return nil
	}
	return slices.Concat(threads, waves)
}

// WarnOfSecondBounds tells of declarations with two bounds, as macros can give. Clang says nothing.
func (h *HIPCC) WarnOfSecondBounds(u *tool.Request, sites []*cxx.Site) {
	for _, s := range sites {
		bounds := slices.DeleteFunc(slices.Clone(s.Attributes), func(a cxx.Attribute) bool { return !strings.Contains(a.Name, hipBoundAttributes[0]) })
		if at := s.Place(u.Dir); len(bounds) > 1 {
			u.Warn(fmt.Sprintf("%s:%d gives a kernel two bounds, and the compiler keeps the first, (%s): remove one.", at.File, at.Line, strings.Join(h.Arguments(s.Attributes), ", ")))
		}
	}
}
