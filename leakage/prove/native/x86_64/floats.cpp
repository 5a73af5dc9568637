#include "x86_64/floats.h"

/* Runs the instruction for floats, or else the one for doubles. Its operand 0 is `result`. */
#define BY_SIZE(size, for_floats, for_doubles, result, ...)                                        \
    if ((size) == 4) {                                                                             \
        __asm__ volatile(for_floats : "+x"(result) : __VA_ARGS__);                                 \
    } else {                                                                                       \
        __asm__ volatile(for_doubles : "+x"(result) : __VA_ARGS__);                                \
    }

#define BINARY(name, mnemonic)                                                                     \
    u64 name(const Inputs &x) {                                                                    \
        u64 result = x.b;                                                                          \
        BY_SIZE(x.size, mnemonic "ss %1, %0", mnemonic "sd %1, %0", result, "x"(x.c))              \
        return result;                                                                             \
    }

#define FUSED(name)                                                                                \
    u64 name(const Inputs &x) {                                                                    \
        u64 result = x.c;                                                                          \
        BY_SIZE(x.size, "v" #name "231ss %2, %1, %0", "v" #name "231sd %2, %1, %0", result,        \
                "x"(x.a), "x"(x.b))                                                                \
        return result;                                                                             \
    }

#define ORDER(name, mnemonic)                                                                      \
    u64 name(const Inputs &x) {                                                                    \
        bool carry, parity, zero;                                                                  \
        if (x.size == 4) {                                                                         \
            __asm__ volatile(mnemonic "ss %4, %3"                                                  \
                             : "=@ccc"(carry), "=@ccp"(parity), "=@ccz"(zero)                      \
                             : "x"(x.b), "x"(x.c));                                                \
        } else {                                                                                   \
            __asm__ volatile(mnemonic "sd %4, %3"                                                  \
                             : "=@ccc"(carry), "=@ccp"(parity), "=@ccz"(zero)                      \
                             : "x"(x.b), "x"(x.c));                                                \
        }                                                                                          \
        return u64{carry} | u64{parity} << 1 | u64{zero} << 2;                                     \
    }

