/* What the tool needs to know about the processor. Each architecture has a folder that defines it.
 * It is apart from harness/machine/ because it links Valgrind's core. */
#ifndef CTEXP_TRACE_MACHINE_H
#define CTEXP_TRACE_MACHINE_H

#include "pub_tool_basics.h"

#include "pub_tool_tooliface.h"

/* How to treat an instruction. Valgrind's translation misrepresents a few, as listed here. */
typedef enum {
    AS_TRANSLATED,
    NO_ACCESS,       /* `bt reg, reg` and its kin, which Valgrind emulates through the stack */
    HIDDEN_ACCESS,   /* a prefetch, a cache flush or a load into no register, which it drops */
    NO_CALL,         /* a direct jump, which it takes for a call */
    HALF_DIVISION,   /* of the low halves of two vectors, which it divides whole */
    HIDDEN_DIVISION, /* into no register, which it drops */
} treatment;

enum { NO_REGISTER = -1 };

typedef enum { WHOLE_INDEX, UNSIGNED_LOW_HALF, SIGNED_LOW_HALF } index_width;

/* base + (index << scale) + displacement, with registers in the processor's numbering. */
typedef struct {
    Int base, index;
    index_width width;
    UChar scale;
    Long displacement;
    UInt size;
} memory_operand;

/* Returns an instruction's treatment. For a HIDDEN_ACCESS, it sets *operand to the address. For a
 * HIDDEN_DIVISION, it puts the two registers in `base` and `index`, and their width in `size`. */
treatment decode(const UChar *code, UInt length, memory_operand *operand);

/* Whether the processor ignores high bits of an address, so that they may hold anything. */
extern const Bool addresses_have_tags;

/* Returns the offset of a general register in Valgrind's guest state. */
Int register_offset(Int number);

/* Whether the code under test sees the host's vendor and model, which it may once it is loaded. */
extern Bool cpuid_shows_host;

/* Returns a statement to follow `call` if that asks for the processor's features, and else NULL.
 * It may add to `out` what must come before the call. */
IRStmt *cpuid_amendment(IRSB *out, const IRDirty *call);

#endif
