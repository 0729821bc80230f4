// Package fault tells the user's mistakes from the machine's, which is what the exit status reports.
// An error that is not marked counts as the machine's.
package fault

import (
	"errors"
	"fmt"
)

// ErrFound is returned by a check or a diff that did its work and found something.
var ErrFound = errors.New("found something")

type inputError struct{ error }

func (e inputError) Unwrap() error { return e.error }

// Inputf makes an error that a change to the user's files or flags will cure.
func Inputf(format string, args ...any) error { return inputError{fmt.Errorf(format, args...)} }

// Input marks err as the user's to cure. It gives nil for nil.
func Input(err error) error {
	if err == nil {
		return nil
	}
	return inputError{err}
}

// IsInput reports whether err was marked by Input or Inputf.
func IsInput(err error) bool { return errors.As(err, new(inputError)) }

// ExitStatus gives 0 for nil, 1 for ErrFound, 2 for bad input and 3 for a missing or failing tool or device.
func ExitStatus(err error) int {
	switch {
	case err == nil:
		return 0
	case errors.Is(err, ErrFound):
		return 1
	case IsInput(err):
		return 2
	}
	return 3
}
