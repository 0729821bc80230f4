package inject

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"lbtune/cmd/tune/internal/clib"
)

// Catcher is the path of the built library that logs a program's calls of NVRTC, NVVM, nvJitLink and ptxas.
type Catcher string

// BuildCatcher compiles that library, unless the cache holds it already.
func BuildCatcher(ctx context.Context) (Catcher, error) {
	path, err := clib.Build(ctx, sources, "", []string{"src/catch/catch.c"})
	if err != nil {
		return "", fmt.Errorf("build the library that catches compilations: %w", err)
	}
	return Catcher(path), nil
}

// Env gives what makes a process and its children log their compilations in a folder.
func (c Catcher) Env(folder string) []string {
	return []string{prepended("LD_AUDIT", string(c)), "LBTUNE_CATCH_FOLDER=" + folder}
}

// CallsIn gives the logs of compilations in a folder.
func CallsIn(folder string) []string { return (&run{folder: folder}).files(".calls") }

// prepended gives the setting that puts an entry before those of a variable which holds a list.
func prepended(variable, entry string) string {
	return variable + "=" + strings.TrimSuffix(entry+":"+os.Getenv(variable), ":")
}

// surveyAndCatch may run the program twice. Under LD_AUDIT the loader fixes the size of thread-local storage before it has seen
// the program's libraries, and one that needs much, such as jemalloc, then fails to load. Every thread's stack pays for
// more room, so only such a program is given it.
func (r *run) surveyAndCatch(ctx context.Context) (*Survey, error) {
	if r.program.Catcher == "" {
		return r.survey(ctx)
	}
	r.env = r.program.Catcher.Env(r.folder)
	s, err := r.survey(ctx)
	if failed, ok := errors.AsType[*failedRun](err); ok && strings.Contains(failed.tail, "static TLS") {
		for _, report := range r.files(".survey") {
			_ = os.Remove(report) // at worst its launches count twice
		}
		r.env = append(r.env, prepended("GLIBC_TUNABLES", "glibc.rtld.optional_static_tls=1048576"))
		return r.survey(ctx)
	}
	return s, err
}
