/* An A64 instruction as its rule sees it, the forms that lead to a rule, and scalar operands.
 *
 * A rule is the function that interprets an instruction. It must read all its operands before it
 * changes anything, since reading may throw Split, after which the rule is run again.
 *
 * The slow functions for pointers are passed copies, as in `Word(value)`. The compiler can then
 * keep the originals in registers. */
#pragma once

#include "aarch64/aarch64.h"
#include "aarch64/view.h"
#include "core/labels.h"

#include <string_view>

namespace aarch64 {

enum class Shift : u8 { Left, Right, Signed, Rotate }; /* as they are encoded */
enum class Indexing : u8 { None, Before, After };

/* See elements.h. */
struct Elements;
using Operation = Word (*)(const Elements &);

/* Where each element of an operand starts, as 8 * slot + byte. */
struct Source {
    unsigned size = 0; /* of an element in bytes, or 0 if every element is the immediate */
    std::array<u16, 16> starts{};

    /* What `quick_rule` works out from those. */
    std::array<u8, 2 * LANES> slots{ZERO, ZERO, ZERO, ZERO};
    u8 slot_count = 0;
    bool is_one_element = false;
};

struct Decoded : Instruction {
    std::string_view name;

    /* The fields from here to `sources` are all that the commonest rules read. They share one cache
     * line. */
    alignas(64) u32 code = 0;

    /* The slots of the general registers that the usual fields name, with 31 as xzr. */
    unsigned d = ZERO, n = ZERO, m = ZERO, a = ZERO;
    unsigned width = 64;

    /* The second operand is called flexible. It is the immediate, or else register m, which is
     * extended and then shifted. */
    u64 immediate = 0;
    unsigned extended_from = 64, amount = 0;
    bool has_immediate = false, is_signed = false;
    Shift shift = Shift::Left;

    /* What it loads, stores or computes: `count` things of `size` bytes. */
    Indexing indexing = Indexing::None;
    unsigned size = 8, count = 1;
    unsigned result = ZERO, result_lanes = LANES; /* the first slot written, and how many */

    std::array<Source, 3> sources;
    Operation operation = nullptr;
    bool takes_pointers = false;
    u32 next_code = 0;
    const Cpu *cpu = nullptr;

