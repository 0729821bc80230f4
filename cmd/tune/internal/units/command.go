package units

import (
	"cmp"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"lbtune/internal/cflags"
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
	// flags are the arguments other than the sources and the inputs, and options is all of them as first read.
	flags   []string
	options cflags.Options
	sources []string
	// inputs are objects and libraries. They include each file that a -l could stand for.
	inputs []string
	// output is empty where the compiler chooses the name.
	output string
	// unread is the failure to read a response file.
	unread error
}

var (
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

// variables gives those from which the tool takes more flags.
func (t tool) variables() cflags.Variables {
	return map[tool]cflags.Variables{nvcc: cflags.NVCC, nvccWrapper: cflags.NVCC, hipcc: cflags.HIPCC}[t]
}

// parse needs at least one word.
func (from call) parse(read reader) command {
	words := withoutLaunchers(from.Words)
	c := command{dir: from.Dir, compiler: words[0], tool: toolOf(words[0])}
	if strings.Contains(c.compiler, "/") {
		c.compiler = fspath.Resolve(c.dir, c.compiler)
	}
	words, c.unread = expand(words[1:], c.dir, read)
	c.options = cflags.Split(words)
	c.sortOut()
	switch {
	case c.tool == archiver && len(c.inputs) > 0:
		c.stage, c.output, c.inputs = linked, c.inputs[0], c.inputs[1:]
		return c
	case c.options.Any(cflags.NoCode), slices.Contains(c.flags, "-D__NVCC__"): // the last is nvcc's own call of the host compiler
		c.stage = noCode
	case c.options.Any(cflags.NoLink) && !c.options.Has("-dlink"):
		c.stage = compiled
	default:
		c.stage = linked
	}
	if output := c.options.Value("-o"); output != "" {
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
func (c *command) sortOut() {
	anyName := slices.Contains([]string{"cu", "cuda", "hip"}, c.options.Value("-x"))
	var folders, libraries []string
	for _, o := range c.options {
		word := o.Words[0]
		isFile := !strings.HasPrefix(word, "-")
		switch {
		case strings.HasPrefix(word, "--") && len(o.Words) == 1: // --library=NAME is among the flags that stored studies are found by
			c.flags = append(c.flags, word)
		case o.Name == "-l":
			libraries = append(libraries, strings.Split(o.Value, ",")...)
		case o.Name == "-L":
			folders = append(folders, strings.Split(o.Value, ",")...)
		case word == "-Xlinker" && linkerFile.MatchString(o.Value) && !strings.HasPrefix(o.Value, "-"):
			c.inputs = append(c.inputs, fspath.Resolve(c.dir, o.Value))
		case isFile && linkerFile.MatchString(word):
			c.inputs = append(c.inputs, fspath.Resolve(c.dir, word))
		case isFile && (sourceFile.MatchString(word) || anyName && strings.ContainsAny(word, "./")):
			c.sources = append(c.sources, fspath.Resolve(c.dir, word))
		default:
			c.flags = append(c.flags, o.Words...)
		}
	}
	for _, folder := range folders {
		for _, name := range libraries {
			stem := filepath.Join(fspath.Resolve(c.dir, folder), "lib"+name)
			c.inputs = append(c.inputs, stem+".a", stem+".so")
		}
	}
}

// unit gives the entry of one of the command's sources, and reports whether that is GPU code.
func (c command) unit(source string) (Entry, bool) {
	language := c.language(source)
	if language == "" || c.stage == noCode {
		return Entry{}, false
	}
	u := Entry{Source: source, Dir: c.dir, Compiler: c.compiler, Flags: c.flags, HIP: language == "hip", Relocatable: isRelocatable(cflags.Split(c.tool.variables().Add(c.flags)))}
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
	if u.Object = c.output; u.Object == "" && c.options.Has("-c", "-dc", "-dw") {
		name := strings.TrimSuffix(filepath.Base(source), filepath.Ext(source)) + ".o"
		u.Object = filepath.Join(fspath.Resolve(c.dir, c.options.Value("-odir")), name)
	}
	u.Binary = cmp.Or(targetFolder.FindString(u.Object), u.Dir)
	return u, true
}

// language gives "cuda", "hip", or nothing for host code.
func (c command) language(source string) string {
	language := c.options.Value("-x")
	if c.options.Has("-xhip") {
		language = "hip"
	} else if c.options.Has("-xcuda") {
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
	case strings.HasPrefix(filepath.Base(c.compiler), "nvc++") && (c.options.Has("-cuda", "-gpu", "-acc", "-stdpar") || strings.HasSuffix(source, ".cu")):
		return "GPU code by nvc++"
	case c.options.Has("-fsycl"):
		return "SYCL"
	case c.options.Has("-fopenmp-targets", "-foffload"), c.options.Has("-fopenmp") && c.options.Has("--offload-arch"):
		return "OpenMP offload code"
	}
	return ""
}

func isRelocatable(options cflags.Options) bool {
	return options.Value("-rdc") == "true" || options.Has("-dc", "-fgpu-rdc", "-fcuda-rdc")
}
