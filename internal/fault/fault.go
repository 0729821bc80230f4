// Package fault marks errors with the classes that package gpu names, and turns a class into an exit status.
// Marking leaves an error's text and its chain as they were.
package fault

import (
	"errors"
	"fmt"

	"lbtune/gpu"
)

// ErrFound is returned by a check or a diff that did its work and found something.
var ErrFound = errors.New("found something")

type marked struct {
	error
	class error
}

func (e marked) Unwrap() error        { return e.error }
func (e marked) Is(target error) bool { return target == e.class }

// Mark makes err match class as well. It gives nil for nil, as do the functions named after a class.
func Mark(err, class error) error {
	if err == nil {
		return nil
	}
	return marked{err, class}
}

// Input marks err as the user's to cure.
func Input(err error) error { return Mark(err, gpu.ErrInput) }

// Inputf makes an error that a change to the user's files or flags will cure.
func Inputf(format string, args ...any) error { return Input(fmt.Errorf(format, args...)) }

// IsInput reports whether err was marked by Input or Inputf.
func IsInput(err error) bool { return errors.Is(err, gpu.ErrInput) }

// Tool marks err as that of a program that is missing or crashed.
func Tool(err error) error { return Mark(err, gpu.ErrTool) }

// Toolf makes an error about a program that is missing or crashed.
func Toolf(format string, args ...any) error { return Tool(fmt.Errorf(format, args...)) }

// Device marks err as that of a GPU or driver that is missing or failed.
func Device(err error) error { return Mark(err, gpu.ErrDevice) }

// Devicef makes an error about a GPU or driver that is missing or failed.
func Devicef(format string, args ...any) error { return Device(fmt.Errorf(format, args...)) }

// Interrupted marks err as that of work that was told to stop.
func Interrupted(err error) error { return Mark(err, gpu.ErrInterrupted) }

// ExitStatus gives 0 for nil, 1 for ErrFound, 2 for bad input and 3 for everything else. A failed tool or
// device is 3 even if a caller further up took it for bad input.
func ExitStatus(err error) int {
	switch {
	case err == nil:
		return 0
	case errors.Is(err, ErrFound):
		return 1
	case IsInput(err) && !errors.Is(err, gpu.ErrTool) && !errors.Is(err, gpu.ErrDevice):
		return 2
	}
	return 3
}
