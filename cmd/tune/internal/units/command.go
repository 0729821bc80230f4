package units

import (
	"cmp"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"lbtune/internal/fspath"
)

// tool is the kind of program that a build calls.
type tool int

const (
	unknownTool tool = iota
	nvcc
	// nvccWrapper takes a host compiler's flags among nvcc's, and gives them all to nvcc, as Kokkos's does.
	nvccWrapper
	hipcc
	clang
	hostCompiler
	linker
	archiver
)

var toolNames = []struct {
	name *regexp.Regexp
	tool tool
}{
	{regexp.MustCompile(`^nvcc_wrapper`), nvccWrapper},
	{regexp.MustCompile(`nvcc`), nvcc},
	{regexp.MustCompile(`^hipcc`), hipcc},
	{regexp.MustCompile(`clang(\+\+)?(-[\d.]+)?$`), clang},
	{regexp.MustCompile(`^(.*-)?(c\+\+|g\+\+|cc|gcc|CC|icp[cx]|nvc\+\+|mpi\w*(\+\+)?)(-[\d.]+|\.\w+)?$`), hostCompiler},
	{regexp.MustCompile(`^(.*-)?(ld(\.\w+)?|mold)$`), linker},
	{regexp.MustCompile(`^(.*-)?ar(-\d+)?$`), archiver},
}

// stage is how far a call takes its sources.
type stage int

const (
	// noCode is a call that only preprocesses, lists dependencies or prints something.
	noCode stage = iota
	compiled
	linked
)

// command is a call with its words sorted out. Its paths are absolute.
type command struct {
	dir, compiler string
	tool          tool
	stage         stage
	// flags are the arguments other than the sources and the inputs.
	flags   []string
	sources []string
	// inputs are objects and libraries. They include each file that a -l could stand for.
	inputs []string
	// output is empty where the compiler chooses the name.
	output string
	// unread is the failure to read a response file.
	unread error
}

var (
	// takesValue lists the options of nvcc, clang, GCC and ld whose value may be the next word.
	takesValue = strings.Fields(`-o --output-file -odir --output-directory -x --x -include --pre-include -imacros -include-pch
		-D --define-macro -U --undefine-macro -I --include-path -isystem --system-include -iquote -idirafter -isysroot --sysroot
		-l --library -L --library-path -ccbin --compiler-bindir -arbin --archiver-binary -ldir --libdevice-directory
		-target-dir --target-directory -keep-dir --keep-dir -time --time -fdevice-time-trace --fdevice-time-trace -run-args --run-args
		-MF --dependency-output -MT --dependency-target-name -MQ -MJ -frandom-seed --frandom-seed
		-arch --gpu-architecture -code --gpu-code -gencode --generate-code
		-Xcompiler --compiler-options -Xlinker --linker-options -Xarchive --archive-options -Xptxas --ptxas-options
		-Xnvlink --nvlink-options -Xcudafe -Xcicc -Xfatbin -Xclang -Xpreprocessor -Xarch_host -Xarch_device -Xoffload-linker -mllvm
		-soname -rpath -rpath-link -plugin -dynamic-linker`)
	makesNoCode = strings.Fields(`-E --preprocess -M --generate-dependencies -MM --generate-nonsystem-dependencies -cuda --cuda
		-V --version -h --help -dryrun --dryrun -### -cc1 -cc1as -fsyntax-only -fdevice-syntax-only --fdevice-syntax-only
		--cuda-host-only --offload-host-only --host-only -optix-ir --optix-ir`)
	stopsBeforeLinking = strings.Fields(`-c --compile -dc --device-c -dw --device-w -S -ptx --ptx -cubin --cubin -fatbin --fatbin --genco`)

	sourceFile = regexp.MustCompile(`(?i)\.(cu|hip|c|cc|cpp|cxx|c\+\+)$`)
	linkerFile = regexp.MustCompile(`\.(o|obj|lo|a|lib|so(\.\d+)*)$`)
	// nvccOnly matches flags that no host compiler takes.
	nvccOnly = regexp.MustCompile(`^(--?(arch|gpu-architecture)=(sm_|compute_|native|all).*|--?(gencode|generate-code)(=.*)?|--?(expt-)?extended-lambda|--?expt-relaxed-constexpr|sm_\d+[af]?)$`)
	// targetFolder matches the folder of a target's objects under CMake, Meson and Bazel. Other
	// builds are taken to have one target a working directory.
	targetFolder = regexp.MustCompile(`^.*?(/CMakeFiles/[^/]+\.dir|/[^/]+\.p|/_objs/[^/]+)/`)
)

