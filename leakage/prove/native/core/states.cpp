#include "core/states.h"

#include <algorithm>

namespace {

constexpr std::size_t MAX_STATES = 64; /* of worlds, and of the contexts of one size in each */
constexpr std::size_t MAX_CAREFUL_WORLDS = 8;
constexpr unsigned GROWTHS_BEFORE_WIDENING = 3;

bool change_same_cells(const Path &a, const Path &b) {
    return std::equal(a.changes.begin(), a.changes.end(), b.changes.begin(), b.changes.end(),
                      [](const Change &x, const Change &y) { return x.cell == y.cell; });
}

/* Makes each half of a cell wholly unknown if `grown` knows fewer of its bits than `old` did. */
void blur_growth(Path &grown, const Path &old) {
    for (Change &change : grown.changes) {
        auto was = std::lower_bound(old.changes.begin(), old.changes.end(), change, by_cell);
        bool had_changed = was != old.changes.end() && was->cell == change.cell;
        Content &content = change.content;
        u64 lost = content.unknown & ~(had_changed ? was->content : change.cell->content).unknown;
        for (u64 half : {low_mask(32), ~low_mask(32)}) {
            if (change.cell->role == Role::Data && (lost & half) != 0) {
                content.unknown |= half;
                content.bits &= ~half;
            }
        }
    }
}

} // namespace

bool State::is_widened() const {
    return growths > GROWTHS_BEFORE_WIDENING;
}

bool States::fits(const State &state, const Path &path) {
    return can_merge(machine_, convention_, state.path, path, Merge::Calls);
}

bool States::covers(const State &state, const Path &path) {
    Path merged = state.path;
    return fits(state, path) && !merge(machine_, merged, path, false);
}

bool States::grow(State &state, const Path &path) {
    if (!merge(machine_, state.path, path, state.growths >= GROWTHS_BEFORE_WIDENING)) {
        return false;
    }
    state.growths++;
    state.is_settled = false;
    return true;
}

/* Returns the world to merge that state into, or null. While there are few worlds, states merge
 * only if the same cells have changed in both. So a table that is set up on first use stays with
 * the flag that says so. */
World *States::kin_of(const Path &shared) {
    bool is_careful = worlds.size() < MAX_CAREFUL_WORLDS;
    for (auto world = worlds.rbegin(); world + 1 != worlds.rend(); ++world) {
        if (fits(*world, shared) &&
            (!is_careful || change_same_cells(world->path, shared) || covers(*world, shared))) {
            return &*world;
        }
    }
    return nullptr;
}

World &States::add_world(World &from, Path shared, bool is_other_size) {
    if (&from != &worlds.front() && covers(from, shared)) {
        return from;
    }
    World *world = kin_of(shared);
    if (world == nullptr) {
        if (worlds.size() == MAX_STATES) {
            throw Exhausted{Cause::PathBudget};
        }
        world = &worlds.emplace_back();
        world->path = std::move(shared);
        world_changes++;
    } else if (Path old = world->path; grow(*world, shared)) {
        world_changes++;
        if (is_other_size) {
            blur_growth(world->path, old);
        }
        for (ContextState &context : world->contexts) {
            context.is_settled = false;
        }
    }
    from.successors.insert(world);
    return *world;
}

void States::add_context(World &world, Path own, u64 bits, bool is_fresh) {
    std::size_t others = 0;
    for (ContextState &context : world.contexts) {
        if (context.bits == bits && context.is_fresh == is_fresh && fits(context, own)) {
            grow(context, own);
            return;
        }
        others += context.bits == bits;
    }
    if (others == MAX_STATES) {
        throw Exhausted{Cause::PathBudget};
    }
    world.contexts.push_back({{std::move(own)}, bits, is_fresh});
}

void States::unsettle_all() {
    for (World &world : worlds) {
        world.is_settled = false;
        for (ContextState &context : world.contexts) {
            context.is_settled = false;
        }
    }
}

void States::spread_contexts() {
    for (World &from : worlds) {
        for (World &to : worlds) {
            if (&to == &from || from.successors.count(&to) == 0) {
                continue;
            }
            for (const ContextState &context : from.contexts) {
                add_context(to, sharing_.beside(to.path, context.path), context.bits,
                            context.is_fresh);
            }
        }
    }
}
