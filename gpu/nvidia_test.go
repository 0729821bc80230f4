package gpu

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"lbtune/internal/testenv"
)

func output(t *testing.T, input, tool string, args ...string) string {
	t.Helper()
	cmd := exec.Command(tool, args...)
	cmd.Stdin = strings.NewReader(input)
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", tool, err, out)
	}
	return string(out)
}

// question is a kernel's resources and its launch.
type question struct {
	r Resources
	l Launch
}

// The oracle is told only a multiprocessor's threads, which TestIgnoredBoundsAgreeWithPtxas checks, and before
// sm_70 its shared memory.
func TestOccupancyAgreesWithTheToolkit(t *testing.T) {
	oracle := filepath.Join(t.TempDir(), "occupancy")
	output(t, "", testenv.Tool(t, "nvcc"), "--cudart=none", "--cudadevrt=none", "--no-device-link", filepath.Join(testenv.Root(t), "gpu/testdata/occupancy.cc"), "-o", oracle)
	for _, a := range nvidiaArchs {
		t.Run(a.Name(), func(t *testing.T) {
			ask := func(questions []question) []string {
				var input strings.Builder
				for _, q := range questions {
					fmt.Fprintln(&input, a.capability, a.threads, a.sharedKiB, q.l.Block.Count(), q.r.Registers, q.r.SharedBytes, q.l.SharedBytes, q.r.Barriers)
				}
				answers := strings.Split(strings.TrimSpace(output(t, input.String(), oracle)), "\n")
				if len(answers) != len(questions) {
					t.Fatalf("%d answers to %d questions", len(answers), len(questions))
				}
				if answers[0] == "unknown" && a.capability >= 100 {
					t.Skip("this toolkit is older than the GPU")
				}
				return answers
			}
			random := rand.New(rand.NewPCG(uint64(a.capability), 1))
			upTo := func(most, halvings int) int { return random.IntN(most>>random.IntN(halvings+1) + 1) }
			questions := make([]question, 5000)
			for i := range questions {
				questions[i] = question{Resources{Registers: upTo(255, 3), SharedBytes: upTo(48<<10, 16), Barriers: upTo(16, 4)},
					Launch{Block: Dim{1 + upTo(1050, 6)}, SharedBytes: upTo(240<<10, 18)}}
			}
			for i, answer := range ask(questions) {
				q := questions[i]
				got := a.Occupancy(q.r, q.l)
				blocks, limits, _ := strings.Cut(answer, " ")
				if strconv.Itoa(got.Blocks) != blocks || !strings.Contains(limits, string(got.Limit)) || got.Limit == LimitRegisters && limits != "registers" {
					t.Fatalf("%+v: got %+v, and the toolkit says %s", q, got, answer)
				}
			}

			// The cap is the most registers that leave room for the bound's blocks.
			var bounds []Bound
			questions = nil
			for threads := 1; threads <= MaxBlockThreads; threads += 1 + random.IntN(16) {
				for _, b := range a.Bounds(threads) {
					l := Launch{Block: Dim{threads}}
					bounds, questions = append(bounds, b), append(questions, question{Resources{Registers: a.RegisterCap(b)}, l}, question{Resources{Registers: a.RegisterCap(b) + 1}, l})
				}
			}
			for i, answer := range ask(questions) {
				b := bounds[i/2]
				blocks, _ := strconv.Atoi(strings.Fields(answer)[0])
				if fits := blocks >= max(b.MinResident, 1); fits != (i%2 == 0) && questions[i].r.Registers <= nvidiaMaxRegisters {
					t.Fatalf("the cap of %s is %d, and at %d registers the toolkit says %s", b, a.RegisterCap(b), questions[i].r.Registers, answer)
				}
			}
		})
	}
}

