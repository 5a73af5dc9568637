/* Models of functions of the C library and of Go's runtime, which stand in for their code.
 *
 * The allocator's branches follow the state of the heap, and those of memcpy follow its operands'
 * alignment and the CPU. Both are public, so these models show the observer only the sizes and
 * the addresses that the functions are given. */
#pragma once

#include "core/program.h"

class Runtime {
  public:
    Runtime(Machine &machine, const FrontEnd &front_end, u64 environment)
        : machine_(machine), front_end_(front_end), environment_(environment) {}

    /* Puts the model of that function at the address. Throws std::runtime_error if there is none.
     * The name `library` installs nothing, and only marks the code around the address as the C
     * library's. */
    void install(Program &program, const std::string &name, u64 address);

  private:
    using Function = Word (Runtime::*)();
    using Functions = std::map<std::string, Function>;
    struct Model;

    Word argument(unsigned index);
    u64 size_argument(unsigned index, Kind kind);
    Word allocate(u64 size, u64 alignment);
    Word open_block(Region::Use use, u64 size, u64 alignment);
    u64 block_size(const Word &pointer);
    void close_block(Base block);
    void clobber_leaving_remains(Word &result);
    void observe_range(const Word &start, u64 size);
    void fill(const Word &to, const Word &byte, u64 size);
    void move(const Word &to, const Word &from, u64 size);

    Word malloc();
    Word calloc();
    Word realloc();
    Word aligned_alloc();
    Word posix_memalign();
    Word malloc_usable_size();
    Word free();
    Word memmove();
    Word mempcpy();
    Word memset();
    Word getenv();
    Word pthread_create();
    Word mallocgc();
    Word memclr();

    /* In long_jump.cpp. */
    Word set_jump();
    Word set_jump_with_mask();
    bool unwind();
    Word long_jump();

    /* In strings.cpp. */
    static Functions string_functions();
    Word order_of(int a, int b) const;
    Word moved(const Word &pointer, u64 bytes);
    char known_byte(const Word &value);
    char letter(const Word &text, u64 index);
    u64 limit_argument(unsigned index);
    u64 index_of(const Word &text, const std::string &ends, u64 limit = ALL);
    u64 length_of(const Word &text, u64 limit = ALL);
    std::string text_at(const Word &pointer);
    Word found_at(u64 index);
    Word compare(u64 limit, bool ignores_case);
    Word copy_text(const Word &to, u64 limit);

    Word strlen();
    Word strnlen();
    template <bool ignores_case> Word strcmp();
    template <bool ignores_case> Word strncmp();
    Word memcmp();
    Word memchr();
    Word rawmemchr();
    Word memrchr();
    Word strchrnul();
    Word strchr();
    Word strrchr();
    Word strstr();
    Word strspn();
    Word strcspn();
    Word strpbrk();
    template <bool returns_end> Word strcpy();
    template <bool returns_end> Word strncpy();
    template <bool has_limit> Word strcat();
    template <bool has_limit> Word strdup();

    Machine &machine_;
    const FrontEnd &front_end_;
    u64 environment_;                                         /* the address of `environ` */
    std::map<std::pair<u64, u64>, std::vector<Base>> blocks_; /* by size and alignment */

    struct Clobbered {
        unsigned slot;
        Word value;
        bool is_used_for_copying;
    };
    std::vector<Clobbered> clobbered_;
    Taint handled_ = PUBLIC; /* the remains of what the current model has moved */
};
