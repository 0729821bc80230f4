// Package spell writes tuned bounds as C++: the test for a target, the condition for an instantiation, and the
// attribute that chooses among them. Patches and headers are both made of these.
package spell

import (
	"cmp"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"unicode"

	"lbtune/results"
)

// Target is what the preprocessor can tell: the virtual architecture on NVIDIA, and the processor on AMD.
type Target string

// TargetOf gives a study's target.
func TargetOf(s *results.Study) Target {
	processor, _, _ := strings.Cut(s.Arch, ":")
	return Target(cmp.Or(s.VirtualArch, strings.Replace(processor, "sm_", "compute_", 1)))
}

// IsAMD reports whether the target is an AMD processor.
func (t Target) IsAMD() bool { return !strings.HasPrefix(string(t), "compute_") }

// Identifier gives the target as part of a name, such as sm_90 or gfx942.
func (t Target) Identifier() string {
	return strings.NewReplacer("compute_", "sm_", "-", "_").Replace(string(t))
}

const familySpecific = "defined(__CUDA_ARCH_FAMILY_SPECIFIC__)"

// Test is the preprocessor's test for the target. It keeps sm_90 and sm_90a apart, since a bound that suits one can
// hang the other.
func (t Target) Test() string {
	if t.IsAMD() {
		return "defined(__" + t.Identifier() + "__)"
	}
	virtual := strings.TrimPrefix(string(t), "compute_")
	capability := strings.TrimRight(virtual, "af")
	test := fmt.Sprintf("defined(__CUDA_ARCH__) && __CUDA_ARCH__ == %s0", capability)
	specific := fmt.Sprintf("defined(__CUDA_ARCH_FEAT_SM%s_ALL)", capability)
	switch n, _ := strconv.Atoi(capability); {
	case strings.HasSuffix(virtual, "a"):
		return test + " && " + specific
	case strings.HasSuffix(virtual, "f"):
		return test + " && " + familySpecific + " && !" + specific
	case n >= 100:
		return test + " && !" + familySpecific + " && !" + specific
	case n == 90:
		return test + " && !" + specific
	}
	return test
}

// ShortTest is Test in a form that fits one line. It relies on the macros for families, which came with nvcc 12.9.
func (t Target) ShortTest(compilerVersion string) string {
	before, after, ok := strings.Cut(t.Test(), familySpecific)
	switch {
	case !ok || strings.HasPrefix(compilerVersion, "nvcc 12.8"):
		return t.Test()
	case strings.HasSuffix(before, "!"):
		return before + familySpecific
	}
	return familySpecific + strings.TrimSuffix(strings.TrimPrefix(before, "defined(__CUDA_ARCH__)"), " && ") + after
}

// IsTestedBy reports whether a condition is the test for the target, alone or before a condition of the source's.
func (t Target) IsTestedBy(condition string) bool {
	condition, _, _ = strings.Cut(strings.ReplaceAll(condition, " ", ""), "&&(")
	return condition == strings.ReplaceAll(t.Test(), " ", "") || condition == strings.ReplaceAll(t.ShortTest(""), " ", "")
}

var targetName = regexp.MustCompile(`__CUDA_ARCH__ *== *(\d+)0\b|\b__(gfx\w+)__\b`)

// IsTargetTest reports whether a condition is the test for any target.
func IsTargetTest(condition string) bool {
	m := targetName.FindStringSubmatch(condition)
	if m == nil || m[2] != "" {
		return m != nil && Target(m[2]).IsTestedBy(condition)
	}
	name := Target("compute_" + m[1])
	return name.IsTestedBy(condition) || (name + "a").IsTestedBy(condition) || (name + "f").IsTestedBy(condition)
}

// Comment keeps text on its line: a line break or a backslash would let it out.
func Comment(text string) string {
	return strings.Map(func(r rune) rune {
		if r == '\\' || !unicode.IsPrint(r) {
			return ' '
		}
		return r
	}, text)
}
