//go:build !cgo

package jitlib

import "errors"

func (request) compile() ([]byte, error) {
	return nil, errors.New("this program was built without cgo; build it with CGO_ENABLED=1")
}
