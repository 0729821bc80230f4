package app

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"

	"lbtune/compile"
	"lbtune/gpu"
	"lbtune/internal/elfimage"
	"lbtune/internal/proc"
	"lbtune/internal/toolchain"
)

// loaded is a kernel in a module that the program loaded. Several modules may hold the same symbol.
type loaded struct {
	path   string
	module *compile.Module
	kernel *compile.Kernel
}

// capability is what the code was compiled for, as in 90.
func (l loaded) capability() int { return elfimage.Capability(l.module.Image) }

// mallocs reports whether the module can allocate on the device's heap.
func (l loaded) mallocs() bool { return bytes.Contains(l.module.Image, []byte("\x00malloc\x00")) }

// modules are the cubins that the driver loaded in one run. Each is read at most once.
type modules []struct {
	path  string
	image []byte
	read  func() (*compile.Module, error)
}

func readModules(paths []string) modules {
	list := make(modules, len(paths))
	for i, path := range paths {
		image, _ := os.ReadFile(path) // one that cannot be read holds no kernel
		list[i].path, list[i].image = path, image
		list[i].read = sync.OnceValues(func() (*compile.Module, error) { return compile.ReadCubin(image) })
	}
	return list
}

// with gives the modules that hold a kernel.
func (list modules) with(symbol string) []loaded {
	var found []loaded
	for _, each := range list {
		if !bytes.Contains(each.image, []byte(symbol)) {
			continue
		}
		if m, err := each.read(); err == nil {
			if i := slices.IndexFunc(m.Kernels, func(k *compile.Kernel) bool { return k.Symbol == symbol }); i >= 0 {
				found = append(found, loaded{each.path, m, m.Kernels[i]})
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
	case fmt.Sprint("sm_", ran[0].capability()) != arch:
		return fmt.Sprintf("%sit ran sm_%d machine code. Build it for %s.", differs, ran[0].capability(), arch)
	case "compute_"+strings.TrimPrefix(u.Arch.Name(), "sm_") != u.VirtualArch:
		return fmt.Sprintf("%sthe driver compiled it from %s PTX. Build it for %s.", differs, u.VirtualArch, arch)
	}
	return fmt.Sprintf("%sthat had %d registers and this has %d. Its build is stale, used other flags or another compiler, or has only PTX for %s. Rebuild it, or correct the flags.",
		differs, ran[0].kernel.Resources.Registers, k.Resources.Registers, arch)
}

var textureInstruction = regexp.MustCompile(`\s(TEX|TEXS|TLD|TLD4|TLDS|TMML|TXD|TXQ|SULD|SUST|SUATOM|SURED|SUQUERY)[.\s]`)

// usesTextures looks for texture and surface instructions, which follow handles that a capture cannot.
func usesTextures(ctx context.Context, m loaded, compiler string) (bool, error) {
	cuobjdump, err := toolchain.CUDA("cuobjdump", compiler)
	if err != nil {
		return false, err
	}
	listing, err := proc.Command(ctx, cuobjdump, "-sass", "-fun", m.kernel.Symbol, m.path).Output()
	return textureInstruction.Match(listing), err
}
