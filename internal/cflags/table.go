package cflags

import "strings"

// Trait is something that the table says of an option.
type Trait int

// The traits.
const (
	// Valued is an option whose value may be the next word.
	Valued Trait = 1 << iota
	// Output is one with which a build chooses nvcc's files, its phase or what it prints, and not the device code.
	Output
	// NoCode is one under which a compiler only preprocesses, lists dependencies, prints something or makes host code.
	NoCode
	// NoLink is one under which it stops before linking.
	NoLink
	// Target names architectures.
	Target
	// Headers names files that the compiler reads with the source, or the folders to look for them in.
	Headers
)

// table lists each option by its short name, and after a comma by its long one.
var table = []struct {
	is      Trait
	options string
}{
	{Valued | Output, `-o,--output-file -odir,--output-directory -x,--x -MF,--dependency-output -MT,--dependency-target-name
		-keep-dir,--keep-dir -t,--threads -time,--time -fdevice-time-trace,--fdevice-time-trace`},
	{Valued | Target, `-arch,--gpu-architecture -code,--gpu-code -gencode,--generate-code`},
	{Valued | Headers, `-I,--include-path -isystem,--system-include -iquote -idirafter -include,--pre-include -include-pch -optf,--options-file`},
	{Valued, `-D,--define-macro -U,--undefine-macro -imacros -isysroot --sysroot -l,--library -L,--library-path -rdc,--relocatable-device-code
		-ccbin,--compiler-bindir -arbin,--archiver-binary -ldir,--libdevice-directory -target-dir,--target-directory -run-args,--run-args
		-MQ -MJ -frandom-seed,--frandom-seed -soname -rpath -rpath-link -plugin -dynamic-linker`},
	// The value of these is another program's flag, and must not be read as the compiler's.
	{Valued, `-Xcompiler,--compiler-options -Xlinker,--linker-options -Xarchive,--archive-options -Xptxas,--ptxas-options -Xnvlink,--nvlink-options
		-Xcudafe -Xcicc -Xfatbin -Xclang -Xpreprocessor -Xarch_host -Xarch_device -Xoffload-linker -mllvm`},
	{NoCode | Output, `-E,--preprocess -M,--generate-dependencies -MM,--generate-nonsystem-dependencies -dryrun,--dryrun`},
	{NoCode, `-cuda,--cuda -V,--version -h,--help -### -cc1 -cc1as -fsyntax-only -fdevice-syntax-only,--fdevice-syntax-only
		--cuda-host-only --offload-host-only --host-only -optix-ir,--optix-ir`},
	{NoLink | Output, `-c,--compile -dc,--device-c -dw,--device-w -ptx,--ptx -cubin,--cubin -fatbin,--fatbin`},
	{NoLink, `-S --genco`},
	{Output, `-dlink,--device-link -link,--link -lib,--lib -shared,--shared -run,--run -v,--verbose -keep,--keep -save-temps,--save-temps
		-res-usage,--resource-usage -MD,--generate-dependencies-with-compile -MMD,--generate-nonsystem-dependencies-with-compile
		-MP,--generate-dependency-targets ` + Complete},
	// These are here for their long names, or since they begin like a library's -l.
	{0, `-G,--device-debug -maxrregcount,--maxrregcount -dlto,--dlink-time-opt -nodlink,--no-device-link -lineinfo -lto -ltoir`},
}

// prefixes are the options whose value may follow with nothing between, as in -Iinclude.
var prefixes = strings.Fields(`-D -U -I -L -l -isystem -iquote -idirafter -include`)

// traits and shortNames are by either name of an option.
var traits, shortNames = map[string]Trait{}, map[string]string{}

func init() {
	for _, row := range table {
		for option := range strings.FieldsSeq(row.options) {
			names := strings.Split(option, ",")
			for _, name := range names {
				traits[name], shortNames[name] = row.is, names[0]
			}
		}
	}
}
