#include "process/loading.h"

#include "process/elf_file.h"
#include "process/platform.h"

#include <algorithm>
#include <cstring>
#include <fcntl.h>
#include <stdexcept>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

namespace {

/* The first stack pointer. The arguments and the environment lie above it, so that their length
 * does not move any frame. */
constexpr u64 STACK_START = DATA_WINDOW.end - (u64{1} << 30);
constexpr u64 MIN_STACK_BYTES = 8 << 20, MAX_STACK_BYTES = 1 << 30;

constexpr int ZEROS = MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED;

struct LoadedFile {
    u64 bias, entry, headers, header_count;
    std::string interpreter;
};

void require_mapped(i64 result) {
    if (result < 0) {
        throw std::runtime_error(std::string("Its memory cannot be mapped: ") +
                                 std::strerror(int(-result)) + ".");
    }
}

void map_segment(AddressSpace &space, int file, const Elf64_Phdr &segment, u64 bias) {
    int protection = ((segment.p_flags & PF_R) != 0 ? PROT_READ : 0) |
                     ((segment.p_flags & PF_W) != 0 ? PROT_WRITE : 0) |
                     ((segment.p_flags & PF_X) != 0 ? PROT_EXEC : 0);
    u64 start = bias + segment.p_vaddr, slack = start % PAGE_BYTES;
    u64 zeros = start - slack, end = start + segment.p_memsz;
    if (segment.p_filesz != 0) {
        require_mapped(space.map(start - slack, slack + segment.p_filesz, protection,
                                 MAP_PRIVATE | MAP_FIXED, file, segment.p_offset - slack));
        u64 stored_end = start + segment.p_filesz;
        zeros = page_end(stored_end);
        if (end > stored_end && (protection & PROT_WRITE) != 0) {
            std::memset(at_address(stored_end), 0, zeros - stored_end);
        }
    }
    if (end > zeros) {
        require_mapped(space.map(zeros, end - zeros, protection, ZEROS));
    }
}

LoadedFile load_file(const std::string &path, AddressSpace &space) {
    int file = open(path.c_str(), O_RDONLY);
    if (file < 0) {
        throw std::runtime_error(path + " cannot be read: " + std::strerror(errno) + ".");
    }
    ElfFile elf(file);
    std::vector<Elf64_Phdr> loads;
    if (!elf.is_for(PLATFORM.elf_machine) || (loads = elf.segments(PT_LOAD)).empty()) {
        throw std::runtime_error(path + " is not a program for " + PLATFORM.name + ".");
    }
    const Elf64_Ehdr &header = elf.header();
    u64 size = page_end(loads.back().p_vaddr + loads.back().p_memsz);
    u64 bias = header.e_type == ET_DYN ? space.room_for_code(size) : 0;
    for (const Elf64_Phdr &segment : loads) {
        map_segment(space, file, segment, bias);
    }
    close(file);
    u64 headers = bias + loads.front().p_vaddr - loads.front().p_offset + header.e_phoff;
    LoadedFile loaded{bias, bias + header.e_entry, headers, header.e_phnum, {}};
    for (const Elf64_Phdr &segment : elf.segments(PT_PHDR)) {
        loaded.headers = bias + segment.p_vaddr;
    }
    for (const Elf64_Phdr &segment : elf.segments(PT_INTERP)) {
        loaded.interpreter = elf.text(segment.p_offset);
    }
    return loaded;
}

/* Maps and fills the stack, and returns its whole range. The auxiliary vector names no vDSO, so the
 * program asks for the time with system calls. */
Range build_stack(const Command &command, const LoadedFile &program, u64 interpreter_bias,
                  AddressSpace &space) {
    constexpr u64 AUXILIARY_WORDS = 64;
    u64 word_count = command.arguments.size() + command.environment.size() + AUXILIARY_WORDS;
    u64 texts_start = STACK_START + 8 * word_count;
    std::string texts;
    auto place = [&](const std::string &text) {
        texts += text + '\0';
        return texts_start + texts.size() - text.size() - 1;
    };
    std::vector<u64> words{command.arguments.size()};
    for (const auto *list : {&command.arguments, &command.environment}) {
        std::transform(list->begin(), list->end(), std::back_inserter(words), place);
        words.push_back(0);
    }
    const std::pair<u64, u64> auxiliary[] = {
        {AT_PHDR, program.headers},
        {AT_PHENT, sizeof(Elf64_Phdr)},
        {AT_PHNUM, program.header_count},
        {AT_PAGESZ, PAGE_BYTES},
        {AT_BASE, interpreter_bias},
        {AT_ENTRY, program.entry},
        {AT_UID, getuid()},
        {AT_EUID, geteuid()},
        {AT_GID, getgid()},
        {AT_EGID, getegid()},
        {AT_SECURE, 0},
        {AT_CLKTCK, sysconf(_SC_CLK_TCK)},
        {AT_HWCAP, command.capabilities[0]},
        {AT_HWCAP2, command.capabilities[1]},
        {AT_RANDOM, place("the same each run")},
        {AT_PLATFORM, place(PLATFORM.name)},
        {AT_EXECFN, place(command.path)},
        {AT_NULL, 0},
    };
    for (auto [key, value] : auxiliary) {
        words.insert(words.end(), {key, value});
    }

    rlimit limit{};
    getrlimit(RLIMIT_STACK, &limit);
    u64 lowest =
        STACK_START - page_end(std::clamp<u64>(limit.rlim_cur, MIN_STACK_BYTES, MAX_STACK_BYTES));
    Range stack{lowest, page_end(texts_start + texts.size() + PAGE_BYTES)};
    require_mapped(space.map(stack.start, stack.end - stack.start, PROT_READ | PROT_WRITE,
                             ZEROS | MAP_NORESERVE));
    std::copy(words.begin(), words.end(), at_address<u64>(STACK_START));
    std::copy(texts.begin(), texts.end(), at_address<char>(texts_start));
    return stack;
}

} // namespace

Start load_program(const Command &command, AddressSpace &space) {
    if (sysconf(_SC_PAGESIZE) != PAGE_BYTES) {
        throw std::runtime_error("An audit needs a system with pages of 4096 bytes.");
    }
    LoadedFile program = load_file(command.path, space);
    bool is_dynamic = !program.interpreter.empty();
    LoadedFile first =
        is_dynamic ? load_file(command.on_host(program.interpreter), space) : program;
    Range stack = build_stack(command, program, is_dynamic ? first.bias : 0, space);
    return {first.entry, STACK_START, stack};
}
