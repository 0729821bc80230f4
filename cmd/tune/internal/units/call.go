package units

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/google/shlex"
	"mvdan.cc/sh/v3/syntax"

	"lbtune/internal/fspath"
)

// maxResponseFiles bounds the response files of one call, which stops those that include themselves.
const maxResponseFiles = 64

type reader func(path string) ([]byte, error)

// call is a program that a build runs, with its arguments.
type call struct {
	Dir   string   `json:"directory"`
	Words []string `json:"arguments"`
}

var (
	// launcher matches what may stand before the compiler: a cache, a wrapper, or an assignment for env.
	launcher    = regexp.MustCompile(`^(\w+=.*|(.*/)?(ccache|sccache|buildcache|distcc|icecc|env|time|nice))$`)
	gpuCompiler = regexp.MustCompile(`^([^=]*/)?(nvcc|nvcc_wrapper|hipcc|(amd)?clang\+\+(-\d+)?)$`)
)

// splitCalls gives the programs that a line of shell runs, each in the folder that cd has led to. It expands nothing.
func splitCalls(dir, line string) (calls []call, err error) {
	add := func(text string) {
		words, splitErr := shlex.Split(text)
		if err = cmp.Or(err, splitErr); len(words) == 2 && words[0] == "cd" {
			dir = fspath.Resolve(dir, words[1])
		} else if len(words) > 0 {
			calls = append(calls, call{dir, words})
		}
	}
	script, notShell := syntax.NewParser().Parse(strings.NewReader(line), "")
	if notShell != nil { // compile_commands.json need not quote the parentheses of -DSQUARE(x)=x*x
		add(line)
		return calls, err
	}
	syntax.Walk(script, func(node syntax.Node) bool {
		if s, ok := node.(*syntax.Stmt); ok {
			add(argumentsOf(s, line))
		}
		_, isWord := node.(*syntax.Word)
		return !isWord
	})
	return calls, err
}

// argumentsOf gives the part of a line that is a statement's program and arguments. It is empty for a compound statement.
func argumentsOf(s *syntax.Stmt, line string) string {
	c, ok := s.Cmd.(*syntax.CallExpr)
	if !ok || len(c.Args) == 0 {
		return ""
	}
	end := c.End().Offset()
	for _, r := range s.Redirs {
		if r.Pos().Offset() == end { // as in -DT=vec<int>, which a generator may leave unquoted
			end = r.End().Offset()
		}
	}
	return line[c.Args[0].Pos().Offset():end]
}

// withoutLaunchers gives the words from the compiler on.
func withoutLaunchers(words []string) []string {
	for len(words) > 1 {
		switch {
		case launcher.MatchString(words[0]):
			words = words[1:]
		case filepath.Base(words[0]) == "kokkos_launch_compiler" && len(words) > 3: // the wrapper and the compiler that it replaces come first
			words = words[3:]
		case behindAnotherProgram(words) > 0:
			return words[behindAnotherProgram(words):]
		default:
			return words
		}
	}
	return words
}

// behindAnotherProgram finds a GPU compiler that a program of any other name runs, as in `cmake -E time nvcc`.
// One that is an option's value, or is only printed, does not count.
func behindAnotherProgram(words []string) int {
	if toolOf(words[0]) != unknownTool {
		return 0
	}
	for i := 1; i < len(words) && words[i-1] != "echo"; i++ {
		if before := words[i-1]; gpuCompiler.MatchString(words[i]) && (before == "--" || !strings.HasPrefix(before, "-")) {
			return i
		}
	}
	return 0
}

// expand puts the words of each response file in its place. On failure it still gives every other word.
func expand(words []string, dir string, read reader) (flags []string, failure error) {
	for files := 0; len(words) > 0; {
		names, used := responseFiles(words)
		if used == 0 {
			flags, words = append(flags, words[0]), words[1:]
			continue
		}
		var inner []string
		for _, name := range names {
			if files++; files > maxResponseFiles {
				return flags, fmt.Errorf("response file %s includes itself, or is one of more than %d", name, maxResponseFiles)
			}
			text, err := read(fspath.Resolve(dir, name))
			more, splitErr := shlex.Split(string(text))
			if err := errors.Join(err, splitErr); err != nil {
				failure = fmt.Errorf("response file %s: %w", name, err)
			}
			inner = append(inner, more...)
		}
		words = append(inner, words[used:]...)
	}
	return flags, failure
}

// responseFiles gives the files that the leading words name, and how many words name them.
func responseFiles(words []string) (names []string, used int) {
	flag, joined, isJoined := strings.Cut(words[0], "=")
	switch {
	case strings.HasPrefix(words[0], "@"):
		return []string{words[0][1:]}, 1
	case flag != "--options-file" && flag != "-optf":
		return nil, 0
	case isJoined:
		return strings.Split(joined, ","), 1
	case len(words) > 1:
		return strings.Split(words[1], ","), 2
	}
	return nil, 0
}
