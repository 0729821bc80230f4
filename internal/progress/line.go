package progress

import (
	"context"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"time"
	"unicode"

	"golang.org/x/term"
)

const (
	tick = 100 * time.Millisecond
	// Progress is shown only after so long without other output, so that quick work says nothing.
	terminalDelay, logDelay = time.Second, 2 * time.Second
	// While one step lasts, a log waits a fifth of its age for the next line, within these limits. CI services
	// end a job that is silent for ten minutes.
	shortestPause, longestPause = 10 * time.Second, 5 * time.Minute
)

// Line shows the steps that are begun under its context.
type Line struct {
	began time.Time
	// columns gives the terminal's width. It is nil for a log.
	columns func() int

	mu    sync.Mutex
	steps []*Step

	// writing guards the rest, and is taken before mu.
	writing sync.Mutex
	w       io.Writer
	// drawn is what the terminal shows now.
	drawn string
	// written is when a line that stays was last written, and midLine is set if that has yet to end.
	written time.Time
	midLine bool
}

type lineKey struct{}

// Show gives a context whose steps are shown on w, until it ends.
func Show(ctx context.Context, w io.Writer) (context.Context, *Line) {
	l := &Line{w: w}
	if IsTerminal(w) {
		l.columns = func() int {
			columns, _, _ := term.GetSize(int(w.(*os.File).Fd())) // zero leaves the line whole
			return columns
		}
	}
	return l.start(ctx), l
}

func (l *Line) start(ctx context.Context) context.Context {
	l.began, l.written = time.Now(), time.Now()
	go func() {
		for ticks := time.Tick(tick); ; {
			select {
			case <-ticks:
				l.refresh()
			case <-ctx.Done():
				return
			}
		}
	}()
	return context.WithValue(ctx, lineKey{}, l)
}

// IsTerminal reports whether w is a terminal that can move its cursor.
func IsTerminal(w io.Writer) bool {
	if b, ok := w.(beside); ok {
		w = b.w
	}
	f, ok := w.(*os.File)
	return ok && term.IsTerminal(int(f.Fd())) && os.Getenv("TERM") != "dumb"
}

func (l *Line) refresh() {
	l.writing.Lock()
	defer l.writing.Unlock()
	text := l.due()
	switch {
	case l.columns != nil:
		l.draw(text)
	case text != "":
		fmt.Fprintln(l.w, text)
		l.written = time.Now()
	}
}

// due gives what to show now, which may be nothing.
func (l *Line) due() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	text, silence := describe(l.steps), time.Since(l.written)
	if text == "" || l.midLine || silence < terminalDelay {
		return ""
	}
	if first := l.steps[0]; l.columns == nil {
		age := time.Since(first.began)
		pause := min(max(age/5, shortestPause), longestPause)
		if isNews := !first.logged && age >= logDelay || l.written.Equal(l.began); isNews {
			pause = logDelay
		}
		if silence < pause {
			return ""
		}
		first.logged = true
	}
	printable := func(r rune) rune { // a file's name may hold anything
		if unicode.IsControl(r) {
			return ' '
		}
		return r
	}
	return fmt.Sprintf("[%s] %s", time.Since(l.began).Truncate(time.Second), strings.Map(printable, text))
}

// draw replaces the terminal's line. One that wrapped could not be replaced again.
func (l *Line) draw(text string) {
	if text != "" {
		if columns := l.columns(); columns > 0 {
			text = fmt.Sprintf("%.*s", columns-1, text)
		}
	}
	if text != l.drawn {
		fmt.Fprint(l.w, "\r\x1b[K", text)
		l.drawn = text
	}
}

// Beside gives a writer for output that may share the line's terminal or log. The line makes way for it.
func (l *Line) Beside(w io.Writer) io.Writer { return beside{l, w} }

type beside struct {
	line *Line
	w    io.Writer
}

func (b beside) Write(p []byte) (int, error) {
	l := b.line
	l.writing.Lock()
	defer l.writing.Unlock()
	if len(p) > 0 {
		l.draw("")
		l.written, l.midLine = time.Now(), p[len(p)-1] != '\n'
	}
	return b.w.Write(p)
}
