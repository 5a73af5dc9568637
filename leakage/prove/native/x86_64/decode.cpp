/* Decodes an instruction with Zydis, and chooses its rule. An instruction gets a rule only if all
 * of its prefixes and operands are understood. */
#include "x86_64/decoded.h"

#include <Zydis/Zydis.h>
#include <algorithm>
#include <cstring>

namespace x86 {
namespace {

constexpr ZydisMachineMode MODE = ZYDIS_MACHINE_MODE_LONG_64;

/* Four rotations of rdi by 128 bits in all, which start each of Valgrind's client requests. */
constexpr u8 CLIENT_REQUEST[] = {0x48, 0xC1, 0xC7, 0x03, 0x48, 0xC1, 0xC7, 0x0D,
                                 0x48, 0xC1, 0xC7, 0x3D, 0x48, 0xC1, 0xC7, 0x33};

/* `xchg rbx, rbx` follows them in a request to the tool. */
constexpr u8 TO_THE_TOOL[] = {0x48, 0x87, 0xDB};

/* In these categories of Zydis, an instruction changes nothing but its operands and the status bits
 * of MXCSR. So the opaque rule is sound for them. */
constexpr std::string_view TRANSPARENT =
    "AES AVX AVX2 AVX512 AVX512_BITALG AVX512_VBMI BINARY BITBYTE BLEND BMI1 BMI2 BROADCAST "
    "COMPRESS CONFLICT CONVERT DATAXFER EXPAND GFNI IFMA LOGICAL LOGICAL_FP PCLMULQDQ ROTATE SHA "
    "SHIFT SSE VAES VBMI2 VFMA VPCLMULQDQ";

/* The rules for these categories handle by themselves the operands that Zydis lists as hidden. */
constexpr std::string_view OWN_HIDDEN_OPERANDS = "CALL RET COND_BR UNCOND_BR PUSH POP STRINGOP";

void client_request(const Instruction &, Machine &machine) {
    spoil_flags(machine, {CF, OF});
}

bool describe_register(ZydisRegister name, Operand &operand) {
    operand.size = ZydisRegisterGetWidth(MODE, name) / 8;
    switch (ZydisRegisterGetClass(name)) {
    case ZYDIS_REGCLASS_GPR8:
    case ZYDIS_REGCLASS_GPR16:
    case ZYDIS_REGCLASS_GPR32:
    case ZYDIS_REGCLASS_GPR64:
        operand.type = Operand::General;
        operand.slot = u8(ZydisRegisterGetId(ZydisRegisterGetLargestEnclosing(MODE, name)));
        operand.shift = name >= ZYDIS_REGISTER_AH && name <= ZYDIS_REGISTER_BH ? 8 : 0;
        return true;
    case ZYDIS_REGCLASS_XMM:
    case ZYDIS_REGCLASS_YMM:
    case ZYDIS_REGCLASS_ZMM:
        operand.type = Operand::Vector;
        operand.slot = VECTORS + LANES * ZydisRegisterGetId(name);
        return true;
    case ZYDIS_REGCLASS_MASK:
        operand.type = Operand::Mask;
        operand.slot = K0 + ZydisRegisterGetId(name);
        return true;
    default:
        return false;
    }
}

bool describe_address(const ZydisDecodedOperand &given, Decoded &decoded) {
    const auto &memory = given.mem;
    Operand base, index;
    decoded.displacement = memory.disp.value;
    if (memory.base == ZYDIS_REGISTER_RIP) {
        decoded.displacement += decoded.end;
    } else if (memory.base != ZYDIS_REGISTER_NONE && !describe_register(memory.base, base)) {
        return false;
    }
    if (memory.index != ZYDIS_REGISTER_NONE && !describe_register(memory.index, index)) {
        return false;
    }
    if (memory.segment == ZYDIS_REGISTER_FS && memory.type != ZYDIS_MEMOP_TYPE_AGEN) {
        decoded.displacement += decoded.cpu->thread_pointer;
    }
    decoded.base = base.slot;
    decoded.index = index.slot;
    decoded.index_size = index.size;
    decoded.scale = std::max<u8>(memory.scale, 1);
    if (decoded.base == decoded.index && decoded.scale == 1) { /* a shift loses no known bit */
        decoded.base = NO_REGISTER;
        decoded.scale = 2;
    }
    return memory.segment != ZYDIS_REGISTER_GS && memory.type != ZYDIS_MEMOP_TYPE_MIB &&
           given.visibility != ZYDIS_OPERAND_VISIBILITY_HIDDEN && given.size <= 512;
}

/* Adds an operand to `decoded`. Returns false if it is of a kind that no rule can handle. */
bool add_operand(const ZydisDecodedInstruction &instruction, const ZydisDecodedOperand &given,
                 Decoded &decoded) {
    Operand operand;
    operand.is_read = (given.actions & ZYDIS_OPERAND_ACTION_MASK_READ) != 0;
    operand.is_written = (given.actions & ZYDIS_OPERAND_ACTION_MASK_WRITE) != 0;
    if (given.type == ZYDIS_OPERAND_TYPE_REGISTER) {
        if (!describe_register(given.reg.value, operand)) {
            return false;
        }
        if (given.encoding == ZYDIS_OPERAND_ENCODING_MASK) {
            decoded.mask = operand.slot == K0 ? u16{NO_REGISTER} : operand.slot;
            return true;
        }
    } else if (given.type == ZYDIS_OPERAND_TYPE_MEMORY) {
        operand.type = Operand::Memory;
        operand.size = given.size / 8;
        if (!describe_address(given, decoded)) {
            return false;
        }
    } else if (given.type == ZYDIS_OPERAND_TYPE_IMMEDIATE && !decoded.has_immediate) {
        decoded.has_immediate = true;
        decoded.immediate = given.imm.value.u + (given.imm.is_relative ? decoded.end : 0);
        operand.size = given.imm.is_relative ? 8 : std::min(instruction.operand_width / 8, 8);
        if (decoded.has(Operand::Vector) || decoded.has(Operand::Mask)) {
            decoded.immediate &= 0xFF;
            return true;
        }
    } else {
        return false;
    }
    if (decoded.count == decoded.operands.size()) {
        return false;
    }
    decoded.operands[decoded.count++] = operand;
    return true;
}

bool describe_flags(const ZydisDecodedInstruction &instruction, Decoded &decoded) {
    const ZydisAccessedFlags &flags = *instruction.cpu_flags;
    u32 written = flags.modified | flags.set_0 | flags.set_1 | flags.undefined;
    const u32 status = ZYDIS_CPUFLAG_CF | ZYDIS_CPUFLAG_PF | ZYDIS_CPUFLAG_AF | ZYDIS_CPUFLAG_ZF |
                       ZYDIS_CPUFLAG_SF | ZYDIS_CPUFLAG_OF;
    decoded.writes_flags = written != 0;
    return (written & ~status) == 0 || is_among(decoded.mnemonic, "cld std popfq syscall int3");
}

void describe_encoding(const ZydisDecodedInstruction &instruction, Decoded &decoded) {
    const auto &broadcast = instruction.avx.broadcast;
    decoded.condition = instruction.opcode & 15;
    decoded.ends_if_equal = (instruction.attributes & ZYDIS_ATTRIB_HAS_REPNE) != 0;
    decoded.repeats =
        decoded.ends_if_equal ||
        (instruction.attributes & (ZYDIS_ATTRIB_HAS_REP | ZYDIS_ATTRIB_HAS_REPE)) != 0;
    decoded.has_short_address = instruction.address_width != 64;
    decoded.is_legacy = instruction.encoding == ZYDIS_INSTRUCTION_ENCODING_LEGACY;
    decoded.zeroes = instruction.avx.mask.mode == ZYDIS_MASK_MODE_ZEROING ||
                     instruction.avx.mask.mode == ZYDIS_MASK_MODE_CONTROL_ZEROING;
    decoded.broadcasts = broadcast.mode != ZYDIS_BROADCAST_MODE_INVALID && !broadcast.is_static;
    decoded.length = std::max(instruction.avx.vector_length / 8, 16);
    ZydisRoundingMode rounding = instruction.avx.rounding.mode;
    if (rounding != ZYDIS_ROUNDING_MODE_INVALID) {
        decoded.floating.rounding = rounding - ZYDIS_ROUNDING_MODE_RN; /* in MXCSR's order */
    }
    if (decoded.floating.rounding || instruction.avx.has_sae != 0) {
        decoded.floating.exceptions = 0;
    }
}

/* Says whether the encoding and the prefixes are ones that the rules allow for. */
bool is_plain(const ZydisDecodedInstruction &instruction, const Decoded &decoded) {
    bool has_known_encoding = instruction.encoding == ZYDIS_INSTRUCTION_ENCODING_LEGACY ||
                              instruction.encoding == ZYDIS_INSTRUCTION_ENCODING_VEX ||
                              instruction.encoding == ZYDIS_INSTRUCTION_ENCODING_EVEX;
    /* The prefix for 32-bit addresses also serves as padding, where there is no address. */
    bool has_hidden_address = instruction.meta.category == ZYDIS_CATEGORY_STRINGOP ||
                              instruction.mnemonic == ZYDIS_MNEMONIC_XLAT;
    bool has_address = has_hidden_address ||
                       (decoded.has(Operand::Memory) && instruction.mnemonic != ZYDIS_MNEMONIC_LEA);
    bool has_full_addresses = instruction.address_width == 64 || !has_address;
    /* Processors disagree on what a branch with an operand-size prefix is. */
    bool is_odd_branch = instruction.meta.branch_type != ZYDIS_BRANCH_TYPE_NONE &&
                         (instruction.attributes & ZYDIS_ATTRIB_HAS_OPERANDSIZE) != 0 &&
                         instruction.raw.rex.W == 0;
    bool has_hidden_segment =
        has_hidden_address && (instruction.attributes & ZYDIS_ATTRIB_HAS_SEGMENT) != 0;
    /* A prefix may change a loop's counter, and on AMD's processors its condition. */
    bool is_odd_loop =
        is_among(decoded.mnemonic, "loop loope loopne") && instruction.raw.prefix_count != 0;
    /* With REX.B, some processors take pause for xchg r8, rax. */
    bool is_odd_pause = instruction.mnemonic == ZYDIS_MNEMONIC_PAUSE && instruction.raw.rex.B != 0;
    return has_known_encoding && !is_odd_pause && !is_odd_loop && has_full_addresses &&
           !is_odd_branch && !has_hidden_segment &&
           instruction.meta.branch_type != ZYDIS_BRANCH_TYPE_FAR &&
           (instruction.attributes & ZYDIS_ATTRIB_IS_PRIVILEGED) == 0;
}

/* Groups the mnemonics that differ only in a condition or a size that the rule looks up. */
std::string_view family(const ZydisDecodedInstruction &instruction, std::string_view name) {
    switch (instruction.meta.category) {
    case ZYDIS_CATEGORY_COND_BR:
        return name[0] == 'j' && name.find("cxz") == name.npos ? "jcc" : name;
    case ZYDIS_CATEGORY_SETCC:
        return "setcc";
    case ZYDIS_CATEGORY_CMOV:
        return "cmovcc";
    case ZYDIS_CATEGORY_STRINGOP:
        return name.substr(0, 4);
    default:
        return name[0] == 'v' ? name.substr(1) : name;
    }
}

bool is_x87_register(const ZydisDecodedOperand &operand) {
    if (operand.type != ZYDIS_OPERAND_TYPE_REGISTER) {
        return false;
    }
    ZydisRegister name = operand.reg.value;
    return ZydisRegisterGetClass(name) == ZYDIS_REGCLASS_X87 ||
           ZydisRegisterGetClass(name) == ZYDIS_REGCLASS_MMX || name == ZYDIS_REGISTER_X87CONTROL ||
           name == ZYDIS_REGISTER_X87STATUS || name == ZYDIS_REGISTER_X87TAG;
}

/* Says whether an operand is a register, such as the flags, that rules access directly. */
bool is_state_register(const ZydisDecodedOperand &operand) {
    ZydisRegister name = operand.reg.value;
    return operand.type == ZYDIS_OPERAND_TYPE_REGISTER &&
           (name == ZYDIS_REGISTER_MXCSR || name == ZYDIS_REGISTER_XCR0 ||
            ZydisRegisterGetClass(name) == ZYDIS_REGCLASS_FLAGS || is_x87_register(operand));
}

/* Says whether the next instruction that has to do with the flags tests more than equality. */
bool asks_for_order(const ZydisDecoder &decoder, const u8 *bytes, u64 size) {
    ZydisDecodedInstruction next;
    while (ZYAN_SUCCESS(ZydisDecoderDecodeInstruction(&decoder, nullptr, bytes, size, &next))) {
        const ZydisAccessedFlags &flags = *next.cpu_flags;
        if ((flags.tested | flags.modified) != 0 ||
            next.meta.branch_type != ZYDIS_BRANCH_TYPE_NONE) {
            return (flags.tested & (ZYDIS_CPUFLAG_CF | ZYDIS_CPUFLAG_SF)) != 0;
        }
        bytes += next.length;
        size -= next.length;
    }
    return false;
}

/* Notes the registers that decide which memory it accesses. See Instruction::steering. */
void describe_steering(const ZydisDecodedInstruction &instruction, std::string_view name,
                       Decoded &decoded) {
    std::string_view category = ZydisCategoryGetString(instruction.meta.category);
    if (category == "STRINGOP") {
        decoded.steering = {name == "lods" ? NO_REGISTER : RDI,
                            is_among(name, "movs cmps lods") ? RSI : NO_REGISTER,
                            decoded.repeats ? RCX : NO_REGISTER};
    } else if (name == "xlat") {
        decoded.steering = {RBX, RAX, NO_REGISTER};
    } else if (is_among(name, "bt bts btr btc") && decoded.has(Operand::Memory)) {
        decoded.steering = {decoded.base, decoded.index, decoded.operands[1].slot};
    } else if (name != "lea") {
        bool uses_stack = is_among(category, "CALL RET PUSH POP");
        u16 third = decoded.has(Operand::Memory) ? decoded.mask : u16{NO_REGISTER};
        decoded.steering = {decoded.base,
                            decoded.index < VECTORS ? decoded.index : u16{NO_REGISTER},
                            name == "leave" ? u16{RBP}
                            : uses_stack    ? u16{RSP}
                                            : third};
    }
}

Instruction::Rule choose_rule(const ZydisDecodedInstruction &instruction,
                              const ZydisDecodedOperand *operands, Decoded &decoded) {
    std::string_view category = ZydisCategoryGetString(instruction.meta.category);
    std::string_view name = family(instruction, decoded.mnemonic);
    if (name == "nop") { /* a nop's operands mean nothing */
        /* Any opcode but 0F 1F is a reserved hint. Newer CPUs use one for prefetchrst2. */
        bool may_touch_memory = instruction.opcode != 0x1F && instruction.operand_count > 0 &&
                                instruction.raw.modrm.mod != 3;
        return may_touch_memory ? nullptr : control_rule(decoded, name);
    }
    bool skips_hidden =
        is_among(category, OWN_HIDDEN_OPERANDS) || is_among(name, "leave syscall xlat");
    unsigned count = skips_hidden ? instruction.operand_count_visible : instruction.operand_count;
    for (unsigned i = 0; i < count; i++) {
        if (!is_state_register(operands[i]) && !add_operand(instruction, operands[i], decoded)) {
            return nullptr;
        }
    }
    if (!is_plain(instruction, decoded) || !describe_flags(instruction, decoded)) {
        return nullptr;
    }
    describe_encoding(instruction, decoded);
    describe_steering(instruction, name, decoded);

    if (is_among(category, "X87_ALU MMX") ||
        std::any_of(operands, operands + instruction.operand_count, is_x87_register)) {
        return x87_rule(decoded, name);
    }
    bool is_vector = decoded.has(Operand::Vector) || decoded.has(Operand::Mask);
    const auto scalar = {control_rule, arithmetic_rule, bits_rule,    transfer_rule,
                         strings_rule, flags_rule,      floating_rule};
    const auto vector = {elementwise_rule, shuffle_rule,       masks_rule, products_rule,
                         horizontal_rule,  cryptographic_rule, text_rule,  floating_rule};
    for (auto find : is_vector ? vector : scalar) {
        Decoded candidate = decoded;
        candidate.element = is_vector ? 8 : instruction.operand_width / 8;
        if (Instruction::Rule found = find(candidate, name)) {
            decoded = candidate;
            return found;
        }
    }
    bool hides_input = instruction.cpu_flags->tested != 0;
    if (!is_among(category, TRANSPARENT) || hides_input || decoded.count == 0 ||
        decoded.index >= VECTORS || name.find("div") != name.npos || name.substr(0, 4) == "sqrt") {
        return nullptr;
    }
    return opaque_rule(decoded);
}

} // namespace

std::unique_ptr<Instruction> FrontEnd::decode(u64 address, const u8 *bytes, u64 size) const {
    auto decoded = std::make_unique<Decoded>();
    decoded->address = decoded->end = address;
    decoded->cpu = &cpu_;
    decoded->steering.fill(NO_REGISTER);

    ZydisDecoder decoder;
    ZydisDecodedInstruction instruction;
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
    ZydisDecoderInit(&decoder, MODE, ZYDIS_STACK_WIDTH_64);
    if (size >= sizeof CLIENT_REQUEST &&
        std::memcmp(bytes, CLIENT_REQUEST, sizeof CLIENT_REQUEST) == 0) {
        decoded->end += sizeof CLIENT_REQUEST;
        decoded->rule = client_request;
        if (size >= sizeof CLIENT_REQUEST + sizeof TO_THE_TOOL &&
            std::memcmp(bytes + sizeof CLIENT_REQUEST, TO_THE_TOOL, sizeof TO_THE_TOOL) == 0) {
            decoded->service = Service::ClientRequest;
        }
    } else if (size > 0 && ZYAN_SUCCESS(ZydisDecoderDecodeFull(&decoder, bytes, size, &instruction,
                                                               operands))) {
        decoded->end += instruction.length;
        decoded->mnemonic = ZydisMnemonicGetString(instruction.mnemonic);
        decoded->rule = choose_rule(instruction, operands, *decoded);
        if (is_among(decoded->mnemonic, "cmp sub") &&
            asks_for_order(decoder, bytes + instruction.length, size - instruction.length)) {
            decoded->order = Order::Wanted;
        }
    }
    if (decoded->rule == nullptr) {
        decoded->rule = halt<Cause::UnknownInstruction>;
        decoded->flow = Flow::Halt;
    }
    return decoded;
}

} // namespace x86
