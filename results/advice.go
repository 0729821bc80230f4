package results

import "strings"

// Advise records how a kernel that its program compiles at run time can be given one of the study's gains.
func (s *Study) Advise(g Gain, advice string) {
	if g.Lever == "" {
		s.Verdict.Advice = advice
	}
	for i := range s.Further {
		if s.Further[i].Lever == g.Lever {
			s.Further[i].Advice = advice
		}
	}
}

// Text is the reason, and then any advice.
func (v Verdict) Text() string { return strings.TrimSpace(v.Reason + " " + v.Advice) }

// Text is the reason, and then any advice.
func (f Further) Text() string { return strings.TrimSpace(f.Reason + " " + f.Advice) }
