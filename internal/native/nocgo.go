//go:build !cgo

package native

// Go turns cgo off without a word when it finds no C compiler. This line makes the build say so.
var _ int = "lbtune needs cgo: install a C compiler (gcc or clang) and build with CGO_ENABLED=1"
