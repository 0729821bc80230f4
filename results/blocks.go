package results

// Blocks is what is known of the blocks that a kernel is launched with, which decides how far a winner may lower the
// largest block that can be launched. The zero value sets no limit.
type Blocks struct {
	// Largest is the most threads of any known launch. It is at At in the source, or else in the study Study, or else it is Stated.
	Largest int   `json:"largest,omitempty"`
	At      Place `json:"at,omitzero"`
	Study   int64 `json:"study,omitempty"`
	// Seen is the largest block that the study's program launched, or zero.
	Seen int `json:"seen,omitempty"`
	// Stated is the largest block that the user has said there will be, or zero.
	Stated int `json:"stated,omitempty"`
	// Doubt says why there may be larger blocks, and DoubtAt where, if at one place.
	Doubt   Doubt `json:"doubt,omitempty"`
	DoubtAt Place `json:"doubt_at,omitzero"`
	// Sites are the launches in the source. For a library's kernel they are the user's calls that are likeliest to launch it.
	Sites []Place `json:"sites,omitempty"`
	// Policy is set where there is one such call, and its execution policy can take a bound.
	Policy Policy `json:"policy,omitzero"`
}

// Doubt is a reason why the launches of a kernel are not all known.
type Doubt string

// The doubts.
const (
	AtRunTime   Doubt = "run-time"    // a launch has a block that the host compiler does not know
	Addressed   Doubt = "addressed"   // the kernel's address is taken
	NotLaunched Doubt = "unlaunched"  // no known unit launches it
	ByOption    Doubt = "option"      // a build option may set a launch's block
	UnderIf     Doubt = "conditional" // a use of it is under an #if that this build skips
	Unreadable  Doubt = "unreadable"  // the host code of a unit that names it does not compile
)

// Least gives the largest block that a winner must allow, where the source allows own threads.
func (b Blocks) Least(own int) int {
	if b.Doubt != "" && b.Stated == 0 {
		return own
	}
	return min(max(b.Largest, b.Stated), own)
}
