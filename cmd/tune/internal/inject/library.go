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

// Build compiles the injection library, unless the cache holds it already.
func Build(ctx context.Context, cupti CUPTI) (string, error) {
	info, err := os.Stat(cupti.Library)
	if err != nil {
		return "", err
	}
	args := []string{
		"src/inject.c",
		"-pthread", "-Wl,-z,nodelete", // its thread outlives the driver's interest in it
		"-Xlinker", "-rpath", "-Xlinker", filepath.Dir(cupti.Library), // the program's environment stays as it is
		cupti.Library, "-ldl",
	}
	for _, dir := range cupti.Includes {
		args = append(args, "-I", dir)
	}
	path, err := clib.Build(ctx, sources, fmt.Sprint(info.Size(), info.ModTime().UnixNano()), args)
	if err != nil {
		return "", fmt.Errorf("build the injection library against %s, whose headers must be of one release with CUDA's, 12.4 or later: %w", cupti.Library, err)
	}
	return path, nil
}
