package compilation

import (
	"path/filepath"
	"strings"
	"testing"

	"lbtune/internal/fault"
	"lbtune/internal/testenv"
)

const version1 = "testdata/version1/nvrtc.jit"

func TestVersion1IsReadAndWrittenAlike(t *testing.T) {
	c, err := Open(version1)
	if err != nil || !strings.Contains(string(c.Source().Data), "SCALE") {
		t.Fatalf("got %+v, %v", c, err)
	}
	again := filepath.Join(t.TempDir(), "saved", "nvrtc.jit")
	if err := c.Save(again); err != nil || testenv.Read(t, again) != testenv.Read(t, version1) {
		t.Errorf("%v; saved as\n%s", err, testenv.Read(t, again))
	}
	digest := c.Digest()
	if c.Source().Name = "/tmp/other/k.cu"; c.Digest() != digest {
		t.Error("a temporary name changes the digest")
	}
	if c.Front.Options[1] = "-DSCALE=3"; c.Digest() == digest {
		t.Error("an option does not change the digest")
	}
}

func TestADamagedManifestIsBadInput(t *testing.T) {
	for _, c := range []struct{ old, damaged, want string }{
		{`"version": 1`, `"version": 2`, "use a newer one"},
		{`"main": 0`, `"main": 1`, "has no input 1"},
		{`"source.cu"`, `"../source.cu"`, "is not in its folder"},
		{`"source.cu"`, `"gone.cu"`, "no such file"},
		{`"NVRTC"`, `"NVVM"`, "none of its calls makes machine code"},
		{`"NVRTC"`, `"ptxas"`, "cannot be its front"},
		{"{", "", "invalid character"},
	} {
		path := testenv.Write(t, t.TempDir(), "nvrtc.jit", strings.Replace(testenv.Read(t, version1), c.old, c.damaged, 1))
		if _, err := Open(path); !fault.IsInput(err) || !strings.Contains(err.Error(), c.want) || !strings.Contains(err.Error(), path) {
			t.Errorf("%s gave %v", c.damaged, err)
		}
	}
}
