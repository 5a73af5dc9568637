/* The lane interface on AVX-512 IFMA, one instruction for each operation. Include lanes.h. */
#ifndef CTEXP_LIB_IFMA_LANES_AVX512_H
#define CTEXP_LIB_IFMA_LANES_AVX512_H

#include <immintrin.h>

#define BACK_END "ifma"
#define VECTOR __attribute__((target("avx512f,avx512vl,avx512ifma")))

#if LANES == 8
typedef __m512i vec;
#define INTRINSIC(name) _mm512_##name
#define BITWISE(name) _mm512_##name##_si512
#define BROADCAST _mm512_set1_epi64
#elif LANES == 4
typedef __m256i vec;
#define INTRINSIC(name) _mm256_##name
#define BITWISE(name) _mm256_##name##_si256
#define BROADCAST _mm256_set1_epi64x
#else
#error "BATCH52_LANES must be 8 or 4"
#endif

VECTOR_INLINE vec vec_all(limb x) {
    return BROADCAST((long long)x);
}

VECTOR_INLINE vec vec_add(vec a, vec b) {
    return INTRINSIC(add_epi64)(a, b);
}

VECTOR_INLINE vec vec_sub(vec a, vec b) {
    return INTRINSIC(sub_epi64)(a, b);
}

VECTOR_INLINE vec vec_and(vec a, vec b) {
    return BITWISE(and)(a, b);
}

VECTOR_INLINE vec vec_xor(vec a, vec b) {
    return BITWISE(xor)(a, b);
}

VECTOR_INLINE vec vec_carry(vec a) {
    return INTRINSIC(srai_epi64)(a, DIGIT_BITS);
}

/* Without the barrier, a compiler may move the mask to a k register and load under it. Such a load
 * does not touch the lanes that are masked off. */
VECTOR_INLINE vec vec_negative(vec a) {
    vec mask = INTRINSIC(srai_epi64)(a, LIMB_BITS - 1);
    __asm__("" : "+v"(mask));
    return mask;
}

VECTOR_INLINE void vec_madd_lo(vec *sum, const vec *a, const vec *b) {
    *sum = INTRINSIC(madd52lo_epu64)(*sum, *a, *b);
}

VECTOR_INLINE void vec_madd_hi(vec *sum, const vec *a, const vec *b) {
    *sum = INTRINSIC(madd52hi_epu64)(*sum, *a, *b);
}

#endif
