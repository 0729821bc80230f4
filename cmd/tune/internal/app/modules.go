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

	"lbtune/compile"
	"lbtune/gpu"
	"lbtune/internal/elfimage"
	"lbtune/internal/proc"
	"lbtune/internal/toolchain"
)

// loaded is a kernel in a module that the program loaded. Several modules may hold the same symbol.
type loaded struct {
	path    string
	kernel  *compile.Kernel
	globals []string
	// capability is what the code was compiled for, as in 90.
	capability int
	// mallocs is set when the module can allocate on the device's heap.
	mallocs bool
}

// modulesWith reads the modules that hold a kernel. One that cannot be read counts as not holding it.
func modulesWith(symbol string, paths []string) []loaded {
	var found []loaded
	for _, path := range paths {
		image, err := os.ReadFile(path)
		if err != nil || !bytes.Contains(image, []byte(symbol)) {
			continue
		}
		m, err := compile.ReadCubin(image)
		if err != nil {
			continue
		}
		for _, k := range m.Kernels {
			if k.Symbol == symbol {
				found = append(found, loaded{path, k, slices.Collect(maps.Values(m.Globals)), elfimage.Capability(image), bytes.Contains(image, []byte("\x00malloc\x00"))})
			}
		}
	}
	return found
}

func globalsOf(modules []loaded) []string {
	var names []string
	for _, m := range modules {
		names = append(names, m.globals...)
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
	case fmt.Sprint("sm_", ran[0].capability) != arch:
		return fmt.Sprintf("%sit ran sm_%d machine code. Build it for %s.", differs, ran[0].capability, arch)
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
