package inject

import (
	"context"
	"errors"
	"fmt"
	"os"
	"regexp"
	"strings"
	"time"

	"lbtune/cmd/tune/internal/clib"
	"lbtune/compile"
	"lbtune/internal/elfimage"
	"lbtune/internal/fault"
	"lbtune/internal/proc"
	"lbtune/internal/toolchain"
)

// CUDA is NVIDIA's Platform, and a Capturer. It watches a program through CUPTI.
type CUDA struct {
	// library is what the driver loads. The catcher logs a survey's calls of NVRTC, NVVM, nvJitLink and ptxas.
	library, catcher string
}

// Prepare builds both libraries.
func (c *CUDA) Prepare(ctx context.Context, compiler string) (err error) {
	if c.library, _, err = Build(ctx, compiler); err != nil {
		return err
	}
	if c.catcher, err = clib.Build(ctx, sources, "", []string{"src/catch/catch.c", "-ldl"}); err != nil {
		return fmt.Errorf("build the library that catches compilations: %w", err)
	}
	return nil
}

func (c *CUDA) newRun(p Program, name string, limit time.Duration) *run {
	return &run{program: p, name: name, limit: limit, env: []string{"CUDA_INJECTION64_PATH=" + c.library}}
}

// Survey may run the program twice. Under LD_AUDIT the loader fixes the size of thread-local storage before it has seen
// the program's libraries, and one that needs much, such as jemalloc, then fails to load. Every thread's stack pays for
// more room, so only such a program is given it.
func (c *CUDA) Survey(ctx context.Context, p Program, limit time.Duration) (*Survey, error) {
	r := c.newRun(p, "survey", limit)
	r.env = append(r.env, prepended("LD_AUDIT", c.catcher), "LBTUNE_CATCH_FOLDER="+r.folder())
	s, err := r.survey(ctx, nil)
	if failed, ok := errors.AsType[*failedRun](err); ok && strings.Contains(failed.tail, "static TLS") {
		r.env = append(r.env, prepended("GLIBC_TUNABLES", "glibc.rtld.optional_static_tls=1048576"))
		s, err = r.survey(ctx, nil)
	}
	switch name := p.Args[0]; {
	case err != nil || s.Time() > 0:
		return s, err
	case s.Stopped:
		return nil, fault.Inputf("%s finished no kernel in its first %s: raise --survey-time%s", name, limit, r.logTail())
	case len(r.files(".survey")) == 0:
		return nil, fault.Inputf("%s never started the CUDA driver: give a CUDA program and arguments that make it use the GPU, or %s%s", name, hipAdvice, r.logTail())
	default:
		return nil, fault.Inputf("%s started CUDA but launched no kernel: give it arguments that make it work%s", name, r.logTail())
	}
}

// Trial swaps each image as the program hands it to the driver.
func (c *CUDA) Trial(ctx context.Context, p Program, swaps map[string][]byte, limit time.Duration, reshapes ...Reshape) (*Survey, error) {
	return c.newRun(p, trialName, limit).trial(ctx, swaps, reshapes)
}

// ReadImage reads a cubin.
func (*CUDA) ReadImage(image []byte) (*compile.Module, string, error) {
	module, err := compile.ReadCubin(image)
	if err != nil {
		return nil, "", err
	}
	return module, fmt.Sprint("sm_", elfimage.Capability(image)), nil
}

var textureInstruction = regexp.MustCompile(`\s(TEX|TEXS|TLD|TLD4|TLDS|TMML|TXD|TXQ|SULD|SUST|SUATOM|SURED|SUQUERY)[.\s]`)

// UsesTextures looks for texture and surface instructions.
func (*CUDA) UsesTextures(ctx context.Context, module, symbol, compiler string) (bool, error) {
	cuobjdump, err := toolchain.CUDA("cuobjdump", compiler)
	if err != nil {
		return false, err
	}
	listing, err := proc.Command(ctx, cuobjdump, "-sass", "-fun", symbol, module).Output()
	return textureInstruction.Match(listing), err
}

// prepended gives the setting that puts an entry before those of a variable which holds a list.
func prepended(variable, entry string) string {
	return variable + "=" + strings.TrimSuffix(entry+":"+os.Getenv(variable), ":")
}
