package nvidia

import (
	"errors"
	"slices"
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
	// built is set if they ask for code that runs on arch.
	built    bool
	warnings []string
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
		-MT --dependency-target-name -keep-dir --keep-dir -t --threads -time --time -fdevice-time-trace --fdevice-time-trace`)
	targetOptions = strings.Fields(`-arch --gpu-architecture -code --gpu-code -gencode --generate-code`)
	fileOptions   = strings.Fields(`-optf --options-file`)
	// The value of these is another program's flag, or anything at all, and must not be read as nvcc's.
	opaqueOptions = strings.Fields(`-Xcompiler --compiler-options -Xptxas --ptxas-options -Xnvlink --nvlink-options
		-Xlinker --linker-options -Xcudafe -Xcicc -Xfatbin -D -U -I -L -isystem -include -ccbin --compiler-bindir`)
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
	f.built = f.built || archOption(options) == "native"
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
