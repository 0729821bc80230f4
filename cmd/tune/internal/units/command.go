package units

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/google/shlex"
)

// maxResponseFiles bounds the response files of one entry, which stops those that include themselves.
const maxResponseFiles = 64

type reader func(path string) ([]byte, error)

var (
	// launcher matches what may stand before the compiler: a cache, a wrapper, or an assignment for env.
	launcher = regexp.MustCompile(`^(\w+=.*|(.*/)?(ccache|sccache|buildcache|distcc|icecc|env))$`)
	// targetFolder matches the folder of a target's objects under CMake, Meson and Bazel. Other
	// builds are taken to have one target a working directory.
	targetFolder = regexp.MustCompile(`^.*?(/CMakeFiles/[^/]+\.dir|/[^/]+\.p|/_objs/[^/]+)/`)
)

// unit reads one entry, and reports whether it compiles GPU code. A relative directory starts at base.
func (e record) unit(base string, read reader) (u Entry, isGPU bool, err error) {
	words := e.Arguments
	if len(words) == 0 {
		if words, err = shlex.Split(e.Command); err != nil {
			return u, false, fmt.Errorf("has a command that cannot be split into words (%w)", err)
		}
	}
	for len(words) > 0 && launcher.MatchString(words[0]) {
		words = words[1:]
	}
	if e.File == "" || len(words) == 0 {
		return u, false, errors.New(`lacks "file", or both "command" and "arguments"`)
	}
	u.Dir = resolve(base, e.Directory)
	u.Source = resolve(u.Dir, e.File)
	if u.Compiler = words[0]; strings.Contains(u.Compiler, "/") {
		u.Compiler = resolve(u.Dir, u.Compiler)
	}
	u.Flags, u.Stale = expand(words[1:], u.Dir, read)
	u.Flags = slices.DeleteFunc(u.Flags, func(word string) bool { return resolve(u.Dir, word) == u.Source })

	language := u.language()
	if language == "" {
		return Entry{}, false, nil
	}
	u.HIP = language == "hip"
	u.Relocatable = relocatable(u.Flags)
	if e.Output == "" {
		e.Output = value(u.Flags, "-o", "--output-file")
	}
	if e.Output != "" {
		u.Object = resolve(u.Dir, e.Output)
	}
	u.Binary = cmp.Or(targetFolder.FindString(u.Object), u.Dir)
	for _, path := range []string{u.Dir, u.Source} {
		if _, err := os.Stat(path); err != nil {
			u.Stale = fmt.Errorf("%s is gone", path)
		}
	}
	return u, true, nil
}

func resolve(dir, path string) string {
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(dir, path)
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
			text, err := read(resolve(dir, name))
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

// language gives "cuda", "hip", or nothing for host code.
func (u Entry) language() string {
	compiler := filepath.Base(u.Compiler)
	language := value(u.Flags, "-x", "--x")
	if slices.Contains(u.Flags, "-xhip") {
		language = "hip"
	}
	if language == "" {
		language = strings.ToLower(strings.TrimPrefix(filepath.Ext(u.Source), "."))
		if strings.HasPrefix(compiler, "hipcc") && slices.Contains([]string{"cu", "cpp", "cxx", "cc"}, language) {
			return "hip"
		}
		if strings.HasPrefix(compiler, "nvcc_wrapper") { // Kokkos compiles every source as CUDA
			return "cuda"
		}
	}
	return map[string]string{"cu": "cuda", "cuda": "cuda", "hip": "hip"}[language]
}

// value gives the last value of a flag, written as "flag value" or "flag=value".
func value(flags []string, names ...string) (last string) {
	for i, word := range flags {
		name, joined, isJoined := strings.Cut(word, "=")
		switch {
		case !slices.Contains(names, name):
		case isJoined:
			last = joined
		case i+1 < len(flags):
			last = flags[i+1]
		}
	}
	return last
}

func relocatable(flags []string) bool {
	return value(flags, "-rdc", "--relocatable-device-code") == "true" || slices.ContainsFunc(flags, func(word string) bool {
		return word == "-dc" || word == "--device-c" || word == "-fgpu-rdc"
	})
}
