/* Floating-point arithmetic on known numbers.
 *
 * This CPU's own scalar instructions do it, so NaNs, denormals and exceptions come out as they do
 * in the code under proof. Numbers are their bit patterns. */
#pragma once

#include "core/word.h"

namespace x86::floats {

/* Says whether this CPU has all the instructions that the functions here use. */
bool are_available();

constexpr u32 INVALID = 1, DENORMAL = 2, INEXACT = 0x20, ALL_EXCEPTIONS = 0x3F;
constexpr u32 ROUNDING_SHIFT = 13, TOWARDS_ZERO = 3;

/* Sets MXCSR for as long as it lives. The operations below must run during that time. */
class Mode {
  public:
    explicit Mode(u32 control);
    ~Mode();
    Mode(const Mode &) = delete;
    Mode &operator=(const Mode &) = delete;

    u32 raised() const;

  private:
    u32 before_;
};

/* `b` and `c` are the sources of a binary operation, and `c` that of a unary one. */
struct Inputs {
    u64 a, b, c;
    unsigned size, result_size; /* 4 or 8 */
    unsigned immediate, index;  /* the index is the element's */
};

using Operation = u64 (*)(const Inputs &);

u64 add(const Inputs &x);
u64 subtract(const Inputs &x);
u64 subtract_or_add(const Inputs &x);
u64 multiply(const Inputs &x);
u64 divide(const Inputs &x);
u64 minimum(const Inputs &x);
u64 maximum(const Inputs &x);
u64 square_root(const Inputs &x);

/* Rounds to a multiple of 2^-M, where M is the high half of the immediate. */
u64 round(const Inputs &x);

/* These multiply a by b and add c, with the signs that their instructions' names say. */
u64 fmadd(const Inputs &x);
u64 fmsub(const Inputs &x);
u64 fnmadd(const Inputs &x);
u64 fnmsub(const Inputs &x);
u64 fmaddsub(const Inputs &x);
u64 fmsubadd(const Inputs &x);

/* Returns ones or zeros, by the predicate that the immediate names. */
u64 compare(const Inputs &x);

/* Both return the carry, parity and zero flags in bits 0, 1 and 2. The first raises the invalid
 * exception for any NaN, and the second only for a signalling one. */
u64 order(const Inputs &x);
u64 order_quietly(const Inputs &x);

/* Returns ones if the number is of a class that the immediate names, and else zeros. */
u64 classify(const Inputs &x);

u64 resize(const Inputs &x);
u64 from_signed(const Inputs &x);
u64 from_unsigned(const Inputs &x);
u64 to_signed(const Inputs &x);
u64 to_unsigned(const Inputs &x);

} // namespace x86::floats
