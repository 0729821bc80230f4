package outfile

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"github.com/google/renameio/v2"

	"lbtune/internal/fspath"
)

// Replace writes the file whole or not at all, whatever it held. It keeps the file's permissions and owner, and the
// symbolic and hard links to it.
func Replace(path string, data []byte) error {
	path = fspath.Real(path) // so that a link stays and its target is written
	old, err := regular(path)
	if err != nil {
		return err
	}
	pending, err := renameio.NewPendingFile(path, renameio.WithTempDir(filepath.Dir(path)),
		renameio.WithPermissions(0o666), renameio.WithExistingPermissions())
	if err != nil {
		return cannotWrite(path, err)
	}
	defer pending.Cleanup() //nolint:errcheck // the write's own error is the one to report
	if _, err := pending.Write(data); err != nil {
		return cannotWrite(path, err)
	}
	if old != nil && !canTakeThePlaceOf(pending.File, old) {
		// The pending copy has shown that there is room.
		return overwrite(path, data)
	}
	if err := pending.CloseAtomicallyReplace(); err != nil {
		return cannotWrite(path, err)
	}
	return nil
}

// canTakeThePlaceOf gives the new file the old one's owner. A rename would lose that, and the old one's other names.
func canTakeThePlaceOf(file *os.File, old fs.FileInfo) bool {
	stat := old.Sys().(*syscall.Stat_t)
	return stat.Nlink == 1 && file.Chown(int(stat.Uid), int(stat.Gid)) == nil
}

// overwrite writes into the file itself, and restores its text if that fails.
func overwrite(path string, data []byte) error {
	before, err := os.ReadFile(path)
	if err != nil {
		return cannotWrite(path, err)
	}
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return cannotWrite(path, err)
	}
	defer file.Close()
	fill := func(text []byte) error {
		if _, err := file.WriteAt(text, 0); err != nil {
			return err
		}
		return errors.Join(file.Truncate(int64(len(text))), file.Sync())
	}
	if err = fill(data); err == nil {
		return nil
	}
	if again := fill(before); again != nil {
		err = fmt.Errorf("%w, and its earlier text could not be restored: %w", err, again)
	}
	return cannotWrite(path, err)
}
