package symbol

import "regexp"

var versionNamespace = regexp.MustCompile(`\b(?:CUB|THRUST)_\d\w*::|(cuda::(?:std::)?)__\d+::`)

// Unversioned takes out of a readable name the inline namespaces in which CUB, Thrust and libcu++ spell
// their version and the build's architectures. What is left can be matched between toolkits.
func Unversioned(name string) string { return versionNamespace.ReplaceAllString(name, "$1") }
