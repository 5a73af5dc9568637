/* A path is a state that is set aside while others are explored. This file also merges paths.
 *
 * A merge never adds a secret's taint. A branch on a secret is a site already, so what it decides
 * counts as known to the observer from then on. Only what leaks beyond that makes another site.
 * remains.h makes an exception for proofs of erasure. */
#pragma once

#include "core/front_end.h"

struct Change {
    Cell *cell;
    Content content;
};

constexpr auto by_cell = [](const Change &a, const Change &b) {
    return std::less<>()(a.cell, b.cell);
};

/* Where a path stands. */
struct Position {
    Instruction *next;
    bool has_returned; /* from the routine being explored */
};

/* A path's changes are relative to the memory at the start of an epoch. To restore or merge paths,
 * the machine's memory must be in that state. */
struct Path {
    Position position;
    std::vector<Word> registers;
    std::vector<Change> changes;  /* one for each cell, in the order of their addresses */
    std::shared_ptr<void> charge; /* counts against the memory budget until the path is dropped */
    std::vector<Origin> register_writers{}; /* empty unless Writers::tracks_all is set */
};

using Paths = std::vector<Path>;

/* How a stretch of code ends. If `live` is set, it has one end, and the machine is in that state.
 * Otherwise it ends in any number of paths, which are relative to the machine's memory. */
struct Ends {
    std::optional<Position> live;
    Paths paths;
};

/* Returns the machine's registers as a path that changes no memory. */
Path current_path(const Machine &machine, Position position);

/* Returns the machine's state as a path, with the cells written since the epoch began. */
Path capture(Machine &machine, Position position, Journal::Mark epoch);
void restore(Machine &machine, const Path &path);

/* Returns the ends as paths that are relative to the start of the current epoch. */
Paths rebase(Machine &machine, const Ends &ends, Journal::Mark epoch);

/* Returns the contents of `b` in all cells where the two paths are not alike. */
std::vector<Change> differences(Machine &machine, const Path &a, const Path &b);

enum class Merge {
    Branches, /* merge whenever the stack and the live regions are the same */
    Careful,  /* only if the preserved registers hold the same pointers too */
    Calls,    /* only if all pointers in memory are the same too; registers are ignored */
};

bool can_merge(Machine &machine, const Convention &convention, const Path &a, const Path &b,
               Merge purpose);

/* Makes `into` cover `other` too, and says whether it had to grow. With `widen`, each register or
 * byte of memory that grows becomes wholly unknown, so that a counter stops growing after a few
 * rounds. */
bool merge(Machine &machine, Path &into, const Path &other, bool widen);

/* Merges two paths that may lie on different sides of a branch. */
void merge_arms(Machine &machine, Path &into, const Path &other);
