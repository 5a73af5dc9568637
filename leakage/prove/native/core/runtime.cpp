#include "core/runtime.h"

#include "core/remains.h"

#include <algorithm>
#include <stdexcept>

namespace {

constexpr u64 MALLOC_ALIGNMENT = 16;
constexpr u64 MAX_BYTES = 16 << 20; /* of one block or one copy */

/* glibc's blocks are multiples of 16 bytes, at least 32, of which it keeps 8. */
u64 usable_size(u64 size) {
    return (std::max<u64>(size + 8, 32) + 15) / 16 * 16 - 8;
}

} // namespace

struct Runtime::Model : Instruction {
    Runtime *runtime;
    Function function;

    static void run(const Instruction &instruction, Machine &machine) {
        const auto &model = static_cast<const Model &>(instruction);
        const FrontEnd &front_end = model.runtime->front_end_;
        machine.model_address = model.address;
        if (model.flow == Flow::Unwind && model.runtime->unwind()) {
            machine.outcome = constant(model.address);
            return;
        }
        model.runtime->handled_ = PUBLIC;
        Word result = (model.runtime->*model.function)();
        if (machine.keeps_remains && !machine.is_loading) {
            model.runtime->clobber_leaving_remains(result);
        } else if (!machine.is_audit) { /* an audit's concrete machine runs the model too */
            front_end.clobber(machine);
        }
        machine.registers[front_end.convention().result] = result;
        front_end.leave(machine);
    }
};

/* Clobbers the registers after a model has run. The real function may leave each as it was, or with
 * some of the data that it moved, so each gets the remains of both. */
void Runtime::clobber_leaving_remains(Word &result) {
    Registers &registers = machine_.registers;
    Writers &writers = machine_.memory.writers;
    if (clobbered_.empty()) {
        const Word untouched = anything(PUBLIC);
        const Registers before = registers;
        registers.fill(untouched);
        front_end_.clobber(machine_);
        for (unsigned slot = 0; slot < SLOTS; slot++) {
            if (!alike(registers[slot], untouched)) {
                clobbered_.push_back({slot, registers[slot], front_end_.is_used_for_copying(slot)});
            }
        }
        registers = before;
    }
    Taint used = handled_ | (machine_.report.branched != PUBLIC ? OVERWRITTEN : PUBLIC);
    for (auto [slot, value, is_used_for_copying] : clobbered_) {
        if (value.unknown != 0) {
            value.taint |= give_up(machine_, registers[slot]);
        }
        if (value.unknown != 0 && is_used_for_copying && used != PUBLIC) {
            Origin &writer = machine_.register_writers[slot];
            if ((value.taint & MAY_BE_SECRET) == 0) {
                writer = machine_.writer_address();
            } else if (handled_ != PUBLIC && writers.tracks_all) {
                writer = writers.unite_for_register(writer, machine_.writer_address());
            }
            value.taint |= used;
        }
        registers[slot] = value;
    }
    if ((result.taint & DOUBTFUL) != 0) { /* the function returns nothing */
        result = registers[front_end_.convention().result];
    }
}

void Runtime::install(Program &program, const std::string &name, u64 address) {
    static const Functions strings = string_functions();
    static const Functions others = {
        {"malloc", &Runtime::malloc},
        {"calloc", &Runtime::calloc},
        {"realloc", &Runtime::realloc},
        {"aligned_alloc", &Runtime::aligned_alloc},
        {"memalign", &Runtime::aligned_alloc},
        {"posix_memalign", &Runtime::posix_memalign},
        {"malloc_usable_size", &Runtime::malloc_usable_size},
        {"free", &Runtime::free},
        {"memcpy", &Runtime::memmove},
        {"memmove", &Runtime::memmove},
        {"mempcpy", &Runtime::mempcpy},
        {"memset", &Runtime::memset},
        {"getenv", &Runtime::getenv},
        {"pthread_create", &Runtime::pthread_create},
        {"_setjmp", &Runtime::set_jump},
        {"__sigsetjmp", &Runtime::set_jump_with_mask},
        {"longjmp", &Runtime::long_jump},
        {"__longjmp_chk", &Runtime::long_jump},
        {"abort", nullptr},
        {"__assert_fail", nullptr},
        {"__stack_chk_fail", nullptr},
        {"mallocgc", &Runtime::mallocgc},
        {"memclr", &Runtime::memclr},
    };
    if (name == "library") {
        machine_.library_code.insert(machine_.memory.image().find(address));
        return;
    }
    const Functions &functions = strings.count(name) != 0 ? strings : others;
    auto found = functions.find(name);
    if (found == functions.end()) {
        throw std::runtime_error("The prover has no model of the function " + name + ".");
    }
    auto model = std::make_unique<Model>();
    model->rule = Model::run;
    model->flow = found->second == &Runtime::long_jump ? Flow::Unwind : Flow::Return;
    if (found->second == nullptr) {
        model->rule = halt<Cause::Trap>;
        model->flow = Flow::Halt;
    }
    model->address = model->end = address;
    model->steering.fill(u16(machine_.stack_pointer));
    model->runtime = this;
    model->function = found->second;
    program.replace(std::move(model));
}

