/* Modular arithmetic on AVX2, for one, two or four moduli at once. Each gen_*.py prints it, and a
 * build links one of them. A digit is a double, or with FMA_INTEGER_DIGITS an integer.
 *
 * A number has n signed digits in base B = 2^width for each lane. A digit's magnitude is at most
 * B / 2, plus 2^53 / B in a double. Digit i of lane k is element i * lanes + k. A number takes
 * `stride` elements and is aligned to 32 bytes. Its other elements, and the four before it, are
 * zero. No digit or index affects timing or addresses. */
#ifndef CTEXP_LIB_FMA_KERNEL_H
#define CTEXP_LIB_FMA_KERNEL_H

#include "lib/limbs.h"

#if FMA_INTEGER_DIGITS
typedef int64_t fma_digit;
#else
typedef double fma_digit;
#endif

#define VECTOR_DIGITS 4

/* Round to nearest, with every exception masked. Products of doubles need it. */
#define FMA_MXCSR 0x1f80

/* A workspace is an array of numbers. The first two are m and -1 / m mod R, which only Montgomery's
 * reduction uses. Scratch follows, which starts as zero. The fold's table starts at FMA_FOLD_TABLE,
 * and holds B^-j mod m for j from `rows` down to 1. */
enum { FMA_MODULUS, FMA_NEGATED_INVERSE, FMA_FOLD_TABLE = 15 };

typedef struct fma_kernel {
    size_t digits; /* n */
    size_t width;
    size_t min_bits, max_bits; /* of the moduli that it is for; B^n >= 2^(max_bits + 2) */
    size_t window;             /* the fastest for an exponent as long as the modulus */
    size_t lanes;
    size_t stride;
    size_t rows;           /* h, of the fold's table; 0 for Montgomery's reduction */
    size_t reduced_digits; /* R = B^reduced_digits */

    /* Derives the reduction's other constants. Call it once the numbers above are set. */
    void (*set_up)(fma_digit *workspace);

    /* Set r = a * b / R mod m and r = a * a / R mod m. r may be a or b. For |a| and |b| below
     * B^n / 4, |r| is below that too, and below |a b| / R + 2^54 m. */
    void (*mul)(fma_digit *workspace, fma_digit *r, const fma_digit *a, const fma_digit *b);
    void (*sqr)(fma_digit *workspace, fma_digit *r, const fma_digit *a);

    /* Copies each element j of r from the table's entry indices[j % 4]. It reads every entry. */
    void (*gather)(fma_digit *r, const fma_digit *table, size_t entries, const limb *indices);
} fma_kernel;

/* In order of size, ending with one of 0 digits. Only with CTEXP_KERNEL_FMA. */
extern const fma_kernel mont_fma_kernels[];

#endif
