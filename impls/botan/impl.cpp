// Botan 2's monty_precompute and monty_execute, with the Montgomery parameters prepared beforehand.
// The public power_mod calls them too, but first takes the exponent's length from its value.
#include "ctexp.h"

#include <botan/bigint.h>
#include <botan/monty.h>
#include <exception>
#include <memory>
#include <new>

// The library declares these in monty_exp.h, which is not installed.
namespace Botan {
class Montgomery_Exponentation_State;
std::shared_ptr<const Montgomery_Exponentation_State>
monty_precompute(std::shared_ptr<const Montgomery_Params> params, const BigInt &base,
                 size_t window_bits, bool const_time);
BigInt monty_execute(const Montgomery_Exponentation_State &powers, const BigInt &exponent,
                     size_t max_exponent_bits);
} // namespace Botan

// Does what BOTAN_MLOCK_POOL_SIZE=0 does: numbers come from calloc, not from a pool of locked
// memory. Setting that pool up takes system calls, which the prover cannot follow.
extern "C" size_t __wrap__ZN5Botan2OS24get_memory_locking_limitEv() {
    return 0;
}

namespace {

constexpr size_t window_bits = 4; // as in its rsa.cpp

struct Context {
    size_t limbs;
    std::shared_ptr<const Botan::Montgomery_Params> montgomery;
};

size_t context_size(size_t bits) {
    (void)bits;
    return sizeof(Context);
}

int prepare(void *context, const ctexp_limb *modulus, size_t bits) try {
    const Botan::BigInt m(modulus, CTEXP_LIMBS(bits));
    new (context) Context{CTEXP_LIMBS(bits), std::make_shared<Botan::Montgomery_Params>(m)};
    return 0;
} catch (const std::exception &) {
    return 1;
}

int modexp(void *context, ctexp_limb *result, const ctexp_limb *base, const ctexp_limb *exponent,
           size_t exponent_bits) try {
    const Context &c = *static_cast<Context *>(context);
    const Botan::BigInt b(base, c.limbs), e(exponent, CTEXP_LIMBS(exponent_bits));
    const auto powers = Botan::monty_precompute(c.montgomery, b, window_bits, true);
    const Botan::BigInt power = Botan::monty_execute(*powers, e, exponent_bits);
    for (size_t i = 0; i < c.limbs; i++) {
        result[i] = power.word_at(i);
    }
    return 0;
} catch (const std::exception &) {
    return 1;
}

void release(void *context) {
    static_cast<Context *>(context)->~Context();
}

} // namespace

const ctexp_impl ctexp_implementation = {
    CTEXP_ABI_VERSION, 1, context_size, prepare, modexp, release, nullptr,
};
