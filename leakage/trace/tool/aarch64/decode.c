/* Decodes the instructions that need a `treatment`. The encodings are those of the Arm Architecture
 * Reference Manual, "A64 instruction set encoding". */
#include "../machine.h"

#include "libvex_guest_arm64.h"
#include "pub_tool_libcbase.h"

enum { ZERO_REGISTER = 31 }; /* but as a base it is sp, which follows x30 in the guest's state */

const Bool addresses_have_tags = True;

Int register_offset(Int number) {
    return (Int)offsetof(VexGuestARM64State, guest_X0) + 8 * number;
}

static UInt field(UInt code, Int high, Int low) {
    return code >> low & ((2U << (high - low)) - 1);
}

static Long signed_field(UInt code, Int high, Int low) {
    return (Long)field(code, high, low) - ((Long)field(code, high, high) << (high - low + 1));
}

static memory_operand at_register(UInt number, UInt size) {
    return (memory_operand){.base = (Int)number, .index = NO_REGISTER, .size = size};
}

static Int unless_zero(UInt number) {
    return number == ZERO_REGISTER ? NO_REGISTER : (Int)number;
}

static void read_index(UInt code, memory_operand *operand) {
    const UInt index = field(code, 20, 16), option = field(code, 15, 13);
    operand->index = unless_zero(index);
    operand->width = option & 1 ? WHOLE_INDEX : option & 4 ? SIGNED_LOW_HALF : UNSIGNED_LOW_HALF;
    operand->scale = (UChar)(field(code, 12, 12) * field(code, 31, 30));
}

/* "Load/store register", for general registers. A prefetch is encoded as one of these loads. */
static treatment decode_single(UInt code, memory_operand *operand) {
    enum { POST_INDEXED = 1, REGISTER_OFFSET = 2 };
    const UInt log_size = field(code, 31, 30), operation = field(code, 23, 22);
    const UInt form = field(code, 11, 10);
    const Bool prefetch = log_size == 3 && operation == 2;
    if (!prefetch && (operation == 0 || field(code, 4, 0) != ZERO_REGISTER)) {
        return AS_TRANSLATED;
    }
    *operand = at_register(field(code, 9, 5), prefetch ? 1 : 1U << log_size);
    if (field(code, 24, 24)) {
        operand->displacement = (Long)field(code, 21, 10) << log_size;
    } else if (!field(code, 21, 21)) {
        operand->displacement = form == POST_INDEXED ? 0 : signed_field(code, 20, 12);
    } else if (form == REGISTER_OFFSET) {
        read_index(code, operand);
    } else {
        return AS_TRANSLATED; /* an atomic operation */
    }
    return HIDDEN_ACCESS;
}

/* "Load/store register pair", for loads of general registers. */
static treatment decode_pair(UInt code, memory_operand *operand) {
    enum { POST_INDEXED = 1 };
    if (field(code, 4, 0) != ZERO_REGISTER && field(code, 14, 10) != ZERO_REGISTER) {
        return AS_TRANSLATED;
    }
    const UInt size = field(code, 31, 31) ? 8 : 4;
    *operand = at_register(field(code, 9, 5), 2 * size);
    if (field(code, 24, 23) != POST_INDEXED) {
        operand->displacement = signed_field(code, 21, 15) * size;
    }
    return HIDDEN_ACCESS;
}

treatment decode(const UChar *code, UInt length, memory_operand *operand) {
    UInt word;
    if (length != sizeof word) { /* a request to Valgrind, or what it cannot run */
        return AS_TRANSLATED;
    }
    VG_(memcpy)(&word, code, sizeof word);
    if ((word & 0x3E000000) == 0x38000000) {
        return decode_single(word, operand);
    }
    if ((word & 0x3E400000) == 0x28400000) {
        return decode_pair(word, operand);
    }
    if ((word & 0xFFFFF000) == 0xD50B7000 && field(word, 4, 0) != ZERO_REGISTER) { /* dc and ic */
        *operand = at_register(field(word, 4, 0), 1);
        return HIDDEN_ACCESS;
    }
    if ((word & 0x7FE0F81F) == 0x1AC0081F) { /* udiv and sdiv into the zero register */
        *operand = (memory_operand){.base = unless_zero(field(word, 9, 5)),
                                    .index = unless_zero(field(word, 20, 16)),
                                    .size = field(word, 31, 31) ? 8 : 4};
        return HIDDEN_DIVISION;
    }
    if ((word & 0xFC000000) == 0x14000000) { /* b */
        return NO_CALL;
    }
    return (word & 0xFFE0FC00) == 0x2E20FC00 ? HALF_DIVISION : AS_TRANSLATED; /* fdiv v.2s */
}
