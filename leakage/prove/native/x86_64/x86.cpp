#include "x86_64/decoded.h"

#include <algorithm>
#include <cpuid.h>

namespace x86 {

Cpu::Cpu(const std::multimap<std::string, std::vector<u64>> &settings) {
    for (const auto &[name, numbers] : settings) {
        if (name == "cpuid") {
            answers_.push_back({numbers.at(0), numbers.at(1), numbers.at(2), numbers.at(3)});
        } else if (name == "enabled-state") {
            enabled_state_ = numbers.at(0);
        } else if (name == "thread-pointer") {
            thread_pointer = numbers.at(0);
        }
    }
}

std::array<u32, 4> Cpu::cpuid(u32 leaf, u32 subleaf) const {
    constexpr u32 MORE_FEATURES = 7;
    std::array<u32, 4> words{};
    __cpuid_count(leaf, subleaf, words[0], words[1], words[2], words[3]);
    for (const std::vector<u64> &answer : answers_) {
        if (answer[0] == leaf && (leaf != MORE_FEATURES || answer[1] == subleaf)) {
            words.at(answer[2]) = u32(answer[3]);
        }
    }
    return words;
}

u64 Cpu::enabled_state() const {
    if (enabled_state_) {
        return *enabled_state_;
    }
    u32 low = 0, high = 0;
    if ((cpuid(1, 0)[2] & bit_OSXSAVE) != 0) {
        __asm__("xgetbv" : "=a"(low), "=d"(high) : "c"(0));
    }
    return u64{high} << 32 | low;
}

const Convention &FrontEnd::convention() const {
    static const Convention system_v = {RSP,
                                        RAX,
                                        {MXCSR_CONTROL, X87_CONTROL, DF},
                                        {RDI, RSI, RDX, RCX, R8, R9},
                                        {RBX, RBP, R12, R13, R14, R15},
                                        16};
    return system_v;
}

void FrontEnd::reset(Machine &machine) const {
    clobber(machine);
    for (unsigned slot : convention().preserved) {
        machine.registers[slot] = anything(UNINITIALISED);
    }
    machine.registers[MXCSR_CONTROL] = constant(MXCSR_EXCEPTION_MASKS);
    machine.registers[MXCSR_STATUS] = partly(0, MXCSR_STATUS_BITS, UNINITIALISED);
    machine.registers[DF] = constant(0);
    machine.registers[X87_CONTROL] = constant(X87_DEFAULT_CONTROL);
    machine.registers[X87_DATA] = anything(UNMODELLED); /* an earlier call may have left a secret */
}

void FrontEnd::clobber(Machine &machine) const {
    for (unsigned slot : {RAX, RCX, RDX, RSI, RDI, R8, R9, R10, R11}) {
        machine.registers[slot] = anything(UNINITIALISED);
    }
    for (unsigned slot = CF; slot <= OF; slot++) {
        machine.registers[slot] = anything(UNINITIALISED, 1);
    }
    /* On AMD processors, OpenSSL's constructor tests a vector register that it has not set. */
    Word leftover = machine.is_loading ? constant(0) : anything(UNINITIALISED);
    std::fill(machine.registers.begin() + K0, machine.registers.begin() + VECTORS_END, leftover);
}

/* glibc's memcpy uses the widest vectors that the CPU has. With AVX-512, it also uses the mask
 * registers and the upper 16 vector registers. */
bool FrontEnd::is_used_for_copying(unsigned slot) const {
    if (slot < K0 || slot >= VECTORS_END) {
        return slot < NO_REGISTER || (slot >= CF && slot <= OF);
    }
    constexpr u64 YMM_STATE = 1 << 2, ZMM_STATE = 1 << 7;
    u64 state = cpu_.enabled_state();
    unsigned lanes = (state & YMM_STATE) != 0 ? 4 : 2;
    return (state & ZMM_STATE) != 0 ||
           (slot >= VECTORS && slot < VECTORS + 16 * LANES && (slot - VECTORS) % LANES < lanes);
}

std::string FrontEnd::name_of(unsigned slot) const {
    const char *const first[] = {"rax", "rcx", "rdx", "rbx", "rsp", "rbp", "rsi", "rdi"};
    if (slot < NO_REGISTER) {
        return slot < R8 ? first[slot] : "r" + std::to_string(slot);
    }
    if (slot >= VECTORS && slot < VECTORS_END) {
        unsigned lane = (slot - VECTORS) % LANES;
        std::string width = lane < 2 ? "xmm" : lane < 4 ? "ymm" : "zmm";
        return width + std::to_string((slot - VECTORS) / LANES);
    }
    if (slot >= K0 && slot < VECTORS) {
        return "k" + std::to_string(slot - K0);
    }
    return slot <= OF || slot == DF ? "flags" : slot <= MXCSR_STATUS ? "mxcsr" : "x87";
}

void FrontEnd::enter(Machine &machine, u64 return_address) const {
    push(machine, constant(return_address));
}

void FrontEnd::leave(Machine &machine) const {
    machine.outcome = machine.use(pop(machine));
}

} // namespace x86

std::unique_ptr<FrontEnd> make_front_end(const Request &request) {
    x86::Cpu cpu(request.settings);
    return request.go ? std::make_unique<x86::GoFrontEnd>(cpu, request.go->goroutine)
                      : std::make_unique<x86::FrontEnd>(cpu);
}
