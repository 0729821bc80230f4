package capture

import (
	"bytes"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"lbtune/internal/fault"
	"lbtune/internal/testenv"
)

// manifest is version 1 as the injection library writes it. Its buffer has a whole chunk, which the launch
// leaves alone, and five more bytes.
const manifest = `{"format": "lbtune capture", "version": 1,
"symbol": "step",
"arch": "sm_90", "grid": [40, 1, 1], "block": [128, 2, 1], "shared_bytes": 512, "cooperative": true, "cache_config": 1,
"params": ["00002000007f0000", "2a000000"],
"launch_attributes": {"4": "020000000100000001000000"},
"function_attributes": {"8": 49152, "9": -1},
"limits": {"0": 1024},
"omitted_bytes": 7000, "regions": [
{"kind": "device", "address": 139637978824704, "size": 2097157, "before": ["%[1]s", "%[2]s"], "after": ["%[1]s", "%[3]s"]},
{"kind": "global", "address": 4096, "size": 5, "name": "counter", "before": ["%[2]s"], "after": ["%[2]s"]}]}
`

var head, tailBefore, tailAfter = noise(ChunkBytes), []byte("first"), []byte("later")

func noise(size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data) // it never fails
	return data
}

func manifestText() string { return fmt.Sprintf(manifest, Sum(head), Sum(tailBefore), Sum(tailAfter)) }

// write gives the paths of a capture and of its last chunk.
func write(t *testing.T) (path, chunk string) {
	dir := t.TempDir()
	for _, data := range [][]byte{head, tailBefore, tailAfter} {
		chunk = testenv.Write(t, filepath.Join(dir, DataFolder), Sum(data).String(), string(data))
	}
	return testenv.Write(t, dir, "step"+Extension, manifestText()), chunk
}

func TestReadsVersionOne(t *testing.T) {
	path, _ := write(t)
	c, err := Open(path)
	if err != nil {
		t.Fatal(err)
	}
	if l := c.Launch(); l.Block.Count() != 256 || l.Grid.Count() != 40 || l.SharedBytes != 512 || !l.Cooperative ||
		c.Params[1][0] != 42 || c.LaunchAttributes[4][0] != 2 || c.FunctionAttributes[9] != -1 || c.Limits[0] != 1024 || c.Regions[0].Name != "counter" {
		t.Errorf("got %+v", c)
	}
	if all, written := c.Bytes(); all != ChunkBytes+10 || written != 5 || c.Verify() != nil {
		t.Errorf("got %d bytes, %d of them written, and %v", all, written, c.Verify())
	}
	buffer := &c.Regions[1]
	for tail, contents := range map[string]io.ReaderAt{"first": c.Before(buffer), "later": c.After(buffer)} {
		got := make([]byte, 10)
		if n, err := contents.ReadAt(got, ChunkBytes-3); err != io.EOF || string(got[:n]) != string(head[ChunkBytes-3:])+tail {
			t.Errorf("reading across two chunks and past the end gave %q, %v", got[:n], err)
		}
	}
}

// The archive is as the first release's injection library wrote it, under the stand-in driver.
func TestReleasedCapturesOpenWhole(t *testing.T) {
	dir := t.TempDir()
	if output, err := exec.Command("tar", "-C", dir, "-xzf", "testdata/version1.tar.gz").CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	for name, want := range map[string]string{
		"third":     "step sm_90 [128 1 1] [100 1 1] false 1 map[] 7 2048: 6 regions of 5249966 bytes, 1048638 written",
		"clustered": "step sm_90 [256 1 1] [40 1 1] true 1 map[4:[2 0 0 0 1 0 0 0 1 0 0 0]] 7 2048: 5 regions of 5249962 bytes, 1048634 written",
	} {
		c, err := Open(filepath.Join(dir, name+Extension))
		if err != nil {
			t.Fatal(err)
		}
		all, written := c.Bytes()
		got := fmt.Sprintf("%s %s %d %d %t %d %d %d %d: %d regions of %d bytes, %d written", c.Symbol, c.Arch, c.Block, c.Grid, c.Cooperative,
			len(c.Params), c.LaunchAttributes, len(c.FunctionAttributes), c.Limits[0], len(c.Regions), all, written)
		if err := c.Verify(); got != want || err != nil {
			t.Errorf("%s holds\n%s (%v), want\n%s", name, got, err, want)
		}
	}
}

func TestNoTruncatedManifestIsTakenForWhole(t *testing.T) {
	text := strings.TrimSpace(manifestText())
	for size := range len(text) {
		if _, err := parse(strings.NewReader(text[:size])); err == nil || !strings.Contains(err.Error(), "is truncated") {
			t.Fatalf("the first %d bytes gave %v", size, err)
		}
	}
}

func TestBadManifests(t *testing.T) {
	for _, c := range []struct{ old, new, want string }{
		{`"version": 1`, `"version": 2`, "of version 2"},
		{`lbtune capture`, `other`, "is not a capture"},
		{`[128, 2, 1]`, `[128, 0, 1]`, "lacks a kernel, a block or a grid"},
		{`"2a000000"`, `"2a0"`, "is damaged"},
		{`"2a000000"`, `""`, "a parameter is empty"},
		{`"device"`, `"texture"`, "no known kind"},
		{`"address": 4096`, `"address": 139637978824700`, "overlaps another"},
		{`2097157`, `4194305`, "lacks chunks"},
	} {
		path := testenv.Write(t, t.TempDir(), "bad"+Extension, strings.Replace(manifestText(), c.old, c.new, 1))
		if _, err := Open(path); !fault.IsInput(err) || !strings.Contains(err.Error(), c.want) || !strings.Contains(err.Error(), path) {
			t.Errorf("with %s: got %v, want %q and the path", c.new, err, c.want)
		}
	}
}

func TestDamagedChunks(t *testing.T) {
	for name, c := range map[string]struct {
		damage func(chunk string) error
		want   string
	}{
		"gone":      {os.Remove, "missing or truncated"},
		"cut short": {func(chunk string) error { return os.Truncate(chunk, 4) }, "missing or truncated"},
		"changed":   {func(chunk string) error { return os.WriteFile(chunk, []byte("laser"), 0o600) }, "has changed"},
	} {
		path, chunk := write(t)
		if err := c.damage(chunk); err != nil {
			t.Fatal(err)
		}
		opened, err := Open(path)
		if err == nil {
			err = opened.Verify()
		}
		if !fault.IsInput(err) || !strings.Contains(err.Error(), c.want) || !strings.Contains(err.Error(), chunk) {
			t.Errorf("%s: got %v, want %q and the chunk's path", name, err, c.want)
		}
	}
}

// The chunks of whatever is accepted cover each region exactly.
func FuzzParse(f *testing.F) {
	f.Add([]byte(manifestText()))
	f.Fuzz(func(t *testing.T, text []byte) {
		c, err := parse(bytes.NewReader(text))
		if err != nil {
			return
		}
		for _, r := range c.Regions {
			var covered uint64
			for i := range r.Before {
				covered += uint64(r.chunkSize(i))
			}
			if covered != r.Size {
				t.Errorf("the chunks of %s cover %d bytes", &r, covered)
			}
		}
	})
}
