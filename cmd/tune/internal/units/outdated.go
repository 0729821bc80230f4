package units

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"time"

	"lbtune/internal/fspath"
)

// conditions are those under which a record's calls were made. Once they change, the build may call its compilers otherwise.
type conditions struct {
	// Outputs has the size and time of each file that a call made.
	Outputs map[string]string `json:"outputs"`
	// Recipes has a hash of each makefile that was read, and of each script that the command names.
	Recipes map[string]string `json:"recipes"`
	// Variables has a hash of each variable of the environment that those or the command mention. It is empty if that was not set.
	Variables map[string]string `json:"variables"`
	// Assignments is a hash of the command's words such as DEBUG=1.
	Assignments string `json:"assignments"`
}

var (
	assignment = regexp.MustCompile(`(^|\s)(\w+)[+:?]?=("[^"]*"|'[^']*'|\S)*`)
	// mention matches a variable's name where make, a shell or Python reads it.
	mention = regexp.MustCompile(`(?:\$[({]?|\bifn?def\s+|\b(?:environ(?:\.get)?|getenv)\W+)([A-Za-z]\w*)`)
	// sessionVariable matches those that differ between two shells, or under an outer make, and choose no flag.
	sessionVariable = regexp.MustCompile(`^((OLD)?PWD|SHLVL|TERM|TMPDIR|MFLAGS|MAKE.*)$`)
	// bookkeeping matches the makefiles that a build writes for itself: lists of headers, and CMake's, whose objects depend on them.
	bookkeeping = regexp.MustCompile(`\.(d|dep|Po|Plo)$|/CMakeFiles/`)
	script      = regexp.MustCompile(`\.(sh|bash|py)$`)
)

// conditionsOf notes the present conditions of the steps of a command that ran in dir and read the makefiles.
func conditionsOf(dir, line string, makefiles []string, steps []step) conditions {
	c := conditions{map[string]string{}, map[string]string{}, map[string]string{}, assignmentsOf(line)}
	for _, s := range steps {
		for _, path := range s.outputs() {
			c.Outputs[path] = stamp(path)
		}
	}
	recipes := slices.DeleteFunc(slices.Clone(makefiles), bookkeeping.MatchString)
	for word := range strings.FieldsSeq(line) {
		if word = strings.Trim(word, `;'"()`); script.MatchString(word) {
			recipes = append(recipes, fspath.Resolve(dir, word))
		}
	}
	texts := []string{line, "$CXX $CXXFLAGS $CPPFLAGS"} // the latter are in make's built-in rules
	for _, path := range recipes {
		if text := recipeText(path); text != "" {
			c.Recipes[path], texts = hash(text), append(texts, text)
		}
	}
	for _, found := range mention.FindAllStringSubmatch(strings.Join(texts, "\n"), -1) {
		if name := found[1]; !sessionVariable.MatchString(name) {
			c.Variables[name] = hash(os.Getenv(name))
		}
	}
	return c
}

func assignmentsOf(line string) string {
	return hash(strings.Join(strings.Fields(strings.Join(assignment.FindAllString(line, -1), " ")), " "))
}

// recipeText is empty for what is no plain file, such as a makefile that was piped in.
func recipeText(path string) string {
	if stamp(path) == "" || strings.HasPrefix(path, "/dev/") {
		return ""
	}
	text, _ := readText(path)
	return string(text)
}

func hash(text string) string {
	if text == "" {
		return ""
	}
	return fmt.Sprintf("%.16x", sha256.Sum256([]byte(text)))
}

// stamp is empty where there is no plain file.
func stamp(path string) string {
	info, err := os.Stat(path)
	if err != nil || !info.Mode().IsRegular() {
		return ""
	}
	return fmt.Sprint(info.Size(), info.ModTime().UnixNano())
}

// outputs gives the files that a step makes, as far as its call tells.
func (s step) outputs() (paths []string) {
	if s.output != "" {
		return []string{s.output}
	}
	for _, source := range s.sources {
		if u, _ := s.unit(source); u.Object != "" {
			paths = append(paths, u.Object)
		}
	}
	return paths
}

// changedRecipe says which makefile or script has changed, if one has.
func (c conditions) changedRecipe() string {
	for _, path := range slices.Sorted(maps.Keys(c.Recipes)) {
		if hash(recipeText(path)) != c.Recipes[path] {
			return path + " has changed"
		}
	}
	return ""
}

// changedVariables gives the variables that have another value now.
func (c conditions) changedVariables() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(c.Variables)), func(name string) bool { return hash(os.Getenv(name)) == c.Variables[name] })
}

// remade gives a file which shows that a step was run again unwatched: its own output, or if the build removes that,
// what it goes into.
func (c conditions) remade(s step, all []step) string {
	for _, path := range s.outputs() {
		witnesses := []string{path}
		if gone(path) {
			for _, other := range all {
				if slices.Contains(other.inputs, path) {
					witnesses = append(witnesses, other.output)
				}
			}
		}
		for _, witness := range witnesses {
			if now := stamp(witness); now != "" && now != c.Outputs[witness] {
				return witness
			}
		}
	}
	return ""
}

// outdated gives the steps that compile GPU code and that the files no longer vouch for, and the reason. With all, it
// gives every such step.
func (c conditions) outdated(steps []step, all bool) (outdated []step, why string) {
	why = c.changedRecipe()
	all = all || why != ""
	for _, s := range steps {
		if !s.compilesGPU {
			continue
		}
		if all {
			outdated = append(outdated, s)
		} else if path := c.remade(s, steps); path != "" {
			outdated, why = append(outdated, s), path+" has been built again"
		}
	}
	return outdated, why
}

// backdate makes the steps' outputs look older than their sources, so that make, Ninja and setuptools build them again.
// Restore gives back its time to each that was not built. Should that never be called, the next build makes them.
func backdate(steps []step) (restore func()) {
	long, times := time.Unix(0, 0), map[string]time.Time{}
	for _, s := range steps {
		for _, path := range s.outputs() {
			if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() && !info.ModTime().Equal(long) && os.Chtimes(path, time.Time{}, long) == nil {
				times[path] = info.ModTime()
			}
		}
	}
	return func() {
		for path, was := range times {
			if info, err := os.Stat(path); err == nil && info.ModTime().Equal(long) {
				_ = os.Chtimes(path, time.Time{}, was) // as above
			}
		}
	}
}
