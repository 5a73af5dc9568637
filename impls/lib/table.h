/* Ways to keep 2^w numbers of n limbs so that reading one back hides which, in whole or in part. */
#ifndef CTEXP_LIB_TABLE_H
#define CTEXP_LIB_TABLE_H

#include "lib/limbs.h"

#define TABLE_MAX_WINDOW 6

/* The limbs that an entry takes up: whole cache lines. */
#define TABLE_ENTRY_LIMBS(n) (((n) + 7) / 8 * 8)

typedef struct {
    void *memory;    /* 2^w * TABLE_ENTRY_LIMBS(n) limbs, aligned to a cache line, zero at first */
    size_t limbs;    /* n */
    unsigned window; /* w, from 1 to TABLE_MAX_WINDOW */
} table;

typedef struct {
    /* Stores n limbs as entry `index`, which is public and below 2^w. */
    void (*store)(const table *t, size_t index, const limb *value);
    /* Reads entry `index`, which is secret, into `value`: an array of TABLE_ENTRY_LIMBS(n) limbs
     * outside the table, of which the first n are meaningful. */
    void (*retrieve)(const table *t, size_t index, limb *value);
} table_layout;

/* Gueron, section 5: element e of entry i is element e * 2^w + i of the table, and is read by one
 * access of its own size. While 2^w elements fit in a cache line, every entry touches the same
 * lines in the same order. The offset within each line gives the index away. */
extern const table_layout table_scattered_bytes;  /* 8 bits, w <= 6 */
extern const table_layout table_scattered_words;  /* 16 bits, w <= 5 */
extern const table_layout table_scattered_dwords; /* 32 bits, w <= 4 */

/* The same order for w <= 3, with elements of 2^(3 - w) whole limbs: 2^w of them fill a line. */
extern const table_layout table_scattered_limbs;

/* Reads every entry and keeps one under a mask. The index affects neither timing nor addresses. */
extern const table_layout table_masked_scan;

#endif
