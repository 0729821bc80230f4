package proc

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strconv"
	"syscall"
	"time"
)

// supervisorName, as a process's first argument, makes it the supervisor of the command in the others.
const supervisorName = "tune-supervisor"

// leftoverGrace is how long what a program left running may go on, so that a tee can write its last lines.
const leftoverGrace = 200 * time.Millisecond

func init() {
	if len(os.Args) > 1 && os.Args[0] == supervisorName {
		syscall.Exit(supervise(os.Args[1:])) // os.Exit waits for a second under the race detector
	}
}

// supervise runs a command and gives its status, once nothing that it started is left.
func supervise(command []string) int {
	stop := make(chan os.Signal, 1)
	NotifyOfStop(stop)
	// Orphans among the descendants become this process's children, whatever their group or session.
	const setChildSubreaper = 36
	_, _, _ = syscall.RawSyscall(syscall.SYS_PRCTL, setChildSubreaper, 1, 0) // it fails only before Linux 3.4

	// The shell finds the program as the user's would. The command travels in "$@" and is never parsed.
	child, err := syscall.ForkExec("/bin/sh", append([]string{"sh", "-c", `exec "$@"`, "tune"}, command...), &syscall.ProcAttr{
		Env: os.Environ(), Files: []uintptr{0, 1, 2},
		Sys: &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL},
	})
	if err != nil {
		fmt.Fprintf(os.Stderr, "tune: starting %s: %v\n", command[0], err)
		return 126
	}
	ended, childless := make(chan int, 1), make(chan struct{})
	go reap(child, ended, childless)

	var status int
	select {
	case received := <-stop:
		status = 128 + int(received.(syscall.Signal))
	case status = <-ended:
		select {
		case <-childless:
			return status
		case <-stop:
		case <-time.After(leftoverGrace):
		}
	}
	// A process may fork while it is being killed, and one that belongs to another user cannot be killed at all.
	const mostFruitlessRounds = 10
	for fruitless := 0; fruitless < mostFruitlessRounds; {
		if !killDescendants() {
			fruitless++
		}
		select {
		case <-childless:
			return status
		case <-time.After(10 * time.Millisecond):
		}
	}
	return status
}

// NotifyOfStop relays the signals that ask a process to stop. A hang-up stays ignored under nohup.
func NotifyOfStop(c chan<- os.Signal) {
	signal.Notify(c, syscall.SIGINT, syscall.SIGTERM)
	if !signal.Ignored(syscall.SIGHUP) {
		signal.Notify(c, syscall.SIGHUP)
	}
}

// reap waits for every child, and sends the shell's status for one of them.
func reap(child int, ended chan<- int, childless chan<- struct{}) {
	defer close(childless)
	for {
		var status syscall.WaitStatus
		switch pid, err := syscall.Wait4(-1, &status, 0, nil); {
		case errors.Is(err, syscall.ECHILD):
			return
		case pid == child && status.Signaled():
			ended <- 128 + int(status.Signal())
		case pid == child:
			ended <- status.ExitStatus()
		}
	}
}

// killDescendants reports whether there was one to kill.
func killDescendants() (killed bool) {
	children := map[int][]int{}
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil {
			continue
		}
		// The fields are the ID, the name in parentheses, the state and the parent. The process may be gone.
		stat, _ := os.ReadFile("/proc/" + entry.Name() + "/stat")
		if fields := bytes.Fields(stat[bytes.LastIndexByte(stat, ')')+1:]); len(fields) > 1 {
			parent, _ := strconv.Atoi(string(fields[1]))
			children[parent] = append(children[parent], pid)
		}
	}
	for queue := children[os.Getpid()]; len(queue) > 0; {
		pid := queue[0]
		killed = syscall.Kill(pid, syscall.SIGKILL) == nil || killed
		queue = append(queue[1:], children[pid]...)
		delete(children, pid) // an ID that was reused during the reading could make a cycle
	}
	return killed
}
