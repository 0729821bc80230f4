// Package jitlib calls the compilers that come as libraries: NVRTC, NVVM, nvJitLink and the driver's. Each call has a process
// of its own, which is the running executable started again, so a compiler that crashes or hangs costs only that call.
package jitlib

import (
	"bytes"
	"cmp"
	"encoding/gob"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"lbtune/compile/internal/tool"
	"lbtune/internal/compilation"
	"lbtune/internal/fault"
)

// serveFlag, as a process's first argument, makes it carry out the request in the folder that the second names.
const serveFlag = "--lbtune-call-compiler"

const requestFile, outputFile = "request", "output"

// unusable is the exit status for a library that cannot be loaded.
const unusable = 127

type request struct {
	Call    compilation.Call
	Product compilation.Kind
}

func init() {
	if len(os.Args) == 3 && os.Args[1] == serveFlag {
		os.Exit(serve(os.Args[2]))
	}
}

// Run makes the call, and gives the wanted product and what the compiler logged. Its errors are those of Workspace.Run.
func Run(w *tool.Workspace, call compilation.Call, product compilation.Kind) (output []byte, log string, err error) {
	var encoded bytes.Buffer
	if err := gob.NewEncoder(&encoded).Encode(request{call, product}); err != nil {
		return nil, "", err
	}
	self := w.Path(string(call.Tool)) // messages then name the compiler
	if err := errors.Join(os.WriteFile(w.Path(requestFile), encoded.Bytes(), 0o600), os.RemoveAll(self), os.Symlink(fmt.Sprintf("/proc/%d/exe", os.Getpid()), self)); err != nil {
		return nil, "", err
	}
	env := []string{
		"GOTRACEBACK=none",
		"CUDA_CACHE_DISABLE=1", // a cached result comes without its log
		"LD_LIBRARY_PATH=" + strings.TrimSuffix(filepath.Dir(call.Path)+":"+os.Getenv("LD_LIBRARY_PATH"), ":"), // NVRTC loads its builtins by name
	}
	if call.Tool != compilation.DriverLink {
		env = append(env, "CUDA_VISIBLE_DEVICES=") // NVRTC would start the GPUs for the sake of that cache
	}
	if _, err := os.Stat(call.Dir); err != nil {
		call.Dir = w.Dir
	}
	if log, err = w.Run(call.Dir, env, self, serveFlag, w.Dir); err != nil {
		if problem, ok := strings.CutPrefix(log, unusablePrefix); ok {
			err = fault.Toolf("the program's %s cannot be used: %s", call.Tool, strings.TrimSpace(problem))
		} else if signal := crash.FindString(log); signal != "" && w.Context().Err() == nil {
			err = fault.Tool(&tool.Error{Summary: fmt.Sprintf("%s crashed (%s)", call.Tool, signal), Log: log})
		}
		return nil, log, err
	}
	output, err = os.ReadFile(w.Path(outputFile))
	return output, log, err
}

const unusablePrefix = "unusable: "

// crash matches what Go prints when a library's code gets a fatal signal.
var crash = regexp.MustCompile(`(?m)^SIG(SEGV|ABRT|BUS|ILL|FPE): .*`)

// errRefused says that the compiler did not take its input, and has said why.
var errRefused = errors.New("refused")

func serve(dir string) (status int) {
	var r request
	var output []byte
	encoded, err := os.ReadFile(filepath.Join(dir, requestFile))
	if err = cmp.Or(err, gob.NewDecoder(bytes.NewReader(encoded)).Decode(&r)); err == nil {
		output, err = r.compile()
	}
	switch {
	case errors.Is(err, errRefused):
		return 1
	case err != nil:
		fmt.Println(unusablePrefix, err)
		return unusable
	}
	if err := os.WriteFile(filepath.Join(dir, outputFile), output, 0o600); err != nil {
		fmt.Println(err)
		return 1
	}
	return 0
}
