// Package progress tells the user what a long command is doing, and how much is left: on one line of a terminal, or now and
// then in a log. The line travels in a context, so whatever may be slow begins a Step there, and need not know who shows it.
package progress

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"
)

// Step is something that is being done. It is safe for concurrent use. Under a context without a Line it is nil, and does nothing.
type Step struct {
	line        *Line
	text        string
	began       time.Time
	done, total int
	// job is set for one of many that share the processors, and waiting until it has one.
	job, waiting bool
	// logged is set once a log has had a line about it.
	logged bool
}

// Begin shows text, such as "reading tune.db", until End is called.
func Begin(ctx context.Context, text string) *Step { return begin(ctx, &Step{text: text}) }

// Count is Begin for work of so many parts. Advance follows each.
func Count(ctx context.Context, text string, total int) *Step {
	return begin(ctx, &Step{text: text, total: total})
}

// Queue is Begin for a job that waits for its turn, which Start follows. The line names the oldest job and counts the others.
func Queue(ctx context.Context, text string) *Step {
	return begin(ctx, &Step{text: text, job: true, waiting: true})
}

func begin(ctx context.Context, s *Step) *Step {
	if s.line, _ = ctx.Value(lineKey{}).(*Line); s.line == nil {
		return nil
	}
	s.began = time.Now()
	s.change(func() { s.line.steps = append(s.line.steps, s) })
	return s
}

func (s *Step) change(f func()) {
	if s != nil {
		s.line.mu.Lock()
		defer s.line.mu.Unlock()
		f()
	}
}

// Start says that a job's turn has come.
func (s *Step) Start() { s.change(func() { s.waiting = false }) }

// Advance counts one more part as done.
func (s *Step) Advance() { s.change(func() { s.done++ }) }

// Set replaces the text.
func (s *Step) Set(text string) { s.change(func() { s.text = text }) }

// End takes the step away. Once the last has ended, nothing of the line is left on the terminal.
func (s *Step) End() {
	last := false
	s.change(func() {
		s.line.steps = slices.DeleteFunc(s.line.steps, func(other *Step) bool { return other == s })
		last = len(s.line.steps) == 0
	})
	if last {
		s.line.refresh()
	}
}

// describe gives the steps in the order begun, and then the jobs.
func describe(steps []*Step) string {
	var parts, running []string
	waiting := 0
	for _, s := range steps {
		switch {
		case s.waiting:
			waiting++
		case s.job:
			running = append(running, s.text)
		case s.total > 1:
			parts = append(parts, fmt.Sprintf("%s, %d of %d left", s.text, s.total-s.done, s.total))
		case !slices.Contains(parts, s.text):
			parts = append(parts, s.text)
		}
	}
	if len(running) > 0 {
		jobs := running[0]
		if len(running) > 1 {
			jobs += fmt.Sprintf(" and %d more", len(running)-1)
		}
		if waiting > 0 {
			jobs += fmt.Sprintf(", %d waiting", waiting)
		}
		parts = append(parts, jobs)
	}
	return strings.Join(parts, "; ")
}