func toolOf(program string) tool {
	for _, known := range toolNames {
		if known.name.MatchString(filepath.Base(program)) {
			return known.tool
		}
	}
	return unknownTool
}

// parse needs at least one word.
func (from call) parse(read reader) command {
	words := withoutLaunchers(from.Words)
	c := command{dir: from.Dir, compiler: words[0], tool: toolOf(words[0])}
	if strings.Contains(c.compiler, "/") {
		c.compiler = fspath.Resolve(c.dir, c.compiler)
	}
	words, c.unread = expand(words[1:], c.dir, read)
	c.sortOut(words)
	switch {
	case c.tool == archiver && len(c.inputs) > 0:
		c.stage, c.output, c.inputs = linked, c.inputs[0], c.inputs[1:]
		return c
	case c.has(makesNoCode...), c.has("-D__NVCC__"): // the last is nvcc's own call of the host compiler
		c.stage = noCode
	case c.has(stopsBeforeLinking...) && !c.has("-dlink", "--device-link"):
		c.stage = compiled
	default:
		c.stage = linked
	}
	if output := c.value("-o", "--output-file"); output != "" {
		c.output = fspath.Resolve(c.dir, output)
	} else if c.stage == linked {
		c.output = filepath.Join(c.dir, "a.out")
	}
	// Kokkos's launcher puts the wrapper in the host compiler's place, where compile_commands.json does not show it.
	if (c.tool == hostCompiler || c.tool == clang) && slices.ContainsFunc(c.flags, nvccOnly.MatchString) {
		c.tool = nvccWrapper
	}
	return c
}

// sortOut tells the sources and the linker's inputs from the flags.
func (c *command) sortOut(words []string) {
	anyName := slices.Contains([]string{"cu", "cuda", "hip"}, command{flags: words}.value("-x", "--x"))
	var folders, libraries []string
	for i := 0; i < len(words); i++ {
		word, written, value := words[i], words[i:i+1], ""
		if slices.Contains(takesValue, word) && i+1 < len(words) {
			written, value = words[i:i+2], words[i+1]
			i++
		}
		isFile := !strings.HasPrefix(word, "-")
		switch {
		case word == "-l" || word == "--library":
			libraries = append(libraries, strings.Split(value, ",")...)
		case strings.HasPrefix(word, "-l") && !nvccSwitchWithL.MatchString(word):
			libraries = append(libraries, strings.Split(word[2:], ",")...)
		case strings.HasPrefix(word, "-L"), word == "--library-path":
			folders = append(folders, strings.Split(cmp.Or(value, word[2:]), ",")...)
		case word == "-Xlinker" && linkerFile.MatchString(value) && !strings.HasPrefix(value, "-"):
			c.inputs = append(c.inputs, fspath.Resolve(c.dir, value))
		case isFile && linkerFile.MatchString(word):
			c.inputs = append(c.inputs, fspath.Resolve(c.dir, word))
		case isFile && (sourceFile.MatchString(word) || anyName && strings.ContainsAny(word, "./")):
			c.sources = append(c.sources, fspath.Resolve(c.dir, word))
		default:
			c.flags = append(c.flags, written...)
		}
	}
	for _, folder := range folders {
		for _, name := range libraries {
			stem := filepath.Join(fspath.Resolve(c.dir, folder), "lib"+name)
			c.inputs = append(c.inputs, stem+".a", stem+".so")
		}
	}
}

// nvccSwitchWithL matches the flags of nvcc that begin like a library's.
var nvccSwitchWithL = regexp.MustCompile(`^-(lineinfo|lib|link|lto|ltoir|ldir(=.*)?)$`)

