// Package native calls C libraries that are found at run time, so that building needs none of them.
// It assumes 64-bit Linux, and functions whose arguments and result are integers or pointers.
package native

/*
#cgo LDFLAGS: -ldl
#include <dlfcn.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

typedef uintptr_t word;

// The caller clears the stack on x86-64 and AArch64, so arguments that a function lacks do no harm.
static word call(void *f, const word *a) {
	return ((word (*)(word, word, word, word, word, word, word, word, word, word, word, word))f)(
		a[0], a[1], a[2], a[3], a[4], a[5], a[6], a[7], a[8], a[9], a[10], a[11]);
}

// dlerror belongs to a thread, so it is read within the same call.
static void *open_library(const char *name, char **problem) {
	void *handle = dlopen(name, RTLD_LAZY);
	if (!handle) *problem = strdup(dlerror());
	return handle;
}

static const char *text(word address) { return (const char *)address; }
static void *memory(word address) { return (void *)address; }

static int64_t nanoseconds(void) {
	struct timespec t;
	clock_gettime(CLOCK_MONOTONIC, &t);
	return t.tv_sec * 1000000000LL + t.tv_nsec;
}

static void wait_at_gate(void *stream, int status, void *data) {
	volatile uint32_t *gate = data;
	int64_t end = nanoseconds() + gate[1];
	while (!gate[0] && nanoseconds() < end) {}
}

static word gate_callback(void) { return (word)wait_at_gate; }
*/
import "C"

import (
	"errors"
	"unsafe"
)

// Library is a loaded library. It is never unloaded.
type Library struct{ handle unsafe.Pointer }

// Function is a function of a library.
type Function struct{ address unsafe.Pointer }

// Open loads the first of the named libraries that can be loaded. The error is about the first.
func Open(names ...string) (Library, error) {
	var first error
	for _, name := range names {
		var problem *C.char
		cName := C.CString(name)
		handle := C.open_library(cName, &problem) //nolint:gocritic // it objects to code that cgo generates
		C.free(unsafe.Pointer(cName))
		if handle != nil {
			return Library{handle}, nil
		}
		if first == nil {
			first = errors.New(C.GoString(problem))
		}
		C.free(unsafe.Pointer(problem))
	}
	return Library{}, first
}

// Find looks a function up by name.
func (l Library) Find(name string) (Function, bool) {
	cName := C.CString(name)
	defer C.free(unsafe.Pointer(cName))
	address := C.dlsym(l.handle, cName)
	return Function{address}, address != nil
}

// Call calls f with up to 12 arguments. A Go pointer must become a uintptr in the argument list itself,
// which keeps its object in place during the call.
//
//go:uintptrescapes
func (f Function) Call(args ...uintptr) uintptr {
	var words [12]C.word
	for i, a := range args {
		words[i] = C.word(a)
	}
	return uintptr(C.call(f.address, &words[0]))
}

// String copies a C string.
func String(address uintptr) string { return C.GoString(C.text(C.word(address))) }

// Slice views memory that a library allocated.
func Slice[T any](address uintptr, length int) []T {
	return unsafe.Slice((*T)(C.memory(C.word(address))), length)
}

// GateCallback is a stream callback that holds its stream. Its data is two 32-bit words: it returns when
// the first is not zero, or after the nanoseconds in the second.
func GateCallback() uintptr { return uintptr(C.gate_callback()) }
