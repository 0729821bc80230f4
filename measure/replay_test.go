package measure

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"lbtune/configs"
	"lbtune/gpu"
	"lbtune/internal/capture"
	"lbtune/internal/fault"
	"lbtune/internal/testenv"
	"lbtune/measure/internal/driver"
)

// The output of a recorded launch spans two chunks, and its input is mapped host memory on the next page.
const (
	recordedCount = capture.ChunkBytes/4 + 1000
	recordedOut   = 0x5000_0020_0100
	recordedIn    = recordedOut + 2*capture.ChunkBytes
)

const stackLimit, printfLimit = 0, 1 // CU_LIMIT_STACK_SIZE and CU_LIMIT_PRINTF_FIFO_SIZE

// recording is a capture made by hand, of a launch of one of the test kernels.
type recording struct {
	capture.Capture
	t   *testing.T
	dir string
}

func repeated(x float32, count int) []byte { return slices.Repeat(floats(x).Pattern, count) }

// record describes a launch that found ones in out and twos in in, and left result in out.
func record(t *testing.T, kernel string, result float32) *recording {
	r := &recording{t: t, dir: t.TempDir(), Capture: capture.Capture{
		Symbol: kernel, Shape: capture.Shape{Block: gpu.Dim{256, 1, 1}, Grid: gpu.Dim{(recordedCount + 255) / 256, 1, 1}},
		Params: []capture.Bytes{driver.Pointer(recordedOut).Bytes(), driver.Pointer(recordedIn).Bytes(), binary.LittleEndian.AppendUint32(nil, recordedCount)},
		Limits: map[int]uint64{stackLimit: 4096},
	}}
	r.add(capture.Device, "", recordedOut, repeated(1, recordedCount), repeated(result, recordedCount))
	r.add(capture.Host, "", recordedIn, repeated(2, recordedCount), repeated(2, recordedCount))
	return r
}

func (r *recording) add(kind capture.Kind, name string, address uint64, before, after []byte) {
	store := func(data []byte) (hashes []capture.Hash) {
		for chunk := range slices.Chunk(data, capture.ChunkBytes) {
			hashes = append(hashes, capture.Sum(chunk))
			testenv.Write(r.t, r.dir, filepath.Join(capture.DataFolder, capture.Sum(chunk).String()), string(chunk))
		}
		return hashes
	}
	r.Regions = append(r.Regions, capture.Region{Kind: kind, Name: name, Address: address, Size: uint64(len(before)), Before: store(before), After: store(after)})
}

func (r *recording) workload() configs.Workload {
	text, err := json.Marshal(struct {
		Format  string
		Version int
		capture.Capture
	}{"lbtune capture", 1, r.Capture})
	if err != nil {
		r.t.Fatal(err)
	}
	return configs.Workload{Name: r.Symbol, Capture: testenv.Write(r.t, r.dir, "launch.capture", string(text))}
}

func (s trials) withGlobals(kernel string, names ...string) Code {
	code := Code{Key: kernel, Image: s.image, Symbol: kernel, Globals: map[string]string{}}
	for _, name := range names {
		code.Globals[name] = name
	}
	return code
}

func TestReplayReproducesTheProgram(t *testing.T) {
	r := standIn(t, gpu.NVIDIA)
	t.Setenv("STANDIN_TAKEN", testenv.Write(t, t.TempDir(), "taken", ""))
	s := r.open(t, Options{})
	clustered := record(t, "right", 5)
	clustered.LaunchAttributes = map[int]capture.Bytes{4: {2, 0, 0, 0, 1, 0, 0, 0, 1, 0, 0, 0}}
	s.load(record(t, "right", 5).workload(), clustered.workload())
	s.expectCode(s.withGlobals("right"), Identical, "")
	s.sample("right", 1)
	s.expectCode(s.withGlobals("right"), Identical, "") // it adds to its output, which must have been restored

	// A code's own launch is taken. Clusters of two cannot fill its odd grid.
	reshaped := s.withGlobals("right")
	odd := gpu.Launch{Block: gpu.Dim{512}, Grid: gpu.Dim{(recordedCount+511)/512 | 1}}
	reshaped.Launches = []gpu.Launch{odd, clustered.Launch()}
	s.expectCode(reshaped, Identical, "")
	reshaped.Launches[1] = odd
	s.expectFailure(reshaped, LaunchError, "")

	s.load(record(t, "right", 5.00001).workload())
	s.expectCode(s.withGlobals("right"), WithinTolerance, "close to the program's output")
}

// replayInOneWorker replays captures that all claim the same addresses.
func replayInOneWorker(t *testing.T, r rig) trials {
	s := r.open(t, Options{WarmCache: true})
	first := workerID(s.Session)
	for range 8 {
		s.load(record(t, "right", 5).workload())
		s.expectCode(s.withGlobals("right"), Identical, "")
	}
	if now := workerID(s.Session); now != first {
		t.Errorf("worker %d took the place of %d", now, first)
	}
	return s
}

func TestGPUOneWorkerReplaysCaptureAfterCapture(t *testing.T) { replayInOneWorker(t, realNVIDIA(t)) }

