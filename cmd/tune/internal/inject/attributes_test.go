package inject_test

import (
	"maps"
	"path/filepath"
	"strings"
	"testing"

	"lbtune/cmd/tune/internal/inject"
	"lbtune/cmd/tune/internal/inject/injecttest"
	"lbtune/internal/testenv"
)

func TestLaunchAttributeIsCarriedOverOrRefusesTheCapture(t *testing.T) {
	lib := filepath.Join(filepath.Dir(injecttest.StandIn(t)), "lib")
	cupti := injecttest.CUPTI(t)
	program := testenv.Build(t, "cc", "-std=gnu2x", "-I", cupti.Includes[0], "-I", cupti.Includes[1], "injecttest/testdata/attributes.c",
		filepath.Join(lib, "libcuda.so.1"), "-Wl,--disable-new-dtags,-rpath,"+lib)
	cuda := prepared(t)
	capture := func(attributes string) inject.Outcome {
		dir, args := t.TempDir(), append([]string{program}, strings.Fields(attributes)...)
		outcomes, err := cuda.Capture(t.Context(), within(dir, inject.Program{Args: args}), []inject.Request{clustered}, inject.Limits{DiskBytes: 1 << 30})
		if left, _ := filepath.Glob(filepath.Join(dir, "*.part")); err != nil || len(left) > 0 {
			t.Fatalf("got %v, and half-written files %v", err, left)
		}
		return outcomes[0]
	}

	bytes := map[int]int{}
	for id, value := range open(t, capture("0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 16 17 18")).LaunchAttributes {
		if bytes[id] = len(value); value[0] != 2 {
			t.Errorf("attribute %d has the value %v", id, value)
		}
	}
	if want := map[int]int{1: 32, 4: 12, 5: 4, 9: 2, 10: 4, 11: 12, 14: 4, 16: 4, 17: 4, 18: 4}; !maps.Equal(bytes, want) {
		t.Errorf("the attributes have %v bytes, want %v", bytes, want)
	}
	if got := capture("4 99"); got.Path != "" || !strings.Contains(got.Refusal, "attribute 99") {
		t.Errorf("an unknown attribute gave %+v", got)
	}
}
