package cachedir

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"lbtune/internal/testenv"
)

func TestTrimKeepsTheNewest(t *testing.T) {
	dir := t.TempDir()
	for age, name := range []string{"new", "middle", "old"} {
		testenv.Write(t, dir, name+"/data/chunk", "0123456789")
		if err := os.Chtimes(filepath.Join(dir, name), time.Time{}, time.Now().Add(-time.Duration(age)*time.Hour)); err != nil {
			t.Fatal(err)
		}
	}
	for _, c := range []struct{ limit, want uint64 }{{30, 30}, {25, 20}, {0, 10}} {
		if err := Trim(dir, c.limit); err != nil || Size(dir) != c.want || Size(filepath.Join(dir, "new")) == 0 {
			t.Errorf("a limit of %d left %d bytes (%v), want %d with the newest among them", c.limit, Size(dir), err, c.want)
		}
	}
}
