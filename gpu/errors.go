package gpu

import (
	"context"
	"errors"
)

// The classes of error that lbtune's packages return. Test for them with [errors.Is]: an error's own text
// says what happened and what to do. One that matches none is the system's, such as a full disk.
var (
	// ErrInput matches an error that a change to the caller's files, flags or values will cure.
	ErrInput = errors.New("bad input")
	// ErrTool matches an error from a compiler or another program that is missing, or that crashed.
	ErrTool = errors.New("missing or failing tool")
	// ErrDevice matches an error from a GPU or its driver, and the lack of either.
	ErrDevice = errors.New("missing or failing device")
	// ErrInterrupted matches the error of work that was told to stop, by its context or otherwise.
	ErrInterrupted = context.Canceled
)