Word Runtime::argument(unsigned index) {
    return machine_.get(front_end_.convention().arguments[index]);
}

u64 Runtime::size_argument(unsigned index, Kind kind) {
    u64 size = machine_.require_constant(kind, argument(index), Cause::UnknownSize);
    if (size > MAX_BYTES && !machine_.is_audit) {
        throw Stop{Cause::MemoryBudget};
    }
    machine_.report.work += size / 64;
    return size;
}

Word Runtime::allocate(u64 size, u64 alignment) {
    if (size > MAX_BYTES || __builtin_popcountll(alignment) != 1) {
        throw Stop{size > MAX_BYTES ? Cause::MemoryBudget : Cause::Trap};
    }
    if (machine_.keeps_remains) {
        spill_below_stack(machine_, front_end_.convention());
    }
    return open_block(Region::Use::Heap, size, std::max(alignment, MALLOC_ALIGNMENT));
}

/* Takes the first free region of that size, so that a call which frees what it allocates ends in
 * the state in which it began. Each use of a region has a placement of its own. */
Word Runtime::open_block(Region::Use use, u64 size, u64 alignment) {
    Memory &memory = machine_.memory;
    std::vector<Base> &blocks = blocks_[{size, alignment}];
    std::size_t index = 0;
    for (;; index++) {
        if (index == blocks.size()) {
            u64 room = use == Region::Use::Heap ? usable_size(size) : size;
            blocks.push_back(memory.add_region(use, {0, i32(room)}, alignment));
        }
        if (!memory.is_open(blocks[index])) {
            break;
        }
    }
    machine_.report.work += index;
    memory.open(blocks[index]);
    memory.set_span(memory.region(blocks[index]).extent, {0, i32(size)});
    return based(constant(0), blocks[index]);
}

/* Returns the size of a live heap block. Throws Stop unless the pointer is to the start of one. */
u64 Runtime::block_size(const Word &pointer) {
    Memory &memory = machine_.memory;
    machine_.observe_address(pointer, 1);
    if (pointer.unknown != 0) {
        throw Stop{Cause::UnknownAddress};
    }
    if (!memory.is_region(pointer.base) || memory.region(pointer.base).use != Region::Use::Heap ||
        pointer.bits != 0 || !memory.is_open(pointer.base)) {
        throw Stop{Cause::InvalidAccess};
    }
    return memory.span(memory.region(pointer.base).extent).end;
}

void Runtime::close_block(Base block) {
    if (machine_.keeps_remains) {
        spill_below_stack(machine_, front_end_.convention());
        machine_.residue.add_freed(block);
    }
    machine_.memory.close(block);
}

/* Shows the observer a range at a secret address. The real function's accesses may begin at any
 * byte of it. The pattern repeats with each cache line, so the first line is enough. */
void Runtime::observe_range(const Word &start, u64 size) {
    constexpr u64 LINE_BYTES = 64;
    handled_ |= remains_of(start, machine_.report.branched);
    for (u64 i = 0; start.taint != PUBLIC && i < std::min(size, LINE_BYTES); i++) {
        machine_.observe_address(machine_.placement.add(start, constant(i)), 1);
    }
}

void Runtime::fill(const Word &to, const Word &byte, u64 size) {
    Word low = truncate(machine_.placement.number(byte), 8);
    Word spread = partly(low.bits * EACH_BYTE, low.unknown * EACH_BYTE, low.taint);
    if (size > 0) {
        observe_range(to, size);
        handled_ |= remains_of(low, machine_.report.branched);
        machine_.store_words(to, size, std::vector<Word>((size + 7) / 8, spread).data());
    }
}

