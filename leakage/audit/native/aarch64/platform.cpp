#include "process/platform.h"

#include "aarch64/decoded.h"
#include "follow/accelerator.h"

#include <elf.h>
#include <fcntl.h>

namespace aarch64 {
namespace {

void start_process(Registers &registers) {
    registers.fill(constant(0));
}

void return_from_call(Registers &registers) {
    registers[EXCLUSIVE] = constant(0);
}

u64 variable_argument(u64 list, unsigned index) {
    struct List {
        u64 stack, saved_end, vectors_end;
        i32 offset;
    } found = *at_address<List>(list);
    i64 offset = found.offset + i64{8} * index;
    return (offset < 0 ? found.saved_end : found.stack) + offset;
}

void count_instead(const Decoded &it, Machine &machine) {
    static u64 count = 0;
    write(machine, it.d, 64, constant(++count));
}

/* Replaces the rule of an `mrs` that reads a counter. Every system register in the group of the
 * counter's frequency is a counter, except the frequency itself. */
void make_repeatable(Instruction &instruction) {
    constexpr u32 READ_FREQUENCY = 0xD53BE000;
    if (instruction.mnemonic != nullptr && instruction.flow == Flow::Next) {
        const auto &it = static_cast<const Decoded &>(instruction);
        if (it.code >> 8 == READ_FREQUENCY >> 8 && it.bits(6, 5) != 0) {
            instruction.rule = rule<count_instead>;
        }
    }
}

/* These four flags have other values on x86-64. O_LARGEFILE means nothing to a 64-bit process. */
int open_flags(int flags) {
    constexpr int DIRECTORY = 040000, NOFOLLOW = 0100000, DIRECT = 0200000, LARGEFILE = 0400000;
    return (flags & ~(DIRECTORY | NOFOLLOW | DIRECT | LARGEFILE)) |
           ((flags & DIRECTORY) != 0 ? O_DIRECTORY : 0) |
           ((flags & NOFOLLOW) != 0 ? O_NOFOLLOW : 0) | ((flags & DIRECT) != 0 ? O_DIRECT : 0);
}

/* The layout of Linux's asm-generic/stat.h. */
std::string file_status(const struct stat &status) {
    auto pair = [](u64 low, u64 high) { return u32(low) | high << 32; };
    const u64 words[] = {
        status.st_dev,
        status.st_ino,
        pair(status.st_mode, status.st_nlink),
        pair(status.st_uid, status.st_gid),
        status.st_rdev,
        0,
        u64(status.st_size),
        pair(status.st_blksize, 0),
        u64(status.st_blocks),
        u64(status.st_atim.tv_sec),
        u64(status.st_atim.tv_nsec),
        u64(status.st_mtim.tv_sec),
        u64(status.st_mtim.tv_nsec),
        u64(status.st_ctim.tv_sec),
        u64(status.st_ctim.tv_nsec),
        0,
    };
    return {reinterpret_cast<const char *>(words), sizeof words};
}

} // namespace
} // namespace aarch64

const Platform PLATFORM = {
    "aarch64",
    EM_AARCH64,
    0,
    0,
    8, /* These are x8, x0 to x5, x4 and x3. */
    {0, 1, 2, 3, 4, 5},
    4,
    3,
    aarch64::start_process,
    aarch64::return_from_call,
    aarch64::variable_argument,
    aarch64::open_flags,
    aarch64::file_status,
    aarch64::make_repeatable,
};

/* AArch64 has no accelerator. The concrete machine runs every instruction by its rule. */
std::unique_ptr<Accelerator> make_accelerator(const Image &) {
    return nullptr;
}
