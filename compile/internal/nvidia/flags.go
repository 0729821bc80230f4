package nvidia

import (
	"errors"
	"slices"
	"strings"

	"lbtune/gpu"
	"lbtune/internal/cflags"
)

// nvccFlags is a build's flags, cut down to one architecture and to what decides the device code.
type nvccFlags struct {
	kept        []string
	arch        gpu.Arch
	virtual     string
	relocatable bool
	// built is set if they ask for code that runs on arch.
	built    bool
	warnings []string
	// files hold more flags, which nvcc reads for itself.
	files []string
	// targets are all that the build asks for.
	targets []nvccTarget
	// onlyPTX is set where virtual is another target's, of which no code for arch is wanted.
	onlyPTX bool
}

// arguments names exactly one virtual and one real architecture: given more, -E silently takes the first.
func (f nvccFlags) arguments() []string {
	code := f.arch.Name()
	if f.onlyPTX {
		code = f.virtual
	}
	args := append(slices.Clone(f.kept), "-gencode", "arch="+f.virtual+",code="+code)
	if f.relocatable {
		args = append(args, "-rdc=true")
	}
	return args
}

func parseNVCCFlags(flags []string, arch gpu.Arch) (nvccFlags, error) {
	var f nvccFlags
	options := cflags.Split(flags)
	for _, o := range options {
		switch {
		case o.Name == "-dlto" || o.Is(cflags.Target) && strings.Contains(o.Value, "lto_"):
			return f, errors.New("link-time optimisation (-dlto) is not supported, since the code is then made from the whole program: tune a build without it")
		case o.Name == "-optf":
			f.kept, f.files = append(f.kept, o.Words...), append(f.files, strings.Split(o.Value, ",")...)
		case o.Name == "-dc":
			f.relocatable = true
		case o.Name == "-rdc":
			f.relocatable = o.Value == "true"
		case o.Is(cflags.Output | cflags.Target): // which are the tuner's to choose
		default:
			f.kept = append(f.kept, o.Words...)
			if warning, ok := flagWarnings[o.Name]; ok {
				f.warnings = append(f.warnings, warning)
			}
		}
	}
	f.targets = nvccTargets(options)
	f.chooseTarget(f.targets, arch)
	f.built = f.built || options.Value("-arch") == "native"
	return f, nil
}

var flagWarnings = map[string]string{
	"-G":            "-G turns optimisation off and hides what a bound does: tune a release build.",
	"-maxrregcount": "Any bound turns -maxrregcount off for its kernel; the baseline and the candidate without a bound keep it.",
}
