#include "follow/library.h"

#include "process/elf_file.h"
#include "process/platform.h"

#include <algorithm>

namespace {

bool is_modelled(std::string_view name) {
    static const std::set<std::string_view> names = {
        "strlen", "strnlen",    "strcmp", "strncmp",   "strcasecmp", "strncasecmp",
        "memcmp", "__memcmpeq", "memchr", "rawmemchr", "memrchr",    "strchrnul",
        "strchr", "strrchr",    "strstr", "strspn",    "strcspn",    "strpbrk",
    };
    return names.count(name) != 0;
}

/* Returns the kind of site that each argument of an allocator's function makes if it is secret, or
 * nothing for any other function. These are glibc's internal names, since a program may bring
 * another `malloc`. */
std::vector<Kind> allocator_arguments(std::string_view name) {
    static const std::map<std::string_view, std::vector<Kind>> allocators = {
        {"__libc_malloc", {Kind::Allocation}},
        {"__libc_calloc", {Kind::Allocation, Kind::Allocation}},
        {"__libc_memalign", {Kind::Allocation, Kind::Allocation}},
        {"aligned_alloc", {Kind::Allocation, Kind::Allocation}},
        {"__libc_realloc", {Kind::Page, Kind::Allocation}},
        {"__libc_free", {Kind::Page}},
    };
    auto found = allocators.find(name);
    return found != allocators.end() ? found->second : std::vector<Kind>{};
}

/* The model of an ifunc needs an address of its own. It gets one inside the resolver, whose code is
 * never run. */
constexpr u64 INTO_RESOLVER = 4;

struct Resolver : Instruction {
    const FrontEnd *front_end;

    static void run(const Instruction &instruction, Machine &machine) {
        const FrontEnd &front_end = *static_cast<const Resolver &>(instruction).front_end;
        machine.registers[front_end.convention().result] =
            constant(instruction.address + INTO_RESOLVER);
        front_end.leave(machine);
    }
};

} // namespace

void Library::Model::install(Program &program, Runtime &runtime, const FrontEnd &front_end) const {
    runtime.install(program, name, address);
    if (resolver != 0) {
        auto answer = std::make_unique<Resolver>();
        answer->rule = Resolver::run;
        answer->flow = Flow::Return;
        answer->address = answer->end = resolver;
        answer->steering.fill(u16(front_end.convention().stack_pointer));
        answer->front_end = &front_end;
        program.replace(std::move(answer));
    }
}

std::vector<Library::Model> Library::add(Range range, int file, u64 offset) {
    ElfFile elf(file);
    if (!elf.is_for(PLATFORM.elf_machine)) {
        return {};
    }
    std::vector<ElfFile::Function> functions = elf.functions();
    auto first = std::find_if(functions.begin(), functions.end(), [](const auto &function) {
        return function.name == "__libc_start_main";
    });
    if (first == functions.end()) {
        return {};
    }
    /* The C library is linked last. So in a static program, the functions before __libc_start_main
     * are the program's own, whatever their names. */
    u64 library_start = first->address;
    std::vector<Model> models;
    for (const Elf64_Phdr &segment : elf.segments(PT_LOAD)) {
        Range stored{segment.p_vaddr, segment.p_vaddr + segment.p_filesz};
        for (const ElfFile::Function &function : functions) {
            u64 address =
                range.start + (function.address - stored.start + segment.p_offset - offset);
            if (function.address < library_start || !stored.has(function.address) ||
                !range.has(address)) {
                continue;
            }
            if (is_modelled(function.name)) {
                models.push_back({std::string(function.name),
                                  address + (function.is_resolver ? INTO_RESOLVER : 0),
                                  function.is_resolver ? address : 0});
            } else if (function.name == "abort" || function.name == "__assert_fail") {
                aborts_.push_back(address);
            } else if (function.name == "exit") {
                exit_address = address;
            } else if (auto shown = allocator_arguments(function.name); !shown.empty()) {
                allocators_[address] = {{address, address + function.size}, shown};
                span_ = {std::min(span_.start, address), std::max(span_.end, address + 1)};
            }
        }
    }
    return models;
}

void Library::install_aborts(Program &program, Runtime &runtime) const {
    for (u64 address : aborts_) {
        program.forget(address, address + 1);
        runtime.install(program, "abort", address);
    }
}

bool Library::is_in_allocator(u64 address) const {
    return std::any_of(allocators_.begin(), allocators_.end(),
                       [&](const auto &entry) { return entry.second.code.has(address); });
}
