// Package slurm hands a run to Slurm: a job array with a database for each task, and a dependent job
// that merges them. Queueing, placing and requeueing are Slurm's. It assumes that the nodes see the
// working directory, the database's folder and this program at the same paths as the submitter does.
package slurm

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/google/shlex"

	"lbtune/cmd/tune/internal/header"
	"lbtune/internal/fault"
	"lbtune/internal/proc"
	"lbtune/results/store"
)

// Plan is a run to submit.
type Plan struct {
	// Program is the tune executable, and Database the file that the results are merged into.
	Program, Database string
	Tasks             []Task
	// Options are the user's for sbatch, as a shell would split them. MergeOptions, unless empty,
	// replace them for the merge.
	Options, MergeOptions string
	// Fresh gives the tasks --fresh, though not when they are requeued.
	Fresh bool
	// Header, unless empty, is where the winners are exported after the merge.
	Header string
}

// Submit queues the array and the merge, or neither.
func Submit(ctx context.Context, p Plan) (*Submission, error) {
	arrayOptions, mergeOptions, err := p.options()
	if err != nil {
		return nil, err
	}
	if _, err := exec.LookPath("sbatch"); err != nil {
		return nil, fault.Toolf("sbatch is not on PATH: submit from a login node of the cluster, or leave out --slurm")
	}
	s, err := prepare(ctx, &p)
	if err != nil {
		return nil, err
	}
	array, err := p.arrayScript(s.Databases)
	if err != nil {
		return nil, err
	}
	s.Array, s.Cluster, err = sbatch(ctx, array, s.defaults("tune", "task-%a.log"), arrayOptions, fmt.Sprintf("--array=0-%d", len(p.Tasks)-1))
	if err != nil {
		return nil, err
	}
	// The record comes first, since under the user's --wait the next call returns only when all is over.
	if err = s.save(); err == nil {
		// afterany: what a failed or cancelled task did finish is worth merging too.
		// The merge must go to the array's cluster, since the ID means another job on any other.
		s.Merge, _, err = sbatch(ctx, p.mergeScript(s.Databases), s.defaults("tune-merge", "merge.log"), mergeOptions, s.onCluster("--dependency=afterany:"+s.Array)...)
	}
	if s.Merge == "" {
		_, cancelErr := call(context.WithoutCancel(ctx), "", "scancel", s.onCluster(s.Array)...)
		return nil, errors.Join(fmt.Errorf("array %s is cancelled, since its merge was not queued (see --slurm-merge): %w", s.Array, err), cancelErr)
	}
	if err != nil {
		err = fmt.Errorf("merge job %s failed: see %s", s.Merge, filepath.Join(s.Dir, "merge.log"))
	}
	return s, errors.Join(err, s.save())
}

var (
	reservedOption = regexp.MustCompile(`^(-a|--array(=|$)|--wrap(=|$))`)
	jobID          = regexp.MustCompile(`(?m)^(\d+)(?:;(.*))?$`)
)

func (p Plan) options() (array, merge []string, err error) {
	array, err = splitOptions(p.Options)
	if merge = slices.Clone(array); err == nil && p.MergeOptions != "" {
		merge, err = splitOptions(p.MergeOptions)
	}
	// To wait for the run is to wait for its merge.
	isWait := func(option string) bool { return option == "--wait" || option == "-W" }
	if slices.ContainsFunc(array, isWait) {
		array, merge = slices.DeleteFunc(array, isWait), append(merge, "--wait")
	}
	return array, merge, err
}

func splitOptions(text string) ([]string, error) {
	options, err := shlex.Split(text)
	if err != nil {
		return nil, fault.Inputf("sbatch options %q: %w", text, err)
	}
	if i := slices.IndexFunc(options, reservedOption.MatchString); i >= 0 {
		return nil, fault.Inputf("leave %s out of the sbatch options: tune writes the array and its script", options[i])
	}
	return options, nil
}

// prepare makes the folder of the tasks' databases, unless earlier tasks are still at work in it.
func prepare(ctx context.Context, p *Plan) (s *Submission, err error) {
	if p.Database, err = filepath.Abs(p.Database); err != nil {
		return nil, err
	}
	if p.Header != "" {
		if p.Header, err = filepath.Abs(p.Header); err != nil {
			return nil, err
		}
		if err := header.Check(p.Header); err != nil {
			return nil, err
		}
	}
	last, err := Last(p.Database)
	if err != nil {
		return nil, err
	}
	if len(last.Queue(ctx)) > 0 {
		return nil, fault.Inputf("Slurm job %s is still at work for %s: wait for it, end it with `scancel %s`, or choose another --db",
			last.Array, p.Database, proc.Quote(last.onCluster(last.Array)...))
	}
	// A file that the merge would refuse is refused now, not next morning.
	db, err := store.Open(ctx, p.Database)
	if err != nil {
		return nil, err
	}
	defer db.Close()
	s = &Submission{Version: recordVersion, Dir: folder(p.Database)}
	for _, task := range p.Tasks {
		s.Databases = append(s.Databases, filepath.Join(s.Dir, task.file()))
	}
	return s, fault.Input(s.makeFolder(p.Database))
}

// makeFolder makes the tasks' databases and logs as private, or as shared, as the database that they are for.
func (s *Submission) makeFolder(database string) error {
	info, err := os.Stat(database)
	if err != nil {
		return err
	}
	if info.Mode()&0o077 == 0 {
		return os.MkdirAll(s.Dir, 0o700)
	}
	errs := []error{os.MkdirAll(s.Dir, 0o777)}
	for _, path := range s.Databases {
		if _, err := os.Stat(path); err != nil { // a task would make a private one
			errs = append(errs, os.WriteFile(path, nil, 0o600), os.Chmod(path, info.Mode()))
		}
	}
	return errors.Join(errs...)
}

// defaults are the options that the user's own override. A requeued task adds to its log.
func (s *Submission) defaults(name, log string) []string {
	return []string{"--job-name=" + name, "--requeue", "--open-mode=append", "--output=" + filepath.Join(strings.ReplaceAll(s.Dir, "%", "%%"), log)}
}

// sbatch gives the job's ID, and its cluster if the options chose one. Under --wait, it gives an error too if the job failed.
func sbatch(ctx context.Context, script string, defaults, options []string, fixed ...string) (id, cluster string, err error) {
	out, err := call(ctx, script, "sbatch", slices.Concat(defaults, options, []string{"--parsable"}, fixed)...)
	if found := jobID.FindStringSubmatch(out); found != nil {
		return found[1], found[2], err
	}
	if err == nil {
		err = fault.Inputf("sbatch queued nothing: check its options %q", options)
	}
	return "", "", err
}

// call runs one of Slurm's clients. An error carries the client's own words.
func call(ctx context.Context, input, name string, args ...string) (string, error) {
	var stderr bytes.Buffer
	cmd := proc.Command(ctx, name, args...)
	cmd.Stdin, cmd.Stderr = strings.NewReader(input), &stderr
	out, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("%s failed (%w): %s", name, err, strings.Join(strings.Fields(stderr.String()), " "))
	}
	return string(out), err
}
