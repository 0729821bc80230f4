package inject

import (
	"cmp"
	"context"
	"debug/elf"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/gofrs/flock"

	"lbtune/cmd/tune/internal/clib"
	"lbtune/internal/fault"
	"lbtune/internal/proc"
)

const (
	pollInterval = 5 * time.Millisecond
	// flushTime is how long a stopped program gets to write its survey. The library gives up after ten seconds.
	flushTime = 12 * time.Second
)

// Program is a command to run under the library.
type Program struct {
	// Args starts with the program itself.
	Args []string
	// Stdin is the path of a file that each run reads afresh. Empty means no input.
	Stdin string
	// AllowedExits are the statuses besides zero that count as success.
	AllowedExits []int
	// KeepFiles lets each run change the real files.
	KeepFiles bool
	// Env is added to the environment of each run, and Dir is the folder for what the runs leave.
	Env []string
	Dir string
}

// Traits is what a program's file tells of it. A script tells nothing.
type Traits struct {
	// HIP is set if it needs HIP's runtime.
	HIP bool
	// OnlyBuiltKernels is set if nvcc or hipcc built it, and there is no sign that it compiles any more as it runs.
	OnlyBuiltKernels bool
}

var runTimeCompiler = regexp.MustCompile(`^lib(nvrtc|nvJitLink|nvvm|cuda\.so|Halide|python)`)

// Inspect finds p, without running it.
func (p Program) Inspect() (t Traits, err error) {
	path, err := exec.LookPath(p.Args[0])
	if err != nil {
		return t, fault.Inputf("%w: after --, give the program as a shell would take it, such as ./main", err)
	}
	if f, err := elf.Open(path); err == nil {
		defer f.Close()
		needed, _ := f.ImportedLibraries()
		t.HIP = slices.ContainsFunc(needed, func(name string) bool { return strings.HasPrefix(name, "libamdhip64") })
		if cmp.Or(f.Section(".nv_fatbin"), f.Section(".hip_fatbin")) != nil && !slices.ContainsFunc(needed, runTimeCompiler.MatchString) {
			symbols, _ := f.Symbols()
			t.OnlyBuiltKernels = !slices.ContainsFunc(symbols, func(s elf.Symbol) bool { return strings.HasPrefix(s.Name, "halide_cuda_") })
		}
	}
	return t, nil
}

// run is one execution of a program, under the library that env makes it load.
type run struct {
	program Program
	// name is that of its folder and of its log.
	name string
	env  []string
	// preload, unless empty, is the path of a library that env cannot load.
	preload string
	// modules, unless nil, makes the survey's modules of what the library has left.
	modules func(*run) error
	// unrecorded is why the tracer may have no record of a launch, with the cure.
	unrecorded string
	// limit stops the program, unless it is zero. So does enough, which may be nil, once it reports true.
	limit  time.Duration
	enough func() bool

	// began and wall are when and for how long the program ran, and hadEnough is set if enough stopped it.
	began     time.Time
	wall      time.Duration
	hadEnough bool
}

// folder is what the library calls LBTUNE_INJECT_FOLDER.
func (r *run) folder() string { return filepath.Join(r.program.Dir, r.name) }

func (r *run) log() string { return r.folder() + ".log" }

// failedRun is the error of a program that ended with a status which is not allowed.
type failedRun struct {
	exit       error
	name, tail string
}

func (f *failedRun) Error() string {
	if cause := proc.MachineCause(f.exit, f.tail); strings.Contains(cause, "full") {
		return fmt.Sprintf("%s failed, since %s: what it writes goes beside its captures, so name a folder on a larger disk with --captures%s", f.name, cause, f.tail)
	}
	return fmt.Sprintf("%s failed (%v): make it run on its own first, or name the status with --allow-exit%s", f.name, f.exit, f.tail)
}

