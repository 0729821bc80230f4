// Package toolchain finds the programs of CUDA, ROCm and LLVM where their installers put them. It runs none.
package toolchain

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"lbtune/internal/fault"
)

// CUDA gives the path of a program of the CUDA toolkit, such as nvcc or nvdisasm. It looks beside
// the compiler if one is named, then on PATH, then in CUDA_HOME, CUDA_PATH and /usr/local/cuda.
func CUDA(name, compiler string) (string, error) {
	var places []string
	if path, err := exec.LookPath(compiler); err == nil {
		places = append(places, filepath.Join(filepath.Dir(path), name))
	}
	places = append(places, name)
	for _, home := range []string{os.Getenv("CUDA_HOME"), os.Getenv("CUDA_PATH"), "/usr/local/cuda"} {
		if home != "" {
			places = append(places, filepath.Join(home, "bin", name))
		}
	}
	if found := Programs(places); len(found) > 0 {
		return found[0], nil
	}
	return "", fault.Toolf("%s is not on PATH or under CUDA_HOME: install the CUDA toolkit, or name its nvcc with --compiler", name)
}

// Named gives the absolute path of the compiler that the user named.
func Named(name string) (string, error) {
	path, err := exec.LookPath(name)
	if err != nil {
		return "", fault.Toolf("find the compiler: %w; give --compiler the path of a program", err)
	}
	return filepath.Abs(path)
}

// Programs gives the absolute paths of those names and paths that are programs.
func Programs(places []string) []string {
	var found []string
	for _, place := range places {
		if path, err := exec.LookPath(place); err == nil {
			if path, err = filepath.Abs(path); err == nil && !slices.Contains(found, path) {
				found = append(found, path)
			}
		}
	}
	return found
}

// InROCm gives the places where a file of a ROCm installation may be.
func InROCm(file string) []string {
	var places []string
	for _, home := range []string{os.Getenv("ROCM_PATH"), os.Getenv("HIP_PATH"), "/opt/rocm"} {
		if home != "" {
			places = append(places, filepath.Join(home, file))
		}
	}
	return places
}

// LLVM gives the plain name on PATH, then those with a version, newest first, then ROCm's.
func LLVM(name string) []string {
	var versions []int
	for _, dir := range filepath.SplitList(os.Getenv("PATH")) {
		entries, _ := os.ReadDir(dir) // PATH may name folders that do not exist
		for _, entry := range entries {
			if suffix, ok := strings.CutPrefix(entry.Name(), name+"-"); ok {
				if version, err := strconv.Atoi(suffix); err == nil {
					versions = append(versions, version)
				}
			}
		}
	}
	slices.Sort(versions)
	places := []string{name}
	for _, version := range slices.Backward(versions) {
		places = append(places, fmt.Sprintf("%s-%d", name, version))
	}
	return Programs(append(places, InROCm("llvm/bin/"+name)...))
}
