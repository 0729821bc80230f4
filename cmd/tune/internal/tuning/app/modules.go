package app

import (
	"bytes"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"

	"lbtune/cmd/tune/internal/inject"
	"lbtune/compile"
	"lbtune/gpu"
)

// loaded is a kernel in a module that the program loaded, which was compiled for arch. Several modules may hold the same symbol.
type loaded struct {
	path, arch string
	module     *compile.Module
	kernel     *compile.Kernel
}

// mallocs reports whether the module can allocate on the device's heap.
func (l loaded) mallocs() bool { return bytes.Contains(l.module.Image, []byte("\x00malloc\x00")) }

// modules are the images that the driver loaded in one run. Each is read at most once.
type modules []struct {
	image []byte
	read  func() (loaded, error)
}

func readModules(platform inject.Platform, paths []string) modules {
	list := make(modules, len(paths))
	for i, path := range paths {
		list[i].image, _ = os.ReadFile(path) // one that cannot be read holds no kernel
		list[i].read = sync.OnceValues(func() (loaded, error) {
			module, arch, err := platform.ReadImage(list[i].image)
			return loaded{path: path, arch: arch, module: module}, err
		})
	}
	return list
}

// with gives the modules that hold a kernel.
func (list modules) with(symbol string) (found []loaded) {
	for _, each := range list {
		if !bytes.Contains(each.image, []byte(symbol)) {
			continue
		}
		if m, err := each.read(); err == nil {
			if i := slices.IndexFunc(m.module.Kernels, func(k *compile.Kernel) bool { return k.Symbol == symbol }); i >= 0 {
				m.kernel = m.module.Kernels[i]
				found = append(found, m)
			}
		}
	}
	return found
}

func globalsOf(modules []loaded) []string {
	var names []string
	for _, m := range modules {
		names = slices.AppendSeq(names, maps.Values(m.module.Globals))
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// codeWarning says why the rebuilt baseline may not be the code that the program ran, or nothing if it is.
func codeWarning(u *compile.Unit, k *compile.Kernel, ran []loaded) string {
	const differs = "The rebuilt baseline is not the code that the program ran, so the program's gain may differ: "
	same := func(m loaded) bool { return m.kernel.CodeHash == k.CodeHash }
	arch := gpu.Chip(u.Arch.Name())
	switch {
	case len(ran) == 0:
		return "The program's machine code could not be read, so it is not known to equal the rebuilt baseline."
	case !slices.ContainsFunc(ran, func(m loaded) bool { return !same(m) }):
		return ""
	case slices.ContainsFunc(ran, same):
		return "The program holds different kernels of this name, and their launches count as one; this is the one in " + u.Source + "."
	case compile.LanguageOf(u.Source) == compile.Caught:
		was := ran[0].kernel.Resources
		return fmt.Sprintf("%sthat had %d registers and %d bytes of stack, and %s makes other instructions, with %d and %d, of the saved source and options. "+
			"A header may have changed, or the program sets its compiler up in a way that is not seen.", differs, was.Registers, was.StackBytes, u.CompilerVersion, k.Resources.Registers, k.Resources.StackBytes)
	case ran[0].arch != arch:
		return fmt.Sprintf("%sit ran %s machine code. Build it for %s.", differs, ran[0].arch, arch)
	case u.VirtualArch != "" && "compute_"+strings.TrimPrefix(u.Arch.Name(), "sm_") != u.VirtualArch:
		return fmt.Sprintf("%sthe driver compiled it from %s PTX. Build it for %s.", differs, u.VirtualArch, arch)
	}
	return fmt.Sprintf("%sthat had %d registers and this has %d. Its build is stale, used other flags or another compiler, or has only PTX for %s. Rebuild it, or correct the flags.",
		differs, ran[0].kernel.Resources.Registers, k.Resources.Registers, arch)
}