void Runtime::move(const Word &to, const Word &from, u64 size) {
    if (size > 0) {
        observe_range(to, size);
        observe_range(from, size);
        handled_ |= machine_.copy(to, from, size);
    }
}

Word Runtime::malloc() {
    return allocate(size_argument(0, Kind::Allocation), MALLOC_ALIGNMENT);
}

Word Runtime::calloc() {
    u64 size = size_argument(0, Kind::Allocation) * size_argument(1, Kind::Allocation);
    Word block = allocate(size, MALLOC_ALIGNMENT);
    fill(block, constant(0), size);
    return block;
}

Word Runtime::realloc() {
    Word old = argument(0);
    u64 size = size_argument(1, Kind::Allocation);
    if (old.is(0)) {
        return allocate(size, MALLOC_ALIGNMENT);
    }
    u64 kept = std::min(size, block_size(old));
    Word block = size == 0 ? constant(0) : allocate(size, MALLOC_ALIGNMENT);
    if (kept > 0) {
        handled_ |= machine_.copy(block, old, kept);
    }
    close_block(old.base);
    return block;
}

Word Runtime::aligned_alloc() {
    u64 alignment = size_argument(0, Kind::Allocation);
    return allocate(size_argument(1, Kind::Allocation), alignment);
}

Word Runtime::posix_memalign() {
    u64 alignment = size_argument(1, Kind::Allocation);
    machine_.store(argument(0), 8, allocate(size_argument(2, Kind::Allocation), alignment));
    return constant(0);
}

/* Makes the spare bytes of the block accessible. Until this call they are out of bounds. */
Word Runtime::malloc_usable_size() {
    Word pointer = argument(0);
    if (pointer.is(0)) {
        return pointer;
    }
    u64 size = usable_size(block_size(pointer));
    machine_.memory.set_span(machine_.memory.region(pointer.base).extent, {0, i32(size)});
    return constant(size);
}

/* A pointer with a known address is null, or to a block that a constructor allocated. Freeing that
 * does nothing. */
Word Runtime::free() {
    if (Word pointer = argument(0); !pointer.is_constant()) {
        block_size(pointer);
        close_block(pointer.base);
    }
    return anything(UNMODELLED);
}

Word Runtime::memmove() {
    move(argument(0), argument(1), size_argument(2, Kind::Branch));
    return argument(0);
}

Word Runtime::mempcpy() {
    return machine_.placement.add(memmove(), argument(2));
}

Word Runtime::memset() {
    fill(argument(0), argument(1), size_argument(2, Kind::Branch));
    return argument(0);
}

Word Runtime::getenv() {
    std::string prefix = text_at(argument(0)) + "=";
    Placement &placement = machine_.placement;
    for (Word entry = machine_.load(constant(environment_), 8);;
         entry = placement.add(entry, constant(8))) {
        Word setting = machine_.load(entry, 8);
        if (setting.is(0)) {
            return setting;
        }
        if (text_at(setting).compare(0, prefix.size(), prefix) == 0) {
            return placement.add(setting, constant(prefix.size()));
        }
    }
}

Word Runtime::pthread_create() {
    throw Stop{Cause::Threads};
}

/* Go aligns a block to the greatest power of two that divides its size, up to 8. An empty block
 * gets one byte, since a check for nil may read it. */
Word Runtime::mallocgc() {
    u64 size = size_argument(0, Kind::Allocation);
    machine_.require_constant(Kind::Branch, argument(1), Cause::UnknownSize); /* its type */
    Word needs_zero = truncate(machine_.placement.number(argument(2)), 8);
    bool is_zeroed = machine_.require_constant(Kind::Branch, needs_zero, Cause::UnknownSize) != 0;
    u64 alignment = u64{1} << __builtin_ctzll(size | 8);
    Word block = open_block(Region::Use::Collected, std::max<u64>(size, 1), alignment);
    fill(block, constant(0), is_zeroed ? size : 0);
    return block;
}

Word Runtime::memclr() {
    fill(argument(0), constant(0), size_argument(1, Kind::Branch));
    return anything(UNINITIALISED);
}
