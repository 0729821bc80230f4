package lock

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"lbtune/compile"
	"lbtune/internal/testenv"
)

func TestALockNamesAVariableInThePlaceOfItsValue(t *testing.T) {
	dir := Absolute(t.TempDir())
	testenv.Write(t, dir, "include/libtiles/k.h", "")
	for name, value := range map[string]string{"LICENCE": "made-up-4f9a", "DB_PASSWORD": "pw12", "SDK": "/opt/a customer/sdk", "COLUMNS": "128",
		"PROJECT_NAME": "libtiles", "OPTIONS": "-lineinfo", "MORE": `-O3 -DSITE="made-up-site"`, "WORKSPACE": dir, "SERVICE_TOKEN": "", "SITE": "", "URL": ""} {
		t.Setenv(name, value)
	}
	l := &Lock{path: dir + "/tune.lock"}
	for flag, want := range map[string]string{
		`-DL="made-up-4f9a"`:                     `-DL="${env:LICENCE}"`,
		"-Xcompiler=-fPIC,-DP=pw12":              "-Xcompiler=-fPIC,-DP=${env:DB_PASSWORD}",
		"-L/opt/a customer/sdk/lib":              "-L${env:SDK}/lib",
		"-I/opt/made-up-4f9a/include":            "-I/opt/${env:LICENCE}/include",
		`-DSERVICE_TOKEN="from a file"`:          `-DSERVICE_TOKEN="${env:SERVICE_TOKEN}"`,
		`-DSITE="made-up-site"`:                  `-DSITE="${env:SITE}"`,
		`-DURL="https://me:made-up@example.com"`: `-DURL="${env:URL}"`,
		"-I" + dir + "/include/libtiles":         "-I${LOCK_DIR}/include/libtiles",
		"-Iinclude/libtiles":                     "", "-DBLOCK=128": "", "-DKEY=uint64_t": "", "-lineinfo": "",
	} {
		if want == "" {
			want = flag
		}
		written := l.Portable(compile.Input{Source: dir + "/k.cu", Dir: dir, Flags: []string{flag}})
		if again := l.Portable(l.Input(written)); written.Flags[0] != want || !slices.Equal(again.Flags, written.Flags) {
			t.Errorf("%s is written as %s, and then as %s", flag, written.Flags, again.Flags)
		}
	}

	in := compile.Input{Source: "/opt/a customer/sdk/k.cu", Dir: "/opt/a customer/sdk", Flags: []string{"-Iinc", `-DL="made-up-4f9a"`}}
	u := &Unit{Input: l.Portable(in)}
	if strings.Contains(fmt.Sprint(u), "customer") || l.Resolve(u.Source) != in.Source {
		t.Errorf("a source outside the checkout is written as %+v", u)
	}
	if got := l.Quote(in); got != `-Iinc '-DL="'"$LICENCE"'"'` {
		t.Errorf("for a shell, the flags are %s", got)
	}
	t.Setenv("SDK", "")
	t.Setenv("LICENCE", "")
	if got := u.Unset(); !slices.Equal(got, []string{"SDK"}) {
		t.Errorf("it needs %q", got)
	}
}
