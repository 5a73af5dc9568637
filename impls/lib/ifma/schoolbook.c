/* Product scanning by tiles. Tile (I, J) multiplies digits TILE I onward of a by digits TILE J
 * onward of b. All tiles on the diagonal I + J = d fall in the same 2 TILE columns, which stay in
 * registers. After a diagonal, the lower TILE of them are finished and the others move down. */
#include "lib/ifma/schoolbook.h"

#define SPAN (2 * TILE)

/* Low and high halves have their own sums: 18 chains, none with more than 5 of a tile's 50
 * multiplications. At a latency of 4 cycles that feeds two multipliers, and with a tile's operands
 * it fits in 32 registers. */
typedef struct {
    vec lo[SPAN], hi[SPAN];
    vec carry;
} column_sums;

VECTOR_INLINE void clear(column_sums *sums) {
    UNROLLED for (int k = 0; k < SPAN; k++) {
        sums->lo[k] = sums->hi[k] = vec_all(0);
    }
    sums->carry = vec_all(0);
}

/* Adds the part of a tile that falls in the columns from `first` to before `end`. */
VECTOR_INLINE void add_tile(column_sums *sums, const vec *a, const vec *b, int first, int end) {
    UNROLLED for (int i = 0; i < TILE; i++) {
        UNROLLED for (int j = 0; j < TILE; j++) {
            if (first <= i + j && i + j < end) {
                vec_madd_lo(&sums->lo[i + j], &a[i], &b[j]);
            }
            if (first <= i + j + 1 && i + j + 1 < end) {
                vec_madd_hi(&sums->hi[i + j + 1], &a[i], &b[j]);
            }
        }
    }
}

/* Adds a[i] a[j] for j < i. */
VECTOR_INLINE void add_triangle(column_sums *sums, const vec *a) {
    UNROLLED for (int i = 1; i < TILE; i++) {
        UNROLLED for (int j = 0; j < TILE; j++) {
            if (j < i) {
                vec_madd_lo(&sums->lo[i + j], &a[i], &a[j]);
                vec_madd_hi(&sums->hi[i + j + 1], &a[i], &a[j]);
            }
        }
    }
}

/* Returns the lowest digit of one operand that has a tile on the diagonal starting at `column`. */
static inline size_t diagonal_start(size_t column, size_t n) {
    return column < n ? 0 : column + TILE - n;
}

/* Requires column < 2 n - TILE. A loop that might run no tile would cost copies of all the sums. */
VECTOR_INLINE void add_diagonal(column_sums *sums, const vec *a, const vec *b, size_t n,
                                size_t column, int first, int end) {
    size_t i = diagonal_start(column, n), last = column - i;
    do {
        add_tile(sums, a + i, b + (column - i), first, end);
        i += TILE;
    } while (i <= last);
}

/* Moves the TILE finished columns out of the sums. */
VECTOR_INLINE void take(vec *finished, column_sums *sums) {
    UNROLLED for (int k = 0; k < TILE; k++) {
        finished[k] = vec_add(sums->lo[k], sums->hi[k]);
        sums->lo[k] = sums->lo[k + TILE];
        sums->hi[k] = sums->hi[k + TILE];
        sums->lo[k + TILE] = sums->hi[k + TILE] = vec_all(0);
    }
}

VECTOR_INLINE void store(vec *r, vec *finished, vec *carry, product_form form) {
    if (form == AS_DIGITS) {
        UNROLLED for (int k = 0; k < TILE; k++) {
            finished[k] = digit_of(finished[k], carry);
        }
    }
    UNROLLED for (int k = 0; k < TILE; k++) {
        r[k] = finished[k];
    }
}

/* Writes TILE columns to r, with those of addend from `column` onward if there is one. */
VECTOR_INLINE void finish(vec *r, column_sums *sums, const vec *addend, size_t column,
                          product_form form) {
    vec finished[TILE];
    take(finished, sums);
    if (addend != NULL) {
        UNROLLED for (int k = 0; k < TILE; k++) {
            finished[k] = vec_add(finished[k], addend[column + k]);
        }
    }
    store(r, finished, &sums->carry, form);
}

