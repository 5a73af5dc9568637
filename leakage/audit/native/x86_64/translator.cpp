#include "x86_64/translator.h"

#include <algorithm>
#include <cpuid.h>
#include <cstring>
#include <sys/mman.h>

namespace x86 {
namespace {

constexpr Range COPIES = {STATE_ADDRESS + (2 << 20), OWN_WINDOW.end};
constexpr u64 MAX_COPIED = 256, MAX_COPY_BYTES = 16 << 10;

constexpr u8 RCX_FIELD = 1, JUMP_FIELD = 4; /* in a ModRM byte */
constexpr u64 SAVED_RCX = IN_STATE(general[RCX_FIELD]);
constexpr u64 CALL_DEPTH = CALL_LOG_ADDRESS + offsetof(CallLog, depth);

bool has_feature(unsigned leaf, unsigned index, u32 bit) {
    std::array<u32, 4> words{};
    return __get_cpuid_count(leaf, 0, &words[0], &words[1], &words[2], &words[3]) != 0 &&
           (words[index] & bit) != 0;
}

/* Returns the extensions that this processor can run. make_accelerator has already checked for
 * those up to AVX2. */
std::set<ZydisISAExt> native_extensions() {
    std::set<ZydisISAExt> found = {
        ZYDIS_ISA_EXT_BASE,  ZYDIS_ISA_EXT_LONGMODE, ZYDIS_ISA_EXT_X87,        ZYDIS_ISA_EXT_MMX,
        ZYDIS_ISA_EXT_SSE,   ZYDIS_ISA_EXT_SSE2,     ZYDIS_ISA_EXT_SSE3,       ZYDIS_ISA_EXT_SSSE3,
        ZYDIS_ISA_EXT_SSE4,  ZYDIS_ISA_EXT_AVX,      ZYDIS_ISA_EXT_AVX2,       ZYDIS_ISA_EXT_FMA,
        ZYDIS_ISA_EXT_F16C,  ZYDIS_ISA_EXT_BMI1,     ZYDIS_ISA_EXT_BMI2,       ZYDIS_ISA_EXT_LZCNT,
        ZYDIS_ISA_EXT_MOVBE, ZYDIS_ISA_EXT_PAUSE,    ZYDIS_ISA_EXT_AVX2GATHER, ZYDIS_ISA_EXT_CET,
        ZYDIS_ISA_EXT_CLFSH, ZYDIS_ISA_EXT_RDTSCP,
    };
    constexpr unsigned EBX = 1, ECX = 2;
    const std::pair<ZydisISAExt, bool> optional[] = {
        {ZYDIS_ISA_EXT_AES, has_feature(1, ECX, bit_AES)},
        {ZYDIS_ISA_EXT_AVXAES, has_feature(1, ECX, bit_AES)},
        {ZYDIS_ISA_EXT_PCLMULQDQ, has_feature(1, ECX, bit_PCLMUL)},
        {ZYDIS_ISA_EXT_RDRAND, has_feature(1, ECX, bit_RDRND)},
        {ZYDIS_ISA_EXT_RDSEED, has_feature(7, EBX, bit_RDSEED)},
        {ZYDIS_ISA_EXT_ADOX_ADCX, has_feature(7, EBX, bit_ADX)},
        {ZYDIS_ISA_EXT_SHA, has_feature(7, EBX, bit_SHA)},
        {ZYDIS_ISA_EXT_RDPID, has_feature(7, ECX, bit_RDPID)},
    };
    for (auto [extension, is_there] : optional) {
        if (is_there) {
            found.insert(extension);
        }
    }
    return found;
}

bool transfers(const ZydisDecodedInstruction &instruction) {
    return instruction.meta.branch_type != ZYDIS_BRANCH_TYPE_NONE;
}

bool is_rip_relative(const ZydisDecodedInstruction &instruction) {
    return (instruction.attributes & ZYDIS_ATTRIB_HAS_MODRM) != 0 &&
           instruction.raw.modrm.mod == 0 && instruction.raw.modrm.rm == 5;
}

/* Says whether it is one of the transfers that emit_transfer knows. */
bool is_plain_transfer(const ZydisDecodedInstruction &instruction) {
    constexpr auto ODD = ZYDIS_ATTRIB_HAS_SEGMENT_FS | ZYDIS_ATTRIB_HAS_ADDRESSSIZE;
    bool is_narrow =
        (instruction.attributes & ZYDIS_ATTRIB_HAS_OPERANDSIZE) != 0 && instruction.raw.rex.W == 0;
    bool is_padded_call = instruction.opcode == 0xE8; /* as linkers leave it */
    bool pops_more = instruction.opcode == 0xC2;
    return instruction.meta.branch_type != ZYDIS_BRANCH_TYPE_FAR && !is_narrow && !pops_more &&
           (is_padded_call || (instruction.attributes & ODD) == 0);
}

bool is_native(const ZydisDecodedInstruction &instruction) {
    static const std::set<ZydisISAExt> extensions = native_extensions();
    ZydisInstructionCategory category = instruction.meta.category;
    bool asks_system = category == ZYDIS_CATEGORY_SYSCALL || category == ZYDIS_CATEGORY_SYSRET ||
                       category == ZYDIS_CATEGORY_INTERRUPT || category == ZYDIS_CATEGORY_SEGOP ||
                       instruction.mnemonic == ZYDIS_MNEMONIC_CPUID;
    bool is_odd_return = category == ZYDIS_CATEGORY_RET && instruction.opcode != 0xC3;
    return extensions.count(instruction.meta.isa_ext) != 0 && !asks_system && !is_odd_return &&
           (instruction.attributes & ZYDIS_ATTRIB_HAS_SEGMENT_GS) == 0 &&
           (!transfers(instruction) || is_plain_transfer(instruction));
}

} // namespace

Translator::Translator(const Image &image) : image_(image) {
    ZydisDecoderInit(&decoder_, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    map_own(COPIES, PROT_READ | PROT_WRITE | PROT_EXEC);
    clear();
}

u64 Translator::exit_stub() const {
    return COPIES.start;
}

void Translator::clear() {
    next_ = at_address(COPIES.start);
    emit_at({0xFF}, JUMP_FIELD, IN_STATE(exit));
}

bool Translator::is_full() const {
    return COPIES.end - u64(next_) < 2 * MAX_COPY_BYTES;
}

/* Returns false unless the instruction can be copied. */
bool Translator::decode(u64 address, Decoded &decoded) const {
    const Image::Mapping *code = image_.find(address);
    if (!CODE_WINDOW.has(address) || code == nullptr || !code->executable || code->writable ||
        left_out.count(address) != 0) {
        return false;
    }
    decoded.address = address;
    decoded.bytes = at_address(address);
    const ZydisDecodedInstruction &instruction = decoded.instruction;
    if (!ZYAN_SUCCESS(ZydisDecoderDecodeInstruction(&decoder_, &decoded.context, decoded.bytes,
                                                    code->end - address, &decoded.instruction))) {
        return false;
    }
    constexpr u8 REQUEST_START[] = {0x48, 0xC1, 0xC7, 0x03}; /* rol rdi, 3 */
    bool may_be_request = instruction.length == sizeof REQUEST_START &&
                          std::memcmp(decoded.bytes, REQUEST_START, sizeof REQUEST_START) == 0;
    bool is_in_reach = (!is_rip_relative(instruction) ||
                        CODE_WINDOW.has(decoded.end() + instruction.raw.disp.value)) &&
                       (!instruction.raw.imm[0].is_relative ||
                        CODE_WINDOW.has(decoded.end() + instruction.raw.imm[0].value.s));
    bool is_left_out = leaves_out_chance && is_chance(ZydisMnemonicGetString(instruction.mnemonic));
    return is_native(instruction) && !may_be_request && is_in_reach && !is_left_out;
}

void Translator::emit(std::initializer_list<u8> bytes) {
    next_ = std::copy(bytes.begin(), bytes.end(), next_);
}

void Translator::emit_32(u64 number) {
    emit({u8(number), u8(number >> 8), u8(number >> 16), u8(number >> 24)});
}

/* Emits an instruction with an absolute address as its memory operand. `field` is the register or
 * the opcode extension in its ModRM byte. */
void Translator::emit_at(std::initializer_list<u8> opcode, u8 field, u64 address) {
    emit(opcode);
    emit({u8(field << 3 | 4), 0x25});
    emit_32(address);
}

/* Emits code that returns to the auditor unless rcx is zero. */
void Translator::emit_unless_rcx_is_zero() {
    emit({0xE3, 7}); /* jrcxz over the next */
    emit_at({0xFF}, JUMP_FIELD, IN_STATE(exit));
}

/* Emits the two checks that start a copy. Returns the 32-bit field in which the caller must put the
 * negated number of the copy's instructions. */
u8 *Translator::emit_checks(u64 address) {
    emit_at({0x48, 0x8B}, RCX_FIELD, IN_STATE(address));
    emit({0x48, 0x8D, 0x89}); /* lea rcx, [rcx + ...] */
    emit_32(0 - address);
    emit_unless_rcx_is_zero();
    emit_at({0x48, 0x8B}, RCX_FIELD, IN_STATE(remaining));
    emit({0x48, 0x8D, 0x89});
    u8 *count = next_;
    emit_32(0);
    emit_at({0x48, 0x89}, RCX_FIELD, IN_STATE(remaining));
    emit({0x48, 0x0F, 0xC9, 0x0F, 0xBE, 0xC9}); /* bswap rcx; movsx ecx, cl */
    emit({0x0F, 0xB6, 0xCD});                   /* movzx ecx, ch: the sign */
    emit_unless_rcx_is_zero();
    emit_at({0x48, 0x8B}, RCX_FIELD, SAVED_RCX);
    return count;
}

/* These two expect rcx to have been saved. */

void Translator::emit_jump(u64 target) {
    emit_at({0x48, 0xC7}, 0, IN_STATE(address));
    emit_32(target);
    emit_at({0xFF}, JUMP_FIELD, IN_STATE(table) + 8 * u64{u16(target)});
}

void Translator::emit_jump_to_rcx() {
    emit_at({0x48, 0x89}, RCX_FIELD, IN_STATE(address));
    emit({0x0F, 0xB7, 0xC9}); /* movzx ecx, cx */
    emit({0xFF, 0x24, 0xCD}); /* jmp [8 * rcx + ...] */
    emit_32(IN_STATE(table));
}

/* Emits code that adds `change` to the depth of the call log, and leaves the depth in rcx. */
void Translator::emit_depth_change(int change) {
    emit_at({0x0F, 0xB7}, RCX_FIELD, CALL_DEPTH);
    emit({0x8D, 0x49, u8(change), 0x0F, 0xB7, 0xC9}); /* lea ecx, [rcx + ...]; movzx ecx, cx */
    emit_at({0x66, 0x89}, RCX_FIELD, CALL_DEPTH);
}

/* Emits code that adds a call to the call log, and then restores rcx. */
void Translator::emit_call_log(const Decoded &call) {
    static_assert(sizeof(CallLog::Call) == 16);
    emit_depth_change(1);
    emit({0x8D, 0x0C, 0x09});       /* lea ecx, [rcx + rcx] */
    emit({0x48, 0xC7, 0x04, 0xCD}); /* mov qword [8 * rcx + ...], ... */
    emit_32(CALL_LOG_ADDRESS + offsetof(CallLog::Call, address));
    emit_32(call.address);
    emit({0x48, 0x89, 0x24, 0xCD}); /* mov [8 * rcx + ...], rsp */
    emit_32(CALL_LOG_ADDRESS + offsetof(CallLog::Call, stack_pointer));
    emit_at({0x48, 0x8B}, RCX_FIELD, SAVED_RCX);
}

/* A VEX instruction clears the bits from 256 on of the register that it writes. Only the
 * interpreter's registers have those bits, so this emits code that notes the clearing in
 * `is_zeroed`. */
void Translator::emit_zeroing(const Decoded &decoded, u32 &zeroed) {
    const ZydisDecodedInstruction &instruction = decoded.instruction;
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
    ZydisDecoderDecodeOperands(&decoder_, &decoded.context, &instruction, operands,
                               instruction.operand_count_visible);
    bool zeroes_all = instruction.mnemonic == ZYDIS_MNEMONIC_VZEROUPPER ||
                      instruction.mnemonic == ZYDIS_MNEMONIC_VZEROALL;
    u32 written = zeroes_all ? 0xFFFF : 0;
    for (unsigned i = 0; i < instruction.operand_count_visible; i++) {
        const ZydisDecodedOperand &operand = operands[i];
        if (operand.type == ZYDIS_OPERAND_TYPE_REGISTER &&
            (operand.actions & ZYDIS_OPERAND_ACTION_MASK_WRITE) != 0) {
            ZydisRegisterClass kind = ZydisRegisterGetClass(operand.reg.value);
            bool is_vector = kind == ZYDIS_REGCLASS_XMM || kind == ZYDIS_REGCLASS_YMM;
            written |= is_vector ? 1U << ZydisRegisterGetId(operand.reg.value) : 0;
        }
    }
    for (unsigned number = 0; number < 16; number++) {
        if (((written & ~zeroed) >> number & 1) != 0) {
            emit_at({0xC6}, 0, IN_STATE(is_zeroed) + number);
            emit({1});
        }
    }
    zeroed |= written;
}

/* Corrects the rip-relative displacement, if any, of the instruction that was just emitted. */
void Translator::adjust_displacement(u8 *field, const Decoded &decoded) {
    if (is_rip_relative(decoded.instruction)) {
        u32 displacement = u32(decoded.end() + decoded.instruction.raw.disp.value - u64(next_));
        std::memcpy(field, &displacement, sizeof displacement);
    }
}

/* This process needs fs for itself, so the program's thread pointer is in gs. */
void Translator::emit_copy(const Decoded &decoded) {
    constexpr u8 FS = 0x64, GS = 0x65;
    u8 *start = next_;
    next_ = std::copy_n(decoded.bytes, decoded.instruction.length, start);
    std::replace(start, start + decoded.instruction.raw.prefix_count, FS, GS);
    adjust_displacement(start + decoded.instruction.raw.disp.offset, decoded);
}

/* Turns an indirect jump or call into a move of its operand to rcx. */
void Translator::emit_target_load(const Decoded &decoded) {
    const ZydisDecodedInstructionRaw &raw = decoded.instruction.raw;
    emit({u8(0x48 | raw.rex.X << 1 | raw.rex.B), 0x8B,
          u8(raw.modrm.mod << 6 | RCX_FIELD << 3 | raw.modrm.rm)});
    u8 *rest = next_;
    next_ = std::copy(decoded.bytes + raw.modrm.offset + 1,
                      decoded.bytes + decoded.instruction.length, rest);
    adjust_displacement(rest, decoded);
}

void Translator::emit_transfer(const Decoded &decoded) {
    const ZydisDecodedInstruction &instruction = decoded.instruction;
    ZydisInstructionCategory category = instruction.meta.category;
    bool is_direct = instruction.raw.imm[0].is_relative != 0;
    u64 target = decoded.end() + instruction.raw.imm[0].value.s;
    if (category == ZYDIS_CATEGORY_COND_BR) { /* `loop` changes rcx, so each arm saves it */
        bool is_long = instruction.opcode_map == ZYDIS_OPCODE_MAP_0F;
        emit({u8(is_long ? 0x70 | (instruction.opcode & 15) : instruction.opcode), 0});
        u8 *not_taken = next_;
        for (u64 arm : {decoded.end(), target}) {
            not_taken[-1] = u8(next_ - not_taken);
            emit_at({0x48, 0x89}, RCX_FIELD, SAVED_RCX);
            emit_jump(arm);
        }
        return;
    }
    emit_at({0x48, 0x89}, RCX_FIELD, SAVED_RCX);
    if (category == ZYDIS_CATEGORY_RET) {
        emit_depth_change(-1);
        emit({0x59}); /* pop rcx */
    } else {
        if (category == ZYDIS_CATEGORY_CALL) {
            emit_call_log(decoded);
        }
        if (!is_direct) {
            emit_target_load(decoded);
        }
        if (category == ZYDIS_CATEGORY_CALL) {
            emit({0x68}); /* push */
            emit_32(decoded.end());
        }
    }
    if (is_direct) {
        emit_jump(target);
    } else {
        emit_jump_to_rcx();
    }
}

Translator::Copy Translator::translate(u64 address, u64 limit) {
    Decoded decoded;
    if (!decode(address, decoded)) {
        return {};
    }
    Copy copy{u64(next_), 0, stops.count(address) != 0};
    u8 *count_field = emit_checks(address);
    for (u32 zeroed = 0;;) {
        copy.count++;
        if (transfers(decoded.instruction)) {
            emit_transfer(decoded);
            break;
        }
        emit_copy(decoded);
        if (decoded.instruction.encoding == ZYDIS_INSTRUCTION_ENCODING_VEX) {
            emit_zeroing(decoded, zeroed);
        }
        address = decoded.end();
        if (copy.count == std::min(limit, MAX_COPIED) || stops.count(address) != 0 ||
            !decode(address, decoded)) {
            emit_at({0x48, 0x89}, RCX_FIELD, SAVED_RCX);
            emit_jump(address);
            break;
        }
    }
    u32 negated = u32(0 - copy.count);
    std::memcpy(count_field, &negated, sizeof negated);
    return copy;
}

} // namespace x86
