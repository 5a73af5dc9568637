/* An x86-64 instruction as its rule sees it, and access to its scalar operands.
 *
 * A rule is the function that interprets an instruction. It must read all its operands before it
 * changes anything, since reading may throw Split, after which the rule is run again. */
#pragma once

#include "core/labels.h"
#include "x86_64/floats.h"
#include "x86_64/x86.h"

#include <string_view>

namespace x86 {

struct Operand {
    enum Type : u8 { General, Memory, Immediate, Vector, Mask };

    Type type = Immediate;
    u8 size = 0;  /* in bytes; of a register, all that its name covers */
    u8 shift = 0; /* 8 for ah, bh, ch and dh */
    bool is_read = false, is_written = false;
    u16 slot = NO_REGISTER;

    unsigned width() const {
        return 8 * size;
    }
    bool is_low_byte() const {
        return size == 1 && shift == 0;
    }
    bool is_same_register(const Operand &other) const {
        return slot != NO_REGISTER && slot == other.slot && shift == other.shift;
    }
};

struct Decoded : Instruction {
    /* In Intel's order, with implicit ones last. The flags and a write mask are not among them,
     * nor is the immediate of a vector instruction. */
    std::array<Operand, 5> operands;
    u8 count = 0;

    /* The address of the memory operand. */
    u16 base = NO_REGISTER, index = NO_REGISTER;
    u8 scale = 1, index_size = 0;
    u64 displacement = 0; /* includes rip or the thread pointer, if the address uses one */

    u64 immediate = 0;
    bool has_immediate = false;
    u8 condition = 0; /* the low four bits of the opcode */
    bool writes_flags = false;
    bool repeats = false, ends_if_equal = false; /* any rep prefix, and repne */
    bool has_short_address = false;
    const Cpu *cpu = nullptr;

    u8 element = 8;  /* bytes that one operation, or one bit of a mask, applies to */
    u8 elements = 0; /* how many of them a mask governs */
    u8 source_element = 0;
    u16 mask = NO_REGISTER;
    /* The elements that the mask leaves out become zero, and do not keep their value. */
    bool zeroes = false;
    bool is_legacy = false;    /* it keeps the destination's bytes above the 16th */
    bool broadcasts = false;   /* it repeats its memory operand in all elements */
    bool masks_source = false; /* it does not load the elements that the mask leaves out */
    u8 length = 16;            /* the bytes of its longest vector */
    u8 sources = 0;            /* how many of the last operands an operation on elements reads */

    /* Bits that a shuffle moves from one lane of a source into one lane of its result. */
    struct Piece {
        u64 mask;    /* their positions in the result's lane */
        u16 slot;    /* NO_REGISTER if the source is no vector register */
        u8 from, to; /* the lanes */
        u8 rotation; /* to the left */
    };
    std::vector<Piece> pieces;

    struct Floating {
        floats::Operation operation = nullptr;
        /* For each source, from the last one back: whether it is the operation's input a, b or
         * c. */
        std::array<u8, 3> roles = {2, 1, 0};
        std::optional<u8> rounding;             /* in place of MXCSR's */
        u8 exceptions = floats::ALL_EXCEPTIONS; /* that it may raise */
        bool is_scalar = false;
    } floating;

