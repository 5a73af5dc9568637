/* The address of a load or a store. It is register n plus the flexible operand (see decoded.h), and
 * the instruction may write it back to n. */
#pragma once

#include "aarch64/decoded.h"

namespace aarch64 {

/* On Linux, an access through an sp that is not a multiple of 16 faults. qemu-user misses that. */
HOT Word base_register(View machine, unsigned slot) {
    Word base = machine.get(slot);
    if (slot == SP && (base.bits & 15) != 0 && (number_of(machine, base).bits & 15) != 0) {
        machine.whole().fault(Kind::Misaligned);
    }
    return base;
}

class Access {
  public:
    HOT Access(const Decoded &it, View machine)
        : Access(it, machine, base_register(machine, it.n)) {}

    HOT Access(const Decoded &it, View machine, Word base)
        : it_(it), machine_(machine),
          start_(it.indexing == Indexing::After
                     ? base
                     : added(machine, base, flexible_operand(it, machine))) {}

    /* Returns the address at that offset. Each register of a pair or a list is a separate
     * access. */
    HOT Word at(u64 offset) const {
        if (start_.unknown == 0) {
            return based(constant(start_.bits + offset), start_.base);
        }
        return offset == 0 ? start_ : added(machine_, start_, constant(offset));
    }

    HOT void finish() const {
        if (it_.indexing != Indexing::None) {
            Word base = machine_.use_as_term(machine_.registers[it_.n]);
            machine_.registers[it_.n] = added(machine_, base, flexible_operand(it_, machine_));
        }
    }

  private:
    const Decoded &it_;
    View machine_;
    Word start_;
};

HOT bool has_constant_address(const Decoded &it, const Machine &machine) {
    return machine.registers[it.n].is_constant() && machine.registers[it.m].is_constant();
}

template <Body body>
[[gnu::noinline, gnu::flatten]] void at_abstract_address(const Decoded &it, Machine &machine) {
    if (has_constant_address(it, machine)) {
        body(it, {machine, Inputs::Constants});
    } else {
        for_any_inputs<body>(it, machine);
    }
}

/* Like `Specialised`, for a body that reads only the address's registers through its view. It has a
 * copy for constants and none for other numbers, since an address is seldom a number with unknown
 * bits. */
template <Body body> struct AtAddress {
    template <Shape shape>
    [[gnu::flatten]] static void run(const Instruction &instruction, Machine &machine) {
        const auto &it = static_cast<const Decoded &>(instruction);
        if (machine.is_concrete &&
            (machine.registers[it.n].unknown | machine.registers[it.m].unknown) == 0) {
            assume<shape>(it);
            body(it, {machine, Inputs::Concrete});
        } else {
            at_abstract_address<body>(it, machine);
        }
    }
};

template <unsigned count, unsigned size> HOT bool transfers(const Decoded &it) {
    return it.count == count && it.size == size;
}

template <unsigned count, unsigned size> HOT bool transfers_at_offset(const Decoded &it) {
    return transfers<count, size>(it) && it.has_immediate && it.indexing == Indexing::None;
}

/* Returns a rule that is specialised for one register of each of those sizes, and for a pair of the
 * first size. */
template <Body body, unsigned first, unsigned... others> Rule at_address(const Decoded &it) {
    return copy_for_shape<AtAddress<body>, transfers_at_offset<2, first>,
                          transfers_at_offset<1, first>, transfers_at_offset<1, others>...,
                          transfers<1, first>, transfers<1, others>...>(it);
}

/* Makes n a base register, and the flexible operand one of 64 bits. */
inline void take_base(Decoded &it) {
    it.n = or_sp(it.n);
    it.width = it.extended_from = 64;
}

} // namespace aarch64
