package amd

import (
	"slices"
	"strings"

	"lbtune/compile/internal/tool"
	"lbtune/gpu"
	"lbtune/internal/cflags"
)

// hipFlags is a build's flags, less those that choose the inputs, the outputs, the phase or the targets.
type hipFlags struct {
	// preprocessor flags are kept from the preprocessed text, on which they would act a second time.
	preprocessor, code []string
	targets            []string
	// relocatable is set under -fgpu-rdc.
	relocatable bool
	warnings    []string
}

var (
	hipDroppedSwitches = strings.Fields(`-c -S -E -v -### --genco -shared -emit-llvm -xhip -M -MM -MD -MMD -MP -save-temps --save-temps
		--cuda-device-only --cuda-host-only --offload-device-only --offload-host-only --gpu-bundle-output --no-gpu-bundle-output
		--offload-compress --hip-link --offload-new-driver -fcolor-diagnostics -fdiagnostics-color -cuid ` + cflags.Complete)
	hipDroppedOptions      = strings.Fields(`-o -x -MF -MT -MQ -MJ`)
	hipTargetOptions       = strings.Fields(`--offload-arch --amdgpu-target --cuda-gpu-arch`)
	hipPreprocessorOptions = strings.Fields(`-D -U -I -include -imacros -isystem -iquote -idirafter`)
	// The value of these is another program's flag, and must not be read as the driver's.
	hipOpaqueOptions = strings.Fields(`-mllvm -Xclang -Xlinker -Xoffload-linker -Xpreprocessor`)
)

func parseHIPFlags(flags []string) hipFlags {
	var f hipFlags
	// The flag after -Xarch_host, -Xarch_device or -Xarch_gfx942 is for that side or target alone, which the compiler sees to.
	forOne := slices.DeleteFunc(slices.Clone(flags), func(word string) bool { return !strings.HasPrefix(word, "-Xarch_") })
	for _, o := range cflags.SplitOther(flags, slices.Concat(hipDroppedOptions, hipTargetOptions, hipPreprocessorOptions, hipOpaqueOptions, forOne)) {
		flag := o.Name
		if slices.Contains(forOne, flag) {
			flag = o.Value
		}
		switch {
		case slices.Contains(hipTargetOptions, o.Name):
			for name := range strings.SplitSeq(o.Value, ",") {
				if name != "" && name != "native" && !strings.HasPrefix(name, "sm_") {
					f.targets = append(f.targets, name)
				}
			}
		case o.Name == "--no-offload-arch":
			f.targets = slices.DeleteFunc(f.targets, func(name string) bool { return o.Value == name || o.Value == "all" })
		case o.Name == "-fgpu-rdc", o.Name == "-fno-gpu-rdc":
			f.relocatable = o.Name == "-fgpu-rdc"
		case slices.Contains(hipDroppedSwitches, o.Name), slices.Contains(hipDroppedOptions, o.Name):
		case strings.HasPrefix(o.Name, "-Wp,-MD,"), strings.HasPrefix(o.Name, "-Wp,-MMD,"): // it would replace the build's own list of dependencies
		case slices.ContainsFunc(hipPreprocessorOptions, func(prefix string) bool { return strings.HasPrefix(flag, prefix) }):
			f.preprocessor = append(f.preprocessor, o.Words...)
		default:
			f.code = append(f.code, o.Words...)
			if o.Name == "-O0" {
				f.warnings = append(f.warnings, "-O0 turns optimisation off and hides what a bound does: tune a release build.")
			}
		}
	}
	return f
}

// IsHIP reports whether in is a .hip file that is not given to nvcc, as hipcc and CMake give it on NVIDIA's platform.
func IsHIP(in tool.Input) bool {
	forNVCC := cflags.Split(in.Flags).Value("-x") == "cu" || strings.Contains(strings.Join(in.Flags, " "), "__HIP_PLATFORM_NV")
	return strings.HasSuffix(strings.ToLower(in.Source), ".hip") && !forNVCC
}

// chooseTarget gives the build's own target ID for arch, such as gfx90a:xnack- for gfx90a, or failing that the
// generic target that the build has for it.
func (f hipFlags) chooseTarget(arch gpu.Arch) gpu.Arch {
	var runs []gpu.Arch
	for _, name := range f.targets {
		if target, err := gpu.Lookup(name); err == nil && gpu.Runs(arch, target) {
			runs = append(runs, target)
		}
	}
	for _, target := range runs {
		if gpu.Chip(target.Name()) == gpu.Chip(arch.Name()) {
			return target
		}
	}
	return append(runs, arch)[0]
}

// TargetNames lists the target IDs that the flags name.
func TargetNames(flags []string) []string { return parseHIPFlags(flags).targets }
