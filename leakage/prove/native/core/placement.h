/* Arithmetic on pointers whose objects may lie anywhere.
 *
 * A pointer is a base and an offset. A base is a region's address, that address shifted right, or
 * a sum of multiples of these, since compilers reach one array through its distance from another.
 * Only the low bits that a region's alignment fixes are known. Code that looks at more of them is
 * followed once for each value that they can have. */
#pragma once

#include "core/memory.h"

#include <map>

/* A rule throws this, before it has changed anything, to be run again for each value of some
 * unknown bits. */
struct Split {
    Cell *address; /* a region's address, Memory::order, or null for the register in `slot` */
    u64 bits;
    unsigned slot = 0;
};

/* Says whether a comparison of pointers into two objects needs to know which object lies lower. A
 * test for equality does not. BeingSplit keeps a loop from splitting again on each turn. */
enum class Order : u8 { Ignored, Wanted, BeingSplit };

enum class Bitwise { And, Or, Xor };

inline Word apply(Bitwise operation, const Word &a, const Word &b) {
    return operation == Bitwise::And ? a & b : operation == Bitwise::Or ? a | b : a ^ b;
}

/* The kind of site that an access at a secret address makes. */
struct Exposure {
    Kind anywhere; /* the coarsest over all placements */
    Kind aligned;  /* if its region starts on a page */
};

class Placement {
  public:
    explicit Placement(Memory &memory) : memory_(memory) {}

    bool has_used_label = false; /* a label has served to find the distance of two pointers */
    unsigned address_width = 47; /* the bits above it are zero in every object's address */

    /* All of these take numbers as well as pointers. Only `add`, `subtract`, `stand_in` and
     * `number` take a label. */

    Word add(const Word &a, const Word &b) {
        if (has_label(a) || has_label(b)) {
            return add_labelled(a, b);
        }
        bool simple = a.base == ABSOLUTE || b.base == ABSOLUTE;
        Base base = simple ? a.base | b.base : combine(a.base, b.base, 1);
        Word sum = partly(0, a.unknown, a.taint) + partly(0, b.unknown, b.taint);
        sum.bits = a.bits + b.bits;
        return base == ABSOLUTE ? offset_of(sum) : based(sum, base);
    }
    Word subtract(const Word &a, const Word &b) {
        if ((a.base | b.base) == ABSOLUTE) {
            return a - b;
        }
        if (has_label(b)) {
            has_used_label |= a.base == b.base;
            return a.base == b.base ? constant(a.bits - b.bits) : subtract(a, unlabelled(b));
        }
        Base negated = b.base == ABSOLUTE ? ABSOLUTE : combine(ABSOLUTE, b.base, ALL);
        /* Taking away some of the unknown bits is taking away all, and adding the others. */
        return add(a, {0 - b.bits - b.unknown, b.unknown, negated, 0, b.taint});
    }
    Word scale(const Word &a, u64 factor);

    /* Shifts a pointer right so that `scale` can undo it, or returns nothing. That is how gcc
     * aligns an array of variable length. May throw Split. */
    std::optional<Word> quotient(const Word &a, unsigned count);
    static bool is_quotient(Base base);

    /* Returns what is known of a pointer as a number. */
    Word number(const Word &a) {
        return a.base == ABSOLUTE ? a : pointer_as_number(a);
    }

    /* Does the same for code that is about to use the bits of `mask`. Throws Split if some of the
     * lowest six of those are not known yet. */
    Word inspect(const Word &a, u64 mask);

    /* May throw Split. */
    Word bitwise(Bitwise operation, const Word &a, const Word &b);

    /* Replaces two operands by numbers whose sum, or difference, sets the sign, carry, overflow and
     * zero flags as the real operands would. Returns false if there are no such numbers, as for
     * most pairs of pointers. In either case it drops the labels. */
    bool stand_in(Word &a, Word &b, bool subtracting);

    /* Does the same for the difference of pointers into two objects, or of their distance and a
     * number. Objects do not overlap, so the flags often depend only on which lies lower. May throw
     * Split. */
    bool stand_in_apart(Word &a, Word &b, Order order);

    /* Says whether they are pointers into different objects. */
    bool surely_differ(const Word &a, const Word &b);

    /* Returns the regions from whose addresses a base is computed. */
    std::vector<Base> regions_in(Base base) const;

    /* Returns the greatest power of two modulo which the region's address is known. */
    u64 known_alignment(Base region);

    Exposure exposure(const Word &address, u64 size);

  private:
    using Terms = std::map<Base, u64>; /* each term's factor, modulo 2^64 */

    [[gnu::cold]] Word add_labelled(Word a, Word b);
    Terms terms(Base base) const;
    Base combine(Base a, Base b, u64 factor);
    Word address_of(Base base);
    std::optional<Word> distance_between_stacks(const Word &difference);
    Word pointer_as_number(const Word &pointer);
    void pin_down(Base base, u64 mask);
    bool is_negated_region(Base base) const;
    std::optional<std::pair<Base, Base>> compared_regions(const Word &a, const Word &b);
    bool is_inside(const Word &pointer);

    Memory &memory_;
    std::vector<Terms> sums_;
    std::map<std::tuple<Base, Base, u64>, Base> combined_;
};