func TestOneWorkerReplaysCaptureAfterCapture(t *testing.T) {
	r := standIn(t, gpu.NVIDIA)
	t.Setenv("STANDIN_MEMORY", "16000000") // too little for what three captures would leave behind
	s := replayInOneWorker(t, r)

	// A limit that a used context can neither take nor give back costs a new worker, and nothing else.
	printing := record(t, "right", 5)
	printing.Limits[printfLimit] = 8 << 20
	for _, next := range []*recording{printing, record(t, "right", 5)} {
		before := workerID(s.Session)
		s.load(next.workload())
		if s.expectCode(s.withGlobals("right"), Identical, ""); workerID(s.Session) == before {
			t.Errorf("the limits %v were not those of a new context", next.Limits)
		}
	}
}

func TestAStudyGivesBackTheStackThatItsCodesNeeded(t *testing.T) {
	r := standIn(t, gpu.NVIDIA)
	t.Setenv("STANDIN_MEMORY", "16000000")
	s := r.open(t, Options{WarmCache: true})
	first, spilling := workerID(s.Session), record(t, "right", 5)
	spilling.Limits = nil
	s.load(spilling.workload())
	s.expectCode(s.withGlobals("right"), Identical, "") // every stand-in kernel needs twice the usual stack
	s.load(configs.Workload{Name: "large", Args: []configs.Arg{{Name: "all", Type: "float32", Count: 3_700_000}}})
	if workerID(s.Session) != first {
		t.Error("the memory was there only in a new worker")
	}
}

func TestReplayIsNeverSilentlyWrong(t *testing.T) {
	s := standIn(t, gpu.NVIDIA).open(t, Options{})
	for kernel, result := range map[string]float32{"right": 6, "idle": 5, "spoils_input": 5} {
		s.load(record(t, kernel, result).workload())
		s.expectFailure(s.withGlobals(kernel), LaunchError, "does not reproduce the program's own output")
	}
	s.load(record(t, "idle", 1).workload())
	s.expectCode(s.withGlobals("idle"), Unchecked, "changed no memory")
	if _, err := s.Prepare(t.Context(), s.withGlobals("right")); !fault.IsInput(err) || !strings.Contains(err.Error(), "is a launch of idle") {
		t.Errorf("another kernel's capture gave %v", err)
	}
	s.load(record(t, "clock_ticks", 5).workload())
	s.expectCode(s.withGlobals("clock_ticks"), Unchecked, "two runs of the baseline")

	r := record(t, "right", 5)
	r.Params[2] = make([]byte, 8)
	s.load(r.workload())
	s.expectFailure(s.withGlobals("right"), LaunchError, "parameters have changed")

	chunk := filepath.Join(r.dir, capture.DataFolder, r.Regions[0].Before[0].String())
	if err := os.WriteFile(chunk, make([]byte, capture.ChunkBytes), 0o600); err != nil {
		t.Fatal(err)
	}
	if err := s.Load(t.Context(), []configs.Workload{r.workload()}); !fault.IsInput(err) || !strings.Contains(err.Error(), "is damaged") {
		t.Errorf("a damaged capture gave %v", err)
	}
}

func TestACaptureThatCannotBeMappedIsNotTheDevicesFault(t *testing.T) {
	for variable, words := range map[string]string{"STANDIN_ALL_TAKEN": "are in use", "STANDIN_MEMORY": "there is no room"} {
		t.Run(variable, func(t *testing.T) {
			t.Setenv(variable, "2000000")
			s := standIn(t, gpu.NVIDIA).open(t, Options{WarmCache: true})
			err := s.Load(t.Context(), []configs.Workload{record(t, "right", 5).workload()})
			if !fault.IsInput(err) || errors.Is(err, gpu.ErrDevice) || !strings.Contains(err.Error(), words) {
				t.Errorf("got %v, want bad input with %q", err, words)
			}
		})
	}
}

func TestReplayCarriesGlobalsOver(t *testing.T) {
	s := standIn(t, gpu.NVIDIA).open(t, Options{})
	const scale, total = 0x3000_0000_0000, 0x3000_0000_0100
	r := record(t, "scaled", 6)
	r.add(capture.Global, "__nv_static_4__abc_scale", scale, repeated(3, 2), repeated(3, 2))
	r.add(capture.Global, "total", total, repeated(10, 1), repeated(13, 1))
	r.add(capture.Global, "of_another_unit", total+4, repeated(1, 1), repeated(1, 1))
	s.load(r.workload())
	s.expectFailure(s.withGlobals("scaled", "scale", "total", "launches"), LaunchError, "launches is not in the program's module")
	s.expectCode(s.withGlobals("scaled", "scale", "total"), Identical, "")

	// The launch's output is a global, passed by its address.
	r = record(t, "right", 1)
	r.add(capture.Global, "total", total, repeated(10, 1), repeated(14, 1))
	r.Params[0], r.Params[2] = driver.Pointer(total).Bytes(), capture.Bytes{1, 0, 0, 0}
	s.load(r.workload())
	s.expectCode(s.withGlobals("right", "total"), Identical, "")
}
