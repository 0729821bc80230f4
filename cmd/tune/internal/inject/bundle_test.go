package inject

import (
	"bytes"
	"maps"
	"testing"

	"lbtune/internal/testenv"
)

func TestABundleIsReadCompressedOrNot(t *testing.T) {
	source := testenv.Write(t, t.TempDir(), "k.hip", "#include <hip/hip_runtime.h>\n__global__ void clear(float* y) { *y = 0; }\n")
	for _, flag := range []string{"--no-offload-compress", "--offload-compress"} {
		data := []byte(testenv.Read(t, testenv.Build(t, "hipcc", "--genco", flag, "--offload-arch=gfx1030", "--offload-arch=gfx90a:xnack+", "--offload-arch=gfx90a:xnack-", source)))
		b, err := readBundle(data)
		if err != nil || bytes.HasPrefix(data, []byte(compressedMagic)) != (flag == "--offload-compress") || b.runOn("gfx908") || !b.runOn("gfx90a:sramecc+:xnack-") {
			t.Fatalf("%s: got %v of %.30q", flag, err, data)
		}
		module, arch, err := new(HIP).ReadImage(b.bytes())
		if err != nil || arch != "gfx90a" || b.entries[0].target() != "gfx90a:xnack-" || module.Kernels[0].Name != "clear" {
			t.Errorf("%s: got %s, %s, %v", flag, b.entries[0].id, arch, err)
		}
	}
}

func FuzzBundle(f *testing.F) {
	f.Add(bundle{[]bundleEntry{{"hipv4-amdgcn-amd-amdhsa--gfx942", []byte("code")}, {"host", nil}}, "gfx942", map[string]string{"k": "k.1"}}.bytes())
	f.Add([]byte(compressedMagic + "\x03\x00\x01\x00"))
	f.Fuzz(func(t *testing.T, data []byte) {
		b, err := readBundle(data)
		if err != nil {
			return
		}
		again, err := readBundle(b.bytes())
		if err != nil || len(again.entries) != len(b.entries) || b.device != "" && (again.device != b.device || !maps.Equal(again.names, b.names)) {
			t.Fatalf("wrote %+v, and read %+v, %v", b, again, err)
		}
		for i, e := range b.entries {
			if again.entries[i].id != e.id || !bytes.Equal(again.entries[i].code, e.code) {
				t.Errorf("entry %d has changed", i)
			}
		}
	})
}
