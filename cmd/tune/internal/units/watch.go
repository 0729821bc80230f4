package units

import (
	"context"
	"embed"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"lbtune/cmd/tune/internal/clib"
	"lbtune/internal/cachedir"
	"lbtune/internal/fault"
	"lbtune/internal/proc"
	"lbtune/internal/progress"
)

//go:embed watcher/watch.c
var watcherSource embed.FS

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
	path, err := o.watchIn(ctx, dir, log)
	if err == nil {
		o.Build, o.CompileCommands = "", path
	}
	return err
}

// watchIn runs o.Build in dir, and gives the path of its record. What is remembered and can no longer be trusted is built again.
func (o Options) watchIn(ctx context.Context, dir string, log io.Writer) (path string, err error) {
	if path, err = recordPath(dir); err != nil {
		return "", err
	}
	old, _ := readRecord(path) // one that is missing or unreadable is begun again
	steps := stepsOf(old.Calls)
	outdated, _ := old.outdated(steps, len(old.changedVariables()) > 0 || old.Assignments != assignmentsOf(o.Build))
	restore := func() {}
	if len(outdated) > 0 { // some builds look at the objects only once the program is out of date
		restore = backdate(append(slices.DeleteFunc(steps, func(s step) bool { return s.compilesGPU }), outdated...))
	}
	seen, buildErr := watch(ctx, dir, o.Build, log)
	restore()
	// What a failed or interrupted build compiled is up to date next time, and would never be seen again.
	compiles, forgotten, err := remember(context.WithoutCancel(ctx), path, build{dir, o.Build, seen, outdated, buildErr != nil})
	switch {
	case buildErr != nil || err != nil:
		return "", errors.Join(buildErr, err)
	case !compiles:
		return "", o.compiledNothing()
	case len(forgotten) > 0:
		fmt.Fprintf(log, "The build has changed, and did not compile these sources again, so they are left out: %s. To include them, %s.\n",
			strings.Join(forgotten, ", "), watchAgain)
	}
	return path, nil
}

// Renew gives db if it still describes its build. A watched build that has changed since is watched again, with its output
// going to log. The command is the one that this user last gave to --build in that folder, and never one from the project's files.
func (o Options) Renew(ctx context.Context, db *Database, log io.Writer) (*Database, error) {
	if !db.Watched {
		return db, nil
	}
	why := db.outdated
	for _, name := range db.record.changedVariables() {
		if os.Getenv(name) == "" { // to build without it might spoil the user's program
			return nil, fault.Inputf("%s had %s in its environment, which is not set now: set it, or give --build to build without it", db.Origin, name)
		}
		why = name + " has another value"
	}
	if why == "" {
		return db, nil
	}
	info, err := os.Stat(db.Path)
	if own, _ := recordPath(db.record.Dir); err != nil || own != db.Path || int(info.Sys().(*syscall.Stat_t).Uid) != os.Getuid() {
		return nil, db.watchAnew(why)
	}
	fmt.Fprintf(log, "Running %s again, since %s.\n", db.Origin, why)
	o.Build = db.record.Command
	if _, err := o.watchIn(ctx, db.record.Dir, log); err != nil {
		return nil, err
	}
	return o.Load(db.Path)
}

func (db *Database) watchAnew(why string) error {
	return fault.Inputf("%s is out of date, since %s: give its command to --build again", db.Origin, why)
}

func (o Options) compiledNothing() error {
	otherwise := "If it compiles in a container, on another machine or through a server, give its compile_commands.json with --compile-commands"
	if db, err := o.Discover(nil); err == nil {
		otherwise = "Or leave out --build, to use " + db.Origin
	}
	return fault.Inputf("`%s` compiled no CUDA or HIP source. If the build was up to date, make it compile everything once, as with "+
		"--build 'make -B' or --build 'cmake --build build --clean-first', or by removing the build/ that setup.py made. %s", o.Build, otherwise)
}

// watch runs a line of shell in dir, and gives what it was seen to do, even beside an error.
func watch(ctx context.Context, dir, line string, log io.Writer) (seen sighting, err error) {
	scratch, remove, err := cachedir.Scratch(shortTempDir())
	if err != nil {
		return seen, err
	}
	defer remove() //nolint:errcheck // the next run sweeps up what is left
	library, err := clib.Build(ctx, watcherSource, "", []string{"watcher/watch.c", "-fvisibility=default", "-ldl"})
	if err != nil {
		return seen, fmt.Errorf("build the library that watches a build: %w", err)
	}
	preload, socket := filepath.Join(scratch, "watch.so"), filepath.Join(scratch, "socket")
	if err := os.Symlink(library, preload); err != nil {
		return seen, err
	}
	l, err := listen(socket)
	if err != nil {
		return seen, fmt.Errorf("watch the build: %w", err)
	}
	defer progress.Begin(ctx, "running `"+line+"`").End()
	cmd := proc.Command(ctx, "/bin/sh", "-c", line)
	cmd.Dir, cmd.Stdout, cmd.Stderr = dir, log, log
	cmd.Env = append(os.Environ(), "LBTUNE_WATCH_SOCKET="+socket,
		"LD_PRELOAD="+strings.TrimPrefix(os.Getenv("LD_PRELOAD")+":"+preload, ":"),
		// A program built with AddressSanitizer, which the build may run, refuses to start after a preloaded library.
		"ASAN_OPTIONS="+strings.TrimSuffix("verify_asan_link_order=0:"+os.Getenv("ASAN_OPTIONS"), ":"))
	err = cmd.Run()
	seen = l.finish()
	if ctx.Err() != nil {
		return seen, context.Cause(ctx)
	}
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		return seen, fault.Inputf("the build `%s` failed with status %d: its output is above. Make it succeed in this folder, and run tune again", line, exit.ExitCode())
	}
	return seen, err
}

// shortTempDir gives a folder for a socket, whose path has at most 107 bytes, and for a library that LD_PRELOAD names,
// whose path can hold no space or colon.
func shortTempDir() string {
	if dir := os.TempDir(); len(dir) < 48 && filepath.IsAbs(dir) && !strings.ContainsAny(dir, " :") {
		return dir
	}
	return "/tmp"
}
