package units

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"lbtune/internal/cachedir"
	"lbtune/internal/fault"
	"lbtune/internal/proc"
	"lbtune/internal/toolchain"
)

//go:embed watcher/watch.c
var watcherSource string

// RunBuild runs o.Build, if there is one, with its output going to log. It notes each real compiler call, adds those to
// what is remembered of the working folder's build, and puts that record in o.CompileCommands in place of o.Build.
func (o *Options) RunBuild(ctx context.Context, log io.Writer) error {
	switch {
	case o.Build == "":
		return nil
	case o.CompileCommands != "":
		return fault.Inputf("give only one of --compile-commands and --build")
	}
	dir, err := os.Getwd()
	if err != nil {
		return err
	}
	path, err := recordPath(dir)
	if err != nil {
		return err
	}
	calls, buildErr := watch(ctx, o.Build, log)
	// What a failed or interrupted build compiled is up to date next time, and would never be seen again.
	compiles, err := remember(context.WithoutCancel(ctx), path, o.Build, calls)
	switch {
	case buildErr != nil || err != nil:
		return errors.Join(buildErr, err)
	case !compiles:
		return o.compiledNothing()
	}
	o.Build, o.CompileCommands = "", path
	return nil
}

func (o Options) compiledNothing() error {
	otherwise := "If it compiles in a container, on another machine or through a server, give its compile_commands.json with --compile-commands"
	if db, err := o.Discover(nil); err == nil {
		otherwise = "Or leave out --build, to use " + db.Origin
	}
	return fault.Inputf("`%s` compiled no CUDA or HIP source. If the build was up to date, make it compile everything once, as with "+
		"--build 'make -B' or --build 'cmake --build build --clean-first', or by removing the build/ that setup.py made. %s", o.Build, otherwise)
}

// watch runs a line of shell, and gives the calls that did not fail, even beside an error.
func watch(ctx context.Context, line string, log io.Writer) ([]call, error) {
	scratch, remove, err := cachedir.Scratch(shortTempDir())
	if err != nil {
		return nil, err
	}
	defer remove() //nolint:errcheck // the next run sweeps up what is left
	library, removeLibrary, err := buildWatcher(ctx)
	if err != nil {
		return nil, err
	}
	defer removeLibrary() //nolint:errcheck // as above
	preload, socket := filepath.Join(scratch, "watch.so"), filepath.Join(scratch, "socket")
	if err := os.Symlink(library, preload); err != nil {
		return nil, err
	}
	l, err := listen(socket)
	if err != nil {
		return nil, fmt.Errorf("watch the build: %w", err)
	}
	cmd := proc.Command(ctx, "/bin/sh", "-c", line)
	cmd.Stdout, cmd.Stderr = log, log
	cmd.Env = append(os.Environ(), "LBTUNE_WATCH_SOCKET="+socket,
		"LD_PRELOAD="+strings.TrimPrefix(os.Getenv("LD_PRELOAD")+":"+preload, ":"),
		// A program built with AddressSanitizer, which the build may run, refuses to start after a preloaded library.
		"ASAN_OPTIONS="+strings.TrimSuffix("verify_asan_link_order=0:"+os.Getenv("ASAN_OPTIONS"), ":"))
	err = cmd.Run()
	calls := l.finish()
	if ctx.Err() != nil {
		return calls, context.Cause(ctx)
	}
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		return calls, fault.Inputf("the build `%s` failed with status %d: its output is above. Make it succeed in this folder, and run tune again", line, exit.ExitCode())
	}
	return calls, err
}

// shortTempDir gives a folder for a socket, whose path has at most 107 bytes, and for a library that LD_PRELOAD names,
// whose path can hold no space or colon.
func shortTempDir() string {
	if dir := os.TempDir(); len(dir) < 48 && filepath.IsAbs(dir) && !strings.ContainsAny(dir, " :") {
		return dir
	}
	return "/tmp"
}

// buildWatcher compiles the library in the cache, since a temporary folder may forbid running code.
func buildWatcher(ctx context.Context) (library string, remove func() error, err error) {
	root, err := cachedir.Root()
	if err != nil {
		return "", nil, err
	}
	if err := os.MkdirAll(filepath.Join(root, cachedir.Watched), 0o755); err != nil {
		return "", nil, fmt.Errorf("make the cache folder: %w; set %s to a writable one", err, cachedir.Variable)
	}
	dir, remove, err := cachedir.Scratch(filepath.Join(root, cachedir.Watched))
	if err != nil {
		return "", nil, err
	}
	// The build's own $CC may be a cross compiler or MPI's wrapper, so it comes last.
	compiler := append(toolchain.Programs([]string{"cc", "gcc", os.Getenv("CC")}), "cc")[0]
	library = filepath.Join(dir, "watch.so")
	cmd := proc.Command(ctx, compiler, "-shared", "-fPIC", "-O1", "-o", library, "-x", "c", "-")
	cmd.Stdin = strings.NewReader(watcherSource)
	if out, err := cmd.CombinedOutput(); err != nil {
		_ = remove()
		return "", nil, fault.Toolf("watching a build needs a C compiler, and %s failed (%w): install gcc, or set CC\n%.2000s", compiler, err, out)
	}
	return library, remove, nil
}
