package inject_test

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"lbtune/cmd/tune/internal/inject"
	"lbtune/cmd/tune/internal/inject/injecttest"
	"lbtune/gpu"
	"lbtune/internal/cachedir"
	"lbtune/internal/capture"
	"lbtune/internal/fault"
	"lbtune/internal/testenv"
	"lbtune/measure"
)

func TestBuildsAgainstRealCUPTI(t *testing.T) {
	injecttest.CUPTI(t)
	bin := t.TempDir()
	testenv.Script(t, bin, "cc", "exec "+testenv.Tool(t, "cc")+` -Wall -Wextra -Werror "$@"`)
	testenv.Script(t, bin, "gcc", "false")
	t.Setenv("CC", "")
	t.Setenv("PATH", bin+":"+os.Getenv("PATH"))
	t.Setenv(cachedir.Variable, filepath.Join(t.TempDir(), "a cache"))
	built, _, err := inject.Build(t.Context(), "")
	if err != nil {
		t.Fatal(err)
	}
	testenv.Script(t, bin, "cc", "false")
	if cached, _, err := inject.Build(t.Context(), ""); err != nil || cached != built {
		t.Errorf("the second build gave %s, %v; want %s from the cache", cached, err, built)
	}
}

func TestMissingCUPTI(t *testing.T) {
	t.Setenv(inject.CUPTIVariable, "")
	if _, err := inject.FindCUPTI(filepath.Join(t.TempDir(), "bin", "nvcc")); err == nil || !strings.Contains(err.Error(), inject.CUPTIVariable) {
		t.Errorf("got %v, want an error that names %s", err, inject.CUPTIVariable)
	}
}

func TestUnderAStandInDriver(t *testing.T) {
	program := injecttest.StandIn(t)
	cuda := prepared(t)
	for name, test := range map[string]func(*testing.T, *inject.CUDA, string){
		"survey": testSurvey, "early start": testEarlyStart, "unseen launches": testUnseenLaunches, "output": testOutput, "early end": testEarlyEnd,
		"bad programs": testBadPrograms, "stopping": testStopping, "capture": testCapture, "reach": testReach, "limits": testLimits,
	} {
		t.Run(name, func(t *testing.T) { test(t, cuda, program) })
	}
}

func prepared(t *testing.T) *inject.CUDA {
	cuda := new(inject.CUDA)
	if err := cuda.Prepare(t.Context(), ""); err != nil {
		t.Fatal(err)
	}
	return cuda
}

func within(dir string, p inject.Program) inject.Program {
	p.Dir = dir
	return p
}

func shell(script string, args ...string) inject.Program {
	return inject.Program{Args: append([]string{"sh", "-c", script}, args...)}
}

func testSurvey(t *testing.T, cuda *inject.CUDA, program string) {
	p := shell(`read mode; "$0" $mode && "$0" $mode`, program)
	p.Stdin = testenv.Write(t, t.TempDir(), "input", "work\n")
	s, err := cuda.Survey(t.Context(), within(t.TempDir(), p), 0)
	if err != nil {
		t.Fatal(err)
	}
	step, idle := s.Kernels[0], s.Kernels[1]
	if step.Symbol != "step" || step.Launches != 12 || step.Time != 2*540*time.Microsecond || step.OccupancyQueried || !idle.OccupancyQueried {
		t.Errorf("got %+v and %+v from two processes", step, idle)
	}
	if len(step.Series) != 4 || step.Series[0].Block.Count() != 128 || !step.Series[1].Cooperative || len(s.Modules) != 1 || s.Stopped {
		t.Errorf("got series %+v in %+v", step.Series, s)
	}
}

func testEarlyStart(t *testing.T, cuda *inject.CUDA, program string) {
	s, err := cuda.Survey(t.Context(), within(t.TempDir(), shell(`STANDIN_EARLY=30000 "$0" work`, program)), 0)
	if err != nil || s.Kernels[0].Time != 540*time.Microsecond {
		t.Errorf("a kernel's wait for the one before it was counted as its own time: %+v, %v", s.Kernels[0], err)
	}
}

