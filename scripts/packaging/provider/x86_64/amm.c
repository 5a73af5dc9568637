/* Replaces the library's amm.c. It picks the kernel at run time, because the provider's own code is
 * built once for all CPUs. */
#include "lib/amm.h"

#include "../../x86_64/cpu.h"

extern const amm_sized_kernel amm_adx_kernels[];

static bool has_adx;

__attribute__((constructor)) static void ask_cpu(void) {
    has_adx = cpuid_has(7, 0, 1, bit_ADX | bit_BMI2);
}

const amm_kernel *amm_kernel_for(size_t n) {
    return has_adx ? amm_find(amm_adx_kernels, n, &amm_portable) : &amm_portable;
}
