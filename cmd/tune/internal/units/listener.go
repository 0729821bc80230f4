package units

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"lbtune/internal/cflags"
	"lbtune/internal/fspath"
)

// listener hears the processes of a watched build. watcher/watch.c describes what they send.
type listener struct {
	socket net.Listener
	// hangUp gives the processes that are still connected a last second.
	hangUp  context.CancelFunc
	hearing sync.WaitGroup

	mu    sync.Mutex
	calls []*call // in the order that they began; a call that failed is left empty
	// makefiles are the files that make has read.
	makefiles []string
}

// makeReads is the program that the watcher names when it tells of a makefile.
const makeReads = "/make"

// sighting is what a build was seen to do: its calls that did not fail, and the makefiles that it read.
type sighting struct {
	calls     []call
	makefiles []string
}

func listen(path string) (*listener, error) {
	socket, err := net.Listen("unix", path)
	if err != nil {
		return nil, err
	}
	finished, hangUp := context.WithCancel(context.Background())
	l := &listener{socket: socket, hangUp: hangUp}
	l.hearing.Go(func() {
		defer socket.Close() // so that no compiler waits for an answer
		for {
			conn, err := socket.Accept()
			if err != nil {
				return
			}
			l.hearing.Go(func() { l.hear(finished, conn) })
		}
	})
	return l, nil
}

func (l *listener) locked(f func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	f()
}

func (l *listener) hear(finished context.Context, conn net.Conn) {
	defer conn.Close()
	stop := context.AfterFunc(finished, func() { _ = conn.SetDeadline(time.Now().Add(time.Second)) })
	defer stop()
	in := bufio.NewReader(io.LimitReader(conn, maxFileBytes))
	c, environment, err := readCall(in)
	if err != nil {
		return
	}
	if c.Words[0] == makeReads && len(c.Words) == 2 {
		l.locked(func() { l.makefiles = append(l.makefiles, fspath.Resolve(c.Dir, c.Words[1])) })
		return
	}
	c = c.standalone(environment)
	l.locked(func() { l.calls = append(l.calls, &c) })
	_, _ = conn.Write([]byte{0})
	// A process that turns into another, as a compiler cache may, tells no status.
	if status, err := readString(in); err == nil && status != "0" {
		l.locked(func() { c = call{} })
	}
}

// finish gives what was seen. A server that the build left running does not hold it up.
func (l *listener) finish() sighting {
	l.socket.Close()
	l.hangUp()
	l.hearing.Wait()
	var calls []call
	for _, c := range l.calls {
		if len(c.Words) > 0 {
			calls = append(calls, *c)
		}
	}
	return sighting{calls, l.makefiles}
}

func readString(in *bufio.Reader) (string, error) {
	text, err := in.ReadString(0)
	return strings.TrimSuffix(text, "\x00"), err
}

func readCall(in *bufio.Reader) (c call, environment map[string]string, err error) {
	var head [3]string
	for i := range head {
		if head[i], err = readString(in); err != nil {
			return c, nil, err
		}
	}
	count, err := strconv.Atoi(head[2])
	if err != nil || !filepath.IsAbs(head[0]) {
		return c, nil, errors.New("not a message of the watcher")
	}
	c, environment = call{head[0], []string{fspath.Resolve(head[0], head[1])}}, map[string]string{}
	for {
		text, err := readString(in)
		switch {
		case err != nil:
			return c, nil, err
		case len(c.Words) <= count:
			c.Words = append(c.Words, text)
		case text == "":
			return c, environment, nil
		default:
			name, value, _ := strings.Cut(text, "=")
			environment[name] = value
		}
	}
}

// standalone gives a call that means the same after the build: without launchers, with its response files read, and
// with flags for what the build put in the compiler's environment.
func (c call) standalone(environment map[string]string) call {
	words := slices.Clone(withoutLaunchers(c.Words))
	if !strings.Contains(words[0], "/") {
		words[0] = cmp.Or(onPath(words[0], environment["PATH"], c.Dir), words[0])
	}
	if flags, err := expand(words[1:], c.Dir, readText); err == nil {
		words = append(words[:1], flags...)
	}
	// What tune's own environment holds is added at each compile, unless the build has put something else in its place.
	tool := toolOf(words[0])
	variables, fromBuild := tool.variables(), func(name string) string { return environment[name] }
	if own := variables.Around(nil, os.Getenv); !slices.Equal(own, variables.Around(nil, fromBuild)) {
		if words = append(words[:1:1], variables.Around(words[1:], fromBuild)...); len(own) > 0 {
			words = append(words, cflags.Complete)
		}
	}
	if tool == nvcc {
		host := environment["NVCC_CCBIN"]
		if gcc := onPath("gcc", environment["PATH"], c.Dir); host == "" && (os.Getenv("NVCC_CCBIN") != "" || gcc != onPath("gcc", os.Getenv("PATH"), c.Dir)) {
			host = filepath.Dir(gcc)
		}
		if host != "" && host != "." && host != os.Getenv("NVCC_CCBIN") && !cflags.Split(variables.Add(words)).Has("-ccbin") {
			words = append(words, "-ccbin", host)
		}
	}
	if tool == nvcc || tool == hipcc || tool == clang {
		for _, variable := range [][2]string{{"CPATH", "-I"}, {"CPLUS_INCLUDE_PATH", "-isystem"}} {
			for _, folder := range filepath.SplitList(environment[variable[0]]) {
				if folder != "" && !slices.Contains(filepath.SplitList(os.Getenv(variable[0])), folder) {
					words = append(words, variable[1], folder)
				}
			}
		}
	}
	return call{c.Dir, words}
}

// onPath looks for a program as a process in dir would, and gives nothing if there is none.
func onPath(name, path, dir string) string {
	for _, folder := range filepath.SplitList(path) {
		if found, err := exec.LookPath(filepath.Join(fspath.Resolve(dir, folder), name)); err == nil {
			return found
		}
	}
	return ""
}
