/* Runs the translator's copies on this processor. */
#include "x86_64/translator.h"
#include "x86_64/x86.h"

#include <algorithm>
#include <asm/prctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

namespace x86 {
namespace {

constexpr unsigned NATIVE_VECTORS = 16, NATIVE_LANES = 4;

/* Loads the program's registers, jumps to `entry`, and saves them again once a copy has jumped to
 * `exit`. The x87 registers need no saving, because the auditor itself never uses them. */
[[gnu::noinline]] void enter_copy() {
    __asm__ volatile("lea -128(%%rsp), %%rsp\n"
                     "push %%rbp\n"
                     "mov %%rsp, %c[own_stack]\n"
                     "lea 1f(%%rip), %%rax\n"
                     "mov %%rax, %c[exit]\n"
                     "stmxcsr %c[own_mxcsr]\n"
                     "ldmxcsr %c[mxcsr]\n"
                     ".irp n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15\n"
                     "vmovdqa %c[vectors] + 32 * \\n, %%ymm\\n\n"
                     ".endr\n"
                     "pushq %c[flags]\n"
                     "popfq\n"
                     ".set place, %c[general]\n"
                     ".irp name, ax, cx, dx, bx, sp, bp, si, di, 8, 9, 10, 11, 12, 13, 14, 15\n"
                     "mov place, %%r\\name\n"
                     ".set place, place + 8\n"
                     ".endr\n"
                     "jmp *%c[entry]\n"

                     "1: mov %c[general] + 8, %%rcx\n"
                     ".set place, %c[general]\n"
                     ".irp name, ax, cx, dx, bx, sp, bp, si, di, 8, 9, 10, 11, 12, 13, 14, 15\n"
                     "mov %%r\\name, place\n"
                     ".set place, place + 8\n"
                     ".endr\n"
                     "mov %c[own_stack], %%rsp\n"
                     "pushfq\n"
                     "popq %c[flags]\n"
                     "cld\n"
                     ".irp n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15\n"
                     "vmovdqa %%ymm\\n, %c[vectors] + 32 * \\n\n"
                     ".endr\n"
                     "vzeroupper\n"
                     "stmxcsr %c[mxcsr]\n"
                     "ldmxcsr %c[own_mxcsr]\n"
                     "pop %%rbp\n"
                     "lea 128(%%rsp), %%rsp\n"
                     :
                     : [general] "i"(IN_STATE(general)), [flags] "i"(IN_STATE(flags)),
                       [entry] "i"(IN_STATE(entry)), [exit] "i"(IN_STATE(exit)),
                       [own_stack] "i"(IN_STATE(own_stack)), [mxcsr] "i"(IN_STATE(mxcsr)),
                       [own_mxcsr] "i"(IN_STATE(own_mxcsr)), [vectors] "i"(IN_STATE(vectors))
                     : "memory", "cc", "rax", "rcx", "rdx", "rbx", "rsi", "rdi", "r8", "r9", "r10",
                       "r11", "r12", "r13", "r14", "r15", "xmm0", "xmm1", "xmm2", "xmm3", "xmm4",
                       "xmm5", "xmm6", "xmm7", "xmm8", "xmm9", "xmm10", "xmm11", "xmm12", "xmm13",
                       "xmm14", "xmm15");
}

class HostProcessor : public Accelerator {
  public:
    explicit HostProcessor(const Image &image)
        : translator_(image), state_(*reinterpret_cast<NativeState *>(map_own(
                                  {STATE_ADDRESS, page_end(STATE_ADDRESS + sizeof(NativeState))},
                                  PROT_READ | PROT_WRITE))) {
        forget({});
    }

    bool can_run(u64 address) override {
        return copy_at(address).count != 0;
    }
    u64 run(u64 &address, u64 limit) override;
    void take(const Registers &registers) override;
    void give(Registers &registers) override;
    void leave_out(u64 address) override {
        translator_.left_out.insert(address);
    }
    void leave_out_chance() override {
        translator_.leaves_out_chance = true;
    }
    void stop_at(const std::unordered_set<u64> &stops) override {
        translator_.stops = stops;
    }
    void forget(Range range) override;
    void set_thread_pointer(u64 address) override {
        syscall(SYS_arch_prctl, ARCH_SET_GS, address);
    }
    u64 address() const override {
        return state_.address;
    }