/* Writes the columns from `start` to the top to r. The last TILE have no diagonal of their own. */
VECTOR_INLINE void finish_from(vec *r, column_sums *sums, const vec *a, const vec *b,
                               const vec *addend, size_t n, size_t start, product_form form) {
    size_t top = 2 * n - TILE;
    for (size_t column = start; column < top; column += TILE) {
        add_diagonal(sums, a, b, n, column, 0, SPAN);
        finish(r + (column - start), sums, addend, column, form);
    }
    finish(r + (top - start), sums, addend, top, form);
}

VECTOR void schoolbook_mul(vec *r, const vec *a, const vec *b, const vec *addend, size_t n,
                           product_form form) {
    column_sums sums;
    clear(&sums);
    finish_from(r, &sums, a, b, addend, n, 0, form);
}

/* One diagonal of a square. The digits from `middle` onward have their own squares in its columns
 * and the next diagonal's; `half` is 0 for the first of the two and TILE for the second. */
VECTOR_INLINE void square_diagonal(vec *r, column_sums *sums, const vec *a, size_t n, size_t middle,
                                   int half, product_form form) {
    size_t column = 2 * middle + half;
    for (size_t i = diagonal_start(column, n); 2 * i < column; i += TILE) {
        add_tile(sums, a + i, a + (column - i), 0, SPAN);
    }
    if (half == 0) {
        add_triangle(sums, a + middle);
    }
    vec finished[TILE];
    take(finished, sums);
    UNROLLED for (int k = 0; k < TILE; k++) {
        const vec *digit = &a[middle + (half + k) / 2];
        finished[k] = vec_add(finished[k], finished[k]);
        if ((half + k) % 2 == 0) {
            vec_madd_lo(&finished[k], digit, digit);
        } else {
            vec_madd_hi(&finished[k], digit, digit);
        }
    }
    store(r + column, finished, &sums->carry, form);
}

VECTOR void schoolbook_sqr(vec *r, const vec *a, size_t n, product_form form) {
    column_sums sums;
    clear(&sums);
    for (size_t middle = 0; middle < n; middle += TILE) {
        square_diagonal(r, &sums, a, n, middle, 0, form);
        square_diagonal(r, &sums, a, n, middle, TILE, form);
    }
}

VECTOR void schoolbook_low(vec *r, const vec *a, const vec *b, size_t n, product_form form) {
    column_sums sums;
    clear(&sums);
    size_t last = n - TILE;
    for (size_t column = 0; column < last; column += TILE) {
        add_diagonal(&sums, a, b, n, column, 0, SPAN);
        finish(r + column, &sums, NULL, column, form);
    }
    add_diagonal(&sums, a, b, n, last, 0, TILE);
    finish(r + last, &sums, NULL, last, form);
}

/* Starts the sums at column n, and returns column n - 1. Two diagonals reach it (Theorem 2). */
VECTOR_INLINE vec start_at_edge(column_sums *sums, const vec *a, const vec *b, size_t n) {
    vec finished[TILE];
    clear(sums);
    if (n > TILE) {
        add_diagonal(sums, a, b, n, n - SPAN, SPAN - 1, SPAN);
        take(finished, sums);
    }
    add_diagonal(sums, a, b, n, n - TILE, TILE - 1, SPAN);
    take(finished, sums);
    return finished[TILE - 1];
}

VECTOR void schoolbook_high(vec *r, vec *edge, const vec *a, const vec *b, size_t n) {
    column_sums sums;
    *edge = start_at_edge(&sums, a, b, n);
    finish_from(r, &sums, a, b, NULL, n, n, AS_COLUMNS);
}

VECTOR void schoolbook_truncated(vec *r, const vec *a, const vec *b, const vec *addend, size_t n) {
    column_sums sums;
    vec edge = vec_add(start_at_edge(&sums, a, b, n), addend[n - 1]);
    sums.carry = truncated_carry(edge);
    finish_from(r, &sums, a, b, addend, n, n, AS_DIGITS);
}
