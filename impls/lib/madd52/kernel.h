/* Montgomery arithmetic on the 52-bit multiply-adds of AVX-512 IFMA. gen_x1.py, gen_x2.py or
 * gen_x8.py prints it, and a build links one of them.
 *
 * A number has n digits below B = 2^52, one in a limb, and R = B^n. A kernel works on SLICES
 * numbers at once, each with its own modulus: digit i of slice k is limb i * SLICES + k. Together
 * they take `vectors` aligned vectors. Their other limbs, and the vector on either side, are zero.
 * No digit or index affects timing or addresses. */
#ifndef CTEXP_LIB_MADD52_KERNEL_H
#define CTEXP_LIB_MADD52_KERNEL_H

#include "lib/limbs.h"

/* The lanes of the generator that the build links: 1, 2 or 8. */
#ifndef MADD52_LANES
#define MADD52_LANES 1
#endif

#define VECTOR_LIMBS 8
#define SLICES (MADD52_LANES == VECTOR_LIMBS ? VECTOR_LIMBS : 1)
#define DIGIT_BITS 52
#define DIGIT_MASK (((limb)1 << DIGIT_BITS) - 1)

/* A pass over a table, whose entries are vectors + 1 vectors apart. To scan an entry is to OR it
 * into `chosen` in the slices whose mark has its top bit set, and then to double every mark. */
typedef struct {
    limb *chosen;
    const limb *next;
    limb marks[SLICES];
} madd52_scan;

typedef struct madd52_kernel madd52_kernel;

struct madd52_kernel {
    size_t digits; /* n */
    size_t vectors;
    size_t step;               /* h: the most digits that the reduction removes at a time */
    size_t min_bits, max_bits; /* of the moduli that it is for; 4 (h + 1) 2^max_bits <= R */
    size_t window;             /* the fastest for an exponent as long as the modulus */
    size_t scanned;            /* entries for each `reduce_and_scan`, or 0 if there is none */

    /* Set t = a * b and t = a * a, in a form that only `reduce` reads. a and b are below R / 2.
     * t has 2 * vectors + 1 vectors, and is zero or as `reduce` left it. */
    void (*mul)(const madd52_kernel *kernel, limb *t, const limb *a, const limb *b);
    void (*sqr)(const madd52_kernel *kernel, limb *t, const limb *a);

    /* Sets r = t / R mod m, below t / R + (h + 1) m and so below R / 2. `constants` is one vector
     * with each slice's -1 / m mod B, and then, with no vector between them, the h numbers m and
     * B^-j mod m for j from h - 1 down to 1. */
    void (*reduce)(const madd52_kernel *kernel, limb *t, limb *r, const limb *constants);

    /* Clears `chosen`, and scans one or more entries. */
    void (*gather)(const madd52_kernel *kernel, const madd52_scan *scan, size_t entries);

    /* Does `reduce`, and meanwhile scans the next `scanned` entries and advances `scan`. */
    void (*reduce_and_scan)(const madd52_kernel *kernel, limb *t, limb *r, const limb *constants,
                            madd52_scan *scan);
};

/* In order of size, ending with one of 0 digits. With CTEXP_KERNEL_IFMA their functions are
 * assembly, and with CTEXP_VALGRIND_TWIN those of portable.h. Otherwise there are none. */
extern const madd52_kernel madd52_kernels[];

#endif
