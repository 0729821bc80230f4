package store

import (
	"context"
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

// localFileSystems are those that only one machine can mount. The write-ahead log commits without
// waiting for the disk, but its index is shared memory, which NFS, Lustre, GPFS and their like cannot
// share between machines. Whatever is not listed gets the rollback journal, which needs only locks.
var localFileSystems = []uint32{
	unix.EXT4_SUPER_MAGIC, unix.XFS_SUPER_MAGIC, unix.BTRFS_SUPER_MAGIC, unix.F2FS_SUPER_MAGIC,
	unix.BCACHEFS_SUPER_MAGIC, unix.TMPFS_MAGIC, unix.OVERLAYFS_SUPER_MAGIC,
	0x2fc12fc1, // ZFS
}

func (s *Store) chooseJournal(ctx context.Context) error {
	var fs unix.Statfs_t
	if err := unix.Statfs(s.path, &fs); err != nil {
		return err
	}
	s.wal = slices.Contains(localFileSystems, uint32(fs.Type))
	pragma := "PRAGMA journal_mode = DELETE; PRAGMA synchronous = FULL"
	if s.wal {
		pragma = "PRAGMA journal_mode = WAL"
	}
	// A change of journal upgrades a read lock, for which SQLite does not wait by itself.
	for deadline := time.Now().Add(lockWait); ; time.Sleep(5 * time.Millisecond) {
		if _, err := s.db.ExecContext(ctx, pragma); !isBusy(err) || time.Now().After(deadline) {
			return err
		}
	}
}
