/* The memory of an audit's concrete machine, which is this process's own. */
#pragma once

#include "core/report.h"

#include <cstring>

/* Returns the bits of a value whose low `size` bytes are known. Otherwise it throws Stop, since a
 * concrete machine cannot go on with a value that a rule did not work out. */
HOT u64 exactly(const Word &value, unsigned size = 8) {
    if (value.unknown != 0 && (value.unknown & low_mask(8 * size)) != 0) {
        throw Stop{Cause::UnmodelledValue};
    }
    return value.bits;
}

HOT void *real_bytes(u64 address) {
    return reinterpret_cast<void *>(address); // NOLINT(performance-no-int-to-ptr)
}

/* These two access 1 to 8 bytes. They switch on the size because a copy of a fixed size is one
 * instruction, and any other is a call. */

HOT u64 load_real(u64 address, unsigned size) {
    auto load = [&](auto value, unsigned count) -> u64 {
        std::memcpy(&value, real_bytes(address), count);
        return value;
    };
    switch (size) {
    case 8:
        return load(u64{}, 8);
    case 4:
        return load(u32{}, 4);
    case 2:
        return load(u16{}, 2);
    case 1:
        return load(u8{}, 1);
    default:
        return load(u64{}, size);
    }
}

HOT void store_real(u64 address, unsigned size, const Word &value) {
    auto store = [&](auto bits, unsigned count) { std::memcpy(real_bytes(address), &bits, count); };
    u64 bits = exactly(value, size);
    switch (size) {
    case 8:
        return store(bits, 8);
    case 4:
        return store(u32(bits), 4);
    case 2:
        return store(u16(bits), 2);
    case 1:
        return store(u8(bits), 1);
    default:
        return store(bits, size);
    }
}