func testUnseenLaunches(t *testing.T, cuda *inject.CUDA, program string) {
	for how, want := range map[string]string{"at once": "", "profiled": "7 of the program's launches went unseen, since the program has a profiler", "killed": "7 of the program's launches went unseen, since their process was killed"} {
		s, err := cuda.Survey(t.Context(), within(t.TempDir(), shell(`"$0" ends "$1"; :`, program, how)), 0)
		if err != nil || !strings.HasPrefix(strings.Join(s.Gaps, ""), want) || want == "" && (s.Kernels[0].Launches != 8 || len(s.Gaps) > 0) {
			t.Errorf("%s: got %+v, %v", how, s, err)
		}
	}
}

// Step writes to device, mapped and managed memory, and idle to none.
func testOutput(t *testing.T, cuda *inject.CUDA, program string) {
	trial := inject.Trial{Watches: []inject.Request{{Name: "first", Symbol: "step"}, {Name: "last", Symbol: "step", Skip: 5}, {Name: "idle", Symbol: "idle"}}}
	written := func(script string) map[string]inject.Written {
		s, err := cuda.Trial(t.Context(), within(t.TempDir(), shell(script, program)), trial)
		if err != nil || len(s.Kernels) != 2 || len(s.Gaps) > 0 {
			t.Fatalf("got %+v, %v", s, err)
		}
		return s.Written
	}
	once, again, twice := written(`"$0" work`), written(`"$0" work`), written(`"$0" work && "$0" work`)
	if len(once["first"].Contents) != 3 || slices.Equal(once["first"].Contents, once["last"].Contents) || once["idle"].Processes != 1 || len(once["idle"].Contents) > 0 ||
		!reflect.DeepEqual(once, again) || twice["last"].Processes != 2 || len(twice["last"].Contents) != 6 {
		t.Errorf("got %v, then %v, and from two processes %v", once, again, twice)
	}
}

func testEarlyEnd(t *testing.T, cuda *inject.CUDA, program string) {
	forever := within(t.TempDir(), shell(`"$0" forever`, program))
	s, err := cuda.Trial(t.Context(), forever, inject.Trial{Enough: func(s *inject.Survey) bool { return s.Time() > 20*time.Microsecond }})
	if err != nil || !s.Stopped || s.Unprotected || s.Kernels[0].Launches <= 20 {
		t.Errorf("got %+v, %v", s, err)
	}
	_, err = cuda.Trial(t.Context(), forever, inject.Trial{Limit: 300 * time.Millisecond, Enough: func(*inject.Survey) bool { return false }})
	if failure, ok := errors.AsType[*measure.Failure](err); !ok || failure.Kind != measure.Timeout {
		t.Errorf("a run that never has enough gave %v", err)
	}
	if s, err := cuda.Survey(t.Context(), inject.Program{Args: []string{program, "work"}, Dir: t.TempDir(), KeepFiles: true}, 0); err != nil || !s.Unprotected {
		t.Errorf("a program outside the overlay gave %+v, %v", s, err)
	}
}

func testBadPrograms(t *testing.T, cuda *inject.CUDA, program string) {
	for script, want := range map[string]string{
		`"$0" fail`:  "exit status 4): make it run on its own first, or name the status with --allow-exit\nIts output ends:\n  no input file",
		`"$0" quiet`: "launched no kernel",
		`true`:       "never started the CUDA driver",
		`sleep 60`:   "raise --survey-time",
	} {
		if _, err := cuda.Survey(t.Context(), within(t.TempDir(), shell(script, program)), time.Second); !fault.IsInput(err) || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", script, err, want)
		}
	}
	_, err := cuda.Survey(t.Context(), within(t.TempDir(), shell(`STANDIN_BUSY=1 "$0" work`, program)), 0)
	if err == nil || fault.IsInput(err) || !strings.Contains(err.Error(), "MULTIPLE_SUBSCRIBERS") {
		t.Errorf("with CUPTI taken, got %v", err)
	}
	if _, err := (inject.Program{Args: []string{program + "-gone"}}).Inspect(); !fault.IsInput(err) {
		t.Errorf("a missing program gave %v", err)
	}
}

