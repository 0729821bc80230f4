package symbol

import (
	"regexp"
	"strconv"
	"strings"
)

var (
	// Numba tags each function with a serial number and a digest of its options.
	numbaTags = regexp.MustCompile(`\[abi:v\d+\](\[abi:[^\]]*\])*`)
	// Halide names a kernel after its Func, the stage and the outermost loop over blocks.
	halideKernel = regexp.MustCompile(`^_?kernel_(\w+?)_s(\d+)_\w*_block_id_[xyzw]$`)
)

// IsHalide reports whether Halide made a kernel's symbol.
func IsHalide(symbol string) bool { return halideKernel.MatchString(symbol) }

// authored turns a name that Numba or Halide made into the one that the kernel's author gave, and leaves any other.
func authored(name string) string {
	if m := halideKernel.FindStringSubmatch(name); m != nil {
		if stage, _ := strconv.Atoi(m[2]); stage > 0 {
			return m[1] + ".update(" + strconv.Itoa(stage-1) + ")"
		}
		return m[1]
	}
	if !numbaTags.MatchString(name) {
		return name
	}
	name = strings.TrimPrefix(numbaTags.ReplaceAllString(name, ""), "__main__::")
	return strings.ReplaceAll(name, "_3clocals_3e::", "") // Python's <locals>
}
