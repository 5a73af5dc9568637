/* The one system call that can be followed. */
#pragma once

#include "core/machine.h"

/* Returns what Linux returns for `futex`. It supports only the request to wake the process's own
 * waiters, which pthread_once always makes. With one thread there are none. */
inline Word call_futex(Machine &machine, const Word &address, const Word &operation,
                       const Word &count) {
    constexpr u64 WAKE_PRIVATE = 129;
    Placement &placement = machine.placement;
    if (!truncate(placement.number(operation), 32).is(WAKE_PRIVATE) ||
        !truncate(placement.number(address), 2).is(0)) {
        throw Stop{Cause::SystemCall};
    }
    machine.observe(Kind::Branch, address.taint | truncate(placement.number(count), 32).taint);
    return constant(0);
}
