package runner

import (
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"time"

	"golang.org/x/term"

	"lbtune/tuner"
)

const (
	// A terminal's one line is rewritten this often, and a pipe gets a new line this often.
	terminalInterval = 100 * time.Millisecond
	pipeInterval     = 10 * time.Second
)

type progress struct {
	mu       sync.Mutex
	w        io.Writer
	terminal bool
	last     time.Time
}

func newProgress(w io.Writer) *progress {
	if w == nil {
		w = io.Discard
	}
	p := &progress{w: w, terminal: IsTerminal(w)}
	if !p.terminal {
		p.last = time.Now() // short work says nothing
	}
	return p
}

// IsTerminal reports whether w is a terminal that can move its cursor.
func IsTerminal(w io.Writer) bool {
	f, ok := w.(*os.File)
	return ok && term.IsTerminal(int(f.Fd())) && os.Getenv("TERM") != "dumb"
}

func (p *progress) update(at tuner.Progress) {
	const widest = 40
	if family, _, isTemplate := strings.Cut(at.Kernel, "<"); isTemplate && len(at.Kernel) > widest {
		at.Kernel = family + "<…>"
	}
	line := fmt.Sprintf("%.*s on %s: %s", widest, at.Kernel, at.Arch, at.Stage)
	switch {
	case at.Total > 0:
		line += fmt.Sprintf(", %d of %d", at.Done, at.Total)
	case at.Done > 0 && at.Arch == "": // a whole program
		line = fmt.Sprintf("%s: %s %d", at.Kernel, at.Stage, at.Done)
	case at.Done > 0:
		line += fmt.Sprintf(", round %d", at.Done)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	switch since := time.Since(p.last); {
	case p.terminal && since >= terminalInterval:
		fmt.Fprint(p.w, "\r\x1b[K", line)
	case !p.terminal && since >= pipeInterval:
		fmt.Fprintln(p.w, line)
	default:
		return
	}
	p.last = time.Now()
}

// say prints a line that stays.
func (p *progress) say(message string) {
	p.clear()
	p.mu.Lock()
	defer p.mu.Unlock()
	fmt.Fprintln(p.w, message)
}

func (p *progress) clear() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.terminal {
		fmt.Fprint(p.w, "\r\x1b[K")
	}
}
