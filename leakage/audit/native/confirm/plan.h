/* A plan says which marked ranges one rerun changes, and how. */
#pragma once

#include "process/transcript.h"

struct Plan {
    enum Pattern : u8 {
        Own,      /* changes nothing */
        Inverted, /* inverts one byte of each range */
        Random,
        Filled, /* sets every byte to `seed` */
        Edges,  /* Each byte is one at which a carry or a sign changes. */
        Short,  /* random bytes, with zeros at one end */
    };

    Pattern pattern = Own;
    u64 seed = 0;           /* or the byte to fill with */
    u64 first = 0, end = 0; /* the indexes of the marked ranges to change */

    /* Says whether the new bytes are independent of the program's own secret. Only such bytes may
     * be stored in a finding. */
    bool is_generated() const {
        return pattern > Inverted;
    }

    u64 inverted_offset(u64 size) const {
        return seed % size;
    }

    /* Returns the new value of a byte, in the range with that index and size. */
    u8 byte(u64 index, u64 size, u64 offset, u8 own) const {
        constexpr u8 EDGES[] = {0, 0, 1, 0x7F, 0x80, 0xFE, 0xFF, 0xFF};
        u64 of_range = hash_with(seed, index), random = hash_with(of_range, offset);
        switch (pattern) {
        case Inverted:
            return offset == inverted_offset(size) ? ~own : own;
        case Random:
            return u8(random);
        case Filled:
            return u8(seed);
        case Edges:
            return EDGES[random % std::size(EDGES)];
        case Short:
            return (offset <= of_range % size) == (of_range >> 63 != 0) ? u8(random) : 0;
        default:
            return own;
        }
    }
};
