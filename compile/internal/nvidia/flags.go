package nvidia

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"lbtune/compile/internal/tool"
	"lbtune/gpu"
)

// nvccFlags is a build's flags, cut down to one architecture and to what decides the device code.
type nvccFlags struct {
	kept        []string
	arch        gpu.Arch
	virtual     string
	relocatable bool
	warnings    []string
	// files hold more flags, which nvcc reads for itself.
	files []string
}

// arguments names exactly one virtual and one real architecture: given more, -E silently takes the first.
func (f nvccFlags) arguments() []string {
	args := append(slices.Clone(f.kept), "-gencode", "arch="+f.virtual+",code="+f.arch.Name())
	if f.relocatable {
		args = append(args, "-rdc=true")
	}
	return args
}

var (
	// These choose the inputs, the outputs or the phase, which is the tuner's business.
	droppedSwitches = strings.Fields(`-c --compile -dw --device-w -E --preprocess -cubin --cubin -ptx --ptx -fatbin --fatbin
		-dlink --device-link -link --link -lib --lib -shared --shared -run --run -v --verbose -dryrun --dryrun
		-keep --keep -save-temps --save-temps -res-usage --resource-usage -M -MM -MD -MMD -MP --generate-dependencies
		--generate-dependencies-with-compile --generate-nonsystem-dependencies-with-compile --generate-dependency-targets`)
	droppedOptions = strings.Fields(`-o --output-file -odir --output-directory -x --x -MF --dependency-output
		-MT --dependency-target-name -keep-dir --keep-dir -t --threads -time --time`)
	targetOptions = strings.Fields(`-arch --gpu-architecture -code --gpu-code -gencode --generate-code`)
	fileOptions   = strings.Fields(`-optf --options-file`)
	// The value of these is another program's flag, or anything at all, and must not be read as nvcc's.
	opaqueOptions = strings.Fields(`-Xcompiler --compiler-options -Xptxas --ptxas-options -Xnvlink --nvlink-options
		-Xlinker --linker-options -Xcudafe -Xcicc -Xfatbin -D -U -I -L -isystem -include`)
)

func splitNVCCFlags(flags []string) []tool.Option {
	return tool.SplitFlags(flags, slices.Concat(droppedOptions, targetOptions, fileOptions, opaqueOptions, []string{"-rdc", "--relocatable-device-code"}))
}

func parseNVCCFlags(flags []string, arch gpu.Arch) (nvccFlags, error) {
	var f nvccFlags
	options := splitNVCCFlags(flags)
	for _, o := range options {
		switch {
		case o.Name == "-dlto" || o.Name == "--dlink-time-opt" || slices.Contains(targetOptions, o.Name) && strings.Contains(o.Value, "lto_"):
			return f, errors.New("link-time optimisation (-dlto) is not supported, since the code is then made from the whole program: tune a build without it")
		case slices.Contains(fileOptions, o.Name):
			f.kept, f.files = append(f.kept, o.Words...), append(f.files, strings.Split(o.Value, ",")...)
		case o.Name == "-dc" || o.Name == "--device-c":
			f.relocatable = true
		case o.Name == "-rdc" || o.Name == "--relocatable-device-code":
			f.relocatable = o.Value == "true"
		case slices.Contains(droppedSwitches, o.Name), slices.Contains(droppedOptions, o.Name), slices.Contains(targetOptions, o.Name):
		default:
			f.kept = append(f.kept, o.Words...)
			f.warnAbout(o)
		}
	}
	f.chooseTarget(nvccTargets(options), arch)
	return f, nil
}

const maxrregcountWarning = "Any bound turns -maxrregcount off for its kernel; the baseline and the candidate without a bound keep it."

func (f *nvccFlags) warnAbout(o tool.Option) {
	switch o.Name {
	case "-G", "--device-debug":
		f.warnings = append(f.warnings, "-G turns optimisation off and hides what a bound does: tune a release build.")
	case "-maxrregcount", "--maxrregcount":
		f.warnings = append(f.warnings, maxrregcountWarning)
	}
}

