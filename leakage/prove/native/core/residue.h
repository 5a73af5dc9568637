/* Counts the bytes of each secret that calls leave behind, by place and by the instruction that
 * wrote them. */
#pragma once

#include "core/cell.h"

#include <array>
#include <map>
#include <set>
#include <string>
#include <vector>

class FrontEnd;
class Machine;
struct Path;

class Residue {
  public:
    explicit Residue(Machine &machine) : machine_(machine) {}

    /* The function of the ABI that is running, or that ran last. */
    struct Call {
        std::string name;
        u64 function = 0;
        bool is_other_size = false;
    } call;

    /* Counts the residue on the stack, in the registers and in static data. The call has read the
     * secrets `read`, and started with the registers `entry`. */
    void after_call(const Path &end, const FrontEnd &front_end, const Word *entry, Taint read);

    /* Counts the residue in the context and in the heap blocks that are still in use. */
    void after_release(const Path &end);

    /* These two count memory that nothing can wipe any more: a block that is being freed, and a
     * cell that the code can no longer reach. */
    void add_freed(Base block);
    void add_lost(const Cell &cell, const Content &content);

    /* The secrets that may have decided which of several unmerged states a call ended in. No count
     * of bytes shows that. */
    Taint undecided = PUBLIC;

    u64 unwiped_blocks = 0; /* how often a block was freed with residue in it */

    /* Returns the members of a JSON object. */
    std::string json_members() const;

  private:
    using Bytes = std::array<u64, 3>; /* for each secret, in the order of their taints */

    struct Written {
        Bytes bytes{}, displaced{};
        std::set<std::string> registers;
    };
    using ByWriter = std::map<u64, Written>; /* by the instruction's address */

    /* A byte with several writers counts for each of them, but only once in `all`. */
    struct Tally {
        ByWriter by_writer;
        Written all;
    };

    struct Most {
        ByWriter by_writer;
        Bytes total{};
    };

    void count(Tally &tally, const Content &content, Taint possible) const;
    void keep(const char *place, Base block, const Tally &tally);

    Machine &machine_;
    /* The greatest counts, by `is_other_size`, the place, the call, and the block if it is on the
     * heap. */
    std::map<std::tuple<bool, std::string, std::string, Base>, Most> most_;
    std::map<const Cell *, Content> lost_;
};
