/* The arithmetic of cryptographic instructions, on plain numbers, for any architecture.
 * It follows FIPS 197 and FIPS 180-4. It uses tables, since the prover has no secrets to keep. */
#pragma once

#include "core/word.h"

#include <array>

namespace crypto {

/* Returns the product of two polynomials over GF(2). */
u128 carryless_product(u64 a, u64 b);

/* Feeds the low `width` bits of `data` to a CRC, lowest first, with no inversion at either end. */
constexpr u32 CRC32_POLYNOMIAL = 0xEDB88320, CRC32C_POLYNOMIAL = 0x82F63B78;
u32 crc32(u32 crc, u64 data, unsigned width, u32 polynomial);

/* These two compute in the field of AES. The inverse of zero is zero. */
u8 field_product(u8 a, u8 b);
u8 field_inverse(u8 a);

/* The steps of AES. A state has the block's first byte lowest, as a load leaves it. */
u128 sub_bytes(u128 state);
u128 shift_rows(u128 state);
u128 mix_columns(u128 state);
u128 inverse_sub_bytes(u128 state);
u128 inverse_shift_rows(u128 state);
u128 inverse_mix_columns(u128 state);

template <typename Number> Number rotate_right(Number x, unsigned count) {
    return x >> count | x << (8 * sizeof x - count); /* the count is above 0 */
}
template <typename Number> Number rotate_left(Number x, unsigned count) {
    return rotate_right(x, 8 * sizeof x - count);
}

/* The standard's Ch, Parity and Maj. */
template <typename Number> Number choice(Number x, Number y, Number z) {
    return (x & y) ^ (~x & z);
}
template <typename Number> Number parity(Number x, Number y, Number z) {
    return x ^ y ^ z;
}
template <typename Number> Number majority(Number x, Number y, Number z) {
    return (x & y) ^ (x & z) ^ (y & z);
}

/* The sigma functions of SHA-256 take 32 bits, and those of SHA-512 take 64. */
u32 big_sigma0(u32 x);
u32 big_sigma1(u32 x);
u32 small_sigma0(u32 x);
u32 small_sigma1(u32 x);
u64 big_sigma0(u64 x);
u64 big_sigma1(u64 x);
u64 small_sigma0(u64 x);
u64 small_sigma1(u64 x);

/* One round on the working variables, a first. `input` is the message word plus the constant. */
void sha1_round(std::array<u32, 5> &state, u32 (*function)(u32, u32, u32), u32 input);
void sha256_round(std::array<u32, 8> &state, u32 input);

} // namespace crypto