// forPtxasTargets runs a test on each architecture that either toolkit compiles for, with a function that
// assembles one body under each of the bounds and gives the log. Kernel i is named ki.
func forPtxasTargets(t *testing.T, test func(t *testing.T, a nvidia, assemble func(body string, bounds []Bound) string)) {
	assemblers := map[string]string{}
	for _, nvcc := range []string{cmp.Or(os.Getenv("LBTUNE_TEST_NVCC2"), "nvcc"), "nvcc"} {
		nvcc = testenv.Tool(t, nvcc)
		for _, name := range strings.Fields(output(t, "", nvcc, "--list-gpu-code")) {
			assemblers[name] = filepath.Join(filepath.Dir(nvcc), "ptxas")
		}
	}
	for _, a := range nvidiaArchs {
		if assemblers[a.Name()] == "" {
			continue
		}
		t.Run(a.Name(), func(t *testing.T) {
			t.Parallel()
			test(t, a, func(body string, bounds []Bound) string {
				ptx := ".version 7.0\n.target sm_50\n.address_size 64\n"
				for i, b := range bounds {
					ptx += fmt.Sprintf(".entry k%d(.param .u64 p) .maxntid %d .minnctapersm %d {\n%s ret; }\n", i, b.MaxThreads, b.MinResident, body)
				}
				dir := t.TempDir()
				return output(t, "", assemblers[a.Name()], "-v", "-arch", a.Name(), testenv.Write(t, dir, "k.ptx", ptx), "-o", filepath.Join(dir, "k.cubin"))
			})
		})
	}
}

func TestIgnoredBoundsAgreeWithPtxas(t *testing.T) {
	forPtxasTargets(t, func(t *testing.T, a nvidia, assemble func(string, []Bound) string) {
		var bounds []Bound
		for _, threads := range []int{1, 32, 65, 100, 128, 200, 256, 384, 512, 700, 1024} {
			most := a.mostBlocks(threads)
			bounds = append(bounds, Bound{MaxThreads: threads, MinResident: most}, Bound{MaxThreads: threads, MinResident: most + 1})
		}
		log := assemble("", bounds)
		for i, b := range bounds {
			if warned := regexp.MustCompile(fmt.Sprintf(`warning.* k%d\b.*ignored`, i)).MatchString(log); warned != (a.Ignored(b) != "") {
				t.Errorf("%s: Ignored gives %q, and ptxas warns: %t", b, a.Ignored(b), warned)
			}
		}
	})
}

func TestRegisterCapAgreesWithPtxas(t *testing.T) {
	// Volatile accesses keep their order, so all 272 values are live at once.
	body := ".reg .u64 %a; .reg .v4 .u32 %v<68>; ld.param.u64 %a, [p];\n"
	for _, access := range []string{"ld.volatile.global.v4.u32 %%v%d, [%%a];\n", "st.volatile.global.v4.u32 [%%a], %%v%d;\n"} {
		for i := range 68 {
			body += fmt.Sprintf(access, i)
		}
	}
	forPtxasTargets(t, func(t *testing.T, a nvidia, assemble func(string, []Bound) string) {
		random, bounds := rand.New(rand.NewPCG(uint64(a.capability), 2)), make([]Bound, 6)
		for i := range bounds {
			threads := 1 + random.IntN(MaxBlockThreads>>random.IntN(4))
			bounds[i] = Bound{MaxThreads: threads, MinResident: 1 + random.IntN(a.mostBlocks(threads))}
		}
		log := assemble(body, bounds)
		for i, b := range bounds {
			used := regexp.MustCompile(fmt.Sprintf(`(?s)entry function 'k%d'.*?Used (\d+) registers`, i)).FindStringSubmatch(log)
			if n, _ := strconv.Atoi(used[1]); n > a.RegisterCap(b) || n <= a.RegisterCap(b)-nvidiaRegisterStep {
				t.Errorf("the cap of %s is %d, and ptxas uses %d", b, a.RegisterCap(b), n)
			}
		}
	})
}

func TestNVIDIANames(t *testing.T) {
	for name, known := range map[string]bool{"sm_70": true, "SM_90A": true, "sm_121f": true, "sm_90f": false, "sm_80a": false, "sm_61": true, "sm_35": false, "sm_900": false, "90": false} {
		if _, err := Lookup(name); (err == nil) != known || err != nil && !strings.Contains(err.Error(), "sm_121") {
			t.Errorf("Lookup(%q): %v", name, err)
		}
	}
}
