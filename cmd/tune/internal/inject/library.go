package inject

import (
	"cmp"
	"context"
	"embed"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"lbtune/cmd/tune/internal/clib"
	"lbtune/internal/toolchain"
)

// CUPTIVariable is the environment variable that names a CUPTI outside the toolkit.
const CUPTIVariable = "CUPTI_PATH"

//go:embed src
var sources embed.FS

// CUPTI is where a CUPTI is installed.
type CUPTI struct {
	// Includes are the folders of cupti.h and of cuda.h, and Library is the shared object.
	Includes []string
	Library  string
}

// FindCUPTI looks under CUPTI_PATH if that is set, and otherwise in the toolkit of the given nvcc.
func FindCUPTI(nvcc string) (CUPTI, error) {
	if resolved, err := filepath.EvalSymlinks(nvcc); err == nil {
		nvcc = resolved
	}
	toolkit := filepath.Dir(filepath.Dir(nvcc))
	root, err := filepath.Abs(cmp.Or(os.Getenv(CUPTIVariable), toolkit))
	if err != nil {
		return CUPTI{}, err
	}
	header, library := findUnder(root, "include/cupti.h"), findUnder(root, "lib64/libcupti.so*", "lib/libcupti.so*", "lib/*-linux-gnu/libcupti.so*")
	cuda := cmp.Or(findUnder(root, "include/cuda.h"), findUnder(toolkit, "include/cuda.h"))
	if header == "" || library == "" || cuda == "" {
		return CUPTI{}, fmt.Errorf("CUPTI, which `tune app` watches a program through, is not under %s: "+
			"install it (NVIDIA's package cuda-cupti-dev), or set %s to the folder that holds its include and lib", root, CUPTIVariable)
	}
	return CUPTI{[]string{filepath.Dir(header), filepath.Dir(cuda)}, library}, nil
}

// findUnder tries the layouts of NVIDIA's installer, of its packages and conda's, and of Debian's.
func findUnder(root string, patterns ...string) string {
	for _, layout := range []string{"extras/CUPTI/", "", "targets/*/"} {
		for _, pattern := range patterns {
			if found, _ := fs.Glob(os.DirFS(root), layout+pattern); len(found) > 0 {
				return filepath.Join(root, found[0])
			}
		}
	}
	return ""
}

// Build compiles the library that the driver loads, unless the cache holds it already, and names the CUPTI that it uses.
// The compiler, which may be empty, says whose toolkit to look in.
func Build(ctx context.Context, compiler string) (library string, cupti CUPTI, err error) {
	nvcc, err := toolchain.CUDA("nvcc", compiler)
	if err != nil && os.Getenv(CUPTIVariable) == "" { // a program that compiles its own kernels needs no nvcc
		return "", cupti, err
	}
	if cupti, err = FindCUPTI(nvcc); err != nil {
		return "", cupti, err
	}
	info, err := os.Stat(cupti.Library)
	if err != nil {
		return "", cupti, err
	}
	args := []string{
		"src/cuda/inject.c",
		"-pthread", "-Wl,-z,nodelete", // its thread outlives the driver's interest in it
		"-Xlinker", "-rpath", "-Xlinker", filepath.Dir(cupti.Library), // the program's environment stays as it is
		cupti.Library, "-ldl",
	}
	for _, dir := range cupti.Includes {
		args = append(args, "-I", dir)
	}
	library, err = clib.Build(ctx, sources, fmt.Sprint(info.Size(), info.ModTime().UnixNano()), args)
	if err != nil {
		err = fmt.Errorf("build the injection library against %s, whose headers must be of one release with CUDA's, 12.4 or later: %w", cupti.Library, err)
	}
	return library, cupti, err
}
