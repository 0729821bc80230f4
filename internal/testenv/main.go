package testenv

import (
	"bytes"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"golang.org/x/sync/errgroup"
)

// Main is the TestMain of a package whose tests compile much, and cannot call t.Parallel since they change the working directory
// or the environment. It runs each test in a process of its own, -parallel at a time, and gives them a folder for Shared.
func Main(m *testing.M) {
	flag.Parse()
	if os.Getenv(sharedVariable) != "" {
		os.Exit(m.Run())
	}
	dir, err := os.MkdirTemp("", "lbtune-test-")
	if err == nil {
		err = os.Setenv(sharedVariable, dir)
	}
	if err != nil {
		log.Fatal(err)
	}
	var status int
	if names := testsToRunApart(); len(names) > 1 {
		status = runApart(names)
	} else {
		status = m.Run()
	}
	os.RemoveAll(dir)
	os.Exit(status)
}

func testFlag(name string) string { return flag.Lookup("test." + name).Value.String() }

// testsToRunApart gives none where the tests are quick, or the flags ask for what only one process can give.
func testsToRunApart() []string {
	needOne := []string{"list", "bench", "fuzz", "coverprofile", "gocoverdir", "cpuprofile", "memprofile", "trace"}
	if testing.Short() || slices.ContainsFunc(needOne, func(name string) bool { return testFlag(name) != "" }) {
		return nil
	}
	pattern, subtests, _ := strings.Cut(testFlag("run"), "/")
	if subtests != "" {
		return nil
	}
	listed, _ := again("-test.list=(?:" + pattern + ")").Output() // m.Run will say what is wrong
	return slices.DeleteFunc(strings.Fields(string(listed)), func(name string) bool { return strings.HasPrefix(name, "Benchmark") })
}

// again runs these tests with one more flag. No process tells `go test` which files it read, so the result is not cached.
func again(flag string) *exec.Cmd {
	return exec.Command(os.Args[0], append(slices.Clone(os.Args[1:]), "-test.testlogfile=", flag)...)
}

// runApart prints each test's output whole, and under -v the processor time that it took, with that of the programs it ran.
func runApart(names []string) (status int) {
	var group errgroup.Group
	var printing sync.Mutex
	parallel, _ := strconv.Atoi(testFlag("parallel")) // the flag is an int
	if os.Getenv("LBTUNE_TEST_GPU") != "" {           // more would only wait for the card's lock
		parallel = min(parallel, 4)
	}
	group.SetLimit(parallel)
	for _, name := range names {
		group.Go(func() error {
			cmd := again("-test.run=^" + name + "$")
			out, err := cmd.CombinedOutput()
			printing.Lock()
			defer printing.Unlock()
			if last := bytes.LastIndexByte(bytes.TrimSpace(out), '\n') + 1; slices.Contains([]string{"PASS", "FAIL"}, strings.Trim(string(out[last:]), "\x16\n")) {
				out = out[:last]
			}
			os.Stdout.Write(out)
			if err != nil {
				fmt.Printf("%s: %v\n", name, err)
			} else if testing.Verbose() {
				fmt.Printf("%s took %.1f s of processor time\n", name, (cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()).Seconds())
			}
			return err
		})
	}
	if group.Wait() != nil {
		fmt.Println("FAIL")
		return 1
	}
	fmt.Println("PASS")
	return 0
}
