/* The states that a process with any number of contexts can be in between two calls.
 *
 * A World is a state of the shared memory, together with each state that a live context can have at
 * that time. A call leads from one world to the same or another. The contexts that it did not touch
 * come along unchanged, so every real state is one world with any choice of that world's contexts.
 *
 * States that differ only in data are merged. So what a call changes becomes unknown, and keeps the
 * taint of what was stored there. */
#pragma once

#include "core/sharing.h"

#include <deque>

struct State {
    Path path;
    unsigned growths = 0;
    bool is_settled = false; /* every call from it, as it is now, has been followed */

    bool is_widened() const;
};

struct ContextState : State {
    u64 bits;
    /* Says that prepare has just left this state, which is kept apart from later ones. If they were
     * merged, a flag that says "set up" would no longer tell what the fields beside it hold. */
    bool is_fresh;
};

/* A world is settled once a new context of each size has been prepared in it. */
struct World : State {
    std::deque<ContextState> contexts;
    std::set<World *> successors;
};

class States {
  public:
    States(Machine &machine, const Convention &convention, Sharing &sharing)
        : machine_(machine), convention_(convention), sharing_(sharing) {}

    /* The first is the process as it was loaded, to which no call leads back. */
    std::deque<World> worlds;
    u64 world_changes = 0; /* how often one was added or grew */

    /* Returns the world that covers the shared memory left by a call in `from`, and adds or grows
     * one if needed. If the call was for another size, a number that it changes becomes unknown,
     * since sizes that were not tried may leave any value there. */
    World &add_world(World &from, Path shared, bool is_other_size);

    void add_context(World &world, Path own, u64 bits, bool is_fresh);

    /* Copies each world's contexts to the worlds that a call on another context leads to. */
    void spread_contexts();

    /* Makes every call from every state be followed again. */
    void unsettle_all();

  private:
    bool fits(const State &state, const Path &path);
    bool covers(const State &state, const Path &path);
    bool grow(State &state, const Path &path);
    World *kin_of(const Path &shared);

    Machine &machine_;
    const Convention &convention_;
    Sharing &sharing_;
};
