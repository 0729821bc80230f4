package tool

import (
	"cmp"
	"errors"
	"fmt"
	"os/exec"
	"regexp"
	"strings"

	"lbtune/gpu"
	"lbtune/internal/fault"
	"lbtune/internal/proc"
)

// Error is a compiler's refusal, its crash, or its overrunning a limit on time or output.
type Error struct {
	// Summary is one line, and Log is all that the compiler printed.
	Summary, Log string
	TimedOut     bool
}

func (e *Error) Error() string { return e.Summary }

// What nvcc's programs and LLVM's print when they run out of memory, cannot start another, or crash.
var (
	outOfMemory = regexp.MustCompile(`(?im)^(?:\S+ fatal\s*: memory allocation failure|LLVM ERROR: out of memory|.*catastrophic error: out of memory|cc1\w*: out of memory|\s*what\(\):\s+std::bad_alloc)`)
	notStarted  = regexp.MustCompile(`(?m)^(?:/bin/)?(?:ba)?sh: .*not found$|^.*error while loading shared libraries.*$`)
	crashed     = regexp.MustCompile(`(?m)^.*(?:died due to signal \d+|error: unable to execute command|command failed due to signal|internal compiler error|Internal Compiler Error).*$|` +
		`^(?:Segmentation fault|Aborted|Bus error|Illegal instruction).*$|^PLEASE submit a bug report`)
)

// failure tells the machine's failures, a tool's crashes and its refusals apart.
func failure(name string, err error, log string) error {
	exit, exited := errors.AsType[*exec.ExitError](err)
	if !exited {
		return fault.Toolf("run %s: %w", name, err)
	}
	if cause := proc.MachineCause(err, withoutSourceLines(log)); cause != "" {
		return fault.Toolf("%s failed because %s; free memory or space, lower --jobs or set TMPDIR, and run the command again", name, cause)
	}
	const cannotRun, notFound, bySignal, fatalError = 126, 127, 128, 255
	refused := strings.Contains(log, "LLVM ERROR: ") || strings.Contains(log, "error in backend: ") // LLVM aborts on some input that it has explained
	switch status := exit.ExitCode(); {
	case outOfMemory.MatchString(log):
		return fault.Toolf("%s ran out of memory; lower --jobs, and run the command again", name)
	case status == cannotRun, status == notFound:
		return fault.Toolf("%s could not start a program (%s); check its installation", name, cmp.Or(notStarted.FindString(log), err.Error()))
	case !refused && (status > bySignal && status < fatalError || crashed.MatchString(withoutSourceLines(log))):
		how := oneLine(cmp.Or(crashed.FindString(withoutSourceLines(log)), err.Error()))
		return fault.Tool(&Error{Summary: fmt.Sprintf("%s crashed (%s); try another version of it with --compiler", name, how), Log: log})
	}
	return &Error{Summary: cmp.Or(oneLine(errorLine.FindString(log)), fmt.Sprintf("%s failed: %v", name, err)), Log: log}
}

// A compiler quotes the user's source on indented lines, and repeats the user's words in these diagnostics.
var usersWords = regexp.MustCompile(`(?m)^(?:[ \t].*|.*(?:static assertion|static_assert|#error|#warning).*)$`)

func withoutSourceLines(log string) string { return usersWords.ReplaceAllString(log, "") }

var errorLine = regexp.MustCompile(`(?im)^.*\b(error|fatal)\b.*$`)

func oneLine(text string) string { return strings.Join(strings.Fields(text), " ") }

// BlameSource turns the compiler's refusal of the user's own source into bad input that shows its words.
func BlameSource(source string, err error) error {
	refusal, ok := errors.AsType[*Error](err)
	if !ok || refusal.TimedOut || errors.Is(err, gpu.ErrTool) {
		return err
	}
	const most = 40
	lines := strings.Split(strings.TrimSpace(refusal.Log), "\n")
	if len(lines) > most {
		lines = append(lines[:most], fmt.Sprintf("(%d more lines)", len(lines)-most))
	}
	if len(lines) == 1 {
		return fault.Inputf("%s does not compile: %w", source, err)
	}
	if oneLine(lines[0]) == refusal.Summary {
		lines = lines[1:]
	}
	return fault.Inputf("%s does not compile: %w\n%s", source, err, strings.Join(lines, "\n"))
}

// RenameInError makes a compiler's refusal speak of the user's file instead of its copy.
func RenameInError(err error, copied, source string) error {
	if refusal, ok := errors.AsType[*Error](err); ok {
		refusal.Summary = strings.ReplaceAll(refusal.Summary, copied, source)
		refusal.Log = strings.ReplaceAll(refusal.Log, copied, source)
	}
	return err
}
