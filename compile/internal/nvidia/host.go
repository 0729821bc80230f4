package nvidia

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"lbtune/compile/internal/cxx"
	"lbtune/compile/internal/draft"
	"lbtune/compile/internal/tool"
	"lbtune/internal/fault"
)

// hostSteps are the three commands by which nvcc makes a unit's host code. It cannot be asked for them alone.
type hostSteps struct {
	w                              *tool.Workspace
	dir, path                      string
	preprocess, translate, compile []string
}

func (n *NVCC) hostSteps(w *tool.Workspace) (hostSteps, error) {
	log, err := n.run(w, "--dryrun", "-c", "-x", "cu", n.input.Source, "--keep", "--keep-dir", w.Dir, "-o", w.Path("unit.o"))
	if err != nil {
		return hostSteps{}, err
	}
	steps, path := readSteps(log)
	with := func(match func(words []string) bool) []string {
		return append(steps, nil)[min(uint(slices.IndexFunc(steps, match)), uint(len(steps)))]
	}
	h := hostSteps{w: w, dir: n.input.Dir, path: path, translate: with(func(words []string) bool { return filepath.Base(words[0]) == "cudafe++" })}
	h.preprocess = with(func(words []string) bool { return valueOf(words, "-o") == last(h.translate) })
	h.compile = with(func(words []string) bool {
		return slices.Contains(words, "-c") && slices.Contains(words, valueOf(h.translate, "--gen_c_file_name"))
	})
	if h.preprocess == nil || h.translate == nil || h.compile == nil {
		return h, fault.Toolf("%s --dryrun shows no compile of the host code: give --compiler the toolkit's nvcc", n.path)
	}
	return h, nil
}

func last(words []string) string { return strings.Join(words[max(len(words)-1, 0):], "") }

func valueOf(words []string, option string) string {
	if i := slices.Index(words, option); i >= 0 && i+1 < len(words) {
		return words[i+1]
	}
	return ""
}

func (h hostSteps) run(words []string, more ...string) error {
	_, err := h.w.Run(h.dir, []string{"PATH=" + h.path}, words[0], slices.Concat(words[1:], more)...)
	return err
}

// PreprocessHost runs the first of the host's steps.
func (n *NVCC) PreprocessHost(ctx context.Context) ([]byte, error) {
	return tool.Do(ctx, n.pool, func(w *tool.Workspace) ([]byte, error) {
		h, err := n.hostSteps(w)
		if err == nil {
			err = h.run(h.preprocess)
		}
		if err != nil {
			return nil, err
		}
		return os.ReadFile(last(h.translate))
	})
}

// HostAssembly runs the other two. An extended lambda is another type on the host, so only the device compiler's stub
// tells which kernel its launch starts.
func (n *NVCC) HostAssembly(ctx context.Context, host []byte, device func() (*draft.Text, error), keep func([]byte) []byte) ([]byte, error) {
	var stub []byte
	if strings.Contains(n.plan.identity, "extended-lambda") {
		text, err := device()
		if err == nil {
			stub, err = n.stub(ctx, text)
		}
		if err != nil {
			return nil, err
		}
	}
	return n.pool.Compiling("the host code of "+filepath.Base(n.input.Source)).CachedText(ctx, n.key(draft.NewText(host).With(), "host"), func(w *tool.Workspace) ([]byte, error) {
		h, err := n.hostSteps(w)
		if err != nil {
			return nil, err
		}
		if err := os.WriteFile(last(h.translate), host, 0o600); err != nil {
			return nil, err
		}
		if err := os.WriteFile(w.Path(filepath.Base(valueOf(h.translate, "--stub_file_name"))), append(stub, alwaysConfigured+cxx.MarkDefinition...), 0o600); err != nil {
			return nil, err
		}
		if err := h.run(slices.Insert(h.translate, 1, "-w")); err != nil {
			return nil, err
		}
		if err := h.run(h.compile, tool.ToHostAssembly...); err != nil {
			return nil, err
		}
		assembly, err := os.ReadFile(valueOf(h.compile, "-o"))
		return keep(assembly), err
	})
}

// alwaysConfigured leaves no branch between a launch and its mark.
const alwaysConfigured = `extern "C" inline __attribute__((always_inline)) unsigned __cudaPushCallConfiguration(dim3, dim3, size_t, struct CUstream_st*) { return 0; }` + "\n"

var (
	stubTypedef = regexp.MustCompile(`(?m)^typedef .*\n`)
	stubEntry   = regexp.MustCompile(`__cudaRegisterEntry\(\w+, (.*?), ([\w$]+), \(?-?\d+\)?\);`)
)

// stub names the host function of each kernel. The baseline's compile leaves it in the cache.
func (n *NVCC) stub(ctx context.Context, src *draft.Text) ([]byte, error) {
	_, _ = n.Compile(ctx, src.With()) // the front end alone will do where a bound or a link fails
	return n.pool.CachedText(ctx, n.key(src.With(), "stub"), func(w *tool.Workspace) ([]byte, error) {
		_, err := n.toPTX(w, src.With(), "--keep", "--keep-dir", w.Dir)
		return readStub(w), err
	})
}

// readStub turns what the front end registers with the runtime into variables, which the assembly shows.
func readStub(w *tool.Workspace) []byte {
	stub, _ := os.ReadFile(w.Path("unit.cudafe1.stub.c")) // without it no lambda's launch is known, which is safe
	text := bytes.Join(stubTypedef.FindAll(stub, -1), nil)
	for _, m := range stubEntry.FindAllSubmatch(stub, -1) {
		text = fmt.Appendf(text, "void* %s%s = (void*)%s;\n", cxx.RegisteredAs, m[2], m[1])
	}
	return text
}
