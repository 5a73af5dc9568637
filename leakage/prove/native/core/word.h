/* A 64-bit value of which some bits are known, and arithmetic on it.
 *
 * Every function here is sound: whatever values the unknown bits of its inputs have, the true
 * result agrees with the known bits of its output, and depends on nothing that the output's taint
 * does not name. Unless they say otherwise, the functions take numbers and not pointers.
 * placement.h converts a pointer to a number. */
#pragma once

#include <cstdint>

using u8 = std::uint8_t;
using u16 = std::uint16_t;
using u32 = std::uint32_t;
using u64 = std::uint64_t;
using i32 = std::int32_t;
using i64 = std::int64_t;
using u128 = unsigned __int128;
using i128 = __int128;

/* Forces inlining of code that nearly every instruction runs. A call would pass Words through
 * memory, where loading them stalls the CPU. */
#define HOT [[gnu::always_inline]] inline

/* A taint is a set of flags that says what unknown bits may depend on. Unknown bits without any
 * taint are public: they are the same for all values of the secrets. */
using Taint = u16;
constexpr Taint PUBLIC = 0;
constexpr Taint SECRET_EXPONENT = 1, SECRET_BASE = 2, SECRET_MODULUS = 4;
constexpr Taint SECRET = SECRET_EXPONENT | SECRET_BASE | SECRET_MODULUS;
constexpr Taint UNINITIALISED = 8; /* may be a secret that earlier code left behind */
constexpr Taint UNMODELLED = 16;   /* the model lost track of it */
constexpr Taint NOT_COMPUTED = 32; /* public, but the result of a rule that does not work it out */
constexpr Taint DOUBTFUL = UNINITIALISED | UNMODELLED;

/* Marks a register whose low byte was written alone. The other taints then describe that byte, and
 * the upper bytes hold leftovers. Any read of more than the low byte must use `whole_taint`. */
constexpr Taint LOW_BYTE_ONLY = 64;

inline Taint whole_taint(Taint taint) {
    if ((taint & LOW_BYTE_ONLY) == 0) {
        return taint;
    }
    return (taint & ~LOW_BYTE_ONLY) | ((taint & SECRET) != 0 ? SECRET : UNMODELLED);
}

/* A base stands for the unknown address of an object, or for a sum of such addresses. A plain
 * number has the base ABSOLUTE. See placement.h. */
using Base = u32;
constexpr Base ABSOLUTE = 0;

/* The high bits of a base may hold a label. In all words with the same label, the unknown bits have
 * the same value, so two such words differ by exactly the difference of their `bits`. Every
 * operation but a plain move or a sum must drop the label. See labels.h. */
constexpr Base FIRST_LABEL = 1 << 20;
constexpr Base AT_MOST = 0 - FIRST_LABEL; /* the label that only flags have */

/* An echo says where a value came from, and survives only plain moves. Below FIRST_TAG, it names
 * the register that held the value when a routine began (see summary.h). From there on it is a tag,
 * which names the instruction that computed the value (see scout.h). 0 means neither. */
using Echo = u16;

constexpr u64 ALL = ~u64{0};

/* A word's value is base + bits + any subset of `unknown`. A word without unknown bits has no
 * taint. In a number, bits & unknown == 0. A pointer need not obey that rule, so a pointer into a
 * table that starts at an unaligned offset loses no precision. */
struct Word {
    u64 bits = 0;
    u64 unknown = 0;
    Base base = ABSOLUTE;
    Echo echo = 0;
    Taint taint = PUBLIC;

    bool is_constant() const {
        return (unknown | base) == 0;
    }
    bool is(u64 value) const {
        return is_constant() && bits == value;
    }
    /* Returns the greatest possible value, which is also the mask of the bits that may be set. */
    u64 most() const {
        return bits | unknown;
    }
};

/* Says whether two words stand for the same set of values. Their real values may still differ. */
inline bool alike(const Word &a, const Word &b) {
    return a.bits == b.bits && a.unknown == b.unknown && a.base == b.base && a.taint == b.taint;
}

constexpr u64 low_mask(unsigned width) {
    return width >= 64 ? ALL : (u64{1} << width) - 1;
}

/* Sets every bit below the highest that is set. */
inline u64 fill_down(u64 bits) {
    return bits == 0 ? 0 : ALL >> __builtin_clzll(bits);
}

inline i64 as_signed(u64 bits, unsigned width) {
    return static_cast<i64>(bits << (64 - width)) >> (64 - width);
}

