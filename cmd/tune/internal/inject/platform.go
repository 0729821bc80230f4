// Package inject runs an unmodified GPU program with a small library loaded into it: to survey its launches, to capture
// some, or to swap rebuilt code in. A Platform does that for one vendor. The libraries' C source is in src; each is built
// on first use and cached. The package assumes Linux.
package inject

import (
	"context"
	"time"

	"lbtune/compile"
	"lbtune/gpu"
)

// Platform is what `tune app` and `tune exec` need of a vendor. A program's runs keep their files and logs in its Dir.
type Platform interface {
	// Prepare builds what Survey and Trial need, from the toolkit of the compiler, which may be empty.
	Prepare(ctx context.Context, compiler string) error
	// Survey runs p, for at most limit unless that is zero. Its Calls include those of earlier surveys of p.
	Survey(ctx context.Context, p Program, limit time.Duration) (*Survey, error)
	// Trial is a survey with changes. If the program fails or overruns, the error is a *measure.Failure, and in the second case
	// the survey so far comes with it. Its modules last until the next trial, or EndTrials.
	Trial(ctx context.Context, p Program, t Trial) (*Survey, error)
	// Select gives the settings under which a program sees only those of the GPUs that this process sees.
	Select(devices []int) []string
	// ExecEnv gives the settings under which a program and its children load the replacements, at full speed. They hold once
	// this process has turned into that program.
	ExecEnv(ctx context.Context, program string, replacements []Replacement) ([]string, error)

	// ReadImage reads one of a survey's modules, and names the architecture that it is for.
	ReadImage(image []byte) (module *compile.Module, arch string, err error)
	// Fit makes a rebuilt module ready to take the place of one that ran, in which the program looks the names up.
	Fit(rebuilt, ran []byte, names []string) ([]byte, error)
}

// Capturer is a Platform whose launches can be captured for replays. On any other, the program times every code.
type Capturer interface {
	// Capture runs p and captures the requested launches. It gives an outcome for each request even beside an error, since
	// a program may fail after its launches were captured.
	Capture(ctx context.Context, p Program, requests []Request, limits Limits) ([]Outcome, error)
	// UsesTextures reports whether a kernel of one of a survey's modules follows handles that a capture cannot.
	UsesTextures(ctx context.Context, module, symbol, compiler string) (bool, error)
}

// For gives a vendor's platform.
func For(vendor gpu.Vendor) Platform {
	if vendor == gpu.AMD {
		return &HIP{}
	}
	return &CUDA{}
}

// Vendor gives the vendor whose GPU a program is likely to use here. It starts no GPU.
func (p Program) Vendor() gpu.Vendor {
	if traits, _ := p.Inspect(); traits.HIP {
		return gpu.AMD
	}
	if _, err := findDriver(); err != nil {
		return gpu.AMD
	}
	return gpu.NVIDIA
}
