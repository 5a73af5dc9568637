/* Follows the lives of contexts as ctexp.h allows them: context_size, prepare, any number of calls
 * of modexp, and release, for any number of contexts with their calls interleaved.
 *
 * It follows one context first. If no call reads shared memory that a call changes, contexts cannot
 * notice each other, and that is the whole proof. Otherwise it collects states until no call leads
 * to a new one, first with contexts of this size and then with other sizes too. */
#pragma once

#include "core/caller.h"
#include "core/states.h"

class Lives {
  public:
    Lives(Machine &machine, const Convention &convention, Caller &caller, const Request &request);

    void follow(const Path &loaded);

    /* Returns the members of a JSON object: what calls read from shared memory, and leave in it. */
    std::string json_members();

  private:
    /* One region, `context`, stands for each context of that size in turn. */
    struct Size {
        Operands operands;
        u64 context_bytes;
        Word context;
    };

    /* The state of a context after a call: absent, just prepared, or used by modexp. */
    enum class Life { None, Fresh, Used };

    Input operand(Taint kind, u64 bits) const;
    void add_size(Operands operands, u64 context_bytes);
    bool add_other_size(u64 bits, const std::vector<Input> &exponents);
    bool add_nearest_size(i64 limbs, i64 step);
    void follow_other_sizes();
    World &arrive(World &from, const Path &whole, u64 bits, Life life);
    void prepare(World &world, const Size &size);
    void settle(World &world);
    void settle(World &world, ContextState &context);
    bool settle_a_context();
    bool settle_a_world();
    void settle_all();
    bool can_notice_each_other() const;
    void search_two_contexts(const Path &start);

    Machine &machine_;
    Caller &caller_;
    const Request &request_;
    Sharing sharing_;
    States states_;
    std::map<u64, Size> sizes_;   /* by their bits */
    Taint path_secrets_ = PUBLIC; /* as they were after the last call */
};
