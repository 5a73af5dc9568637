// What a call through the ABI does once it is on a goroutine. The prover starts at contextSize,
// prepare and modexp. So they take the ABI's parameters, and no code before them reads an operand.

package main

import (
	"encoding/binary"
	"unsafe"
)

type (
	power    = func(base, exponent []byte) []byte
	oneStep  = func(base, exponent, modulus []byte) []byte
	twoSteps = func(modulus []byte) power
)

type context struct {
	raise power
	bits  int
}

// eitherForm makes the compiler refuse a ModExp of any other type.
func eitherForm[F oneStep | twoSteps](modExp F) twoSteps {
	if prepared, ok := any(modExp).(twoSteps); ok {
		return prepared
	}
	whole := any(modExp).(oneStep)
	return func(modulus []byte) power {
		return func(base, exponent []byte) []byte {
			return whole(base, exponent, append([]byte(nil), modulus...))
		}
	}
}

// toBytes returns a big-endian copy, of as many bytes as the bits need.
func toBytes(limbs *uint64, bits int) []byte {
	count := (bits + 63) / 64
	bytes := make([]byte, 8*count)
	for i, limb := range unsafe.Slice(limbs, count) {
		binary.BigEndian.PutUint64(bytes[8*(count-1-i):], limb)
	}
	return bytes[8*count-(bits+7)/8:]
}

//go:noinline
func contextSize(bits int) uintptr {
	return unsafe.Sizeof(context{})
}

//go:noinline
func prepare(c *context, modulus *uint64, bits int) int32 {
	c.raise, c.bits = forModulus(toBytes(modulus, bits)), bits
	return 0
}

//go:noinline
func modexp(c *context, result, base, exponent *uint64, exponentBits int) int32 {
	answer := c.raise(toBytes(base, c.bits), toBytes(exponent, exponentBits))
	count := (c.bits + 63) / 64
	padded := make([]byte, 8*count)
	if len(answer) > len(padded) {
		panic("ModExp returned more bytes than the modulus has")
	}
	copy(padded[len(padded)-len(answer):], answer)
	limbs := unsafe.Slice(result, count)
	for i := range limbs {
		limbs[i] = binary.BigEndian.Uint64(padded[8*(count-1-i):])
	}
	return 0
}
