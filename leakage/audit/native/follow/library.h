/* Finds, by their symbols, the functions of the C library that get special treatment.
 *
 * Those that search and compare read past the end of a string, and branch on what they find there.
 * So both machines run the prover's models in their place. The allocator's real code runs, but its
 * arguments are checked on entry. */
#pragma once

#include "core/runtime.h"
#include "process/space.h"

class Library {
  public:
    struct Allocator {
        Range code;
        std::vector<Kind> arguments; /* Allocation for a size, and Page for a pointer */

        /* Says whether this is `free` or `realloc`. They compare a block's old contents with a
         * random key, to catch a double free. */
        bool frees() const {
            return arguments[0] == Kind::Page;
        }
    };

    /* A model of a function. `install` makes it the instruction at `address`. */
    struct Model {
        std::string name;
        u64 address;
        u64 resolver; /* the ifunc that is to return that address, or 0 */

        void install(Program &program, Runtime &runtime, const FrontEnd &front_end) const;
    };

    /* Looks at code that was mapped from that offset of a file, and returns the models for it. */
    std::vector<Model> add(Range range, int file, u64 offset);

    /* Returns the allocator's function that starts at that address, or null. */
    const Allocator *allocator_at(u64 address) const {
        if (!span_.has(address)) {
            return nullptr;
        }
        auto found = allocators_.find(address);
        return found != allocators_.end() ? &found->second : nullptr;
    }

    bool is_in_allocator(u64 address) const;

    /* Replaces the functions that abort, so that `program` can recognise a branch with an arm that
     * only aborts. The program cannot run any more after this. */
    void install_aborts(Program &program, Runtime &runtime) const;

    bool has_allocator() const {
        return !allocators_.empty();
    }

    u64 exit_address = 0; /* of `exit`, which is called when `main` returns */

  private:
    std::map<u64, Allocator> allocators_;
    std::vector<u64> aborts_;
    Range span_{ALL, 0};
};
