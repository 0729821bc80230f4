package llvm

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"lbtune/compile/internal/tool"
	"lbtune/internal/fault"
	"lbtune/internal/toolchain"
)

// llc is one installed LLVM back end.
type llc struct {
	path, version string
	major         int
}

var llvmVersion = regexp.MustCompile(`LLVM version ((\d+)\S*)`)

// Find gives the path and version of the named llc, or of the newest installed if the name is empty.
func Find(ctx context.Context, p *tool.Pool, name string) (path, version string, err error) {
	tools, err := findLLCs(ctx, p, name)
	if err != nil {
		return "", "", err
	}
	newest := slices.MaxFunc(tools, func(a, b llc) int { return a.major - b.major })
	return newest.path, newest.version, nil
}

// findLLCs gives the named llc, or else all that are installed, the preferred first.
func findLLCs(ctx context.Context, p *tool.Pool, name string) ([]llc, error) {
	paths := toolchain.LLVM("llc")
	if name != "" {
		path, err := toolchain.Named(name)
		if err != nil {
			return nil, err
		}
		paths = []string{path}
	}
	var tools []llc
	for _, path := range paths {
		banner, err := p.Version(ctx, path)
		if m := llvmVersion.FindStringSubmatch(banner); m != nil {
			major, _ := strconv.Atoi(m[2])
			tools = append(tools, llc{path, "llc " + m[1], major})
		} else if name != "" || ctx.Err() != nil {
			return nil, cmp.Or(err, fault.Inputf("%s is not llc, which LLVM IR needs: give --compiler the path of an llc", path))
		}
	}
	if len(tools) == 0 {
		return nil, fault.Toolf("no llc or llc-N is on PATH or under ROCM_PATH: install LLVM (Debian's llvm-19, say), or name an llc with --compiler")
	}
	return tools, nil
}

// companion finds another LLVM program, of llc's own version if there is one.
func (l llc) companion(name, debianPackage string) (string, error) {
	resolved, _ := filepath.EvalSymlinks(l.path)
	places := []string{filepath.Join(filepath.Dir(cmp.Or(resolved, l.path)), name), fmt.Sprintf("%s-%d", name, l.major)}
	if found := toolchain.Programs(append(places, toolchain.LLVM(name)...)); len(found) > 0 {
		return found[0], nil
	}
	return "", fault.Toolf("%s is neither beside %s nor on PATH: install it (Debian's %s package)", name, l.path, debianPackage)
}

// knows reports whether llc has the processor. It would only warn of one that it lacks.
func (l llc) knows(w *tool.Workspace, triple, processor string) bool {
	help, _ := w.Run("", nil, l.path, "-mtriple="+triple, "-mcpu=help")
	return strings.Contains(help, " "+processor+" ")
}

// disassemble turns bitcode into text.
func (l llc) disassemble(w *tool.Workspace, bitcode []byte) ([]byte, error) {
	path, err := l.companion("llvm-dis", "llvm")
	if err != nil {
		return nil, err
	}
	if err := os.WriteFile(w.Path("unit.bc"), bitcode, 0o644); err != nil {
		return nil, err
	}
	if _, err := w.Run(w.Dir, nil, path, "unit.bc", "-o", "unit.ll"); err != nil {
		return nil, err
	}
	return os.ReadFile(w.Path("unit.ll"))
}
