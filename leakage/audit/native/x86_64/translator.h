/* Copies straight runs of the program's instructions into code that this processor can run.
 *
 * A copy ends by jumping through a table that is indexed by the low bits of the next address. So
 * each copy starts by checking that it is the one for that address, and that enough instructions
 * may still run. If either check fails, it returns to the auditor. The added code borrows rcx, and
 * changes no flag.
 *
 * AVX-512 is always left to the interpreter's rules, so that an audit is the same on every host. */
#pragma once

#include "follow/accelerator.h"

#include <Zydis/Zydis.h>
#include <unordered_set>

namespace x86 {

/* What the copies and the audit share. It lies at a fixed address. */
struct NativeState {
    u64 general[16]; /* between two copies, rcx is here */
    u64 flags;
    u64 address;   /* of the next instruction of the program */
    i64 remaining; /* how many instructions may still run; negative if a copy did not fit */
    u64 entry, exit, own_stack;
    u32 mxcsr, own_mxcsr;
    u8 is_zeroed[16]; /* set if a vector register's bits from 256 on were cleared */
    alignas(32) u64 vectors[16][4];
    u64 table[1 << 16]; /* a copy for each value of an address's low 16 bits */
};

constexpr u64 STATE_ADDRESS = CALL_LOG_END;

#define IN_STATE(field) (x86::STATE_ADDRESS + offsetof(x86::NativeState, field))

/* Says whether an instruction's result differs from run to run. */
inline bool is_chance(std::string_view mnemonic) {
    return mnemonic == "rdrand" || mnemonic == "rdseed" || mnemonic == "rdtsc" ||
           mnemonic == "rdtscp" || mnemonic == "rdpid";
}

class Translator {
  public:
    struct Copy {
        u64 entry = 0;
        u64 count = 0; /* of instructions, or 0 if the first must be left to its rule */
        bool is_stop = false;
    };

    explicit Translator(const Image &image);

    /* Returns the address of the code that returns to the auditor. */
    u64 exit_stub() const;

    /* Copies at most `limit` instructions. */
    Copy translate(u64 address, u64 limit);

    bool is_full() const;

    /* Gives up all copies. */
    void clear();

    std::unordered_set<u64> left_out;
    std::unordered_set<u64> stops; /* addresses at which a new copy must start */
    bool leaves_out_chance = false;

  private:
    struct Decoded {
        u64 address;
        const u8 *bytes;
        ZydisDecoderContext context;
        ZydisDecodedInstruction instruction;

        u64 end() const {
            return address + instruction.length;
        }
    };

    bool decode(u64 address, Decoded &decoded) const;

    void emit(std::initializer_list<u8> bytes);
    void emit_32(u64 number);
    void emit_at(std::initializer_list<u8> opcode, u8 field, u64 address);
    void emit_unless_rcx_is_zero();
    u8 *emit_checks(u64 address);
    void emit_jump(u64 target);
    void emit_jump_to_rcx();
    void emit_depth_change(int change);
    void emit_call_log(const Decoded &call);
    void emit_zeroing(const Decoded &decoded, u32 &zeroed);
    void emit_copy(const Decoded &decoded);
    void emit_target_load(const Decoded &decoded);
    void emit_transfer(const Decoded &decoded);
    void adjust_displacement(u8 *field, const Decoded &decoded);

    const Image &image_;
    ZydisDecoder decoder_{};
    u8 *next_ = nullptr;
};

} // namespace x86