// The program leaves the process group, so only the library can end it.
func testStopping(t *testing.T, cuda *inject.CUDA, program string) {
	forever, dir := shell(`"$0" forever; :`, program), t.TempDir()
	s, err := cuda.Survey(t.Context(), within(dir, forever), 700*time.Millisecond)
	if err != nil || !s.Stopped || s.Kernels[0].Launches == 0 {
		t.Fatalf("got %+v, %v", s, err)
	}
	expectEnded(t, filepath.Join(dir, "survey.log"))

	ctx, cancel := context.WithTimeout(t.Context(), 700*time.Millisecond)
	defer cancel()
	if _, err := cuda.Survey(ctx, within(dir, forever), 0); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("an interrupted survey gave %v", err)
	}
	expectEnded(t, filepath.Join(dir, "survey.log"))

	limits := inject.Limits{DiskBytes: 1 << 30, StopEarly: true}
	if outcomes, err := cuda.Capture(t.Context(), within(dir, forever), []inject.Request{{Name: "idle", Symbol: "idle", Skip: 3}}, limits); err != nil || outcomes[0].Path == "" {
		t.Errorf("got %+v, %v", outcomes, err)
	}
	expectEnded(t, filepath.Join(dir, "capture.log"))
}

func expectEnded(t *testing.T, log string) {
	t.Helper()
	text, _ := os.ReadFile(log)
	pid, _, _ := strings.Cut(string(text), "\n")
	for range 1000 {
		if _, err := os.Readlink("/proc/" + pid + "/exe"); pid != "" && err != nil {
			return
		}
		time.Sleep(10 * time.Millisecond)
	}
	t.Errorf("process %q is still running", pid)
}

var (
	third     = inject.Request{Name: "third", Symbol: "step", Shape: capture.Shape{Block: gpu.Dim{128, 1, 1}, Grid: gpu.Dim{100, 1, 1}}, Skip: 2, Globals: []string{"counter", "absent"}}
	clustered = inject.Request{Name: "clustered", Symbol: "step", Shape: capture.Shape{Block: gpu.Dim{256, 1, 1}, Grid: gpu.Dim{40, 1, 1}}}
)

func open(t *testing.T, o inject.Outcome) *capture.Capture {
	t.Helper()
	c, err := capture.Open(o.Path)
	if err == nil {
		err = c.Verify()
	}
	if err != nil {
		t.Fatalf("%+v: %v", o, err)
	}
	return c
}

func sizes(c *capture.Capture) (list []uint64) {
	for _, r := range c.Regions {
		list = append(list, r.Size)
	}
	slices.Sort(list)
	return list
}

func testCapture(t *testing.T, cuda *inject.CUDA, program string) {
	dir, requests := t.TempDir(), []inject.Request{third, clustered, {Name: "never", Symbol: "step", Skip: 99}}
	outcomes, err := cuda.Capture(t.Context(), within(dir, shell(`"$0" work & "$0" work; wait`, program)), requests, inject.Limits{DiskBytes: 1 << 30, TakeAllBytes: 1 << 30})
	if err != nil || outcomes[2] != (inject.Outcome{}) {
		t.Fatalf("got %+v, %v", outcomes, err)
	}
	c := open(t, outcomes[0])
	if want := []uint64{4, 13, 24, 45, 7000, 5 << 20}; !slices.Equal(sizes(c), want) || c.Arch != "sm_90" || c.Limits[0] != 2048 {
		t.Errorf("got regions of %v, want %v, in %+v", sizes(c), want, c)
	}
	for i := range c.Regions {
		r := &c.Regions[i]
		offset, written := map[uint64]int64{4: 0, 13: 0, 45: 0, 5 << 20: 5<<20 - 1}[r.Size]
		before, after := []byte{0}, []byte{0}
		_, beforeErr := c.Before(r).ReadAt(before, offset)
		_, afterErr := c.After(r).ReadAt(after, offset)
		if written && (before[0] != 2 || after[0] != 3) || beforeErr != nil || afterErr != nil {
			t.Errorf("%s went from %d to %d (%v, %v), want from 2 to 3", r, before[0], after[0], beforeErr, afterErr)
		}
		if r.Size == 5<<20 && r.Before[0] != r.After[1] {
			t.Errorf("equal chunks have the names %v and %v", r.Before, r.After)
		}
	}
	if c := open(t, outcomes[1]); !c.Cooperative || len(c.LaunchAttributes) != 1 || c.LaunchAttributes[4][0] != 2 {
		t.Errorf("got %+v, want a cooperative launch in clusters of 2", c)
	}
}

