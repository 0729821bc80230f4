package inject

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"lbtune/cmd/tune/internal/clib"
	"lbtune/compile"
	"lbtune/internal/elfimage"
	"lbtune/internal/proc"
	"lbtune/internal/toolchain"
	"lbtune/measure"
)

// CUDA is NVIDIA's Platform, and a Capturer. It watches a program through CUPTI.
type CUDA struct {
	// library is what the driver loads. The catcher logs a survey's calls of NVRTC, NVVM, nvJitLink and ptxas.
	library, catcher string
	// tunables is a setting that the loader was found to need beside the catcher.
	tunables []string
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
	return &run{program: p, name: name, limit: limit, env: []string{"CUDA_INJECTION64_PATH=" + c.library},
		unrecorded: "since the program has a profiler of its own, such as torch.profiler, which takes their records: turn it off while tuning"}
}

// Survey may run the program twice, the first time that it is called. Under LD_AUDIT the loader fixes the size of thread-local storage before it has seen
// the program's libraries, and one that needs much, such as jemalloc, then fails to load. Every thread's stack pays for
// more room, so only such a program is given it.
func (c *CUDA) Survey(ctx context.Context, p Program, limit time.Duration) (*Survey, error) {
	r := c.newRun(p, "survey", limit)
	r.env = append(r.env, prepended("LD_AUDIT", c.catcher), "LBTUNE_CATCH_FOLDER="+r.folder())
	r.env = append(r.env, c.tunables...)
	s, err := r.survey(ctx, nil)
	if failed, ok := errors.AsType[*failedRun](err); ok && strings.Contains(failed.tail, "static TLS") && c.tunables == nil {
		c.tunables = []string{prepended("GLIBC_TUNABLES", "glibc.rtld.optional_static_tls=1048576")}
		r.env = append(r.env, c.tunables...)
		s, err = r.survey(ctx, nil)
	}
	if err != nil {
		return nil, err
	}
	if s.Time() == 0 {
		return nil, r.timedNothing(s, p.Args[0]+" never started the CUDA driver: give a CUDA program, and arguments that make it use the GPU")
	}
	s.Gaps = append(s.Gaps, launchesFromTheGPU(s.Modules)...)
	return s, nil
}

// launchesFromTheGPU names the launches of which CUPTI gives no record, by the functions that the loaded modules call.
func launchesFromTheGPU(modules []string) (gaps []string) {
	for _, way := range [][2]string{
		{"cudaGraphLaunch", "A kernel launches CUDA graphs from the GPU. Their kernels cannot be timed, and count for nothing here: to tune them, launch the graphs from the host."},
		{"__cudaCDP2LaunchDeviceV2", "A kernel launches other kernels from the GPU. Those cannot be timed, and their time counts as their parent's: to tune them, launch them from the host."},
	} {
		if slices.ContainsFunc(modules, func(path string) bool {
			image, _ := os.ReadFile(path) // one that cannot be read calls nothing
			return bytes.Contains(image, []byte("\x00"+way[0]+"\x00"))
		}) {
			gaps = append(gaps, way[1])
		}
	}
	return gaps
}

// Trial swaps each image as the program hands it to the driver.
func (c *CUDA) Trial(ctx context.Context, p Program, t Trial) (*Survey, error) {
	return c.newRun(p, trialName, t.Limit).trial(ctx, t, map[string][]byte{"hash.ptx": []byte(measure.HelperPTX() + "\x00")})
}

// Select sets CUDA_VISIBLE_DEVICES.
func (*CUDA) Select(devices []int) []string { return selected("CUDA_VISIBLE_DEVICES", devices) }

// selected gives the setting that narrows a variable's list of GPUs down to those at some of its places.
func selected(variable string, devices []int) []string {
	visible := strings.FieldsFunc(os.Getenv(variable), func(r rune) bool { return r == ',' })
	names := make([]string, len(devices))
	for i, index := range devices {
		if names[i] = strconv.Itoa(index); index < len(visible) {
			names[i] = visible[index]
		}
	}
	return []string{variable + "=" + strings.Join(names, ",")}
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
