package units

import (
	"cmp"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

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
	if host != "" && !c.has("-ccbin", "--compiler-bindir") {
		flags = append(flags, "-ccbin", host)
	}
	var level, std []string // nvcc takes one of each
	for i := 0; i < len(c.flags); i++ {
		switch flag := c.flags[i]; {
		case i+1 < len(c.flags) && (slices.Contains(takesValue, flag) || flag == "-Werror" && nvccWarnings.MatchString(flag+"="+c.flags[i+1])):
			flags = append(flags, flag, c.flags[i+1])
			i++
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
	for i := 0; i < len(c.flags); i++ {
		flag := c.flags[i]
		name, value, _ := strings.Cut(flag, "=")
		switch {
		case slices.Contains(takesValue, flag) && i+1 < len(c.flags):
			if i++; slices.Contains([]string{"-D", "-U", "-I", "-isystem", "-include"}, flag) {
				flags = append(flags, flag, c.flags[i])
			}
		case strings.HasPrefix(flag, "-D"), strings.HasPrefix(flag, "-U"), strings.HasPrefix(flag, "-I"):
			flags = append(flags, flag)
		case strings.HasPrefix(flag, "-isystem"):
			flags = append(flags, "-isystem", strings.TrimPrefix(flag, "-isystem"))
		case standard.MatchString(flag):
			std = []string{nvccStandard(flag)}
		case flag == "-ffast-math":
			flags = append(flags, "--use_fast_math")
		case name == "--cuda-gpu-arch", name == "--offload-arch":
			for arch := range strings.SplitSeq(value, ",") {
				if number, ok := strings.CutPrefix(arch, "sm_"); ok {
					flags = append(flags, "-gencode=arch=compute_"+number+",code="+arch)
				}
			}
		}
	}
	if c.relocatable() {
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
