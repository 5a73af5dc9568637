/* Chooses a kernel by size. Whether there is assembly is settled at build time: Valgrind's CPUID
 * hides ADX, so a run-time test would have it examine other code than the code that is timed. */
#include "lib/amm.h"

#if CTEXP_KERNEL_ADX

/* Printed by gen_adx.py, and ended by an entry of 0 limbs. */
extern const struct adx_entry {
    size_t limbs;
    amm_kernel kernel;
} amm_adx_kernels[];

_Static_assert(sizeof(struct adx_entry) == 32, "gen_adx.py writes four words an entry");
_Static_assert(offsetof(amm_modulus, value) == 0 && offsetof(amm_modulus, negated) == 8 * 256 &&
                   offsetof(amm_modulus, k0) == 8 * 512,
               "adx_rows.py has these offsets");

#endif

const amm_kernel *amm_kernel_for(size_t n) {
#if CTEXP_KERNEL_ADX
    for (const struct adx_entry *entry = amm_adx_kernels; entry->limbs != 0; entry++) {
        if (entry->limbs == n) {
            return &entry->kernel;
        }
    }
#else
    (void)n;
#endif
    return &amm_portable;
}
