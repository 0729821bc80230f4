package slurm

import (
	"errors"
	"os"
	"testing"

	"lbtune/internal/testenv"
)

func TestTasksAreAsPrivateAsTheirDatabase(t *testing.T) {
	for _, mode := range []os.FileMode{0o600, 0o660} {
		db := testenv.Write(t, t.TempDir(), "tune.db", "")
		s := &Submission{Dir: folder(db), Databases: []string{folder(db) + "/task.db"}}
		if err := errors.Join(os.Chmod(db, mode), s.makeFolder(db)); err != nil {
			t.Fatal(err)
		}
		dir, _ := os.Stat(s.Dir)
		task, err := os.Stat(s.Databases[0])
		if mode == 0o600 && dir.Mode().Perm() != 0o700 || mode == 0o660 && (err != nil || task.Mode() != mode) {
			t.Errorf("beside a database of mode %v, the folder has %v, and the task's is %v", mode, dir.Mode(), task)
		}
	}
}
