/* Calls the implementation's functions as ctexp.h says. Each call takes a state, and returns the
 * states in which it can end.
 *
 * All states are relative to the image, and hold nothing of a call's stack or arguments. */
#pragma once

#include "core/explorer.h"
#include "core/request.h"

#include <set>
#include <unordered_set>

/* An argument that lives for one call. If its input has no limbs, it starts uninitialised, as the
 * result does. */
struct Buffer {
    Base region;
    Input input;
};

/* The arguments for all calls on the contexts of one size. */
struct Operands {
    Buffer modulus, base, result;
    std::vector<Buffer> exponents; /* the shortest first */

    u64 bits() const {
        return modulus.input.bits;
    }
};

class Caller {
  public:
    Caller(Machine &machine, Program &program, const FrontEnd &front_end, const Request &request);

    /* The cells that some call on a context of the request's size read before it wrote them. */
    std::unordered_set<const Cell *> cells_read;
    std::set<std::string> results; /* the results of modexp whose bits were all known, as JSON */

    Operands add_operands(const Input &modulus, const Input &base,
                          const std::vector<Input> &exponents);

    /* Returns a pointer to a new, zeroed context, which is in use in every state. */
    Word add_context(u64 bytes);

    /* Calls a function outside the ABI, such as a constructor. Its result is in the paths'
     * registers. */
    Paths call(const Path &from, u64 function, const std::vector<Word> &arguments);

    struct Sized {
        Paths paths;
        u64 bytes; /* 0 if the size is not supported */
    };

    /* Throws Stop unless all paths give the same usable answer. */
    Sized context_size(const Path &from, u64 bits);

    Paths prepare(const Path &from, const Word &context, const Operands &operands);
    Paths modexp(const Path &from, const Word &context, const Operands &operands,
                 const Buffer &exponent);
    bool has_release();
    Paths release(const Path &from, const Word &context, u64 bits);

    Scout &scout() {
        return explorer_.scout;
    }

  private:
    using Buffers = std::vector<const Buffer *>;

    Buffer add_buffer(const Input &input);
    u64 entry_point(unsigned offset);
    Paths call(const Path &from, u64 function, const std::vector<Word> &arguments,
               const Buffers &buffers, Trail origin, const char *name);
    Trail origin(u64 bits) const;
    void note_result(const Buffer &result);
    Path between_calls(const Path &returned, const Buffers &buffers, Trail origin);
    Paths successful(Paths paths, u64 function, u64 bits);

    Machine &machine_;
    Program &program_;
    const FrontEnd &front_end_;
    const Request &request_;
    Explorer explorer_;
    Base stack_;
};
