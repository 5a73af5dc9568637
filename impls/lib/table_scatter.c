/* Gueron's Figure 5, for elements of three sizes below a limb and for whole limbs.
 *
 * Elements are volatile so that each is one access of its own size. A vectoriser may otherwise
 * load more than it needs, and a wider load at a secret offset can cross into the next line. */
#include "lib/table.h"

#define INLINE static inline __attribute__((always_inline))

INLINE void write_element(void *memory, size_t position, unsigned bits, limb element) {
    if (bits == 8) {
        ((volatile uint8_t *)memory)[position] = (uint8_t)element;
    } else if (bits == 16) {
        ((volatile uint16_t *)memory)[position] = (uint16_t)element;
    } else {
        ((volatile uint32_t *)memory)[position] = (uint32_t)element;
    }
}

INLINE limb read_element(const void *memory, size_t position, unsigned bits) {
    if (bits == 8) {
        return ((const volatile uint8_t *)memory)[position];
    }
    if (bits == 16) {
        return ((const volatile uint16_t *)memory)[position];
    }
    return ((const volatile uint32_t *)memory)[position];
}

INLINE void scatter(table t, size_t index, const limb *value, unsigned bits) {
    size_t position = index;
    for (size_t i = 0; i < t.limbs; i++) {
        limb whole = value[i];
#pragma GCC unroll 8
        for (unsigned shift = 0; shift < LIMB_BITS; shift += bits) {
            write_element(t.memory, position, bits, whole >> shift);
            position += (size_t)1 << t.window;
        }
    }
}

/* Puts each limb together in a register: a load that spans several recent stores would stall. */
INLINE void gather(table t, size_t index, limb *value, unsigned bits) {
    size_t position = index;
    for (size_t i = 0; i < t.limbs; i++) {
        limb whole = 0;
#pragma GCC unroll 8
        for (unsigned shift = 0; shift < LIMB_BITS; shift += bits) {
            whole |= read_element(t.memory, position, bits) << shift;
            position += (size_t)1 << t.window;
        }
        value[i] = whole;
    }
}

static void scatter_bytes(const table *t, size_t index, const limb *value) {
    scatter(*t, index, value, 8);
}

static void gather_bytes(const table *t, size_t index, limb *value) {
    gather(*t, index, value, 8);
}

static void scatter_words(const table *t, size_t index, const limb *value) {
    scatter(*t, index, value, 16);
}

static void gather_words(const table *t, size_t index, limb *value) {
    gather(*t, index, value, 16);
}

static void scatter_dwords(const table *t, size_t index, const limb *value) {
    scatter(*t, index, value, 32);
}

static void gather_dwords(const table *t, size_t index, limb *value) {
    gather(*t, index, value, 32);
}

/* Returns where limb i of an entry lies, when an element has as many limbs as fill the line. */
INLINE volatile limb *limb_address(table t, size_t index, size_t i) {
    size_t element_limbs = (CACHE_LINE / sizeof(limb)) >> t.window;
    size_t within = i & (element_limbs - 1);
    return (volatile limb *)t.memory + ((i - within) << t.window) + index * element_limbs + within;
}

static void scatter_limbs(const table *t, size_t index, const limb *value) {
    for (size_t i = 0; i < t->limbs; i++) {
        *limb_address(*t, index, i) = value[i];
    }
}

static void gather_limbs(const table *t, size_t index, limb *value) {
    const table copy = *t; /* which the stores below cannot change */
    for (size_t i = 0; i < copy.limbs; i++) {
        value[i] = *limb_address(copy, index, i);
    }
}

const table_layout table_scattered_bytes = {scatter_bytes, gather_bytes};
const table_layout table_scattered_words = {scatter_words, gather_words};
const table_layout table_scattered_dwords = {scatter_dwords, gather_dwords};
const table_layout table_scattered_limbs = {scatter_limbs, gather_limbs};