func testReach(t *testing.T, cuda *inject.CUDA, program string) {
	outcomes, err := cuda.Capture(t.Context(), within(t.TempDir(), inject.Program{Args: []string{program, "work"}}), []inject.Request{clustered}, inject.Limits{DiskBytes: 1 << 30})
	if err != nil {
		t.Fatal(err)
	}
	if c, want := open(t, outcomes[0]), []uint64{13, 24, 45, 5 << 20}; !slices.Equal(sizes(c), want) || c.OmittedBytes != 7000 {
		t.Errorf("got regions of %v and %d bytes omitted, want %v and 7000", sizes(c), c.OmittedBytes, want)
	}
}

func testLimits(t *testing.T, cuda *inject.CUDA, program string) {
	// A limit on the size of files fails a write just as a full disk does.
	for want, c := range map[string]struct {
		script string
		bytes  uint64
	}{
		"raise --capture-limit": {`"$0" work`, 1 << 20},
		"File too large":        {`trap '' XFSZ; ulimit -f 100; "$0" work`, 1 << 30},
	} {
		dir := t.TempDir()
		outcomes, err := cuda.Capture(t.Context(), within(dir, shell(c.script, program)), []inject.Request{third}, inject.Limits{DiskBytes: c.bytes})
		if err != nil || outcomes[0].Path != "" || !strings.Contains(outcomes[0].Refusal, want) {
			t.Errorf("got %+v, %v; want a refusal with %q", outcomes, err, want)
		}
		if left, _ := filepath.Glob(filepath.Join(dir, "*", "*.part")); len(left) > 0 {
			t.Errorf("half-written files are left: %v", left)
		}
	}
}

func TestHIPProgramIsPointedToCommands(t *testing.T) {
	dir, cc := t.TempDir(), testenv.Tool(t, "cc")
	library, program := filepath.Join(dir, "libamdhip64.so"), filepath.Join(dir, "hip")
	for _, args := range [][]string{
		{"-shared", "-o", library, testenv.Write(t, dir, "runtime.c", "int hipInit(void) { return 0; }")},
		{"-o", program, testenv.Write(t, dir, "main.c", "int hipInit(void); int main(void) { return hipInit(); }"), "-L", dir, "-lamdhip64"},
	} {
		if out, err := exec.Command(cc, args...).CombinedOutput(); err != nil {
			t.Fatalf("%v\n%s", err, out)
		}
	}
	if traits, err := (inject.Program{Args: []string{program}}).Inspect(); err != nil || !traits.HIP {
		t.Errorf("got %+v, %v", traits, err)
	}
	if vendor := (inject.Program{Args: []string{program}}).Vendor(); vendor != gpu.AMD {
		t.Errorf("got %v", vendor)
	}
}

func TestTextureInstructionsAreFound(t *testing.T) {
	cubin := testenv.Build(t, "nvcc", "-cubin", "-arch=sm_90", testenv.Write(t, t.TempDir(), "k.cu", `extern "C" __global__ void plain(float* TEX) { *TEX = 1; }
extern "C" __global__ void fetches(cudaTextureObject_t t, float* p) { *p = tex1Dfetch<float>(t, 0); }
extern "C" __global__ void stores(cudaSurfaceObject_t s) { surf2Dwrite(1.f, s, 0, 0); }`))
	var capturer inject.Capturer = new(inject.CUDA)
	for name, want := range map[string]bool{"plain": false, "fetches": true, "stores": true} {
		if got, err := capturer.UsesTextures(t.Context(), cubin, name, ""); got != want || err != nil {
			t.Errorf("%s: got %v, %v", name, got, err)
		}
	}
}
