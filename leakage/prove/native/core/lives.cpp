#include "core/lives.h"

#include <random>

namespace {

constexpr u64 LIMB_BITS = 64;
constexpr i64 MAX_LIMBS = 256; /* as in ctexp.h */

u64 limbs_in(u64 bits) {
    return (bits + LIMB_BITS - 1) / LIMB_BITS;
}

} // namespace

Lives::Lives(Machine &machine, const Convention &convention, Caller &caller, const Request &request)
    : machine_(machine), caller_(caller), request_(request), sharing_(machine.memory),
      states_(machine, convention, sharing_) {}

/* Returns an operand for another size. It is secret if the request's operand is, and otherwise has
 * one random value. A fixed base has its top bit clear, so it is below every modulus. */
Input Lives::operand(Taint kind, u64 bits) const {
    std::mt19937_64 random(bits << 8 | kind);
    u64 lanes = request_.modulus.limbs.size() / limbs_in(request_.bits);
    bool is_secret = (request_.secrets & kind) != 0;
    Input input{bits, {}};
    for (u64 lane = 0; lane < lanes; lane++) {
        for (u64 done = 0; done < bits; done += LIMB_BITS) {
            Word limb = is_secret ? anything(kind) : constant(random());
            if (kind == SECRET_MODULUS && done == 0) {
                limb = limb | constant(1);
            }
            if (bits - done <= LIMB_BITS && (kind == SECRET_MODULUS || !is_secret)) {
                limb = with_field(limb, bits - done - 1, 1, constant(kind != SECRET_BASE));
            }
            input.limbs.push_back(truncate(limb, bits - done));
        }
    }
    return input;
}

void Lives::add_size(Operands operands, u64 context_bytes) {
    u64 bits = operands.bits();
    sizes_.emplace(bits,
                   Size{std::move(operands), context_bytes, caller_.add_context(context_bytes)});
}

/* Adds a size, and says whether the implementation supports it. */
bool Lives::add_other_size(u64 bits, const std::vector<Input> &exponents) {
    u64 bytes = caller_.context_size(states_.worlds.front().path, bits).bytes;
    if (bytes != 0 && sizes_.count(bits) == 0) {
        Input modulus = operand(SECRET_MODULUS, bits), base = operand(SECRET_BASE, bits);
        add_size(caller_.add_operands(modulus, base, exponents), bytes);
        for (World &world : states_.worlds) {
            world.is_settled = false;
        }
    }
    return bytes != 0;
}

/* Adds the first supported size in limbs, counting from `limbs` by `step`. Says whether there is
 * one. */
bool Lives::add_nearest_size(i64 limbs, i64 step) {
    for (; 0 < limbs && limbs <= MAX_LIMBS; limbs += step) {
        if (add_other_size(limbs * LIMB_BITS, {request_.exponents.front()})) {
            return true;
        }
    }
    return false;
}

/* A smaller size is cheap, and shows whether the shared memory depends on the size at all. */
void Lives::follow_other_sizes() {
    for (u64 bits : request_.other_bits) {
        std::vector<Input> exponents = request_.exponents;
        exponents.push_back(operand(SECRET_EXPONENT, bits));
        add_other_size(bits, exponents);
    }
    u64 news = states_.world_changes;
    i64 limbs = i64(limbs_in(request_.bits));
    bool has_smaller = add_nearest_size(limbs / 2, -1);
    settle_all();
    if (!has_smaller || states_.world_changes != news) {
        add_nearest_size(limbs + 1, 1);
        settle_all();
    }
}

/* Adds the state that a call left to the known states, and returns its world. */
World &Lives::arrive(World &from, const Path &whole, u64 bits, Life life) {
    /* Once a secret has decided a branch, any unknown value of a state may be that secret's. So the
     * calls that were followed before may leave residue that was not counted. So may this one, if a
     * loop in it ended with the turn in which the branch was first met. */
    if (Taint now = machine_.path_secrets(); std::exchange(path_secrets_, now) != now) {
        states_.unsettle_all();
    }
    Sharing::Parts parts = sharing_.divide(whole, from.path);
    for (const Change &change : machine_.keeps_remains ? parts.lost : std::vector<Change>{}) {
        machine_.residue.add_lost(*change.cell, change.content);
    }
    World &world = states_.add_world(from, std::move(parts.shared), bits != request_.bits);
    if (life != Life::None) {
        states_.add_context(world, std::move(parts.own), bits, life == Life::Fresh);
    }
    return world;
}

/* Follows prepare until no new secret decides a branch in it, for the reason that `arrive` gives.
 * The first prepare may otherwise be the only one, as worlds are not always settled. */
void Lives::prepare(World &world, const Size &size) {
    Taint before = PUBLIC;
    do {
        before = machine_.path_secrets();
        for (const Path &path : caller_.prepare(world.path, size.context, size.operands)) {
            arrive(world, path, size.operands.bits(), Life::Fresh);
        }
    } while (before != machine_.path_secrets());
}