// options yields each flag with its value, which is empty for a switch. The value of a flag that passes it on, as
// -Xptxas does, is not taken for a flag.
func (c command) options(yield func(name, value string) bool) {
	for i := 0; i < len(c.flags); i++ {
		name, value, joined := strings.Cut(c.flags[i], "=")
		if !joined && i+1 < len(c.flags) && (slices.Contains(takesValue, name) || name == "-rdc" || name == "--relocatable-device-code") {
			i++
			value = c.flags[i]
		}
		if !yield(name, value) {
			return
		}
	}
}

func (c command) has(names ...string) bool {
	for name := range c.options {
		if slices.Contains(names, name) {
			return true
		}
	}
	return false
}

// value gives the last value of a flag, written as "flag value" or "flag=value".
func (c command) value(names ...string) (last string) {
	for name, value := range c.options {
		if slices.Contains(names, name) {
			last = value
		}
	}
	return last
}

// unit gives the entry of one of the command's sources, and reports whether that is GPU code.
func (c command) unit(source string) (Entry, bool) {
	language := c.language(source)
	if language == "" || c.stage == noCode {
		return Entry{}, false
	}
	u := Entry{Source: source, Dir: c.dir, Compiler: c.compiler, Flags: c.flags, HIP: language == "hip", Relocatable: c.relocatable()}
	switch {
	case c.tool == nvccWrapper:
		u.Compiler, u.Flags = c.behindWrapper()
	case c.tool == clang && !u.HIP:
		u.clang, u.Flags = true, c.clangAsNVCC()
	}
	if c.stage == linked {
		u.Binary = c.output
		return u, true
	}
	if u.Object = c.output; u.Object == "" && c.has("-c", "--compile", "-dc", "--device-c", "-dw", "--device-w") {
		name := strings.TrimSuffix(filepath.Base(source), filepath.Ext(source)) + ".o"
		u.Object = filepath.Join(fspath.Resolve(c.dir, c.value("-odir", "--output-directory")), name)
	}
	u.Binary = cmp.Or(targetFolder.FindString(u.Object), u.Dir)
	return u, true
}

// language gives "cuda", "hip", or nothing for host code.
func (c command) language(source string) string {
	language := c.value("-x", "--x")
	if c.has("-xhip") {
		language = "hip"
	} else if c.has("-xcuda") {
		language = "cuda"
	}
	if language == "" {
		language = strings.ToLower(strings.TrimPrefix(filepath.Ext(source), "."))
		isCXX := slices.Contains([]string{"cu", "cpp", "cxx", "cc", "c++"}, language) || strings.HasSuffix(source, ".C")
		switch {
		case isCXX && c.tool == hipcc:
			return "hip"
		case isCXX && c.tool == nvccWrapper, isCXX && c.tool == unknownTool && slices.ContainsFunc(c.flags, nvccOnly.MatchString):
			return "cuda"
		}
	}
	if strings.HasPrefix(filepath.Base(c.compiler), "nvc++") && c.tool != nvccWrapper {
		return ""
	}
	return map[string]string{"cu": "cuda", "cuda": "cuda", "hip": "hip"}[language]
}

// otherModel names the way in which a source that is neither CUDA nor HIP is built for a GPU, if it is.
func (c command) otherModel(source string) string {
	switch {
	case c.stage == noCode:
	case strings.HasPrefix(filepath.Base(c.compiler), "nvc++") && (c.has("-cuda", "-gpu", "-acc", "-stdpar") || strings.HasSuffix(source, ".cu")):
		return "GPU code by nvc++"
	case c.has("-fsycl"):
		return "SYCL"
	case c.has("-fopenmp-targets", "-foffload"), c.has("-fopenmp") && c.has("--offload-arch"):
		return "OpenMP offload code"
	}
	return ""
}

func (c command) relocatable() bool {
	return c.value("-rdc", "--relocatable-device-code") == "true" || c.has("-dc", "--device-c", "-fgpu-rdc", "-fcuda-rdc")
}
