package units

import (
	"cmp"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"lbtune/internal/cflags"
	"lbtune/internal/fault"
	"lbtune/internal/fspath"
)

var (
	// wrapperDrops matches the wrapper's own switches, and host flags that nvcc would take for flags of its own or
	// that warn about the code which nvcc generates.
	wrapperDrops = regexp.MustCompile(`^(--(show|nvcc-wrapper-show|replace-pragma-ident|remove-duplicate-link-files)|-W?pedantic(-errors)?|-ansi|-Werror(=.*)?|-Wl,.*)$`)
	nvccWarnings = regexp.MustCompile(`^-Werror=(all-warnings|cross-execution-space-call|reorder|default-stream-launch|ext-lambda-captures-this)`)
	optimization = regexp.MustCompile(`^-O(\d?|s|g|z|fast)$`)
	standard     = regexp.MustCompile(`^--?std=(?:c|gnu)\+\+(\w+)$`)
	plainHost    = regexp.MustCompile(`^(.*-)?(c\+\+|g\+\+|clang\+\+)(-[\d.]+)?$`)
)

// nvccStandard spells a -std flag as nvcc takes it, without GNU extensions or a draft's name.
func nvccStandard(flag string) string {
	year := standard.FindStringSubmatch(flag)[1]
	return "-std=c++" + cmp.Or(map[string]string{"0x": "11", "1y": "14", "1z": "17", "2a": "20"}[year], year)
}

// behindWrapper gives the nvcc and the flags that Kokkos's wrapper would call. nvcc can itself pass the flags that it
// does not know to the host compiler, which is most of what the wrapper does.
func (c command) behindWrapper() (compiler string, flags []string) {
	flags = []string{"-forward-unknown-to-host-compiler"}
	host := os.Getenv("NVCC_WRAPPER_DEFAULT_COMPILER")
	if plainHost.MatchString(filepath.Base(c.compiler)) {
		host = c.compiler
	}
	if host != "" && !c.options.Has("-ccbin") {
		flags = append(flags, "-ccbin", host)
	}
	var level, std []string // nvcc takes one of each
	options := cflags.Split(c.flags)
	for i, o := range options {
		switch flag := o.Words[0]; {
		case o.Is(cflags.Valued), flag == "-Werror" && i+1 < len(options) && nvccWarnings.MatchString(flag+"="+options[i+1].Name):
			flags = append(flags, o.Words...)
		case optimization.MatchString(flag):
			level = []string{"-O" + cmp.Or(strings.Trim(flag[2:], "sgzfat"), "2")}
		case standard.MatchString(flag):
			std = []string{nvccStandard(flag)}
		case !wrapperDrops.MatchString(flag) || nvccWarnings.MatchString(flag):
			flags = append(flags, flag)
		}
	}
	if root := os.Getenv("CUDA_ROOT"); root != "" && fspath.Exists(filepath.Join(root, "bin", "nvcc")) {
		compiler = filepath.Join(root, "bin", "nvcc")
	}
	return compiler, slices.Concat(flags, level, std)
}

// clangAsNVCC gives nvcc's flags for a source that Clang compiles as CUDA: those that decide what the source says,
// and the architectures. Clang allows device lambdas and constexpr calls without being asked.
func (c command) clangAsNVCC() []string {
	flags := []string{"--extended-lambda", "--expt-relaxed-constexpr"}
	var std []string
	for _, o := range cflags.Split(c.flags) {
		switch flag := o.Words[0]; {
		case o.Name == "-D", o.Name == "-U", o.Name == "-I", flag == "-include":
			flags = append(flags, o.Words...)
		case o.Name == "-isystem":
			flags = append(flags, o.Name, o.Value)
		case standard.MatchString(flag):
			std = []string{nvccStandard(flag)}
		case flag == "-ffast-math":
			flags = append(flags, "--use_fast_math")
		case o.Name == "--cuda-gpu-arch", o.Name == "--offload-arch":
			for arch := range strings.SplitSeq(o.Value, ",") {
				if number, ok := strings.CutPrefix(arch, "sm_"); ok {
					flags = append(flags, "-gencode=arch=compute_"+number+",code="+arch)
				}
			}
		}
	}
	if isRelocatable(c.options) {
		flags = append(flags, "-rdc=true")
	}
	return append(flags, std...)
}

// useCompiler puts the compiler that the user named, if any, in place of the build's own.
func (db *Database) useCompiler(u *Entry, compiler string) {
	switch {
	case u.clang && compiler != "":
		db.warnf("The build compiles CUDA with Clang, and these results are for the code of %s. They hold only if you build with that.", compiler)
	case u.clang && u.Stale == nil:
		u.Stale = fault.Inputf("%s is compiled as CUDA by %s, and tune supports only nvcc: build it with nvcc, "+
			"or add --compiler nvcc to see what nvcc makes of the same source, macros and include paths", u.Source, u.Compiler)
	}
	u.Compiler = cmp.Or(compiler, u.Compiler)
}
