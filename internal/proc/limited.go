package proc

import (
	"context"
	"errors"
	"strings"
)

// ErrFlood is the cause with which a Limited stops its program.
var ErrFlood = errors.New("too much output")

// Limited is a writer that keeps up to Limit bytes. Past them it calls Stop, which ends the Command's context.
type Limited struct {
	Limit int
	Stop  context.CancelCauseFunc

	text strings.Builder
}

func (l *Limited) Write(p []byte) (int, error) {
	if l.text.Len()+len(p) > l.Limit {
		l.Stop(ErrFlood)
		return len(p), nil
	}
	return l.text.Write(p)
}

func (l *Limited) String() string { return l.text.String() }
