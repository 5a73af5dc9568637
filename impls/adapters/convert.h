/* Conversions between the ABI's numbers and a library's.
 *
 * A library's own conversions branch on leading zeros, and the engines would blame those branches
 * on the exponentiation. Here only capacities and widths affect timing and addresses.
 */
#ifndef CTEXP_ADAPTERS_CONVERT_H
#define CTEXP_ADAPTERS_CONVERT_H

#include "ctexp.h"

#define DIGITS(bits, width) (((bits) + (width)-1) / (width))
#define MAX_EXPONENT_BITS (2 * CTEXP_MAX_BITS)

/* Returns all ones if the top bit of `word` is set, else zero. */
static inline uint64_t top_bit_mask(uint64_t word) {
    uint64_t mask = 0 - (word >> 63);
    __asm__("" : "+r"(mask)); /* Clang would turn the mask's use back into a branch. */
    return mask;
}

/* Returns the number's length in words, without its leading zero words. */
static inline size_t trimmed_length(const uint64_t *words, size_t count) {
    size_t length = 0;
    for (size_t i = 0; i < count; i++) {
        uint64_t nonzero = top_bit_mask(words[i] | (0 - words[i]));
        length = (length & ~nonzero) | ((i + 1) & nonzero);
    }
    return length;
}

/* Copies `used` limbs and pads them with zeros to `count`. Reads all `count` limbs of `from`. */
static inline void copy_padded(ctexp_limb *to, const ctexp_limb *from, size_t used, size_t count) {
    for (size_t i = 0; i < count; i++) {
        size_t position = i;
        __asm__("" : "+r"(position)); /* Or the compiler may count from the secret -used. */
        to[i] = from[i] & top_bit_mask(position - used);
    }
}

/* Returns digit `index` in radix 2^width of a number of `bits` bits.
 * Requires width < 64 and index < DIGITS(bits, width). */
static inline uint64_t get_digit(const ctexp_limb *number, size_t bits, size_t index,
                                 unsigned width) {
    size_t limb = index * width / 64, shift = index * width % 64;
    uint64_t digit = number[limb] >> shift;
    if (shift + width > 64 && limb + 1 < CTEXP_LIMBS(bits)) {
        digit |= number[limb + 1] << (64 - shift);
    }
    return digit & (((uint64_t)1 << width) - 1);
}

/* The inverse of get_digit, for a number in which that digit is still zero. */
static inline void put_digit(ctexp_limb *number, size_t bits, size_t index, unsigned width,
                             uint64_t digit) {
    size_t limb = index * width / 64, shift = index * width % 64;
    number[limb] |= digit << shift;
    if (shift + width > 64 && limb + 1 < CTEXP_LIMBS(bits)) {
        number[limb + 1] |= digit >> (64 - shift);
    }
}

#endif
