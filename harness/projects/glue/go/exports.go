// The way from C onto a goroutine. It handles only pointers and lengths.

package main

// #include <stddef.h>
// #include <stdint.h>
import "C"

import (
	"bytes"
	"runtime"
	"runtime/cgo"
	"unsafe"
)

//export ctexp_go_context_size
func ctexp_go_context_size(bits C.size_t) C.size_t {
	return C.size_t(contextSize(int(bits)))
}

// C's memory may not point to Go's, so the ABI's context holds a handle of the real one.
//
//export ctexp_go_prepare
func ctexp_go_prepare(handle, modulus unsafe.Pointer, bits C.size_t) C.int {
	c := new(context)
	*(*cgo.Handle)(handle) = cgo.NewHandle(c)
	return C.int(prepare(c, (*uint64)(modulus), int(bits)))
}

//export ctexp_go_modexp
func ctexp_go_modexp(handle, result, base, exponent unsafe.Pointer, bits C.size_t) C.int {
	c := (*cgo.Handle)(handle).Value().(*context)
	return C.int(modexp(c, (*uint64)(result), (*uint64)(base), (*uint64)(exponent), int(bits)))
}

//export ctexp_go_release
func ctexp_go_release(handle unsafe.Pointer) {
	(*cgo.Handle)(handle).Delete()
}

// Counts the calling goroutine and those that the program started. NumGoroutine would also count
// the one that initialised the packages, which may not have ended yet.
//
//export ctexp_go_goroutines
func ctexp_go_goroutines() C.size_t {
	stacks := make([]byte, 1<<16)
	stacks = stacks[:runtime.Stack(stacks, true)]
	return C.size_t(1 + bytes.Count(stacks, []byte("\ncreated by ")))
}

func main() {}
