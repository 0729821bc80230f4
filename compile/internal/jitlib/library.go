//go:build cgo

package jitlib

import (
	"bytes"
	"cmp"
	"fmt"
	"runtime"
	"unsafe"

	"lbtune/internal/native"
)

// library makes calls until one fails, and keeps that failure. The process ends soon, so it frees nothing.
type library struct {
	native.Library
	// spellings are the formats of the names that a function may have.
	spellings []string
	pinned    runtime.Pinner
	err       error
	// refusal is the first call that did not succeed.
	refusal string
}

// try gives a function's status, which is zero for success.
func (l *library) try(name string, args ...uintptr) int32 {
	for _, spelling := range l.spellings {
		if f, ok := l.Find(fmt.Sprintf(spelling, name)); ok {
			return int32(f.Call(args...))
		}
	}
	l.err = cmp.Or(l.err, fmt.Errorf("it has no function %s", name))
	return -1
}

func (l *library) call(name string, args ...uintptr) {
	if l.err != nil {
		return
	}
	if status := l.try(name, args...); status != 0 && l.err == nil {
		l.err, l.refusal = errRefused, fmt.Sprintf("error: %s gave status %d", name, status)
	}
}

// address keeps the values in place for the rest of the process.
func address[T any](l *library, values []T) uintptr {
	if len(values) == 0 {
		return 0
	}
	l.pinned.Pin(&values[0])
	return uintptr(unsafe.Pointer(&values[0]))
}

// text gives a copy that ends in a zero byte.
func (l *library) text(data []byte) uintptr { return address(l, append(bytes.Clone(data), 0)) }

func (l *library) texts(list []string) uintptr {
	var addresses []uintptr
	for _, s := range list {
		addresses = append(addresses, l.text([]byte(s)))
	}
	return address(l, addresses)
}

// create calls a function whose first parameter is the place for a handle.
func (l *library) create(name string, args ...uintptr) (handle uintptr) {
	place := []uintptr{0}
	l.call(name, append([]uintptr{address(l, place)}, args...)...)
	return place[0]
}

// fetch calls the pair of functions that give a result's size and then the result.
func (l *library) fetch(name string, handle uintptr) []byte {
	size := []uintptr{0}
	if handle == 0 || l.try(name+"Size", handle, address(l, size)) != 0 || size[0] == 0 {
		return nil
	}
	data := make([]byte, size[0]+1)
	l.try(name, handle, address(l, data))
	return data[:size[0]]
}

// finish prints the logs, and gives the result.
func (l *library) finish(result string, handle uintptr, logs ...string) ([]byte, error) {
	for _, log := range logs {
		printLog(l.fetch(log, handle))
	}
	if l.err != nil {
		printLog([]byte(l.refusal))
		return nil, l.err
	}
	output := l.fetch(result, handle)
	if len(output) == 0 && l.err == nil {
		fmt.Printf("error: %s gave nothing\n", result)
		return nil, errRefused
	}
	return output, l.err
}

func printLog(log []byte) {
	if log, _, _ = bytes.Cut(log, []byte{0}); len(log) > 0 {
		fmt.Printf("%s\n", log)
	}
}
