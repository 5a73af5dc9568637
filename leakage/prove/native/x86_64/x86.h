/* The front end for x86-64 with the System V calling convention. */
#pragma once

#include "core/front_end.h"

namespace x86 {

constexpr unsigned LANES = 8; /* the words of a vector register */

/* The slots of the registers. The adjust flag is not kept. */
enum Slot : u16 {
    RAX,
    RCX,
    RDX,
    RBX,
    RSP,
    RBP,
    RSI,
    RDI,
    R8,
    R9,
    R10,
    R11,
    R12,
    R13,
    R14,
    R15,
    NO_REGISTER,
    CF,
    PF,
    ZF,
    SF,
    OF,
    MXCSR_CONTROL,
    MXCSR_STATUS,
    K0,
    VECTORS = K0 + 8,
    VECTORS_END = VECTORS + 32 * LANES,
    DF = VECTORS_END,
    X87_CONTROL,
    X87_DATA, /* only its taint counts: see x87.cpp */
};
static_assert(X87_DATA + 1 == SLOTS);

/* Where the flags lie in rflags. */
constexpr std::pair<Slot, unsigned> FLAG_POSITIONS[] = {{CF, 0}, {PF, 2},  {ZF, 6},
                                                        {SF, 7}, {DF, 10}, {OF, 11}};

constexpr u64 MXCSR_STATUS_BITS = 0x3F, MXCSR_EXCEPTION_MASKS = 0x1F80;
constexpr u64 X87_DEFAULT_CONTROL = 0x37F;

/* What the code can learn about the CPU. Whatever the request does not set is as on this CPU. */
class Cpu {
  public:
    explicit Cpu(const std::multimap<std::string, std::vector<u64>> &settings);

    std::array<u32, 4> cpuid(u32 leaf, u32 subleaf) const;
    u64 enabled_state() const;

    u64 thread_pointer = 0;

  private:
    std::vector<std::vector<u64>> answers_; /* each a leaf, a subleaf, a register and its value */
    std::optional<u64> enabled_state_;
};

class FrontEnd : public ::FrontEnd {
  public:
    explicit FrontEnd(Cpu cpu) : cpu_(std::move(cpu)) {}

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

/* The same instructions under the convention by which Go's functions call one another. */
class GoFrontEnd : public FrontEnd {
  public:
    GoFrontEnd(Cpu cpu, u64 goroutine) : FrontEnd(std::move(cpu)), goroutine_(goroutine) {}

    const Convention &convention() const override;
    void reset(Machine &machine) const override;
    void clobber(Machine &machine) const override;

  private:
    u64 goroutine_;
};

} // namespace x86