    /* Returns the operand that lies that many places before the last one. */
    const Operand &from_last(unsigned places) const {
        return operands[count - 1 - places];
    }
    bool has(Operand::Type type) const {
        for (unsigned i = 0; i < count; i++) {
            if (operands[i].type == type) {
                return true;
            }
        }
        return false;
    }
};

template <void (*body)(const Decoded &, Machine &)>
void rule(const Instruction &instruction, Machine &machine) {
    body(static_cast<const Decoded &>(instruction), machine);
}

/* Each of these returns its file's rule for the instruction, or null if it has none. It also fills
 * in the fields that the rule needs. The name of a vector instruction comes without its leading
 * v. */
Instruction::Rule control_rule(Decoded &decoded, std::string_view name);
Instruction::Rule arithmetic_rule(Decoded &decoded, std::string_view name);
Instruction::Rule bits_rule(Decoded &decoded, std::string_view name);
Instruction::Rule transfer_rule(Decoded &decoded, std::string_view name);
Instruction::Rule strings_rule(Decoded &decoded, std::string_view name);
Instruction::Rule flags_rule(Decoded &decoded, std::string_view name);
Instruction::Rule x87_rule(Decoded &decoded, std::string_view name);
Instruction::Rule elementwise_rule(Decoded &decoded, std::string_view name);
Instruction::Rule products_rule(Decoded &decoded, std::string_view name);
Instruction::Rule horizontal_rule(Decoded &decoded, std::string_view name);
Instruction::Rule cryptographic_rule(Decoded &decoded, std::string_view name);
Instruction::Rule text_rule(Decoded &decoded, std::string_view name);
Instruction::Rule shuffle_rule(Decoded &decoded, std::string_view name);
Instruction::Rule masks_rule(Decoded &decoded, std::string_view name);
Instruction::Rule floating_rule(Decoded &decoded, std::string_view name);

/* Returns a rule that makes the outputs unknown. The operands must show all of the instruction's
 * effects. */
Instruction::Rule opaque_rule(Decoded &decoded);

/* Says whether `name` is one of the words of `list`. */
bool is_among(std::string_view name, std::string_view list);

struct NamedRule {
    std::string_view names;
    Instruction::Rule rule;
};
Instruction::Rule find_rule(std::string_view name, std::initializer_list<NamedRule> rules);

Word indexed_address(const Decoded &decoded, Machine &machine, const Word &index);

HOT Word address_of(const Decoded &decoded, Machine &machine) {
    Word base = decoded.base == NO_REGISTER ? Word{} : machine.get(decoded.base);
    Word index = decoded.index == NO_REGISTER ? Word{} : machine.get(decoded.index);
    if ((base.unknown | index.unknown | index.base) != 0) {
        return indexed_address(decoded, machine, index);
    }
    base.bits += index.bits * decoded.scale + decoded.displacement;
    return base;
}

/* Returns an operand of at most 8 bytes. Only one of 8 bytes can be a pointer. */
HOT Word read(const Decoded &decoded, Machine &machine, const Operand &operand) {
    if (operand.type == Operand::Memory) {
        return machine.load(address_of(decoded, machine), operand.size);
    }
    if (operand.type == Operand::Immediate) {
        return constant(decoded.immediate & low_mask(operand.width()));
    }
    if (operand.size == 8) {
        return machine.get(operand.slot);
    }
    Word value = machine.registers[operand.slot];
    value.taint &= operand.is_low_byte() ? ~LOW_BYTE_ONLY : ~0;
    value = machine.use(value);
    value = value.base == ABSOLUTE ? value : machine.placement.inspect(value, ALL);
    return field(value, operand.shift, operand.width());
}

/* Like `read`, but keeps the value's label (see labels.h). It is for the terms of a sum. */
HOT Word read_term(const Decoded &decoded, Machine &machine, const Operand &operand) {
    if (operand.size != 8 || operand.type == Operand::Immediate) {
        return read(decoded, machine, operand);
    }
    if (operand.type == Operand::Memory) {
        return machine.use_as_term(machine.fetch(address_of(decoded, machine), 8));
    }
    return machine.use_as_term(machine.registers[operand.slot]);
}

HOT Word read_number(const Decoded &decoded, Machine &machine, const Operand &operand) {
    return machine.placement.number(read(decoded, machine, operand));
}

/* Compilers set a register's low byte from a condition, and then move and combine the whole
 * register, with the leftovers in its other bytes. The next three functions keep the low byte's
 * taint apart from that of the leftovers. See LOW_BYTE_ONLY in word.h. */

inline bool has_leftovers(const Machine &machine, const Operand &operand) {
    return operand.type == Operand::General && operand.size >= 4 &&
           (machine.registers[operand.slot].taint & LOW_BYTE_ONLY) != 0;
}

inline Word read_low_byte(const Decoded &decoded, Machine &machine, Operand operand) {
    operand.size = 1;
    return read(decoded, machine, operand);
}

Word with_low_taint(Word whole, const Word &low_byte);

void write_narrow(Machine &machine, const Operand &operand, const Word &value);

/* Writes the value's low bits to an operand. Only an operand of 8 bytes can take a pointer. */
HOT void write(const Decoded &decoded, Machine &machine, const Operand &operand,
               const Word &value) {
    if (operand.type == Operand::Memory) {
        machine.store(address_of(decoded, machine), operand.size, value);
    } else if (operand.size == 8) {
        machine.registers[operand.slot] = value;
    } else if (operand.size == 4) {
        machine.registers[operand.slot] = truncate(value, 32);
    } else {
        write_narrow(machine, operand, value);
    }
}

/* Sets the zero, sign and parity flags. */
HOT void set_result_flags(Machine &machine, const Word &result, unsigned width) {
    machine.registers[ZF] = is_zero(result);
    machine.registers[SF] = bit(result, width - 1);
    machine.registers[PF] =
        partly(!__builtin_parity(u8(result.bits)), u8(result.unknown) != 0, result.taint);
}

/* Sets all flags as cmp does, for two numbers. */
void set_comparison_flags(Machine &machine, const Word &a, const Word &b, unsigned width);

/* Makes flags unmodelled. It is for those that Intel's manual leaves undefined. */
inline void spoil_flags(Machine &machine, std::initializer_list<Slot> flags) {
    for (Slot flag : flags) {
        machine.registers[flag] = anything(UNMODELLED, 1);
    }
}

/* Returns the bit that jcc, setcc and cmovcc test. */
Word condition_holds(Machine &machine, unsigned condition);

/* Both are plain moves: they do not count as a use of the value, and keep its echo (summary.h). */
void push(Machine &machine, const Word &value);
Word pop(Machine &machine);

} // namespace x86