  private:
    Translator::Copy copy_at(u64 address);

    Translator translator_;
    NativeState &state_;
    std::unordered_map<u64, Translator::Copy> copies_;
    std::map<std::pair<u64, u64>, Translator::Copy> short_copies_; /* by address and count */
};

void HostProcessor::forget(Range range) {
    auto &left_out = translator_.left_out;
    for (auto address = left_out.begin(); address != left_out.end();) {
        address = range.has(*address) ? left_out.erase(address) : std::next(address);
    }
    translator_.clear();
    copies_.clear();
    short_copies_.clear();
    std::fill(std::begin(state_.table), std::end(state_.table), translator_.exit_stub());
}

Translator::Copy HostProcessor::copy_at(u64 address) {
    if (translator_.is_full()) {
        forget({});
    }
    auto [found, is_new] = copies_.try_emplace(address);
    if (is_new) {
        found->second = translator_.translate(address, ALL);
    }
    return found->second;
}

u64 HostProcessor::run(u64 &address, u64 limit) {
    state_.address = address;
    state_.remaining = i64(limit);
    while (state_.remaining > 0) {
        Translator::Copy copy = copy_at(state_.address);
        if (copy.count == 0 || (copy.is_stop && u64(state_.remaining) != limit)) {
            break;
        }
        if (!copy.is_stop) {
            state_.table[u16(state_.address)] = copy.entry;
        }
        if (u64 allowed = state_.remaining; copy.count > allowed) {
            auto [found, is_new] = short_copies_.try_emplace({state_.address, allowed});
            if (is_new) {
                found->second = translator_.translate(state_.address, allowed);
            }
            copy = found->second;
        }
        state_.entry = copy.entry;
        enter_copy();
        if (state_.remaining < 0) {
            state_.remaining += i64(copies_.at(state_.address).count);
        }
    }
    address = state_.address;
    return limit - state_.remaining;
}

/* An unknown flag or status bit is no error. A rule left it undefined, so either value will do. */
void HostProcessor::take(const Registers &registers) {
    u64 unknown = 0;
    for (unsigned slot = 0; slot < std::size(state_.general); slot++) {
        state_.general[slot] = registers[slot].bits;
        unknown |= registers[slot].unknown;
    }
    for (unsigned number = 0; number < NATIVE_VECTORS; number++) {
        for (unsigned lane = 0; lane < NATIVE_LANES; lane++) {
            const Word &value = registers[VECTORS + LANES * number + lane];
            state_.vectors[number][lane] = value.bits;
            unknown |= value.unknown;
        }
    }
    for (auto [slot, position] : FLAG_POSITIONS) {
        state_.flags = (state_.flags & ~(u64{1} << position)) | registers[slot].bits << position;
    }
    state_.mxcsr = u32(registers[MXCSR_CONTROL].bits | registers[MXCSR_STATUS].bits);
    if (unknown != 0) {
        throw Stop{Cause::UnmodelledValue};
    }
}

void HostProcessor::give(Registers &registers) {
    for (unsigned slot = 0; slot < std::size(state_.general); slot++) {
        registers[slot] = constant(state_.general[slot]);
    }
    for (unsigned number = 0; number < NATIVE_VECTORS; number++) {
        Word *lanes = &registers[VECTORS + LANES * number];
        std::transform(state_.vectors[number], state_.vectors[number] + NATIVE_LANES, lanes,
                       constant);
        if (std::exchange(state_.is_zeroed[number], 0) != 0) {
            std::fill(lanes + NATIVE_LANES, lanes + LANES, constant(0));
        }
    }
    for (auto [slot, position] : FLAG_POSITIONS) {
        registers[slot] = constant(state_.flags >> position & 1);
    }
    registers[MXCSR_CONTROL] = constant(state_.mxcsr & ~MXCSR_STATUS_BITS);
    registers[MXCSR_STATUS] = constant(state_.mxcsr & MXCSR_STATUS_BITS);
    u16 x87_control;
    __asm__ volatile("fnstcw %0" : "=m"(x87_control));
    registers[X87_CONTROL] = constant(x87_control);
}

} // namespace
} // namespace x86

std::unique_ptr<Accelerator> make_accelerator(const Image &image) {
    bool is_recent = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi2") &&
                     __builtin_cpu_supports("fma");
    return is_recent ? std::make_unique<x86::HostProcessor>(image) : nullptr;
}
