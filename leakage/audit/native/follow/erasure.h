/* Finds the bytes that still depend on a secret when the program is done with them, and the
 * instructions that wrote them. It must see every instruction, so the abstract machine uses no
 * summaries while it is on. */
#pragma once

#include "follow/library.h"

#include <unordered_set>

class Erasure {
  public:
    Erasure(Machine &machine, const FrontEnd &front_end, const Library &library);

    Range stack{};

    /* Call these before and after each instruction. */
    void before(Instruction &instruction);
    void after(const Instruction &instruction);

    /* The program, or Linux, has written these bytes. */
    void note_store(Range range);

    /* Notes a marked byte. It counts as residue until it is overwritten, even once declassified. */
    void note_mark(u64 address);

    /* Notes that the current instruction stores at an unknown address, or gives the allocator an
     * unknown argument. The choice of bytes that change may then reveal a secret, even though no
     * byte's value depends on one. */
    void note_unknown_place();

    /* Each of the following looks for residue, and records what it finds. */

    /* Call this at an allocator's first instruction, once its arguments are known. */
    void enter_allocator(const Library::Allocator &allocator);

    /* Call this before the abstract machine forgets the range. */
    void unmap(Range range);

    enum class Scope { GivenUp, Everything };
    void check(Scope scope, const char *moment);

    /* Returns the residue as members of a JSON object. */
    std::string json_members();

  private:
    /* What is known of one 8-byte cell of memory. The masks cover whole bytes. */
    struct Notes {
        std::array<Trail, 8> writers{};
        u64 marked = 0;
        u64 dead = 0; /* in a frame that has been left, though a later frame may lie over it */
    };
    using PageNotes = std::array<Notes, PAGE_BYTES / 8>;

    struct Byte {
        u64 address;
        Trail writer;
        bool is_marked;
    };

    struct Left {
        const char *moment; /* when this residue was first seen */
        Trail seen_at;
        std::unordered_set<u64> bytes{};
        std::set<std::string> registers{};
    };

    /* A block that a running `realloc` may give up. */
    struct Resizing {
        u64 start, stack_pointer;
        std::vector<Byte> secrets;
    };

    Notes &notes_at(u64 address);
    template <typename Visitor> void for_each_cell(Range range, Visitor visit);
    std::vector<Byte> secrets_in(Range range, bool only_dead = false);
    void bury(Range range);
    bool has_secret_register() const;
    Range block_at(u64 start);
    u64 value_of(unsigned slot) const;
    void finish_resizing();
    Left &left_by(const char *place, Trail writer, bool is_marked, const char *moment);
    void report(const std::vector<Byte> &bytes, const char *moment);
    void check_registers(const char *moment);
    void check_dead_stack(const char *moment);

    Machine &machine_;
    const FrontEnd &front_end_;
    const Library &library_;

    std::map<u64, std::unique_ptr<PageNotes>> pages_;
    std::pair<u64, PageNotes *> recent_page_{};
    u64 lowest_store_ = ALL; /* in the stack, since the last return */
    u64 top_ = 0;            /* the stack pointer after the last instruction */
    std::optional<Resizing> resizing_;
    std::set<Trail> unknown_places_;

    /* The indirect jumps that first ran with a secret in a register. If one of them is bound lazily
     * outside the audit, the dynamic linker saves that secret on the stack. */
    std::set<u64> first_jumps_;

    std::array<std::pair<Trail, u64>, SLOTS> slot_writers_{}; /* the callers, and the address */

    std::map<std::tuple<std::string_view, Trail, bool>, Left> left_;
};