namespace x86::floats {
namespace {

u32 read_mxcsr() {
    u32 value;
    __asm__ volatile("stmxcsr %0" : "=m"(value) : : "memory");
    return value;
}

void write_mxcsr(u32 value) {
    __asm__ volatile("ldmxcsr %0" : : "m"(value) : "memory");
}

u64 power_of_two(int exponent, unsigned size) {
    return size == 4 ? u64(127 + exponent) << 23 : u64(1023 + exponent) << 52;
}

Inputs two(unsigned size, u64 b, u64 c) {
    return {0, b, c, size, size, 0, 0};
}

} // namespace

bool are_available() {
    return __builtin_cpu_supports("fma") && __builtin_cpu_supports("sse4.1");
}

Mode::Mode(u32 control) : before_(read_mxcsr()) {
    write_mxcsr(control);
}

Mode::~Mode() {
    write_mxcsr(before_);
}

u32 Mode::raised() const {
    return read_mxcsr() & ALL_EXCEPTIONS;
}

BINARY(add, "add")
BINARY(subtract, "sub")
BINARY(multiply, "mul")
BINARY(divide, "div")
BINARY(minimum, "min")
BINARY(maximum, "max")
BINARY(square_root, "sqrt")
FUSED(fmadd)
FUSED(fmsub)
FUSED(fnmadd)
FUSED(fnmsub)
ORDER(order, "comi")
ORDER(order_quietly, "ucomi")

u64 subtract_or_add(const Inputs &x) {
    return x.index % 2 == 0 ? subtract(x) : add(x);
}

u64 fmaddsub(const Inputs &x) {
    return x.index % 2 == 0 ? fmsub(x) : fmadd(x);
}

u64 fmsubadd(const Inputs &x) {
    return x.index % 2 == 0 ? fmadd(x) : fmsub(x);
}

/* Scales by 2^M, rounds and scales back. A large number is not scaled, since it is whole already
 * and could overflow. Nor is a tiny one, which rounds the same way and could be flushed to zero. */
u64 round(const Inputs &x) {
    u64 magnitude = x.c & low_mask(8 * x.size - 1);
    int scale = magnitude < power_of_two(52, x.size) ? int(x.immediate >> 4) : 0;
    bool stays = scale == 0 || magnitude < power_of_two(-52, x.size);
    u64 value = stays ? x.c : multiply(two(x.size, x.c, power_of_two(scale, x.size)));
    BY_SIZE(x.size, "roundss $4, %1, %0", "roundsd $4, %1, %0", value, "x"(value))
    return scale == 0 ? value : multiply(two(x.size, value, power_of_two(-scale, x.size)));
}

/* Each table has a bit for each of the first 16 predicates. The others differ only in whether a
 * quiet NaN is invalid. */
u64 compare(const Inputs &x) {
    constexpr unsigned IF_GREATER = 0xF0F0, IF_LESS = 0x9696, IF_EQUAL = 0xA5A5,
                       IF_UNORDERED = 0x8778;
    constexpr unsigned OBJECTS_TO_NAN = 0x6666;
    unsigned predicate = x.immediate & 15;
    bool objects = ((OBJECTS_TO_NAN >> predicate ^ x.immediate >> 4) & 1) != 0;
    u64 flags = objects ? order(x) : order_quietly(x);
    unsigned table = flags == 0   ? IF_GREATER
                     : flags == 1 ? IF_LESS
                     : flags == 4 ? IF_EQUAL
                                  : IF_UNORDERED;
    return 0 - u64{table >> predicate & 1};
}

u64 classify(const Inputs &x) {
    enum { QuietNan, Zero, NegativeZero, Infinity, NegativeInfinity, Denormal, Negative, OtherNan };
    constexpr u32 DENORMALS_ARE_ZEROS = 0x40;
    u64 sign = u64{1} << (8 * x.size - 1), least_normal = u64{1} << (x.size == 4 ? 23 : 52);
    u64 magnitude = x.c & (sign - 1), infinity = sign - least_normal;
    bool is_negative = (x.c & sign) != 0;
    unsigned classes = 0;
    if (magnitude > infinity) {
        classes = 1 << ((magnitude & least_normal / 2) != 0 ? QuietNan : OtherNan);
    } else if (magnitude == infinity) {
        classes = 1 << (is_negative ? NegativeInfinity : Infinity);
    } else if (magnitude < ((read_mxcsr() & DENORMALS_ARE_ZEROS) != 0 ? least_normal : 1)) {
        classes = 1 << (is_negative ? NegativeZero : Zero);
    } else {
        classes =
            (is_negative ? 1 << Negative : 0) | (magnitude < least_normal ? 1 << Denormal : 0);
    }
    return (classes & x.immediate) != 0 ? ALL : 0;
}

u64 resize(const Inputs &x) {
    u64 result = 0;
    BY_SIZE(x.size, "cvtss2sd %1, %0", "cvtsd2ss %1, %0", result, "x"(x.c))
    return result;
}

u64 from_signed(const Inputs &x) {
    u64 result = 0;
    BY_SIZE(x.result_size, "cvtsi2ss %1, %0", "cvtsi2sd %1, %0", result,
            "r"(as_signed(x.c, 8 * x.size)))
    return result;
}

/* A number of 2^63 or more is halved, converted and doubled. Keeping its lowest bit in the half
 * makes that round as the whole number would. */
u64 from_unsigned(const Inputs &x) {
    bool is_large = i64(x.c) < 0;
    u64 result = from_signed({0, 0, is_large ? x.c >> 1 | (x.c & 1) : x.c, 8, x.result_size, 0, 0});
    return is_large ? add(two(x.result_size, result, result)) : result;
}

u64 to_signed(const Inputs &x) {
    u64 result;
    if (x.size == 4 && x.result_size == 4) {
        __asm__ volatile("cvtss2si %1, %k0" : "=r"(result) : "x"(x.c));
    } else if (x.size == 4) {
        __asm__ volatile("cvtss2si %1, %0" : "=r"(result) : "x"(x.c));
    } else if (x.result_size == 4) {
        __asm__ volatile("cvtsd2si %1, %k0" : "=r"(result) : "x"(x.c));
    } else {
        __asm__ volatile("cvtsd2si %1, %0" : "=r"(result) : "x"(x.c));
    }
    return result;
}

/* A number out of range raises only the invalid exception, and gives the greatest integer. */
u64 to_unsigned(const Inputs &x) {
    u32 before = read_mxcsr();
    u64 half_range = power_of_two(63, x.size);
    bool is_large = x.c >= half_range && x.c < power_of_two(64, x.size);
    u64 value = is_large ? subtract(two(x.size, x.c, half_range)) : x.c;
    u64 result = to_signed({0, 0, value, x.size, 8, 0, 0});
    bool is_negative = i64(result) < 0; /* or too large even so, or a NaN */
    result |= u64{is_large} << 63;
    if (is_negative || result > low_mask(8 * x.result_size)) {
        write_mxcsr(before | INVALID);
        return ALL;
    }
    return result;
}

} // namespace x86::floats

#undef BY_SIZE
#undef BINARY
#undef FUSED
#undef ORDER
