#include "lib/madd52/digits.h"

void madd52_from_limbs(const madd52_kernel *kernel, limb *digits, const limb *a, size_t n) {
    for (size_t i = 0; i < kernel->digits; i++) {
        size_t position = i * DIGIT_BITS;
        digits[i * SLICES] = position < n * LIMB_BITS ? limbs_bits(a, n, position, DIGIT_BITS) : 0;
    }
}

void madd52_to_limbs(const madd52_kernel *kernel, limb *r, size_t n, const limb *digits) {
    limbs_set(r, n, 0);
    for (size_t i = 0; i < kernel->digits && i * DIGIT_BITS < n * LIMB_BITS; i++) {
        size_t index = i * DIGIT_BITS / LIMB_BITS;
        size_t shift = i * DIGIT_BITS % LIMB_BITS;
        r[index] |= digits[i * SLICES] << shift;
        if (shift + DIGIT_BITS > LIMB_BITS && index + 1 < n) {
            r[index + 1] = digits[i * SLICES] >> (LIMB_BITS - shift);
        }
    }
}

/* Returns (x y + addend) mod B, and sets *carry to the rest over B, for digits x and y and an
 * addend below 2^63. Shifting x first makes the product split at a limb boundary. So the compiler
 * needs no double shift, and a secret meets only the plainest instructions. */
static limb multiply_add(limb x, limb y, limb addend, limb *carry) {
    const unsigned spare = LIMB_BITS - DIGIT_BITS;
    double_limb raised = (double_limb)(x << spare) * y;
    limb low = ((limb)raised >> spare) + addend;
    *carry = (limb)(raised >> LIMB_BITS) + (low >> DIGIT_BITS);
    return low & DIGIT_MASK;
}

/* Sets the n digits r = a / B mod m. For a < m, it is at most (m - 1 + (B - 1) m) / B < m. */
static void divide_by_base(limb *r, const limb *a, const limb *m, size_t n, limb k0) {
    limb y = a[0] * k0 & DIGIT_MASK;
    limb carry; /* below B, as each sum is at most (B - 1)^2 + 2 (B - 1) */
    multiply_add(y, m[0], a[0], &carry);
    for (size_t i = 1; i < n; i++) {
        r[(i - 1) * SLICES] = multiply_add(y, m[i * SLICES], a[i * SLICES] + carry, &carry);
    }
    r[(n - 1) * SLICES] = carry;
}

void madd52_set_constants(const madd52_kernel *kernel, limb *constants, const limb *m, size_t n,
                          limb k0) {
    size_t row_limbs = kernel->vectors * VECTOR_LIMBS;
    limb *modulus = constants + VECTOR_LIMBS;
    constants[0] = k0 & DIGIT_MASK;
    madd52_from_limbs(kernel, modulus, m, n);

    limb *row = modulus + (kernel->step - 1) * row_limbs;
    if (row > modulus) {
        row[0] = 1;
    }
    for (const limb *previous = row; row > modulus; previous = row, row -= row_limbs) {
        divide_by_base(row, previous, modulus, kernel->digits, k0);
    }
}
