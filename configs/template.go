package configs

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"lbtune/gpu"
)

const maxWorkloads = 1000

// template is a workload whose launch still depends on the job's parameters.
type template struct {
	Workload
	at          node
	block, grid []formula
	sharedBytes formula
}

// Workloads gives the job's workloads under params. A parameter that is left out has its default, so nil
// gives the baseline's. Only the launches vary; the rest is shared between calls and must not be changed.
func (j *Job) Workloads(params map[string]int64) ([]Workload, error) {
	var workloads []Workload
	for i := range j.workloads {
		t := &j.workloads[i]
		w := t.Workload
		var err error
		if w.Launch, err = t.launch(params); err != nil {
			return nil, err
		}
		if err := t.validate(w.Launch); err != nil {
			return nil, t.at.errorf("workload %s%s: %v", w.Name, describe(params), err)
		}
		workloads = append(workloads, w)
	}
	return workloads, nil
}

func (t *template) launch(params map[string]int64) (gpu.Launch, error) {
	block, blockErr := evalDim(t.block, params)
	grid, gridErr := evalDim(t.grid, params)
	shared, sharedErr := t.sharedBytes.value(params)
	launch := gpu.Launch{Block: block, Grid: grid, SharedBytes: int(shared), Cooperative: t.Launch.Cooperative}
	return launch, cmp.Or(blockErr, gridErr, sharedErr)
}

// evalDim gives all zeros for no axes.
func evalDim(axes []formula, params map[string]int64) (gpu.Dim, error) {
	if len(axes) == 0 {
		return gpu.Dim{}, nil
	}
	d := gpu.Dim{1, 1, 1}
	for i := range axes {
		v, err := axes[i].value(params)
		if err != nil {
			return d, err
		}
		d[i] = int(v)
	}
	return d, nil
}

func (t *template) validate(l gpu.Launch) error {
	for i, axis := range t.block {
		if l.Block[i] < 1 {
			return fmt.Errorf("block size %s is %d: make it at least 1", axis.text(), l.Block[i])
		}
	}
	for i, axis := range t.grid {
		if l.Grid[i] < 1 {
			return fmt.Errorf("grid size %s is %d: make it at least 1; division rounds down, and (n + 255) / 256 rounds up", axis.text(), l.Grid[i])
		}
	}
	if l.SharedBytes > 1<<30 {
		return fmt.Errorf("shared_bytes is %d, far more than any GPU has: give the bytes of one block", l.SharedBytes)
	}
	return l.Validate()
}

func (j *Job) readWorkloads(r record, names scope) {
	items := r.get("workloads").list()
	if len(items) == 0 || len(items) > maxWorkloads {
		r.get("workloads").failf("a job takes from 1 to %d workloads, not %d; `tune init SOURCE` writes one to start from", maxWorkloads, len(items))
		return
	}
	tolerance := readTolerance(r.get("tolerance"))
	total := 0.0
	for i, item := range items {
		t := j.readWorkload(item, names)
		t.Name, t.Tolerance = cmp.Or(t.Name, fmt.Sprintf("workload%d", i+1)), cmp.Or(t.Tolerance, tolerance)
		if slices.ContainsFunc(j.workloads, func(other template) bool { return other.Name == t.Name }) {
			item.failf("two workloads are named %s; rename one", t.Name)
		}
		j.workloads, total = append(j.workloads, t), total+t.Weight
		if first := j.workloads[0]; (t.Command == nil) != (first.Command == nil) || t.Runs() != first.Runs() {
			item.failf("workloads %s and %s cannot be weighed together; make them all commands, or give each a grid or a capture", first.Name, t.Name)
		}
	}
	for i := range j.workloads {
		j.workloads[i].Weight /= total
	}
	if j.Source == "" && j.workloads[0].Command == nil {
		r.get("source").failf("source is missing; name the file that holds the kernel, such as `source: gemm.cu`")
	}
}

