/* Keeps the abstract machine's memory in step with the real one, and says what is secret there.
 *
 * The abstract machine copies a page when it first uses it, so a page that it lacks holds no
 * secret. Both machines must stand at the same instruction when these functions are called. */
#pragma once

#include "core/machine.h"
#include "process/space.h"

/* An audit does not tell secrets apart, so it uses one of the prover's taints for all. */
constexpr Taint MARKED = SECRET_EXPONENT;

class Shadow {
  public:
    explicit Shadow(Memory &memory) : memory_(memory) {}

    /* Returns the mask of the byte's bits that may depend on a secret. */
    u8 secret_bits(u64 address);

    /* Returns the union of the taints of the bytes in the range. */
    Taint taint_of(Range range);

    u64 count_secret_bytes(Range range);

    /* Makes those bits of a mapped byte secret, and gives the others their real values. */
    void mark(u64 address, u8 bits);

    /* Gives all bytes their real values, so that none is secret any more. */
    void publish(Range range);

    /* Gives public but unknown bytes their real values, and says whether there were any. */
    bool learn(Range range);
    bool learn(Cell &cell);

    /* Call the first when a range has new contents or is no longer mapped, and the second when its
     * protection has changed. */
    void replace(Range range);
    void renew_protection(Range range);

    /* Says whether every known bit has its real value. */
    bool is_true();

  private:
    template <typename Visitor> void for_each_page(Range range, Visitor visit);
    template <typename Visitor> void for_each_cell(Range range, Visitor visit);
    void set(Cell &cell, u64 bytes, u64 secret_bits);

    Memory &memory_;
    std::set<const Page *> stale_; /* replaced, and not readable since */
};
