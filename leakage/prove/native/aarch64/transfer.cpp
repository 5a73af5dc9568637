/* Loads and stores of one register or a pair. Those of 8 bytes copy a value unchanged, so they keep
 * its echo (see summary.h). */
#include "aarch64/access.h"

namespace aarch64 {
namespace {

/* Returns the slot of the first or the second register that is loaded or stored. */
unsigned transferred(const Decoded &it, unsigned index) {
    return index == 0 ? it.result : it.a;
}

void load_general(const Decoded &it, View machine) {
    Access access(it, machine);
    for (unsigned i = 0; i < it.count; i++) {
        Word at = access.at(i * it.size);
        Word value = machine.fetch(at, it.size);
        if (at.unknown != 0) {
            value = labelled(machine, value);
        }
        write(machine, transferred(it, i), 64, value);
    }
    access.finish();
}

template <unsigned width> void load_signed(const Decoded &it, View machine) {
    Access access(it, machine);
    for (unsigned i = 0; i < it.count; i++) {
        Word value = machine.load(access.at(i * it.size), it.size);
        write(machine, transferred(it, i), width, sign_extend(value, 8 * it.size));
    }
    access.finish();
}

void load_vector(const Decoded &it, View machine) {
    Access access(it, machine);
    for (unsigned i = 0; i < it.count; i++) {
        Word *lanes = &machine.registers[transferred(it, i)];
        if (it.size == 16) {
            machine.load_vector(access.at(i * it.size), lanes);
        } else {
            lanes[0] = machine.fetch(access.at(i * it.size), it.size);
            lanes[1] = constant(0);
        }
    }
    access.finish();
}

void store_whole(const Decoded &it, View machine) {
    Access access(it, machine);
    for (unsigned i = 0; i < it.count; i++) {
        const Word *lanes = &machine.registers[transferred(it, i)];
        if (it.size == 16) {
            machine.store_vector(access.at(i * it.size), lanes);
        } else {
            machine.store(access.at(i * it.size), 8, *lanes);
        }
    }
    access.finish();
}

void store_narrow(const Decoded &it, View machine) {
    Access access(it, machine);
    auto stored = [&](unsigned slot) {
        return machine.is_concrete() ? machine.registers[slot]
                                     : read(machine.whole(), slot, 8 * it.size);
    };
    Word first = stored(it.result), second = it.count == 2 ? stored(it.a) : Word{};
    machine.store(access.at(0), it.size, first);
    if (it.count == 2) {
        machine.store(access.at(it.size), it.size, second);
    }
    access.finish();
}

/* A prefetch moves no data and cannot fault, but it shows its address. */
void prefetch(const Decoded &it, Machine &machine) {
    machine.observe_address(Access(it, machine, machine.get(it.n)).at(0), 1);
}

/* There is no rule if one register is written twice, or is both stored and written back, since the
 * architecture leaves open what happens then. */
Rule transfer_rule(Decoded &it) {
    bool is_vector = it.has(26), is_load = it.name[0] == 'l', is_pair = it.count == 2;
    it.result = is_vector ? vector_slot(it.bits(4, 0)) : it.d;
    it.a = is_vector ? vector_slot(it.bits(14, 10)) : it.a;
    bool moves_base = it.result == it.n || (is_pair && it.a == it.n);
    if ((it.indexing != Indexing::None && moves_base) ||
        (is_pair && is_load && it.result == it.a)) {
        return nullptr;
    }
    if (it.name[0] == 'p') { /* a prefetch, whose highest kinds cover a range and have no rule */
        return it.indexing == Indexing::None && it.bits(4, 3) != 3 ? rule<prefetch> : nullptr;
    }
    if (!is_load) {
        return it.size >= 8 ? at_address<store_whole, 8, 16>(it)
                            : at_address<store_narrow, 4, 2, 1>(it);
    }
    if (it.name.find('s') != std::string::npos) {
        return it.size < 4 && it.has(22) ? at_address<load_signed<32>, 2>(it)
                                         : at_address<load_signed<64>, 4>(it);
    }
    return is_vector ? at_address<load_vector, 16>(it) : at_address<load_general, 8, 4, 2, 1>(it);
}

/* Prepares the transfer of one register, and returns the logarithm of its size. */
unsigned take_single(Decoded &it) {
    unsigned scale = it.has(26) && it.has(23) ? 4 : it.bits(31, 30);
    take_base(it);
    it.size = 1 << scale;
    return scale;
}

Indexing indexing_of(unsigned mode) {
    return mode == 1 ? Indexing::After : mode == 3 ? Indexing::Before : Indexing::None;
}

Rule at_scaled_offset(Decoded &it) {
    take_immediate(it, u64{it.bits(21, 10)} << take_single(it));
    return transfer_rule(it);
}

Rule at_byte_offset(Decoded &it) {
    take_single(it);
    take_immediate(it, it.signed_bits(20, 12));
    it.indexing = indexing_of(it.bits(11, 10));
    return transfer_rule(it);
}

Rule at_register_offset(Decoded &it) {
    unsigned scale = take_single(it);
    take_extended(it, it.has(12) ? scale : 0);
    it.steering[1] = u16(it.m);
    return transfer_rule(it);
}

Rule literal(Decoded &it) {
    it.n = ZERO;
    it.size = it.has(26) ? 4 << it.bits(31, 30) : it.has(30) ? 8 : 4;
    take_immediate(it, it.address + 4 * it.signed_bits(23, 5));
    return transfer_rule(it);
}

Rule pair(Decoded &it) {
    take_base(it);
    it.count = 2;
    it.size = it.has(26) ? 4 << it.bits(31, 30) : it.has(31) ? 8 : 4;
    take_immediate(it, it.size * it.signed_bits(21, 15));
    it.indexing = indexing_of(it.bits(24, 23));
    return transfer_rule(it);
}

} // namespace

Forms transfer_forms() {
    const char *single = "strb ldrb ldrsb ldrsb str ldr str ldr strh ldrh ldrsh ldrsh str ldr - - "
                         "str ldr ldrsw - str ldr - - str ldr prfm - str ldr - -";
    const char *unscaled = "sturb ldurb ldursb ldursb stur ldur stur ldur "
                           "sturh ldurh ldursh ldursh stur ldur - - "
                           "stur ldur ldursw - stur ldur - - stur ldur prfum - stur ldur - -";
    const char *ordered = "stlurb ldapurb ldapursb ldapursb stlurh ldapurh ldapursh ldapursh "
                          "stlur ldapur ldapursw - stlur ldapur - -";
    const char *pairs = "stp ldp stp ldp - ldpsw stp ldp stp ldp stp ldp - - - -";
    const char *streaming = "stnp ldnp stnp ldnp - - stnp ldnp stnp ldnp stnp ldnp - - - -";
    return {
        {"?? 111 ? 01 ?? iiiiiiiiiiii nnnnn ddddd", single, at_scaled_offset},
        {"?? 111 ? 00 ?? 0 iiiiiiiii 00 nnnnn ddddd", unscaled, at_byte_offset},
        {"?? 011 0 01 ?? 0 iiiiiiiii 00 nnnnn ddddd", ordered, at_byte_offset},
        {"?? 111 ? 00 ?? 0 iiiiiiiii b1 nnnnn ddddd", single, at_byte_offset},
        {"?? 111 ? 00 ?? 1 mmmmm e1e s 10 nnnnn ddddd", single, at_register_offset},
        {"?? 011 ? 00 iiiiiiiiiiiiiiiiiii ddddd", "ldr ldr ldr ldr ldrsw ldr prfm -", literal},
        {"?? 101 ? 000 ? iiiiiii aaaaa nnnnn ddddd", streaming, pair},
        {"?? 101 ? 010 ? iiiiiii aaaaa nnnnn ddddd", pairs, pair},
        {"?? 101 ? 0b1 ? iiiiiii aaaaa nnnnn ddddd", pairs, pair},
    };
}

} // namespace aarch64