// execute runs the program until it and every GPU process that it started have ended, and reports whether
// it had to stop them. Nothing is left running. The orders are files for the library to read.
func (r *run) execute(ctx context.Context, orders map[string][]byte) (stopped bool, err error) {
	lock := func(name string) *flock.Flock {
		return flock.New(filepath.Join(r.folder(), name), flock.SetFlag(os.O_RDWR|os.O_CREATE))
	}
	watching, running := lock("watching"), lock("running") // by these the library and the tuner see each other live: see src/lifetime.c
	err = cmp.Or(os.MkdirAll(r.folder(), 0o700), os.WriteFile(running.Path(), nil, 0o600))
	for name, data := range orders {
		err = cmp.Or(err, os.WriteFile(filepath.Join(r.folder(), name), data, 0o600))
	}
	if err = cmp.Or(err, watching.Lock()); err != nil {
		return false, fmt.Errorf("write and lock files in %s: %w; name a folder on another disk with --captures", r.folder(), err)
	}
	defer watching.Close()
	files, err := r.layer(ctx)
	if err != nil {
		return false, err
	}
	defer files.Discard() //nolint:errcheck // the next run removes what is left
	env := files.Env
	if r.preload != "" {
		library, remove, err := clib.Preloadable(r.preload)
		if err != nil {
			return false, err
		}
		defer remove() //nolint:errcheck // a later run sweeps what is left
		env = append(env, clib.Preload(append(files.Preloaded, library)...)...)
	}
	r.began = time.Now()
	cmd, err := r.start(ctx, env)
	if err != nil {
		return false, err
	}
	exited, exit := make(chan struct{}), error(nil)
	go func() {
		defer close(exited)
		exit = cmd.Wait()
		if r.wall = time.Since(r.began); slices.Contains(r.program.AllowedExits, cmd.ProcessState.ExitCode()) {
			exit = nil
		}
	}()

	idle := func() bool {
		free, _ := running.TryLock()
		return free && running.Unlock() == nil
	}
	poll(ctx, r.limit, func() bool {
		select {
		case <-exited:
			return exit != nil || idle()
		default:
			r.hadEnough = r.enough != nil && r.enough()
			return r.hadEnough
		}
	})
	select {
	case <-exited:
		stopped = exit == nil && !idle()
	default:
		stopped = true
	}
	_ = watching.Unlock() // the program is killed in any case
	poll(ctx, flushTime, idle)
	_ = cmd.Cancel() // the group is usually gone by now
	<-exited

	if err := errors.Join(context.Cause(ctx), r.libraryError()); err != nil || stopped || exit == nil {
		return stopped, err
	}
	return false, fault.Input(&failedRun{exit, r.program.Args[0], r.logTail()})
}

func (r *run) start(ctx context.Context, env []string) (*exec.Cmd, error) {
	log, err := os.Create(r.log())
	if err != nil {
		return nil, err
	}
	defer log.Close()
	cmd := proc.Command(ctx, r.program.Args[0], r.program.Args[1:]...)
	cmd.Env = slices.Concat(cmd.Environ(), []string{"LBTUNE_INJECT_FOLDER=" + r.folder()}, env, r.program.Env, r.env)
	cmd.Stdout, cmd.Stderr = log, log
	if r.program.Stdin != "" {
		stdin, err := os.Open(r.program.Stdin)
		if err != nil {
			return nil, fault.Input(err)
		}
		defer stdin.Close()
		cmd.Stdin = stdin
	}
	return cmd, cmd.Start()
}

// poll returns when done reports true, ctx ends, or a limit other than zero has passed. It spends at most a tenth of its time in done.
func poll(ctx context.Context, limit time.Duration, done func() bool) {
	for start := time.Now(); ctx.Err() == nil && (limit == 0 || time.Since(start) < limit); {
		asked := time.Now()
		if done() {
			return
		}
		time.Sleep(max(pollInterval, 9*time.Since(asked)))
	}
}

// serving reports whether a process is capturing or hashing a launch, or was when it ended.
func (r *run) serving() bool { return len(r.files(".serving")) > 0 }

func (r *run) files(extension string) []string {
	names, _ := fs.Glob(os.DirFS(r.folder()), "*"+extension)
	for i, name := range names {
		names[i] = filepath.Join(r.folder(), name)
	}
	return names
}

// libraryError gives the first failure of the library, which it leaves as the target of a link.
func (r *run) libraryError() error {
	for _, path := range r.files(".error") {
		if message, err := os.Readlink(path); err == nil {
			return fmt.Errorf("watch %s: %s", r.program.Args[0], message)
		}
	}
	return nil
}

// logTail gives the program's last words, for the end of an error.
func (r *run) logTail() string {
	const mostBytes, mostLines = 2000, 15
	f, err := os.Open(r.log())
	if err != nil {
		return ""
	}
	defer f.Close()
	_, _ = f.Seek(-mostBytes, io.SeekEnd) // fails, and stays at the start, in a shorter file
	text, _ := io.ReadAll(f)
	lines := strings.Split(strings.TrimSpace(strings.ToValidUTF8(string(text), "")), "\n")
	if lines[0] == "" {
		return ""
	}
	return "\nIts output ends:\n  " + strings.Join(lines[max(len(lines)-mostLines, 0):], "\n  ")
}
