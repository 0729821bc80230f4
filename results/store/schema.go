package store

import (
	_ "embed"
	"fmt"
	"strings"

	"lbtune/internal/fault"
)

const (
	applicationID = 0x4c425455 // "LBTU"
	schemaVersion = len(migrations)
)

var (
	//go:embed version1.sql
	version1 string
	//go:embed version2.sql
	version2 string
	//go:embed version3.sql
	version3 string

	// migrations[v] takes a database from version v to the next. An empty file is at version 0.
	// They only add columns, so that an older file can be read as it is, without those columns.
	migrations = [...]string{version1, version2, version3}
)

// identify gives the file's schema version, and refuses a file that is not ours to read.
func (s *Store) identify(t *tx) (version int, err error) {
	var application, objects int
	err = t.QueryRow(`SELECT application_id, user_version, (SELECT count(*) FROM sqlite_master)
		FROM pragma_application_id, pragma_user_version`).Scan(&application, &version, &objects)
	switch {
	case err != nil:
		return 0, err
	case application == 0 && version == 0 && objects == 0:
		return 0, nil
	case application != applicationID:
		return 0, fault.Inputf("%s is another program's SQLite database: choose another file with --db", s.path)
	case version < 1 || version > schemaVersion:
		return 0, fault.Inputf("database %s has schema version %d and this tune reads versions 1 to %d: use a newer tune, or another file with --db",
			s.path, version, schemaVersion)
	}
	return version, nil
}

// migrate creates the tables, or brings those of an earlier version up to date.
func (s *Store) migrate(t *tx) error {
	version, err := s.identify(t)
	if err != nil || version == schemaVersion {
		return err
	}
	_, err = t.Exec(fmt.Sprintf("%s PRAGMA application_id = %d; PRAGMA user_version = %d;",
		strings.Join(migrations[version:], ""), applicationID, schemaVersion))
	return err
}
