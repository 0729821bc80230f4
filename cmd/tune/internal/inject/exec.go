package inject

import (
	"bytes"
	"context"
	"debug/elf"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"lbtune/cmd/tune/internal/clib"
	"lbtune/gpu"
	"lbtune/internal/cachedir"
	"lbtune/internal/fspath"
	"lbtune/internal/native"
)

// OriginalPrefix starts the symbol under which an image for `tune exec` has a kernel's own code. See src/exec/original.c.
const OriginalPrefix = "lbtune_original_"

// driverLink is the name by which the library of `tune exec` needs the driver.
const driverLink = "libcuda-driver.so"

// Replacement is a kernel's winner, in the module at Path. That is loaded in the place of an image, on GPUs of one architecture.
type Replacement struct {
	ID, Digest, Arch, Path string
	// Symbol is the kernel's in the program, and Text says what it gets.
	Symbol, Name, Text string
	// From and To, unless zero, change the block of its launches.
	From, To gpu.Dim
}

// file is the name of its image in the run's folder.
func (r Replacement) file() string { return r.ID + "-" + r.Arch + ".image" }

// execFolder makes the folder of one `tune exec`, with links by their names, and the plan that src/exec/plan.c reads.
func execFolder(replacements []Replacement, links map[string]string) (string, error) {
	parent := os.TempDir()
	if !clib.CanPreload(parent) {
		parent = "/tmp"
	}
	folder, err := cachedir.Inherited(parent)
	if err != nil {
		return "", err
	}
	var plan bytes.Buffer
	for _, r := range replacements {
		fmt.Fprintf(&plan, "%s %s %s %dx%dx%d %dx%dx%d %s\t%.200s\t%s\n", r.ID, r.Digest, r.Arch,
			r.From[0], r.From[1], r.From[2], r.To[0], r.To[1], r.To[2], r.Symbol, r.Name, r.Text)
	}
	err = os.WriteFile(filepath.Join(folder, "plan"), plan.Bytes(), 0o600)
	for name, target := range links {
		err = errors.Join(err, os.Symlink(target, filepath.Join(folder, name)))
	}
	return folder, err
}

// ExecEnv puts a library in the place of the driver, which it calls in turn. It is first on LD_LIBRARY_PATH, so that each process
// loads it only if it wants the driver. An RPATH comes before that, so it is preloaded for a program that has the driver there.
func (*CUDA) ExecEnv(ctx context.Context, program string, replacements []Replacement) ([]string, error) {
	own := driverInRPATH(program)
	driver, err := own, error(nil)
	if own == "" {
		driver, err = findDriver()
	}
	if err != nil {
		return nil, err
	}
	library, err := clib.Build(ctx, sources, "",
		[]string{"-x", "c", os.DevNull, "-Wl,-soname," + driverLink}, // it stands in for the driver, so that the link names none of its paths
		[]string{"src/exec/exec.c", "-pthread", "-ldl", "-Wl,-soname,libcuda.so.1", "-Wl,-Bsymbolic", "-Wl,-z,nodelete", "-Wl,--no-as-needed", "0.so",
			"-Wl,-rpath,$ORIGIN"})
	var notice string
	if err == nil {
		notice, err = clib.Build(ctx, sources, "", []string{"src/exec/notice.c"})
	}
	if err != nil {
		return nil, fmt.Errorf("build the library that swaps images: %w", err)
	}
	links := map[string]string{"libcuda.so.1": library, "libcuda.so": library, driverLink: driver, "notice.so": notice}
	var plan []Replacement
	for _, r := range replacements {
		r.Arch = strings.TrimPrefix(gpu.Chip(r.Arch), "sm_")
		plan, links[r.file()] = append(plan, r), r.Path
	}
	folder, err := execFolder(plan, links)
	preloaded := []string{filepath.Join(folder, "notice.so")}
	if own != "" {
		preloaded = append(preloaded, filepath.Join(folder, "libcuda.so.1"))
	}
	return append(clib.Preload(preloaded...), prepended("LD_LIBRARY_PATH", folder), "LBTUNE_EXEC_FOLDER="+folder), err
}

// driverInRPATH gives the driver that the loader would find for a program before it looks at LD_LIBRARY_PATH, if there is one.
func driverInRPATH(program string) string {
	f, err := elf.Open(program)
	if err != nil {
		return ""
	}
	defer f.Close()
	if newer, _ := f.DynString(elf.DT_RUNPATH); len(newer) > 0 { // which turns the RPATH off
		return ""
	}
	lists, _ := f.DynString(elf.DT_RPATH)
	origin := filepath.Dir(fspath.Real(program))
	for _, folder := range filepath.SplitList(strings.NewReplacer("$ORIGIN", origin, "${ORIGIN}", origin).Replace(strings.Join(lists, ":"))) {
		if driver, err := filepath.Abs(filepath.Join(folder, "libcuda.so.1")); err == nil && fspath.Exists(driver) {
			return driver
		}
	}
	return ""
}

var mappedDriver = regexp.MustCompile(`(?m) (/.*/libcuda\.so[.\d]*)$`)

// findDriver asks the loader which file the program would get. That starts no GPU.
func findDriver() (string, error) {
	if _, err := native.Open("libcuda.so.1"); err != nil {
		return "", fmt.Errorf("find the CUDA driver: %w", err)
	}
	mappings, err := os.ReadFile("/proc/self/maps")
	if m := mappedDriver.FindSubmatch(mappings); m != nil {
		return string(m[1]), nil
	}
	return "", errors.Join(errors.New("the file of the CUDA driver is not named libcuda.so"), err)
}
