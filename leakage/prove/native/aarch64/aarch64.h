/* The front end for AArch64 with the AAPCS64 calling convention. */
#pragma once

#include "core/front_end.h"

namespace aarch64 {

/* The slots of the registers. x0 to x30 have their own numbers. */
enum Slot : u16 {
    X0,
    X19 = 19,
    LR = 30,
    SP,
    ZERO, /* xzr, which is never written */
    NF,
    ZF,
    CF,
    VF,
    FPCR,
    FPSR,
    DIT,
    EXCLUSIVE, /* the address of a load-exclusive that no store has followed yet, or 0 */
    VECTORS,
};

constexpr unsigned LANES = 2; /* the words of a vector register */
constexpr unsigned USED_SLOTS = VECTORS + 32 * LANES;
static_assert(USED_SLOTS <= SLOTS);

/* Returns a vector register's first slot. A list of registers wraps around from v31 to v0. */
constexpr unsigned vector_slot(unsigned number) {
    return VECTORS + LANES * (number % 32);
}

constexpr u64 FPSR_BITS = 0x0800009F, SATURATED = 1 << 27, DIT_BIT = 1 << 24;

/* The system registers that keep the value that they had in the driver. */
struct Cpu {
    u64 thread_pointer, dczid;
};

class FrontEnd : public ::FrontEnd {
  public:
    explicit FrontEnd(Cpu cpu) : cpu_(cpu) {}

    const Convention &convention() const override;
    std::unique_ptr<Instruction> decode(u64 address, const u8 *bytes, u64 size) const override;
    void reset(Machine &machine) const override;
    void clobber(Machine &machine) const override;
    bool is_used_for_copying(unsigned slot) const override;
    std::string name_of(unsigned slot) const override;
    void enter(Machine &machine, u64 return_address) const override;
    void leave(Machine &machine) const override;
    void set_thread_pointer(u64 address) override {
        cpu_.thread_pointer = address;
    }

  private:
    Cpu cpu_;
};

} // namespace aarch64
