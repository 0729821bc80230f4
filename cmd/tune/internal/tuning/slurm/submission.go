package slurm

import (
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/google/renameio/v2"

	"lbtune/internal/fault"
	"lbtune/results"
	"lbtune/results/store"
)

const recordName, recordVersion = "submission.json", 1

// Submission is a run that was queued. The latest is recorded in Dir.
type Submission struct {
	Version int `json:"version"`
	// Array and Merge are Slurm's job IDs.
	Array string `json:"array"`
	Merge string `json:"merge"`
	// Cluster is where both jobs went, or empty for the one that the submitter is on.
	Cluster string `json:"cluster,omitempty"`
	// Databases are the tasks', in the array's order. One that has not started does not exist yet.
	Databases []string `json:"databases"`
	// Dir holds the tasks' databases and logs.
	Dir string `json:"-"`
}

func folder(database string) string { return database + ".slurm" }

func (s *Submission) save() error {
	text, err := json.MarshalIndent(s, "", "  ")
	if err != nil {
		return err
	}
	return renameio.WriteFile(filepath.Join(s.Dir, recordName), append(text, '\n'), 0o666)
}

// Last gives the latest submission for a database, or nil if there was none.
func Last(database string) (*Submission, error) {
	s := &Submission{Dir: folder(database)}
	path := filepath.Join(s.Dir, recordName)
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, fault.Input(err)
	}
	if json.Unmarshal(text, s) != nil || s.Version != recordVersion || !jobID.MatchString(s.Array) {
		return nil, fault.Inputf("%s is damaged or from a newer tune: delete it once its Slurm jobs have ended", path)
	}
	return s, nil
}

// Queue gives a line such as "17_2 RUNNING node4" for each job that is still queued or running.
// It gives none where squeue fails, as it does for jobs that Slurm has forgotten, or if s is nil.
func (s *Submission) Queue(ctx context.Context) []string {
	if s == nil {
		return nil
	}
	out, _ := call(ctx, "", "squeue", s.onCluster("--noheader", "--format=%i %T %R", "--jobs="+strings.TrimSuffix(s.Array+","+s.Merge, ","))...)
	return jobLine.FindAllString(out, -1)
}

// jobLine leaves out the line "CLUSTER: name", which some versions of squeue print even under --noheader.
var jobLine = regexp.MustCompile(`(?m)^\d.*`)

// onCluster addresses the arguments of a Slurm client to the submission's cluster.
func (s *Submission) onCluster(args ...string) []string {
	if s.Cluster == "" {
		return args
	}
	return append([]string{"-M", s.Cluster}, args...)
}

// Studies gives the latest studies of the tasks that have started.
func (s *Submission) Studies(ctx context.Context) ([]results.Study, error) {
	var all []results.Study
	var errs []error
	for _, path := range s.Databases {
		if info, err := os.Stat(path); err != nil || info.Size() == 0 {
			continue
		}
		db, err := store.OpenExisting(ctx, path)
		if err == nil {
			var studies []results.Study
			studies, err = db.Studies(ctx, store.Filter{Latest: true})
			all = append(all, studies...)
			db.Close()
		}
		errs = append(errs, err)
	}
	return all, errors.Join(errs...)
}
