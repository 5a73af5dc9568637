/* Montgomery arithmetic on doubles, for one, two or four moduli at once. gen_x1.py, gen_x2.py or
 * gen_x4.py prints it, and a build links one of them.
 *
 * A number has n signed digits in base B = 2^width for each lane, and R = B^n. A digit is an
 * integer of magnitude at most B / 2 + 2^53 / B. Digit i of lane k is double (lead + i) * lanes +
 * k. A number takes `stride` doubles and is aligned to 32 bytes. Its other doubles, and the four
 * before it, are zero. No digit or index affects timing or addresses. */
#ifndef CTEXP_LIB_FMA_KERNEL_H
#define CTEXP_LIB_FMA_KERNEL_H

#include "lib/limbs.h"

#define VECTOR_DOUBLES 4

/* Round to nearest, with every exception masked. The products need it. */
#define FMA_MXCSR 0x1f80

/* A workspace is these numbers in a row: m, -1 / m mod R, and scratch that is zero at first. */
enum { FMA_MODULUS, FMA_NEGATED_INVERSE, FMA_WORKSPACE_NUMBERS = 15 };

typedef struct fma_kernel {
    size_t digits; /* n */
    size_t width;
    size_t min_bits, max_bits; /* of the moduli that it is for; R >= 2^(max_bits + 2) */
    size_t window;             /* the fastest for an exponent as long as the modulus */
    size_t lanes;
    size_t lead;
    size_t stride;

    /* Completes a workspace whose first two numbers are set. */
    void (*set_up)(double *workspace);

    /* Set r = a * b / R mod m and r = a * a / R mod m. If |a| and |b| are at most m, |r| is below
     * m. r may be a or b. */
    void (*mul)(double *workspace, double *r, const double *a, const double *b);
    void (*sqr)(double *workspace, double *r, const double *a);

    /* Sets each double j of r to that of number indices[j % 4] in the table. */
    void (*gather)(double *r, const double *table, size_t entries, const limb *indices);
} fma_kernel;

/* In order of size, ending with one of 0 digits. Only with CTEXP_KERNEL_FMA. */
extern const fma_kernel mont_fma_kernels[];

#endif
