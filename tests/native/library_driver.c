/* Calls impls/lib. A request is an operation, the modulus's bits, the modulus, and numbers a and b
 * of as many limbs. */
#include "lib/euclid.h"
#include "lib/mont.h"
#include "wire.h"

enum operation { MUL, SQR, HALF_MUL, CONSTANTS, DECODE, SPLIT, INVERT };

static void multiply(enum operation op, const mont_ctx *mont, limb *r, const limb *a,
                     const limb *b) {
    if (op == MUL) {
        mont_mul(mont, r, a, b);
    } else if (op == SQR) {
        mont_sqr(mont, r, a);
    } else {
        mont_half_mul(mont, r, a, b);
    }
}

/* Answers with the product three times: in an array of its own, over a, and over b. */
static void answer_product(enum operation op, const mont_ctx *mont, limb *r, const limb *a,
                           const limb *b) {
    size_t n = mont->limbs;
    size_t b_limbs = op == HALF_MUL ? HALF_LIMBS(n) : n;
    limb *exact_b = new_limbs(b_limbs);
    limbs_copy(exact_b, b, b_limbs);

    multiply(op, mont, r, a, exact_b);
    write_limbs(r, n);
    limbs_copy(r, a, n);
    multiply(op, mont, r, r, exact_b);
    write_limbs(r, n);
    limbs_copy(r, b, n);
    multiply(op, mont, r, a, r);
    write_limbs(r, n);
    free(exact_b);
}

static void answer(enum operation op, const mont_ctx *mont, const limb *m, const limb *a, limb *b) {
    size_t n = mont->limbs;
    limb *r = new_limbs(n);
    limbs_set(r, n, 0);
    switch (op) {
    case MUL:
    case SQR:
    case HALF_MUL:
        answer_product(op, mont, r, a, b);
        break;
    case CONSTANTS:
        write_word(mont->kernel != &amm_portable);
        write_limbs(mont->one, n);
        write_limbs(mont->r_squared, n);
        break;
    case DECODE:
        mont_decode(mont, r, a);
        write_limbs(r, n);
        break;
    case SPLIT:
        write_word(euclid_split_var(r, b, a, m, n));
        write_limbs(r, n);
        write_limbs(b, n);
        break;
    case INVERT:
        write_word(euclid_invert_var(r, a, m, n));
        write_limbs(r, n);
        break;
    }
    free(r);
}

int main(void) {
    static mont_ctx mont;
    size_t prepared_bits = 0;
    for (limb op = 0; try_read_word(&op);) {
        size_t bits = read_word();
        size_t n = CTEXP_LIMBS(bits);
        limb *m = read_limbs(n);
        limb *a = read_limbs(n);
        limb *b = read_limbs(n);
        if (bits != prepared_bits || memcmp(m, mont.modulus.value, n * sizeof *m) != 0) {
            mont_init(&mont, m, bits);
            prepared_bits = bits;
        }
        answer((enum operation)op, &mont, m, a, b);
        free(m);
        free(a);
        free(b);
    }
    return 0;
}