/* Follows context_size and prepare for each size from this world. The first world gets no prepare,
 * since context_size is always called before it. */
void Lives::settle(World &world) {
    world.is_settled = true;
    for (const auto &[bits, size] : sizes_) {
        Caller::Sized sized = caller_.context_size(world.path, bits);
        if (sized.bytes != size.context_bytes) {
            throw Stop{Cause::CallFailed};
        }
        for (const Path &path : sized.paths) {
            arrive(world, path, bits, Life::None);
        }
        if (&world != &states_.worlds.front()) {
            prepare(world, size);
        }
    }
}

/* Follows modexp and release from a context's state. It returns as soon as that state has grown, so
 * that most of the growing happens on the short exponents, which are cheap. */
void Lives::settle(World &world, ContextState &context) {
    const Size &size = sizes_.at(context.bits);
    Path whole = Sharing::join(world.path, context.path);
    context.is_settled = true;
    Doubt doubt(machine_, world.is_widened() || context.is_widened());
    for (const Buffer &exponent : size.operands.exponents) {
        for (const Path &path : caller_.modexp(whole, size.context, size.operands, exponent)) {
            arrive(world, path, context.bits, Life::Used);
        }
        if (!context.is_settled) {
            return;
        }
    }
    Paths released = caller_.release(whole, size.context, context.bits);
    for (const Path &path : released) {
        arrive(world, path, context.bits, Life::None);
    }
    if (machine_.keeps_remains) {
        for (const Path &path : caller_.has_release() ? released : Paths{whole}) {
            machine_.residue.after_release(path);
        }
    }
}

/* Settles one context, and says whether any needed it. The next function does so for a world. */
bool Lives::settle_a_context() {
    for (World &world : states_.worlds) {
        for (ContextState &context : world.contexts) {
            if (!context.is_settled) {
                settle(world, context);
                return true;
            }
        }
    }
    return false;
}

bool Lives::settle_a_world() {
    for (World &world : states_.worlds) {
        if (!world.is_settled) {
            settle(world);
            return true;
        }
    }
    return false;
}

void Lives::settle_all() {
    do {
        states_.spread_contexts();
    } while (settle_a_world() || settle_a_context());
}

bool Lives::can_notice_each_other() const {
    for (const World &world : states_.worlds) {
        for (const Change &change : differences(machine_, states_.worlds[0].path, world.path)) {
            if (caller_.cells_read.count(change.cell) != 0) {
                return true;
            }
        }
    }
    return false;
}

/* The states do not follow a pointer from shared memory into a context, so code that uses one gets
 * no proof. One run with two contexts side by side can still find its leaks. */
void Lives::search_two_contexts(const Path &start) {
    const Size &size = sizes_.at(request_.bits);
    const Operands &operands = size.operands;
    Word first = size.context, second = caller_.add_context(size.context_bytes);
    Path state = start;
    auto go_on = [&](const Paths &paths) { state = paths.empty() ? state : paths.front(); };
    for (const Word &context : {first, second}) {
        go_on(caller_.prepare(state, context, operands));
        go_on(caller_.modexp(state, context, operands, operands.exponents.back()));
    }
    for (const Word &context : {first, second}) {
        go_on(caller_.modexp(state, context, operands, operands.exponents.back()));
        go_on(caller_.release(state, context, request_.bits));
    }
}

void Lives::follow(const Path &loaded) {
    World &first = states_.worlds.emplace_back();
    first.path = sharing_.divide(loaded, {}).shared;
    Caller::Sized sized = caller_.context_size(first.path, request_.bits);
    add_size(caller_.add_operands(request_.modulus, request_.base, request_.exponents),
             sized.bytes);
    for (const Path &path : sized.paths) {
        prepare(arrive(first, path, request_.bits, Life::None), sizes_.at(request_.bits));
    }
    while (settle_a_context()) {
    }
    if (request_.other_bits.empty() && !can_notice_each_other()) {
        return;
    }
    Doubt doubt(machine_); /* the states allow orders of calls that no process has */
    machine_.report.is_among_contexts = true;
    if (sharing_.has_lost_context) {
        search_two_contexts(sized.paths.front());
    }
    settle_all();
    follow_other_sizes();
}

std::string Lives::json_members() {
    std::set<std::string> reads, writes;
    for (const Cell *cell : caller_.cells_read) {
        if (std::optional<u64> name = sharing_.name_of(*cell)) {
            reads.insert(std::to_string(*name));
        }
    }
    for (const World &world : states_.worlds) {
        for (const auto &[cell, left] : differences(machine_, states_.worlds[0].path, world.path)) {
            if (std::optional<u64> name = sharing_.name_of(*cell)) {
                writes.insert(json_array({std::to_string(*name), std::to_string(left.bits),
                                          std::to_string(left.unknown), std::to_string(left.taints),
                                          left.base == ABSOLUTE ? "false" : "true"}));
            }
        }
    }
    return "\"shared_reads\": " + json_array({reads.begin(), reads.end()}) +
           ", \"shared_writes\": " + json_array({writes.begin(), writes.end()});
}
