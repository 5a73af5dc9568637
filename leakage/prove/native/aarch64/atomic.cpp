/* Ordered, exclusive and atomic accesses. With one thread, they are plain ones. */
#include "aarch64/access.h"

namespace aarch64 {
namespace {

unsigned bytes_of(const Decoded &it) {
    return 1 << it.bits(31, 30);
}

Word base_of(const Decoded &it, Machine &machine) {
    return base_register(machine, or_sp(it.n));
}

void load_ordered(const Decoded &it, Machine &machine) {
    write(machine, it.d, 64, machine.load(base_of(it, machine), bytes_of(it)));
}

void store_ordered(const Decoded &it, Machine &machine) {
    machine.store(base_of(it, machine), bytes_of(it), read(machine, it.d, 8 * bytes_of(it)));
}

void load_exclusive(const Decoded &it, Machine &machine) {
    Word address = base_of(it, machine);
    load_ordered(it, machine);
    machine.registers[EXCLUSIVE] = address;
}

void clear_exclusive(const Decoded &, Machine &machine) {
    machine.registers[EXCLUSIVE] = constant(0);
}

void store_exclusive(const Decoded &it, Machine &machine) {
    Word address = base_of(it, machine);
    if (address.unknown != 0 || !alike(address, machine.get(EXCLUSIVE))) {
        throw Stop{Cause::UnknownAddress};
    }
    store_ordered(it, machine);
    clear_exclusive(it, machine);
    write(machine, it.m, 32, constant(0));
}

/* An interrupt makes the store fail. It is taken to succeed, and so has a rule only where the next
 * instruction is a cbnz that goes back a few to try again. */
Rule retried_store(Decoded &it) {
    constexpr u32 RETRY = 0x35FFFF00, DISTANCE = 0xE0;
    bool is_retried = (it.next_code & ~DISTANCE) == (RETRY | it.m);
    return is_retried && it.m != it.d && it.m != it.n && it.m != ZERO ? rule<store_exclusive>
                                                                      : nullptr;
}

/* Whether it writes shows in the caches, as a masked store's mask does. */
void compare_and_swap(const Decoded &it, Machine &machine) {
    Placement &placement = machine.placement;
    unsigned size = bytes_of(it);
    Word address = base_of(it, machine);
    Word expected = read(machine, it.m, 8 * size), replacement = read(machine, it.d, 8 * size);
    Word found = machine.load(address, size);
    Word matches = (found.base | expected.base) == ABSOLUTE
                       ? is_zero(found ^ expected)
                       : is_null(machine, placement.subtract(found, expected));
    machine.observe(Kind::Mask, matches.taint);
    machine.store(address, size, choose(matches, replacement, found));
    write(machine, it.m, 64, found);
}

Word modified(const Decoded &it, Machine &machine, const Word &found, const Word &operand) {
    Placement &placement = machine.placement;
    switch (it.bits(15, 12)) {
    case 0:
        return added(machine, found, operand);
    case 1:
        return placement.bitwise(Bitwise::And, found, inverted(machine, operand, 64));
    case 2:
        return placement.bitwise(Bitwise::Xor, found, operand);
    case 3:
        return placement.bitwise(Bitwise::Or, found, operand);
    default:
        return operand;
    }
}

void modify(const Decoded &it, Machine &machine) {
    unsigned size = bytes_of(it);
    Word address = base_of(it, machine);
    Word operand = read(machine, it.m, 8 * size);
    Word found = machine.load(address, size);
    machine.store(address, size, modified(it, machine, found, operand));
    write(machine, it.d, 64, found);
}

} // namespace

/* The names leave out the letters for the size, and most of those for the order. */
Forms atomic_forms() {
    return {
        {"ss 001000 110 11111 1 11111 nnnnn ddddd", "ldar", plain<load_ordered>},
        {"ss 111000 101 11111 1 10000 nnnnn ddddd", "ldapr", plain<load_ordered>},
        {"ss 001000 100 11111 1 11111 nnnnn ddddd", "stlr", plain<store_ordered>},
        {"ss 001000 010 11111 ? 11111 nnnnn ddddd", "ldxr ldaxr", plain<load_exclusive>},
        {"ss 001000 000 mmmmm ? 11111 nnnnn ddddd", "stxr stlxr", retried_store},
        {"11010101 00000011 0011 iiii 010 11111", "clrex", plain<clear_exclusive>},
        {"ss 001000 1a1 mmmmm l 11111 nnnnn ddddd", "cas", plain<compare_and_swap>},
        {"ss 111000 al1 mmmmm 00?? 00 nnnnn ddddd", "ldadd ldclr ldeor ldset", plain<modify>},
        {"ss 111000 al1 mmmmm 1000 00 nnnnn ddddd", "swp", plain<modify>},
    };
}

} // namespace aarch64
