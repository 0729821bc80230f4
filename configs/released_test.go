package configs

import (
	"os"
	"path/filepath"
	"testing"
	"time"
)

// The jobs hold every key of the first release, and init.yaml is as that release wrote it. The digests are its
// own: a study whose job's digest has changed no longer resumes.
func TestReleasedJobsLoadWithTheirDigests(t *testing.T) {
	dir := t.TempDir()
	if err := os.CopyFS(dir, os.DirFS(filepath.Join("testdata", "released"))); err != nil {
		t.Fatal(err)
	}
	if err := os.Chtimes(filepath.Join(dir, "data.bin"), time.Time{}, time.Unix(1_700_000_000, 0)); err != nil {
		t.Fatal(err)
	}
	for name, want := range map[string]string{
		"init.yaml":     "25b0c4a9d1596daaa15e386afaa6eb308943ff64aba28379f624c2078d285657",
		"launches.yaml": "ddc594ea90bdcd103e233c6d26685902bb08fdbc37666205ebb560111ac01cda",
		"commands.yaml": "f744b80edb0463820d0f108e474e957375db7b0cb43aa1c4fe592b381bf3367e",
		"capture.yaml":  "1d1bfa248cc96ea30b9d42e5730548a0aebe0370505eab1c2ed8edbc09ce49cd",
	} {
		job, err := Load(filepath.Join(dir, name))
		if err != nil {
			t.Fatal(err)
		}
		if got, err := job.Digest(); got != want || err != nil {
			t.Errorf("%s has the digest %s (%v), want %s", name, got, err, want)
		}
	}
}
