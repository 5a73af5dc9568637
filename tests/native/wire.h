/* How the test drivers talk to test_arithmetic.py: raw limbs on stdin and stdout.
 * Every array gets a heap block of its exact size, so that ASan sees any access beyond it. */
#ifndef CTEXP_TESTS_WIRE_H
#define CTEXP_TESTS_WIRE_H

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

#include "ctexp.h"

static inline void require(bool condition, const char *failure) {
    if (!condition) {
        fprintf(stderr, "%s\n", failure);
        abort();
    }
}

static inline ctexp_limb *new_limbs(size_t n) {
    ctexp_limb *limbs = malloc(n * sizeof *limbs);
    require(limbs != NULL, "out of memory");
    return limbs;
}

/* Returns false at the end of the input. */
static inline bool try_read_word(ctexp_limb *word) {
    return fread(word, sizeof *word, 1, stdin) == 1;
}

static inline ctexp_limb read_word(void) {
    ctexp_limb word = 0;
    require(try_read_word(&word), "the input ends within a request");
    return word;
}

static inline ctexp_limb *read_limbs(size_t n) {
    ctexp_limb *limbs = new_limbs(n);
    require(fread(limbs, sizeof *limbs, n, stdin) == n, "the input ends within a number");
    return limbs;
}

static inline void write_limbs(const ctexp_limb *limbs, size_t n) {
    require(fwrite(limbs, sizeof *limbs, n, stdout) == n, "cannot write the answer");
}

static inline void write_word(ctexp_limb word) {
    write_limbs(&word, 1);
}

#endif