constexpr Word constant(u64 bits) {
    return {bits, 0, ABSOLUTE, 0, PUBLIC};
}

constexpr Word partly(u64 bits, u64 unknown, unsigned taint) {
    return {bits & ~unknown, unknown, ABSOLUTE, 0, unknown != 0 ? Taint(taint) : PUBLIC};
}

constexpr Word anything(unsigned taint, unsigned width = 64) {
    return partly(0, low_mask(width), taint);
}

/* Returns an unknown result that a rule does not work out. `taint` is that of all its inputs. */
inline Word function_of(unsigned taint, unsigned width = 64) {
    return anything((taint & SECRET) != 0 ? taint : taint | NOT_COMPUTED, width);
}

inline Word based(Word offset, Base base) {
    offset.base = base;
    return offset;
}

inline Word truncate(const Word &a, unsigned width) {
    return partly(a.bits & low_mask(width), a.unknown & low_mask(width), a.taint);
}

inline Word sign_extend(const Word &a, unsigned width) {
    return partly(as_signed(a.bits, width), as_signed(a.unknown, width), a.taint);
}

/* The shifts take counts below 64. */
inline Word shift_left(const Word &a, unsigned count) {
    return partly(a.bits << count, a.unknown << count, a.taint);
}

inline Word shift_right(const Word &a, unsigned count) {
    return partly(a.bits >> count, a.unknown >> count, a.taint);
}

inline Word shift_right_signed(const Word &a, unsigned count) {
    return partly(i64(a.bits) >> count, i64(a.unknown) >> count, a.taint);
}

inline Word field(const Word &a, unsigned position, unsigned width) {
    return partly(a.bits >> position & low_mask(width), a.unknown >> position & low_mask(width),
                  a.taint);
}

inline Word bit(const Word &a, unsigned position) {
    return field(a, position, 1);
}

inline Word operator~(const Word &a) {
    return partly(~a.bits, a.unknown, a.taint);
}

inline Word operator&(const Word &a, const Word &b) {
    u64 ones = a.bits & b.bits;
    return partly(ones, a.most() & b.most() & ~ones, a.taint | b.taint);
}

inline Word operator|(const Word &a, const Word &b) {
    u64 ones = a.bits | b.bits;
    return partly(ones, (a.unknown | b.unknown) & ~ones, a.taint | b.taint);
}

inline Word operator^(const Word &a, const Word &b) {
    return partly(a.bits ^ b.bits, a.unknown | b.unknown, a.taint | b.taint);
}

/* Negates a single bit. */
inline Word operator!(const Word &a) {
    return a ^ constant(1);
}

inline Word with_field(const Word &whole, unsigned position, unsigned width, const Word &part) {
    Word kept = whole & constant(~(low_mask(width) << position));
    return kept | shift_left(truncate(part, width), position);
}

inline Word is_zero(const Word &a) {
    return a.bits != 0 ? constant(0) : partly(1, a.unknown != 0, a.taint);
}

/* A carry can only grow with the inputs. So if it is the same in the least and the greatest sum, it
 * is known. */
inline Word operator+(const Word &a, const Word &b) {
    u64 least = a.bits + b.bits;
    u64 greatest = least + a.unknown + b.unknown;
    return partly(least, (least ^ greatest) | a.unknown | b.unknown, a.taint | b.taint);
}

/* Returns a pointer's offset plus a constant, as a number. */
inline Word offset_of(const Word &pointer, u64 added = 0) {
    return constant(pointer.bits + added) + partly(0, pointer.unknown, pointer.taint);
}

template <typename Value> HOT bool has_label(const Value &value) {
    return value.base >= FIRST_LABEL;
}

/* Drops the label. A labelled number may have bits & unknown != 0, so this restores that rule. */
HOT Word unlabelled(Word a) {
    if (__builtin_expect(has_label(a), 0)) {
        a.base %= FIRST_LABEL;
        if (a.base == ABSOLUTE) {
            a.unknown |= a.bits ^ (a.bits + a.unknown);
            a.bits &= ~a.unknown;
        }
    }
    return a;
}

/* Returns a word that covers both `a` and `b`. `chooser` is the taint of what decides between
 * them. */
inline Word either(const Word &a, const Word &b, Taint chooser = PUBLIC) {
    unsigned taint = a.taint | b.taint | chooser;
    if (a.base != b.base) {
        return anything(taint);
    }
    Word x = a.base == ABSOLUTE ? a : offset_of(a);
    Word y = b.base == ABSOLUTE ? b : offset_of(b);
    return based(partly(x.bits, x.unknown | y.unknown | (x.bits ^ y.bits), taint), a.base);
}

