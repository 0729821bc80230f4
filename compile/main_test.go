package compile

import (
	"flag"
	"log"
	"os"
	"os/exec"
	"testing"

	"lbtune/internal/cachedir"
)

// TestMain leaves the example out where a test that needs nvcc would skip, which an example cannot do for itself.
// It also keeps the example out of the user's cache.
func TestMain(m *testing.M) {
	flag.Parse()
	_, missing := exec.LookPath("nvcc")
	if skip := flag.Lookup("test.skip").Value; skip.String() == "" && (testing.Short() || missing != nil && os.Getenv("CI") == "") {
		_ = skip.Set("^Example$") // the flag takes any text
	}
	cache, err := os.MkdirTemp("", "lbtune-test-")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(cache)
	os.Setenv(cachedir.Variable, cache)
	m.Run()
}
