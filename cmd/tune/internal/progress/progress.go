// Package progress tells the user what a long command is doing: on one line of a terminal, or now and then on a pipe.
package progress

import (
	"fmt"
	"io"
	"os"
	"sync"
	"time"

	"golang.org/x/term"
)

const (
	// A terminal's one line is rewritten this often.
	terminalInterval = 100 * time.Millisecond
	// A pipe gets its first line after pipeDelay, so that short work says nothing, and then one each pipeInterval.
	pipeDelay, pipeInterval = 2 * time.Second, 10 * time.Second
)

// Line is a command's line of progress. It is safe for concurrent use, and a nil Line shows nothing.
type Line struct {
	mu       sync.Mutex
	w        io.Writer
	terminal bool
	// text is what has yet to be shown, which due does when it is set.
	text string
	due  *time.Timer
	next time.Time
}

// New makes a line on w.
func New(w io.Writer) *Line {
	if w == nil {
		return nil
	}
	l := &Line{w: w, terminal: IsTerminal(w)}
	if !l.terminal {
		l.next = time.Now().Add(pipeDelay)
	}
	return l
}

// IsTerminal reports whether w is a terminal that can move its cursor.
func IsTerminal(w io.Writer) bool {
	f, ok := w.(*os.File)
	return ok && term.IsTerminal(int(f.Fd())) && os.Getenv("TERM") != "dumb"
}

// Show says what is being done now. Clear must follow the last call.
func (l *Line) Show(format string, args ...any) {
	if l == nil {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.text = fmt.Sprintf(format, args...); l.due != nil {
		return
	}
	if wait := time.Until(l.next); wait > 0 {
		l.due = time.AfterFunc(wait, func() {
			l.mu.Lock()
			defer l.mu.Unlock()
			l.print()
		})
	} else {
		l.print()
	}
}

func (l *Line) print() {
	switch {
	case l.text == "":
	case l.terminal:
		fmt.Fprint(l.w, "\r\x1b[K", l.text)
		l.next = time.Now().Add(terminalInterval)
	default:
		fmt.Fprintln(l.w, l.text)
		l.next = time.Now().Add(pipeInterval)
	}
	l.text, l.due = "", nil
}

// Say prints a line that stays.
func (l *Line) Say(message string) {
	if l.Clear(); l != nil {
		l.mu.Lock()
		defer l.mu.Unlock()
		fmt.Fprintln(l.w, message)
	}
}

// Clear takes the line away.
func (l *Line) Clear() {
	if l == nil {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.text = ""; l.terminal {
		fmt.Fprint(l.w, "\r\x1b[K")
	}
}
