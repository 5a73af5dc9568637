/* The lane interface in plain C, for any CPU and for Valgrind. Include lanes.h. */
#ifndef CTEXP_LIB_IFMA_LANES_PORTABLE_H
#define CTEXP_LIB_IFMA_LANES_PORTABLE_H

#define BACK_END "portable"
#define VECTOR

typedef struct {
    limb lane[LANES];
} vec;

/* Defines an operation by its result in lane k. */
#define LANEWISE(signature, result)                                                                \
    static inline vec signature {                                                                  \
        vec r;                                                                                     \
        for (size_t k = 0; k < LANES; k++) {                                                       \
            r.lane[k] = (result);                                                                  \
        }                                                                                          \
        return r;                                                                                  \
    }

LANEWISE(vec_all(limb x), x)
LANEWISE(vec_add(vec a, vec b), a.lane[k] + b.lane[k])
LANEWISE(vec_sub(vec a, vec b), a.lane[k] - b.lane[k])
LANEWISE(vec_and(vec a, vec b), a.lane[k] & b.lane[k])
LANEWISE(vec_xor(vec a, vec b), a.lane[k] ^ b.lane[k])
LANEWISE(vec_carry(vec a), (limb)((int64_t)a.lane[k] >> DIGIT_BITS))
LANEWISE(vec_negative(vec a), ct_mask_from_bit(a.lane[k] >> (LIMB_BITS - 1)))

/* These stay calls: inlined, one tile would be 400 multiplications of straight-line code. */
#define OUT_OF_LINE static __attribute__((noinline, unused))

OUT_OF_LINE void vec_madd_lo(vec *sum, const vec *a, const vec *b) {
    UNROLLED for (size_t k = 0; k < LANES; k++) {
        sum->lane[k] += a->lane[k] * b->lane[k] & DIGIT_MASK;
    }
}

OUT_OF_LINE void vec_madd_hi(vec *sum, const vec *a, const vec *b) {
    UNROLLED for (size_t k = 0; k < LANES; k++) {
        limb raised = a->lane[k] << (LIMB_BITS - DIGIT_BITS);
        sum->lane[k] += (limb)((double_limb)raised * (b->lane[k] & DIGIT_MASK) >> LIMB_BITS);
    }
}

#endif