inline Word choose(const Word &condition, const Word &if_set, const Word &if_clear) {
    if (condition.unknown != 0) {
        return either(if_set, if_clear, condition.taint);
    }
    return condition.bits != 0 ? if_set : if_clear;
}

inline Word operator-(const Word &a, const Word &b) {
    u64 middle = a.bits - b.bits;
    u64 moved = (middle + a.unknown) ^ (middle - b.unknown);
    return partly(middle, moved | a.unknown | b.unknown, a.taint | b.taint);
}

struct Sum {
    Word value, carry;
};

/* Returns a + b + carry, for numbers of `width` bits and a carry of one bit. */
inline Sum add_with_carry(const Word &a, const Word &b, const Word &carry, unsigned width) {
    u64 mask = low_mask(width);
    unsigned taint = a.taint | b.taint | carry.taint;
    u128 least = u128{a.bits} + b.bits + carry.bits;
    u128 greatest = least + a.unknown + b.unknown + carry.unknown;
    u64 unknown = u64(least ^ greatest) | a.unknown | b.unknown;
    return {partly(u64(least) & mask, unknown & mask, taint),
            partly(least > mask, (least > mask) != (greatest > mask), taint)};
}

/* Returns the bit a < b, for unsigned numbers. */
inline Word is_below(const Word &a, const Word &b) {
    bool surely = a.most() < b.bits;
    bool possibly = a.bits < b.most();
    return partly(surely, surely != possibly, a.taint | b.taint);
}

inline Word is_less(const Word &a, const Word &b, unsigned width) {
    Word sign = constant(u64{1} << (width - 1));
    return is_below(a ^ sign, b ^ sign);
}

/* Returns the low 64 bits of the product. Its unknown bits start at an unknown bit of one factor,
 * shifted left by the trailing zeros of the other. They end at the top of the greatest product. */
inline Word operator*(const Word &a, const Word &b) {
    auto lowest = [](u64 x, u64 y) { return (x & (0 - x)) * (y & (0 - y)); };
    u64 starts = lowest(a.unknown, b.most()) | lowest(b.unknown, a.most());
    u128 greatest = u128{a.most()} * b.most();
    u64 reach = greatest > ALL ? ALL : fill_down(u64(greatest));
    return partly(a.bits * b.bits, (starts | (0 - starts)) & reach, a.taint | b.taint);
}

/* Returns a word that covers every number from `least` to `greatest`. */
inline Word between(u64 least, u64 greatest, unsigned taint) {
    return partly(least, fill_down(least ^ greatest), taint);
}

/* Returns the high half of the unsigned product of two factors of `width` bits. */
inline Word product_high(const Word &a, const Word &b, unsigned width) {
    u64 least = u64(u128{a.bits} * b.bits >> width);
    u64 greatest = u64(u128{a.most()} * b.most() >> width);
    return between(least, greatest, a.taint | b.taint);
}

inline Word signed_product_high(const Word &a, const Word &b, unsigned width) {
    if ((a.unknown | b.unknown) == 0) {
        i128 product = i128{as_signed(a.bits, width)} * as_signed(b.bits, width);
        return truncate(constant(u64(product >> width)), width);
    }
    bool are_positive = bit(a | b, width - 1).is(0);
    return are_positive ? product_high(a, b, width) : anything(a.taint | b.taint, width);
}

/* Counts the leading or trailing zeros. The count lies between those of the greatest and the least
 * possible value. */
inline Word zeros_at_end(const Word &value, unsigned width, bool leading) {
    auto count = [&](u64 bits) -> u64 {
        if (bits == 0) {
            return width;
        }
        return leading ? __builtin_clzll(bits) - (64 - width) : __builtin_ctzll(bits);
    };
    return between(count(value.most()), count(value.bits), value.taint);
}

inline Word ones_in(const Word &a) {
    return between(__builtin_popcountll(a.bits), __builtin_popcountll(a.most()), a.taint);
}

/* Returns `width` copies of a single bit. */
inline Word everywhere(const Word &truth, unsigned width) {
    return truncate(sign_extend(truth, 1), width);
}

/* Returns a word that covers `operation(count)` for every value of the count, which must have at
 * most 8 unknown bits. */
template <typename Operation> Word for_any_count(const Word &count, Operation operation) {
    Word result = operation(count.bits);
    for (u64 some = count.unknown; some != 0; some = (some - 1) & count.unknown) {
        result = either(result, operation(count.bits | some), count.taint);
    }
    return result;
}
