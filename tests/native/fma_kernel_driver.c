/* Runs the products of lib/fma/kernel.h on raw doubles.
 *
 * The output starts with the count of kernels, and the digits, width, lead and stride of each. A
 * request is a kernel's index and four numbers: m, -1 / m, a and b. Its answer is the numbers
 * a * b / R and a * a / R, each computed in place, and then MXCSR. */
#include <xmmintrin.h>

#include "lib/fma/kernel.h"
#include "wire.h"

/* Returns `count` numbers of zeros, of which the first `given` are then read from the input. */
static double *read_numbers(const fma_kernel *kernel, size_t count, size_t given) {
    size_t bytes = (VECTOR_DOUBLES + count * kernel->stride) * sizeof(double);
    double *memory = aligned_alloc(VECTOR_DOUBLES * sizeof(double), bytes);
    require(memory != NULL, "out of memory");
    memset(memory, 0, bytes);
    double *numbers = memory + VECTOR_DOUBLES;
    require(fread(numbers, kernel->stride * sizeof(double), given, stdin) == given, "short input");
    return numbers;
}

static void answer(const fma_kernel *kernel) {
    double *workspace = read_numbers(kernel, FMA_WORKSPACE_NUMBERS, 2);
    double *a = read_numbers(kernel, 2, 2);
    double *b = a + kernel->stride;

    _mm_setcsr(FMA_MXCSR);
    kernel->set_up(workspace);
    kernel->mul(workspace, b, a, b);
    kernel->sqr(workspace, a, a);
    limb mxcsr = _mm_getcsr();

    write_limbs((const limb *)b, kernel->stride);
    write_limbs((const limb *)a, kernel->stride);
    write_word(mxcsr);
    free(workspace - VECTOR_DOUBLES);
    free(a - VECTOR_DOUBLES);
}

int main(void) {
    size_t count = 0;
    while (mont_fma_kernels[count].digits != 0) {
        count++;
    }
    write_word(count);
    for (const fma_kernel *k = mont_fma_kernels; k->digits != 0; k++) {
        write_limbs((const limb[]){k->digits, k->width, k->lead, k->stride}, 4);
    }
    for (limb index = 0; try_read_word(&index);) {
        require(index < count, "no such kernel");
        answer(&mont_fma_kernels[index]);
    }
    return 0;
}
