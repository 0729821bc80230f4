package measure

import (
	"encoding/binary"
	"errors"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"lbtune/configs"
	"lbtune/gpu"
	"lbtune/internal/testenv"
)

// scratch holds what the tests build, each thing once.
var scratch string

// roles are what this binary does when a test starts it as another tuner.
var roles = map[string]func(){}

func TestMain(m *testing.M) {
	if role := os.Getenv("LBTUNE_TEST_ROLE"); role != "" {
		roles[role]()
		return
	}
	var err error
	if scratch, err = os.MkdirTemp("", "measure-"); err != nil {
		panic(err)
	}
	defer os.RemoveAll(scratch)
	m.Run()
}

func testdata(t testing.TB, name string) string {
	return filepath.Join(testenv.Root(t), "measure", "testdata", name)
}

// built gives the path of a compiler's output.
func built(t testing.TB, name, compiler string, args ...string) string {
	t.Helper()
	path := filepath.Join(scratch, name)
	if _, err := os.Stat(path); err == nil {
		return path
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		t.Fatal(err)
	}
	cmd := exec.Command(testenv.Tool(t, compiler), append(args, "-o", path)...)
	cmd.Env = append(os.Environ(), "HIP_PLATFORM=amd")
	if output, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("building %s: %v\n%s", name, err, output)
	}
	return path
}

func hostLibrary(t testing.TB, name, source string, flags ...string) string {
	t.Helper()
	return built(t, name, "g++", append(flags, "-std=c++17", "-O1", "-shared", "-fPIC", "-fno-gnu-unique", "-x", "c++", testdata(t, source))...)
}

func contents(t testing.TB, path string) []byte {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

// rig is a GPU, real or stood in for, and testdata/kernels.cu built for it.
type rig struct {
	vendor gpu.Vendor
	image  []byte
}

// standIn has the workers that this test starts load a stand-in driver.
func standIn(t *testing.T, vendor gpu.Vendor) rig {
	t.Helper()
	var library string
	if vendor == gpu.NVIDIA {
		library = hostLibrary(t, "cuda/libcuda.so.1", "standin_cuda.cc", "-I"+testenv.CUDAInclude(t))
		hostLibrary(t, "cuda/libnvidia-ml.so.1", "standin_nvml.cc")
	} else {
		testenv.Tool(t, "hipcc")
		library = hostLibrary(t, "hip/libamdhip64.so.7", "standin_hip.cc", "-I/opt/rocm/include")
	}
	t.Setenv("ROCM_PATH", "")
	t.Setenv("LD_LIBRARY_PATH", filepath.Dir(library))
	shared := lockDir
	lockDir = scratch
	t.Cleanup(func() { lockDir = shared })
	return rig{vendor, contents(t, hostLibrary(t, "kernels.so", "kernels.cu"))}
}

func kernelsFor(t testing.TB, arch string) rig {
	t.Helper()
	source := testdata(t, "kernels.cu")
	if strings.HasPrefix(arch, "gfx") {
		return rig{gpu.AMD, contents(t, built(t, arch+".co", "hipcc", "--genco", "--offload-arch="+arch, source))}
	}
	return rig{gpu.NVIDIA, contents(t, built(t, arch+".cubin", "nvcc", "-cubin", "-arch="+arch, source))}
}

// found spares each test the driver's start-up.
var found []Device

func realGPU(t *testing.T) rig {
	t.Helper()
	testenv.GPU(t)
	if found == nil {
		var err error
		if found, err = Devices(t.Context()); err != nil {
			t.Fatal(err)
		}
	}
	return kernelsFor(t, found[0].Arch)
}

func realNVIDIA(t *testing.T) rig {
	t.Helper()
	r := realGPU(t)
	if r.vendor != gpu.NVIDIA {
		t.Skip("needs an NVIDIA GPU")
	}
	return r
}

// trials is a session with a test's helpers.
type trials struct {
	*Session
	rig
	t *testing.T
}

func (r rig) open(t *testing.T, options Options) trials {
	t.Helper()
	if options.vendor = r.vendor; testenv.Small() {
		options.flushBytes = 64 << 10
	}
	s, err := Open(t.Context(), options)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { s.Close() })
	return trials{s, r, t}
}

// size ends a buffer partway through its second chunk, and off a word's edge.
const size = 256<<10/4 + 1001

func floats(values ...float32) configs.Data {
	data := configs.Data{Fill: configs.FillPattern}
	for _, x := range values {
		data.Pattern = binary.LittleEndian.AppendUint32(data.Pattern, math.Float32bits(x))
	}
	return data
}

// vectors is the workload that every test kernel takes: out, all ones, then in, random, then n.
func vectors(name string, n int) configs.Workload {
	return configs.Workload{
		Name: name, Where: "job.yaml:4",
		Launch: gpu.Launch{Block: gpu.Dim{256}, Grid: gpu.Dim{(n + 255) / 256}},
		Args: []configs.Arg{
			{Name: "out", Type: configs.Float32, Count: int64(n), Data: floats(1), Where: "job.yaml:5"},
			{Name: "in", Type: configs.Float32, Count: int64(n), Data: configs.Data{Fill: configs.FillRandom, Low: 1, High: 2}, Where: "job.yaml:6"},
			{Name: "n", Type: configs.Int32, Value: binary.LittleEndian.AppendUint32(nil, uint32(n))},
		},
	}
}

func (r rig) code(kernel string) Code {
	return Code{Key: kernel, Image: r.image, Symbol: kernel, Globals: map[string]string{"ns::scale": "scale", "total": "total", "launches": "launches"}}
}

func (s trials) load(workloads ...configs.Workload) {
	s.t.Helper()
	if err := s.Load(s.t.Context(), workloads); err != nil {
		s.t.Fatal(err)
	}
}

// expect prepares a kernel, and checks the outcome and that the detail holds some words.
func (s trials) expect(kernel string, output Output, words string) Trial {
	s.t.Helper()
	return s.expectCode(s.code(kernel), output, words)
}

func (s trials) expectCode(code Code, output Output, words string) Trial {
	s.t.Helper()
	trial, err := s.Prepare(s.t.Context(), code)
	if err != nil || trial.Output != output || !strings.Contains(trial.Detail, words) || trial.MS[0] <= 0 {
		s.t.Fatalf("%s: got %+v, %v; want %s with %q", code.Key, trial, err, output, words)
	}
	return trial
}

func (s trials) expectFailure(code Code, kind FailureKind, words string) Failure {
	s.t.Helper()
	_, err := s.Prepare(s.t.Context(), code)
	failure, ok := errors.AsType[*Failure](err)
	if !ok || failure.Kind != kind || !strings.Contains(failure.Message, words) {
		s.t.Fatalf("%s: got %#v; want %s with %q", code.Key, err, kind, words)
	}
	return *failure
}

func (s trials) sample(key string, workload int) Sample {
	s.t.Helper()
	sample, err := s.Sample(s.t.Context(), key, workload)
	if err != nil || sample.MS <= 0 {
		s.t.Fatalf("sampling %s: %+v, %v", key, sample, err)
	}
	return sample
}
