// Package inject runs an unmodified CUDA program under a small CUPTI library, to survey its launches, to
// capture some, or to time them with rebuilt code swapped in. The library's C source is in src; it is built on first use, against the CUPTI of the
// user's toolkit, and cached. The package assumes Linux.
package inject

import (
	"cmp"
	"context"
	"crypto/sha256"
	"embed"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"lbtune/internal/cachedir"
	"lbtune/internal/proc"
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

// Library is the path of a built injection library.
type Library string

// Build compiles the injection library with $CC or cc, unless the cache holds it already.
func Build(ctx context.Context, cupti CUPTI) (Library, error) {
	info, err := os.Stat(cupti.Library)
	if err != nil {
		return "", err
	}
	args := append(sourcesOf("*"),
		"-pthread", "-Wl,-z,nodelete", // its thread outlives the driver's interest in it
		"-Xlinker", "-rpath", "-Xlinker", filepath.Dir(cupti.Library), // the program's environment stays as it is
		cupti.Library, "-ldl")
	for _, dir := range cupti.Includes {
		args = append(args, "-I", dir)
	}
	path, err := build(ctx, fmt.Sprint(info.Size(), info.ModTime().UnixNano()), args)
	if err != nil {
		return "", fmt.Errorf("build the injection library against %s, whose headers must be of one release with CUDA's, 12.4 or later: %w", cupti.Library, err)
	}
	return Library(path), nil
}

// sourcesOf gives the C files in src that the patterns match.
func sourcesOf(patterns ...string) (files []string) {
	for _, pattern := range patterns {
		matches, _ := fs.Glob(sources, "src/"+pattern+".c")
		files = append(files, matches...)
	}
	return files
}

// build gives the path in the cache of the library that the last of the compiler's calls makes. Stamp covers whatever
// else it depends on. A call may name what an earlier one made as 0.so, 1.so and so on.
func build(ctx context.Context, stamp string, calls ...[]string) (string, error) {
	root, err := cachedir.Root()
	if err != nil {
		return "", err
	}
	digest := sha256.New()
	fmt.Fprintf(digest, "%q %q", stamp, calls)
	_ = fs.WalkDir(sources, ".", func(name string, _ fs.DirEntry, _ error) error {
		text, _ := sources.ReadFile(name) // a folder has none
		digest.Write(text)
		return nil
	})
	path := filepath.Join(root, cachedir.Injection, fmt.Sprintf("%x.so", digest.Sum(nil)[:12]))
	if _, err := os.Stat(path); err == nil {
		return path, nil
	}
	return path, compile(ctx, calls, path)
}

func compile(ctx context.Context, calls [][]string, path string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	scratch, remove, err := cachedir.Scratch(filepath.Dir(path))
	if err != nil {
		return err
	}
	defer func() { _ = remove() }() // the next build sweeps what is left
	if err := os.CopyFS(scratch, sources); err != nil {
		return err
	}
	var output string
	for i, args := range calls {
		output = fmt.Sprint(i, ".so")
		cmd := proc.Command(ctx, cmp.Or(os.Getenv("CC"), "cc"), slices.Concat(args, []string{
			"-std=gnu11", "-O2", "-shared", "-fPIC", "-o", output,
			"-fvisibility=hidden", // no name may clash with the program's
			"-Wl,-z,defs",         // the driver says nothing when a library fails to load
		})...)
		cmd.Dir = scratch
		if out, err := cmd.CombinedOutput(); err != nil {
			return fmt.Errorf("%w; it needs a C compiler (set CC)\n%.2000s", err, out)
		}
	}
	return os.Rename(filepath.Join(scratch, output), path)
}
