/* Arm's floating-point arithmetic on known numbers, after the pseudocode of its manual.
 *
 * It is done in integers, so that the host's rounding, NaNs and exceptions play no part. Operands
 * are unpacked, an operation gives its exact result, and packing rounds that once. */
#pragma once

#include "core/word.h"

namespace aarch64 {

/* The first four are numbered as in FPCR. */
enum class Rounding : u8 { Nearest, Up, Down, ToZero, TiesAway, ToOdd };

/* The bits of FPSR. */
constexpr u64 INVALID = 1, DIVIDED_BY_ZERO = 2, OVERFLOWED = 4, UNDERFLOWED = 8, INEXACT = 16;
constexpr u64 FLUSHED_INPUT = 128;

/* An unpacked floating-point number. A finite one is significand * 2^exponent. If that cannot be
 * exact, the significand's lowest bit is set, far below the bits that any format keeps, so that
 * rounding still comes out right. A NaN's significand is its fraction, moved up to end at bit
 * 63. */
struct Real {
    enum Class : u8 { Zero, Finite, Infinite, Quiet, Signalling };

    Class kind = Zero;
    bool is_negative = false;
    int exponent = 0;
    u128 significand = 0;

    bool is_nan() const {
        return kind >= Quiet;
    }
    Real operator-() const {
        return {kind, !is_negative, exponent, significand};
    }
};

/* Returns integer * 2^exponent. */
Real scaled_integer(i128 integer, int exponent = 0);

bool is_zero_times_infinity(const Real &a, const Real &b);

/* Each has the value of the flags N, Z, C and V that a comparison sets. */
enum class Relation : u8 { Less = 8, Equal = 6, Greater = 2, Unordered = 3 };

class FloatUnit {
  public:
    explicit FloatUnit(u64 fpcr);

    Rounding rounding;
    u64 raised = 0; /* the exceptions so far */

    /* A size is 2, 4 or 8 bytes. Half precision is treated as the conversions treat it. */
    Real unpack(u64 bits, unsigned size);
    u64 pack(const Real &x, unsigned size);

    Real sum(const Real &a, const Real &b);
    Real product(const Real &a, const Real &b);
    Real fused(const Real &addend, const Real &a, const Real &b);
    Real quotient(const Real &a, const Real &b);
    Real square_root(const Real &a);
    Real extreme(const Real &a, const Real &b, bool is_maximum);

    /* A signalling NaN is always invalid, and a quiet one if `signals` says so. */
    Relation compare(const Real &a, const Real &b, bool signals);

    /* Rounds to a whole number. */
    Real whole(const Real &a, bool reports_inexact);

    /* Rounds a * 2^scale to an integer, which saturates. */
    u64 to_integer(Real a, unsigned scale, unsigned width, bool is_signed);

  private:
    struct Rounded {
        u128 value;
        bool is_inexact;
    };
    Rounded round_to_multiple(const Real &x, int exponent) const;
    u64 pack_finite(const Real &x, unsigned size);
    Real invalid();

    bool flushes_, has_default_nan_, has_other_half_;
};

} // namespace aarch64
