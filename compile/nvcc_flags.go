package compile

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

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

// option is one flag. Words is how it was written.
type option struct {
	name, value string
	words       []string
}

func splitNVCCFlags(flags []string) []option {
	return splitFlags(flags, slices.Concat(droppedOptions, targetOptions, fileOptions, opaqueOptions, []string{"-rdc", "--relocatable-device-code"}))
}

// splitFlags pairs each of takeValue with the word after it, unless "=" joins its value on.
func splitFlags(flags, takeValue []string) []option {
	var options []option
	for i := 0; i < len(flags); i++ {
		name, value, _ := strings.Cut(flags[i], "=")
		o := option{name, value, flags[i : i+1]}
		if slices.Contains(takeValue, flags[i]) && i+1 < len(flags) {
			o.value, o.words = flags[i+1], flags[i:i+2]
			i++
		}
		options = append(options, o)
	}
	return options
}

func parseNVCCFlags(flags []string, arch gpu.Arch) (nvccFlags, error) {
	var f nvccFlags
	options := splitNVCCFlags(flags)
	for _, o := range options {
		switch {
		case o.name == "-dlto" || o.name == "--dlink-time-opt" || slices.Contains(targetOptions, o.name) && strings.Contains(o.value, "lto_"):
			return f, errors.New("link-time optimisation (-dlto) is not supported, since the code is then made from the whole program: tune a build without it")
		case slices.Contains(fileOptions, o.name):
			f.kept, f.files = append(f.kept, o.words...), append(f.files, strings.Split(o.value, ",")...)
		case o.name == "-dc" || o.name == "--device-c":
			f.relocatable = true
		case o.name == "-rdc" || o.name == "--relocatable-device-code":
			f.relocatable = o.value == "true"
		case slices.Contains(droppedSwitches, o.name), slices.Contains(droppedOptions, o.name), slices.Contains(targetOptions, o.name):
		default:
			f.kept = append(f.kept, o.words...)
			f.warnAbout(o)
		}
	}
	f.chooseTarget(nvccTargets(options), arch)
	return f, nil
}

const maxrregcountWarning = "Any bound turns -maxrregcount off for its kernel; the baseline and the candidate without a bound keep it."

func (f *nvccFlags) warnAbout(o option) {
	switch o.name {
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

func nvccTargets(options []option) []nvccTarget {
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
		switch o.name {
		case "-arch", "--gpu-architecture":
			arch = o.value
		case "-code", "--gpu-code":
			code += o.value + ","
		case "-gencode", "--generate-code":
			virtual := gencodeArch.FindString(o.value)
			add(virtual, strings.Replace(o.value, virtual, "", 1))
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

// Targets lists the architectures that a build's flags make machine code for, as far as they are known.
func Targets(flags []string) []gpu.Arch {
	archs := parseHIPFlags(flags).targets
	for _, t := range nvccTargets(splitNVCCFlags(flags)) {
		if arch, err := gpu.Lookup("sm_" + t.real); err == nil && !slices.Contains(archs, arch) {
			archs = append(archs, arch)
		}
	}
	return archs
}

// Heirs lists what else a build's flags make from the unit's virtual architecture: other GPUs' machine
// code, and "PTX" for the driver to compile. A macro cannot tell these from the unit's own target.
func (u *Unit) Heirs() []string {
	var heirs []string
	for _, t := range nvccTargets(splitNVCCFlags(u.Flags)) {
		heir := "sm_" + t.real
		if t.real == "" {
			heir = "PTX"
		}
		if "compute_"+t.virtual == u.VirtualArch && heir != u.Arch.Name() && !slices.Contains(heirs, heir) {
			heirs = append(heirs, heir)
		}
	}
	return heirs
}