    /* The field from bit `high` down to bit `low`, as Arm's manual writes it. */
    unsigned bits(unsigned high, unsigned low) const {
        return unsigned(code >> low & low_mask(high - low + 1));
    }
    bool has(unsigned position) const {
        return bits(position, position) != 0;
    }
    u64 signed_bits(unsigned high, unsigned low) const {
        return as_signed(bits(high, low), high - low + 1);
    }
};

using Rule = Instruction::Rule;

template <void (*body)(const Decoded &, Machine &)>
void rule(const Instruction &instruction, Machine &machine) {
    body(static_cast<const Decoded &>(instruction), machine);
}

using Body = void (*)(const Decoded &, View);

template <Body body> [[gnu::noinline]] void for_any_inputs(const Decoded &it, Machine &machine) {
    body(it, machine);
}

template <Body body, unsigned Decoded::*...operands>
[[gnu::noinline, gnu::flatten]] void for_abstract_inputs(const Decoded &it, Machine &machine) {
    if ((machine.registers[it.*operands].base | ... | ABSOLUTE) == ABSOLUTE) {
        body(it, {machine, Inputs::Numbers});
    } else {
        for_any_inputs<body>(it, machine);
    }
}

/* A shape says whether an instruction has certain fields, such as a width of 64 bits and an
 * immediate. For an audit's concrete machine, a rule is compiled once for each common shape, so
 * that it need not test those fields when it runs. */
using Shape = bool (*)(const Decoded &);

template <Shape shape> HOT void assume(const Decoded &it) {
    if (!shape(it)) {
        __builtin_unreachable();
    }
}

HOT bool any_shape(const Decoded &) {
    return true;
}

template <unsigned width> HOT bool of_width(const Decoded &it) {
    return it.width == width;
}

template <unsigned width> HOT bool with_constant(const Decoded &it) {
    return it.width == width && it.has_immediate;
}

template <unsigned width, bool is_shifted> HOT bool with_register(const Decoded &it) {
    return it.width == width && !it.has_immediate && it.extended_from == width &&
           (is_shifted ? it.amount != 0 : it.amount == 0 && it.n != it.m);
}

/* Returns the copy of a rule for the first shape that the instruction has. */
template <typename Copies, Shape... shapes> Rule copy_for_shape(const Decoded &it) {
    Rule found = Copies::template run<any_shape>;
    static_cast<void>(((shapes(it) && (found = Copies::template run<shapes>, true)) || ...));
    return found;
}

/* Makes the specialised rules (see view.h) for a body. The body may read through its view only the
 * listed operands and the flags. */
template <Body body, unsigned Decoded::*...operands> struct Specialised {
    template <Shape shape>
    [[gnu::flatten]] static void run(const Instruction &instruction, Machine &machine) {
        const auto &it = static_cast<const Decoded &>(instruction);
        if (machine.is_concrete && (machine.registers[it.*operands].unknown | ... | 0) == 0) {
            assume<shape>(it);
            body(it, {machine, Inputs::Concrete});
        } else {
            for_abstract_inputs<body, operands...>(it, machine);
        }
    }
};

/* These return such a rule. Call them only once all fields of the instruction are filled in. */

template <Body body, unsigned Decoded::*...operands> Rule of_operands(Decoded &it) {
    return copy_for_shape<Specialised<body, operands...>, of_width<64>, of_width<32>>(it);
}

template <Body body> constexpr auto of_d = of_operands<body, &Decoded::d>;
template <Body body> constexpr auto of_n = of_operands<body, &Decoded::n>;
template <Body body> constexpr auto of_n_and_m = of_operands<body, &Decoded::n, &Decoded::m>;

template <Body body> Rule of_flags(Decoded &) {
    return Specialised<body>::template run<any_shape>;
}

template <Body body> Rule of_n_and_flexible(Decoded &it) {
    return copy_for_shape<Specialised<body, &Decoded::n, &Decoded::m>, with_constant<64>,
                          with_constant<32>, with_register<64, false>, with_register<32, false>,
                          with_register<64, true>, with_register<32, true>>(it);
}

/* A form describes some encodings of one class, and says how to prepare their rule.
 *
 * Its pattern has a character for each bit from 31 down, and spaces between fields. 0 and 1 must
 * match, and a letter matches anything. The bits under ? together are an index into the list of
 * names, in which a dash means that there is no such instruction. For example, "w ?? 100010 ..."
 * with "add adds sub subs" is a sub if bits 30 and 29 are 10.
 *
 * If the bit under a 2 is set, the name gets that digit, as in smull2. An x in bit 28 also admits
 * the scalar form, which has both that bit and bit 30 set. */
struct Form {
    /* Fills in what the rule needs and returns it, or null for a reserved encoding. */
    using Prepare = Rule (*)(Decoded &);

    Form(const char *pattern, const char *listed, Prepare prepare, Operation operation = nullptr);

    /* Returns the mnemonic, or nothing if the code is not of this form. It ends in a zero byte. */
    std::string_view name_of(u32 code) const;