// nvccTarget is one piece of code that a build asks for: machine code if real is set, and else PTX.
// Both are without their prefix, as in "90a".
type nvccTarget struct{ virtual, real string }

var (
	targetName  = regexp.MustCompile(`\b(compute|sm)_(\d+[af]?)\b`)
	gencodeArch = regexp.MustCompile(`\barch=\W*\w+`)
)

func nvccTargets(options []tool.Option) []nvccTarget {
	var targets []nvccTarget
	add := func(arch, code string) {
		virtual := targetName.FindStringSubmatch(arch)
		if virtual == nil { // native, all and all-major build for the GPU that is there
			return
		}
		for _, m := range targetName.FindAllStringSubmatch(cmp.Or(code, arch+",compute_"+virtual[2]), -1) {
			t := nvccTarget{virtual: virtual[2]}
			if m[1] == "sm" {
				t.real = m[2]
			}
			targets = append(targets, t)
		}
	}
	var arch, code string
	for _, o := range options {
		switch o.Name {
		case "-arch", "--gpu-architecture":
			arch = o.Value
		case "-code", "--gpu-code":
			code += o.Value + ","
		case "-gencode", "--generate-code":
			virtual := gencodeArch.FindString(o.Value)
			add(virtual, strings.Replace(o.Value, virtual, "", 1))
		}
	}
	add(arch, code)
	return targets
}

// chooseTarget picks what the build would run on arch: its own machine code, or else the code of the
// newest older architecture, whose virtual architecture then decides what the source's #ifs see.
func (f *nvccFlags) chooseTarget(targets []nvccTarget, arch gpu.Arch) {
	want := strings.TrimPrefix(arch.Name(), "sm_")
	f.arch, f.virtual = arch, "compute_"+want
	var older string
	for _, t := range targets {
		if t.real == want {
			f.virtual = "compute_" + t.virtual
			return
		}
		if carriesForward(t.virtual, want) && capability(t.virtual) > capability(older) {
			older = t.virtual
		}
	}
	for _, t := range targets {
		made := cmp.Or(t.real, t.virtual)
		if variant, err := gpu.Lookup("sm_" + made); err == nil && made != want && strings.TrimRight(made, "af") == want {
			f.arch, f.virtual = variant, "compute_"+t.virtual
			return
		}
	}
	switch {
	case len(targets) == 0:
	case older == "" || capability(older) == capability(want) && older != want:
		f.warnings = append(f.warnings, fmt.Sprintf("The flags build nothing that runs on %s; this is what they would give with it added.", arch.Name()))
	default:
		f.virtual = "compute_" + older
		f.warnings = append(f.warnings, fmt.Sprintf("The flags build no %s machine code, so this is %s assembled for it. "+
			"The code that the driver picks or compiles may differ, and it carries %s's bound: add %s to the build.", arch.Name(), f.virtual, f.virtual, arch.Name()))
	}
}

// carriesForward reports whether code for a virtual architecture can be made for a GPU as new or newer.
// That of "90a" is for one GPU, and that of "100f" for one family.
func carriesForward(virtual, to string) bool {
	inFamily := !strings.HasSuffix(virtual, "f") || capability(virtual)/10 == capability(to)/10
	return capability(virtual) <= capability(to) && inFamily && !strings.HasSuffix(virtual, "a")
}

func capability(target string) int {
	n, _ := strconv.Atoi(strings.TrimRight(target, "af"))
	return n
}

// Targets lists the known architectures that nvcc's flags make machine code for.
func Targets(flags []string) (archs []gpu.Arch) {
	for _, t := range nvccTargets(splitNVCCFlags(flags)) {
		if arch, err := gpu.Lookup("sm_" + t.real); err == nil && !slices.Contains(archs, arch) {
			archs = append(archs, arch)
		}
	}
	return archs
}

// TargetsFrom lists what the flags make from a virtual architecture: GPUs' machine code, and "PTX".
func TargetsFrom(flags []string, virtual string) (names []string) {
	for _, t := range nvccTargets(splitNVCCFlags(flags)) {
		name := "sm_" + t.real
		if t.real == "" {
			name = "PTX"
		}
		if "compute_"+t.virtual == virtual && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names
}
