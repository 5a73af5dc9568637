/* Memory is made of cells. A cell is eight aligned bytes. */
#pragma once

#include "core/word.h"

/* A Writer numbers the instructions that last stored something other than zero in a cell (see
 * writers.h), and has two flags for remains.h. It is not part of the value, so `alike` ignores
 * it. */
using Writer = u16;
constexpr Writer NO_WRITER = 0, WRITER_NUMBER = 0x3FFF;
constexpr Writer DEAD = 0x8000;      /* the cell's stack frame has ended */
constexpr Writer DISPLACED = 0x4000; /* its remains may lie here, and are counted in another cell */

/* What a cell holds. It is like a Word but has a taint for each byte, so that a public counter
 * stays public beside a secret. */
struct Content {
    u64 bits = 0;
    u64 unknown = 0;
    u64 taints = 0; /* zero in each byte without unknown bits */
    Base base = ABSOLUTE;
    Echo echo = 0;
    Writer writer = NO_WRITER;
};

constexpr u64 EACH_BYTE = 0x0101010101010101;
constexpr Content NEVER_WRITTEN = {0, ALL, UNINITIALISED *EACH_BYTE, ABSOLUTE, 0};

inline bool alike(const Content &a, const Content &b) {
    u64 differences = (a.bits ^ b.bits) | (a.unknown ^ b.unknown) | (a.taints ^ b.taints);
    return (differences | (a.base ^ b.base)) == 0;
}

/* Returns a number that has 1 in each byte where `bits` is not zero, and 0 in the others. */
inline u64 nonzero_bytes(u64 bits) {
    constexpr u64 low_seven = 0x7F * EACH_BYTE;
    return (((bits & low_seven) + low_seven) | bits) >> 7 & EACH_BYTE;
}

/* Returns the mask of the bytes that are secret, or may be. */
inline u64 hidden_bytes(const Content &content) {
    return nonzero_bytes(content.taints & (SECRET | DOUBTFUL) * EACH_BYTE) * 0xFF;
}

/* Returns a number that has 1 in each byte that may be uninitialised. */
inline u64 uninitialised_bytes(const Content &content) {
    return nonzero_bytes(content.taints & UNINITIALISED * EACH_BYTE);
}

/* Says whether a cell has both uninitialised bytes and other unknown bytes. */
inline bool is_partly_uninitialised(const Content &content) {
    u64 uninitialised = uninitialised_bytes(content);
    return uninitialised != 0 && uninitialised != nonzero_bytes(content.unknown);
}

inline Taint any_taint(u64 taints) {
    taints |= taints >> 32;
    taints |= taints >> 16;
    return u8(taints | taints >> 8);
}

inline Content to_content(const Word &word) {
    return {word.bits, word.unknown, nonzero_bytes(word.unknown) * whole_taint(word.taint),
            word.base, word.echo};
}

inline Word to_word(const Content &content) {
    return {content.bits, content.unknown, content.base, content.echo, any_taint(content.taints)};
}

inline Content unlabelled(const Content &content) {
    return has_label(content) ? to_content(unlabelled(to_word(content))) : content;
}

/* Returns the content in a form whose bytes can be taken apart. A pointer becomes an unknown
 * number. */
inline Content as_bytes(const Content &content) {
    if (content.base != ABSOLUTE) {
        return {0, ALL, any_taint(content.taints) * EACH_BYTE, ABSOLUTE, 0, content.writer};
    }
    return {content.bits, content.unknown, content.taints, ABSOLUTE, 0, content.writer};
}

/* Returns a content that covers both, where something public decides between them. */
inline Content either(const Content &a, const Content &b) {
    if (a.base != ABSOLUTE || b.base != ABSOLUTE) {
        return to_content(either(to_word(a), to_word(b)));
    }
    u64 unknown = a.unknown | b.unknown | (a.bits ^ b.bits);
    return {a.bits & ~unknown, unknown, a.taints | b.taints, ABSOLUTE, 0};
}

/* What a cell is for. Cells other than Data hold the state of a region. Keeping that state in cells
 * means that forks and summaries need no special code for it. */
enum class Role : u8 {
    Data,
    Layout,  /* a region's bounds; paths that differ here are never merged */
    Address, /* the known low bits of where a region lies */
};

using Tick = u32;

struct Cell {
    Content content;
    Tick seen = 0, written = 0; /* see journal.h */
    i32 offset = 0;
    u16 region = ABSOLUTE;
    Role role = Role::Data;
};
