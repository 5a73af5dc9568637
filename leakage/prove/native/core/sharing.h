/* Divides the memory between two calls into what all contexts share and what belongs to one.
 *
 * Static and thread-local data are shared, and so is each heap block that they reach. Such a block
 * moves to a region that the allocator never hands out, so it cannot collide with any context's own
 * blocks. Two kinds of pointer become unknown numbers, because to another context they could mean
 * another object: a pointer from shared memory into a context, and a pointer to a block that is no
 * longer shared. */
#pragma once

#include "core/path.h"

#include <set>

class Sharing {
  public:
    explicit Sharing(Memory &memory) : memory_(memory) {}

    struct Parts {
        Path shared, own;
        /* The cells of shared blocks to which nothing shared points any more. */
        std::vector<Change> lost{};
    };

    /* Divides the state after a call. `before` is the shared part from which the call started. No
     * epoch may be open. */
    Parts divide(const Path &whole, const Path &before);

    static Path join(const Path &shared, const Path &own);

    /* Returns a context's own part as it is after another context has left that shared part. Its
     * pointers to shared blocks that no longer exist become unknown numbers. */
    Path beside(const Path &shared, Path own);

    /* Returns a number that names a cell of writable shared data, or nothing for any other cell.
     * The name is the same in every proof on this image. Blocks of one size are not told apart. */
    std::optional<u64> name_of(const Cell &cell);

    bool has_lost_context = false; /* a pointer to a context was left in shared memory */

  private:
    using Moves = std::map<Base, Base>; /* each region that is shared, and where it goes */
    using ChangesByRegion = std::map<Base, std::vector<Change>>;

    bool is_shared(Base region) const {
        return region == ABSOLUTE || pool_.count(region) != 0;
    }
    Base owner(const Cell &cell);
    std::set<Base> regions_of(const Path &path);
    Moves find_shared(const ChangesByRegion &changes, std::set<Base> taken);
    Base take_from_pool(Base block, std::set<Base> &taken);
    Cell &counterpart(const Cell &cell, Base from, Base to);

    Memory &memory_;
    std::set<Base> pool_; /* the regions for shared blocks */
    /* The regions that cells of other roles than Data belong to. */
    std::unordered_map<const Cell *, Base> owners_;
    Base indexed_ = ABSOLUTE; /* the last region in `owners_` */
};