func (j *Job) readWorkload(n node, names scope) template {
	n.key = "a workload"
	r := n.record("name", "weight", "vars", "block", "grid", "shared_bytes", "cooperative", "args", "symbols", "tolerance", "capture", "command")
	names = j.withVars(names, r.get("vars"))
	t := template{at: n, Workload: Workload{
		Name: r.get("name").text(), Weight: r.get("weight").nonNegative(1), Where: n.where(),
		Launch:    gpu.Launch{Cooperative: r.get("cooperative").boolean(false)},
		Tolerance: readTolerance(r.get("tolerance")),
	}}
	if t.Weight == 0 || t.Weight > 1e100 {
		r.get("weight").failf("weight is %g; give the workload a positive share, or remove it", t.Weight)
	}
	switch {
	case r.has("capture"):
		r.forbid("a capture, which has its own launch and data", "block", "grid", "shared_bytes", "cooperative", "args", "symbols", "command")
		t.Capture = r.get("capture").path()
	case r.has("command"):
		r.forbid("a command, which checks its own result", "args", "symbols", "tolerance")
		t.Command = readCommand(r.get("command"))
	default:
		r.get("block").required("256")
		if r.has("args", "symbols") {
			r.get("grid").required("(n + 255) / 256")
		}
		t.Args, t.Symbols = readArgs(r.get("args"), names, readArg), readArgs(r.get("symbols"), names, readSymbol)
	}
	t.block, t.grid = readDim(r.get("block"), names), readDim(r.get("grid"), names)
	t.sharedBytes = r.get("shared_bytes").formula(names)
	return t
}

// crossed matches a size as reports print it, such as 16x16.
var crossed = regexp.MustCompile(`^[1-9]\d*( ?[x,] ?\d+)+$`)

func readDim(n node, names scope) []formula {
	items := n.list()
	if n.is(yaml.ScalarNode) && crossed.MatchString(n.text()) {
		items = nil
		for axis := range strings.SplitSeq(strings.ReplaceAll(n.text(), ",", "x"), "x") {
			items = append(items, n.child(n.key, &yaml.Node{Kind: yaml.ScalarNode, Value: axis, Line: n.line}))
		}
	}
	var axes []formula
	for _, item := range items {
		axes = append(axes, item.formula(names))
	}
	if n.present() && (len(axes) == 0 || len(axes) > 3) {
		n.failf("%s takes one to three sizes, such as 256 or [16, 16]", n.key)
	}
	return axes
}

func readTolerance(n node) *Tolerance {
	if !n.present() {
		return nil
	}
	if n.is(yaml.ScalarNode) {
		return &Tolerance{Relative: n.nonNegative(0), Absolute: n.nonNegative(0)}
	}
	r := n.record("relative", "absolute")
	return &Tolerance{Relative: r.get("relative").nonNegative(0), Absolute: r.get("absolute").nonNegative(0)}
}

var unitsMS = map[string]float64{"s": 1e3, "ms": 1, "us": 1e-3, "µs": 1e-3, "μs": 1e-3, "ns": 1e-6}

func readCommand(n node) *Command {
	r := n.record("build", "run", "check", "pattern", "unit")
	c := &Command{
		Build: r.get("build").text(), Check: r.get("check").text(), Dir: n.doc.dir,
		Run:     r.get("run").required("$TUNE_BUILD_DIR/program").text(),
		Pattern: r.get("pattern").required(`'time: ([0-9.]+)'`).text(),
		UnitMS:  unitsMS[strings.ToLower(cmp.Or(r.get("unit").text(), "ms"))],
	}
	if c.Run == "" {
		r.get("run").failf("run is empty; give the command that prints the time")
	}
	if pattern, err := regexp.Compile(c.Pattern); err != nil {
		r.get("pattern").failf("pattern: %v; write it in RE2 syntax, between single quotes", err)
	} else if pattern.NumSubexp() == 0 {
		r.get("pattern").failf("pattern has no group; put parentheses around the time, as in 'time: ([0-9.]+)'")
	}
	if c.UnitMS == 0 {
		r.get("unit").failf("unit %q is unknown; choose among s, ms, us, ns", r.get("unit").text())
	}
	return c
}