    u32 fixed = 0, value = 0, naming = 0, upper = 0, scalar = 0;
    std::vector<std::string> names; /* each followed by its twin with a 2, if it has one */
    Prepare prepare;
    Operation operation;
};

using Forms = std::vector<Form>;

/* Each is defined in the file of its name, except that the saturating forms are in neon.cpp. */
Forms arithmetic_forms();
Forms atomic_forms();
Forms bits_forms();
Forms control_forms();
Forms cryptography_forms();
Forms floating_forms();
Forms neon_forms();
Forms saturating_forms();
Forms shuffle_forms();
Forms structure_forms();
Forms system_forms();
Forms transfer_forms();

const Forms &all_forms();

/* Stops a proof, but not an audit. It is for rules that are right only for one run on one CPU. */
inline void require_audit(const Machine &machine) {
    if (!machine.is_audit) {
        throw Stop{Cause::UnknownInstruction};
    }
}

/* For a form whose rule needs nothing but the usual fields. */
template <void (*body)(const Decoded &, Machine &)> Rule plain(Decoded &) {
    return rule<body>;
}

inline unsigned or_sp(unsigned slot) {
    return slot == ZERO ? unsigned{SP} : slot;
}

/* Returns the low bits of a register. Only all 64 can be a pointer. */
HOT Word read(View machine, unsigned slot, unsigned width) {
    Word value = machine.get(slot);
    if (width == 64) {
        return value;
    }
    return truncate(value.base == ABSOLUTE ? value : machine.placement.inspect(Word(value), ALL),
                    width);
}

HOT Word number_of(Machine &machine, const Word &value) {
    return value.base == ABSOLUTE ? value : machine.placement.number(Word(value));
}

HOT Word read_number(View machine, unsigned slot, unsigned width) {
    return number_of(machine, read(machine, slot, width));
}

/* Writes the value's low bits to a register, and clears the register's other bits. */
HOT void write(Machine &machine, unsigned slot, unsigned width, const Word &value) {
    if (slot != ZERO) {
        machine.registers[slot] = width == 64 ? value : truncate(value, width);
    }
}

/* The sum of numbers or pointers. */
HOT Word added(Machine &machine, const Word &a, const Word &b) {
    if ((a.unknown | b.unknown | b.base) == 0) {
        return based(constant(a.bits + b.bits), a.base);
    }
    return (a.base | b.base) == ABSOLUTE ? a + b : machine.placement.add(Word(a), Word(b));
}

HOT Word subtracted(Machine &machine, const Word &a, const Word &b) {
    return (a.base | b.base) == ABSOLUTE ? a - b : machine.placement.subtract(Word(a), Word(b));
}

/* The low bits of a pointer as a number, for code that is about to use them. May throw Split. */
HOT Word inspected(Machine &machine, const Word &value, u64 mask) {
    return value.base == ABSOLUTE ? value : machine.placement.inspect(Word(value), mask);
}

/* In the next two functions, the amount must be below the width. */

HOT Word shifted_number(Shift kind, const Word &value, unsigned amount, unsigned width) {
    switch (kind) {
    case Shift::Left:
        return truncate(shift_left(value, amount), width);
    case Shift::Right:
        return shift_right(value, amount);
    case Shift::Signed:
        return truncate(shift_right_signed(sign_extend(value, width), amount), width);
    default:
        return truncate(shift_right(value, amount) | shift_left(value, (width - amount) % 64),
                        width);
    }
}

[[gnu::noinline]] Word shifted_pointer(Machine &machine, Shift kind, Word value, unsigned amount);

/* Shifts a number or a pointer. May throw Split. */
HOT Word shifted(Machine &machine, Shift kind, const Word &value, unsigned amount, unsigned width) {
    return value.base == ABSOLUTE ? shifted_number(kind, value, amount, width)
                                  : shifted_pointer(machine, kind, value, amount);
}

HOT Word inverted(Machine &machine, const Word &value, unsigned width) {
    return value.base == ABSOLUTE ? truncate(~value, width)
                                  : machine.placement.subtract(constant(ALL), Word(value));
}

HOT Word flexible_operand(const Decoded &it, View machine) {
    if (it.has_immediate) {
        return constant(it.immediate);
    }
    Word value = read(machine, it.m, it.extended_from);
    if (it.is_signed && it.extended_from < it.width) {
        value = truncate(sign_extend(value, it.extended_from), it.width);
    }
    return it.amount == 0 ? value : shifted(machine, it.shift, value, it.amount, it.width);
}

/* These two return the operands of a sum, with their labels. */
HOT Word first_term(const Decoded &it, View machine) {
    return it.width == 64 ? machine.use_as_term(machine.registers[it.n]) : read(machine, it.n, 32);
}

HOT Word second_term(const Decoded &it, View machine) {
    bool is_plain = !it.has_immediate && it.amount == 0 && it.extended_from == 64;
    return is_plain ? machine.use_as_term(machine.registers[it.m]) : flexible_operand(it, machine);
}

/* Each fills in the flexible operand. The last returns false if the amount is too great. */
void take_immediate(Decoded &it, u64 value);
void take_extended(Decoded &it, unsigned amount);
bool take_shifted(Decoded &it);

/* Says whether n and the flexible operand are the same register, and so have the same value. */
inline bool has_twin_operands(const Decoded &it) {
    return !it.has_immediate && it.n == it.m && it.amount == 0 && it.extended_from == it.width;
}

[[gnu::noinline]] Word is_null_pointer(Machine &machine, Word pointer);

/* Returns a bit that says whether a number or a pointer is zero. */
HOT Word is_null(Machine &machine, const Word &value) {
    return value.base == ABSOLUTE ? is_zero(value) : is_null_pointer(machine, value);
}

Word condition_holds(View machine, unsigned condition);

using Flags = std::array<Word, 4>; /* N, Z, C and V */

/* Sets the flags to these if the instruction's condition holds, and else to its own four bits. */
void set_flags_if(const Decoded &it, View machine, const Flags &flags);

/* Reverses the order of the groups of bits in each container. */
Word reversed(const Word &value, unsigned group, unsigned container);

/* Counts the bits directly below the sign bit that equal it. */
Word leading_signs(const Word &value, unsigned width);

} // namespace aarch64
