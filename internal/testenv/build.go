package testenv

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

// Build runs nvcc or hipcc as a user would, and gives the path of the one file that it writes.
func Build(t testing.TB, compiler string, args ...string) string {
	t.Helper()
	return buildAs(t, filepath.Join(t.TempDir(), "built.o"), compiler, args...)
}

// BuildOnce is Build for a file that many tests want, and none changes.
func BuildOnce(t testing.TB, name, compiler string, args ...string) string {
	t.Helper()
	return filepath.Join(Shared(t, fmt.Sprintf("%s %s %q", name, compiler, args), func(dir string) {
		buildAs(t, filepath.Join(dir, name), compiler, args...)
	}), name)
}

func buildAs(t testing.TB, output, compiler string, args ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), Tool(t, compiler), append(args, "-o", output)...)
	cmd.Env = append(os.Environ(), "HIP_PLATFORM=amd")
	if log, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", cmd, err, log)
	}
	return output
}

// OtherNVCC gives an nvcc of another version than the one on PATH.
func OtherNVCC(t testing.TB) string {
	t.Helper()
	Slow(t)
	const variable = "LBTUNE_TEST_NVCC2"
	if os.Getenv(variable) == "" {
		Missing(t, "a second nvcc in "+variable)
	}
	return os.Getenv(variable)
}

// OtherHIPCC gives a hipcc that lies later on PATH than the usual one. `make test` leaves Debian's there,
// which drives an older clang.
func OtherHIPCC(t testing.TB) string {
	t.Helper()
	usual := Tool(t, "hipcc")
	for _, dir := range filepath.SplitList(os.Getenv("PATH")) {
		if path, err := exec.LookPath(filepath.Join(dir, "hipcc")); err == nil && Read(t, path) != Read(t, usual) {
			return path
		}
	}
	Missing(t, "a second hipcc on PATH")
	return ""
}

// Read gives a file's text.
func Read(t testing.TB, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

// Script makes a shell script in dir, and gives its path.
func Script(t testing.TB, dir, name, body string) string {
	t.Helper()
	path := Write(t, dir, name, "#!/bin/sh\n"+body+"\n")
	if err := os.Chmod(path, 0o755); err != nil {
		t.Fatal(err)
	}
	return path
}
