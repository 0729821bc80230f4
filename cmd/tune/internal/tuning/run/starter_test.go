package run

import (
	"slices"
	"testing"

	"lbtune/internal/testenv"
)

func TestAStartersFlagsAreSeenFromItsFolder(t *testing.T) {
	t.Chdir(t.TempDir())
	testenv.Write(t, ".", "inc dir/k.h", "")
	got := rebase([]string{"-Iinc dir", "-O3", "-isystem", "inc dir", "--pre-include=inc dir/k.h", "-include", "cstdio", "-I/usr", "-I"}, "jobs")
	want := []string{"-I../inc dir", "-O3", "-isystem", "../inc dir", "--pre-include=../inc dir/k.h", "-include", "cstdio", "-I/usr", "-I"}
	if !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}
