/* Mask registers, the instructions that make masks of vectors, and accesses by element. */
#include "x86_64/vector.h"

namespace x86 {
namespace {

unsigned mask_width(const Decoded &decoded) {
    return 8 * decoded.element;
}

Word mask_source(const Decoded &decoded, Machine &machine, unsigned places) {
    return truncate(read_number(decoded, machine, decoded.from_last(places)), mask_width(decoded));
}

void set_mask(const Decoded &decoded, Machine &machine, const Word &value) {
    write(decoded, machine, decoded.operands[0], truncate(value, mask_width(decoded)));
}

void move_mask(const Decoded &decoded, Machine &machine) {
    set_mask(decoded, machine, mask_source(decoded, machine, 0));
}

void invert_mask(const Decoded &decoded, Machine &machine) {
    set_mask(decoded, machine, ~mask_source(decoded, machine, 0));
}

template <Bitwise operation, bool inverts_first>
void combine_masks(const Decoded &decoded, Machine &machine) {
    bool cancels =
        operation == Bitwise::Xor && decoded.from_last(0).is_same_register(decoded.from_last(1));
    Word a = cancels ? constant(0) : mask_source(decoded, machine, 1);
    Word b = cancels ? constant(0) : mask_source(decoded, machine, 0);
    set_mask(decoded, machine, apply(operation, inverts_first ? ~a : a, b));
}

void add_masks(const Decoded &decoded, Machine &machine) {
    set_mask(decoded, machine, mask_source(decoded, machine, 1) + mask_source(decoded, machine, 0));
}

template <bool leftwards> void shift_mask(const Decoded &decoded, Machine &machine) {
    Word value = decoded.immediate < 64 ? mask_source(decoded, machine, 0) : constant(0);
    unsigned count = decoded.immediate % 64;
    set_mask(decoded, machine, leftwards ? shift_left(value, count) : shift_right(value, count));
}

void join_masks(const Decoded &decoded, Machine &machine) {
    unsigned half = mask_width(decoded) / 2;
    set_mask(
        decoded, machine,
        with_field(mask_source(decoded, machine, 0), half, half, mask_source(decoded, machine, 1)));
}

void set_test_flags(Machine &machine, const Word &zero, const Word &carry) {
    machine.registers[ZF] = zero;
    machine.registers[CF] = carry;
    machine.registers[PF] = machine.registers[SF] = machine.registers[OF] = constant(0);
}

void test_either_mask(const Decoded &decoded, Machine &machine) {
    Word any = mask_source(decoded, machine, 1) | mask_source(decoded, machine, 0);
    set_test_flags(machine, is_zero(any), is_zero(truncate(~any, mask_width(decoded))));
}

void test_masks(const Decoded &decoded, Machine &machine) {
    Word a = mask_source(decoded, machine, 1), b = mask_source(decoded, machine, 0);
    set_test_flags(machine, is_zero(a & b), is_zero(~a & b));
}

/* ptest, and vtestps and vtestpd, which look only at the signs. */
template <u64 tested> void test_vectors(const Decoded &decoded, Machine &machine) {
    Vector a = read_numbers(decoded, machine, decoded.operands[0]);
    Vector b = read_numbers(decoded, machine, decoded.operands[1]);
    Word common, extra;
    for (unsigned i = 0; i < LANES; i++) {
        b.lanes[i] = b.lanes[i] & constant(tested);
        common = common | (a.lanes[i] & b.lanes[i]);
        extra = extra | (~a.lanes[i] & b.lanes[i]);
    }
    set_test_flags(machine, is_zero(common), is_zero(extra));
}

void gather_signs(const Decoded &decoded, Machine &machine) {
    const Operand &source = decoded.operands[1];
    Word mask = signs(read_numbers(decoded, machine, source), decoded.element,
                      source.size / decoded.element);
    write(decoded, machine, decoded.operands[0], mask);
}

void spread_mask(const Decoded &decoded, Machine &machine) {
    Word mask = machine.get(decoded.operands[1].slot);
    Vector result;
    for (unsigned i = 0; i < decoded.operands[0].size / decoded.element; i++) {
        result.set(i, decoded.element, sign_extend(bit(mask, i), 1));
    }
    write_vector(decoded, machine, result);
}

/* The mask has as many bits as there are elements in 64 bytes. */
void broadcast_mask(const Decoded &decoded, Machine &machine) {
    Word mask = truncate(machine.get(decoded.operands[1].slot), 64 / decoded.element);
    Vector result;
    for (unsigned i = 0; i < decoded.operands[0].size / decoded.element; i++) {
        result.set(i, decoded.element, mask);
    }
    write_vector(decoded, machine, result);
}

/* vpmaskmov and vmaskmov, whose second operand's signs are the mask. */
void move_by_signs(const Decoded &decoded, Machine &machine) {
    unsigned count = decoded.operands[1].size / decoded.element;
    Word mask = signs(read_numbers(decoded, machine, decoded.operands[1]), decoded.element, count);
    if (decoded.operands[0].type == Operand::Memory) {
        store_masked(decoded, machine, mask, read_numbers(decoded, machine, decoded.operands[2]),
                     count);
        return;
    }
    Vector loaded = load_masked(decoded, machine, mask, count, decoded.element);
    for (unsigned i = 0; i < count; i++) {
        loaded.set(i, decoded.element,
                   choose(bit(mask, i), loaded.get(i, decoded.element), constant(0)));
    }
    write_vector(decoded, machine, loaded);
}

Word element_address(const Decoded &decoded, Machine &machine, unsigned i) {
    unsigned at = i * decoded.source_element;
    Word index = machine.get(decoded.index + at / 8);
    if (decoded.source_element == 4) {
        index = sign_extend(shift_right(machine.placement.number(index), at % 8 * 8), 32);
    }
    return indexed_address(decoded, machine, index);
}

/* A gather clears its mask, as a scatter does. Before AVX-512, the mask is the signs of a third
 * operand. */
void gather(const Decoded &decoded, Machine &machine) {
    const Operand &target = decoded.operands[0];
    unsigned size = decoded.element;
    bool has_register = decoded.mask != NO_REGISTER;
    Word mask = has_register ? read_mask(decoded, machine)
                             : signs(read_numbers(decoded, machine, decoded.operands[2]), size,
                                     decoded.elements);
    Vector old = read_numbers(decoded, machine, target);
    Vector result;
    for (unsigned i = 0; i < decoded.elements; i++) {
        Word loaded = load_if(machine, bit(mask, i), element_address(decoded, machine, i), size);
        result.set(i, size, choose(bit(mask, i), loaded, old.get(i, size)));
    }
    for (unsigned i = 0; i < LANES; i++) {
        machine.registers[target.slot + i] = result.lanes[i];
        machine.registers[has_register ? decoded.mask : decoded.operands[2].slot + i] = constant(0);
    }
}

void scatter(const Decoded &decoded, Machine &machine) {
    Word mask = read_mask(decoded, machine);
    Vector value = read_numbers(decoded, machine, decoded.operands[1]);
    for (unsigned i = 0; i < decoded.elements; i++) {
        store_if(machine, bit(mask, i), element_address(decoded, machine, i), decoded.element,
                 value.get(i, decoded.element));
    }
    machine.registers[decoded.mask] = constant(0);
}

Instruction::Rule by_index_rule(Decoded &decoded, std::string_view name) {
    bool gathers = name.find("gather") != name.npos;
    if (name.find("pf") != name.npos || !decoded.has(Operand::Vector)) {
        return nullptr;
    }
    decoded.source_element = size_of(name[name.size() - (name[0] == 'p' ? 2 : 3)]);
    decoded.elements = std::min(decoded.index_size / decoded.source_element,
                                decoded.operands[gathers ? 0 : 1].size / decoded.element);
    return gathers ? rule<gather> : rule<scatter>;
}

} // namespace

Instruction::Rule masks_rule(Decoded &decoded, std::string_view name) {
    bool makes_mask = is_among(name, "pmovb2m pmovw2m pmovd2m pmovq2m");
    decoded.element = makes_mask       ? size_of(name[4])
                      : name[0] == 'k' ? size_of(name.back())
                                       : element_of(name);
    if (decoded.index >= VECTORS) {
        return by_index_rule(decoded, name);
    }
    if (name[0] == 'k') {
        return find_rule(name.substr(0, name.size() - 1),
                         {
                             {"kmov", rule<move_mask>},
                             {"knot", rule<invert_mask>},
                             {"kand", rule<combine_masks<Bitwise::And, false>>},
                             {"kandn", rule<combine_masks<Bitwise::And, true>>},
                             {"kor", rule<combine_masks<Bitwise::Or, false>>},
                             {"kxor", rule<combine_masks<Bitwise::Xor, false>>},
                             {"kxnor", rule<combine_masks<Bitwise::Xor, true>>},
                             {"kadd", rule<add_masks>},
                             {"kshiftl", rule<shift_mask<true>>},
                             {"kshiftr", rule<shift_mask<false>>},
                             {"kunpckb kunpckw kunpckd", rule<join_masks>},
                             {"kortest", rule<test_either_mask>},
                             {"ktest", rule<test_masks>},
                         });
    }
    return find_rule(name, {
                               {"ptest", rule<test_vectors<ALL>>},
                               {"testps", rule<test_vectors<0x8000000080000000>>},
                               {"testpd", rule<test_vectors<0x8000000000000000>>},
                               {"pbroadcastmb2q pbroadcastmw2d", rule<broadcast_mask>},
                               {"pmovmskb movmskps movmskpd pmovb2m pmovw2m pmovd2m pmovq2m",
                                rule<gather_signs>},
                               {"pmovm2b pmovm2w pmovm2d pmovm2q", rule<spread_mask>},
                               {"pmaskmovd pmaskmovq maskmovps maskmovpd", rule<move_by_signs>},
                           });
}

} // namespace x86
