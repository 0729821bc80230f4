package nvidia

import (
	"strings"
	"testing"

	"lbtune/gpu"
)

func TestFlagsComeDownToOneTarget(t *testing.T) {
	const cmake = `-forward-unknown-to-host-compiler -ccbin=/usr/bin/g++ -DNDEBUG -I/src -isystem /lib -O3 -std=c++17
		--generate-code=arch=compute_80,code=[compute_80,sm_80] --generate-code=arch=compute_90,code=[sm_90]
		-Xcompiler=-fPIC -MD -MT k.cu.o -MF k.cu.o.d -x cu -rdc=true -c -o k.cu.o`
	const kept = "-forward-unknown-to-host-compiler -ccbin=/usr/bin/g++ -DNDEBUG -I/src -isystem /lib -O3 -std=c++17 -Xcompiler=-fPIC "
	for _, c := range []struct{ flags, arch, want, warning string }{
		{cmake, "sm_80", kept + "-gencode arch=compute_80,code=sm_80 -rdc=true", ""},
		{cmake, "sm_90", kept + "-gencode arch=compute_90,code=sm_90 -rdc=true", ""},
		{cmake, "sm_86", kept + "-gencode arch=compute_80,code=sm_86 -rdc=true", "no sm_86 machine code"},
		{cmake, "sm_75", kept + "-gencode arch=compute_75,code=sm_75 -rdc=true", "nothing that runs on sm_75"},
		{"", "sm_90", "-gencode arch=compute_90,code=sm_90", ""},
		{"-arch=native --threads 0 --keep -v", "sm_90", "-gencode arch=compute_90,code=sm_90", ""},
		{"-arch all-major -dc", "sm_90", "-gencode arch=compute_90,code=sm_90 -rdc=true", ""},
		{"-rdc true --relocatable-device-code=false", "sm_90", "-gencode arch=compute_90,code=sm_90", ""},
		{"-arch compute_80 -code sm_80,sm_90", "sm_90", "-gencode arch=compute_80,code=sm_90", ""},
		{`-gencode arch=compute_80,code="sm_86,compute_80"`, "sm_86", "-gencode arch=compute_80,code=sm_86", ""},
		{"-gencode=code=sm_90,arch=compute_80", "sm_90", "-gencode arch=compute_80,code=sm_90", ""},
		{"-arch=compute_90", "sm_90", "-gencode arch=compute_90,code=sm_90", "no sm_90 machine code"},
		{"-arch=sm_90a", "sm_90", "-gencode arch=compute_90a,code=sm_90a", ""},
		{"-arch=compute_90a", "sm_90", "-gencode arch=compute_90a,code=sm_90a", ""},
		{"-arch=sm_90a", "sm_100", "-gencode arch=compute_100,code=sm_100", "nothing that runs"},
		{"-arch=sm_100f", "sm_103", "-gencode arch=compute_100f,code=sm_103", "no sm_103 machine code"},
		{"-arch=sm_100f", "sm_120", "-gencode arch=compute_120,code=sm_120", "nothing that runs"},
		{"-Xptxas -v -Xcompiler -c -D -o", "sm_90", "-Xptxas -v -Xcompiler -c -D -o -gencode arch=compute_90,code=sm_90", ""},
		{"-G", "sm_90", "-G -gencode arch=compute_90,code=sm_90", "release build"},
		{"--maxrregcount 64", "sm_90", "--maxrregcount 64 -gencode arch=compute_90,code=sm_90", "turns -maxrregcount off"},
	} {
		f, err := parseNVCCFlags(strings.Fields(c.flags), testArch(t, c.arch))
		got, warnings := strings.Join(f.arguments(), " "), strings.Join(f.warnings, "\n")
		if err != nil || got != c.want || !strings.Contains(warnings, c.warning) || c.warning == "" && warnings != "" {
			t.Errorf("%s for %s:\n got %s, %q, %v\nwant %s, %q", c.flags, c.arch, got, warnings, err, c.want, c.warning)
		}
	}
	if _, err := parseNVCCFlags([]string{"--generate-code=arch=compute_90,code=[lto_90]"}, testArch(t, "sm_90")); err == nil {
		t.Error("link-time optimisation passes")
	}
}

func testArch(t *testing.T, name string) gpu.Arch {
	t.Helper()
	arch, err := gpu.Lookup(name)
	if err != nil {
		t.Fatal(err)
	}
	return arch
}
