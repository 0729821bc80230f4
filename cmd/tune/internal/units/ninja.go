package units

import (
	"bytes"
	"context"
	"encoding/json"
	"path/filepath"
	"time"

	"lbtune/internal/fault"
	"lbtune/internal/order"
	"lbtune/internal/proc"
)

const (
	ninjaName = "build.ninja"
	// ninjaTimeout is far more than Ninja takes to read the largest builds.
	ninjaTimeout = time.Minute
)

// loadNinja asks Ninja for the commands of a build file, which runs none of them.
func loadNinja(path string) (*Database, error) {
	if gone(path) {
		return nil, fault.Inputf("there is no %s: configure the build first", path)
	}
	ctx, cancel := context.WithTimeout(context.Background(), ninjaTimeout)
	defer cancel()
	var complaint bytes.Buffer
	cmd := proc.Command(ctx, "ninja", "-f", filepath.Base(path), "-t", "compdb", "-x")
	cmd.Dir, cmd.Stderr = filepath.Dir(path), &complaint
	text, err := cmd.Output()
	var entries []jsonEntry
	if err == nil {
		err = json.Unmarshal(text, &entries)
	}
	if err != nil {
		return nil, fault.Inputf("`ninja -t compdb` could not list the commands of %s (%w: %.300s): it needs Ninja 1.10 or later on PATH; "+
			"or watch the build with --build COMMAND", path, err, bytes.TrimSpace(complaint.Bytes()))
	}
	db := &Database{Path: path, Origin: path, renew: "build the project once, or watch the build with --build COMMAND"}
	// A command is listed for each of its outputs.
	for _, alike := range order.Groups(entries, func(e jsonEntry) string { return e.Command }) {
		calls, _ := splitCalls(cmd.Dir, alike[0].Command) // a custom command may be any shell script
		for _, call := range calls {
			if c := call.parse(readText); c.tool != unknownTool {
				db.add(c)
			}
		}
	}
	if len(db.Entries) == 0 {
		return nil, db.noUnits(len(entries))
	}
	return db, nil
}
