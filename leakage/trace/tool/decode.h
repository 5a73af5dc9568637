/* The few instructions whose memory accesses Valgrind's translation gets wrong for our purpose. */
#ifndef CTEXP_TRACE_DECODE_H
#define CTEXP_TRACE_DECODE_H

#include "pub_tool_basics.h"

typedef enum {
    AS_TRANSLATED,
    NO_ACCESS,     /* `bt reg, reg` and its kin, which Valgrind emulates through the stack */
    HIDDEN_ACCESS, /* a prefetch or a cache flush, which it drops */
} treatment;

enum { NO_REGISTER = -1 };

/* base + (index << scale) + displacement, with registers in the processor's numbering. */
typedef struct {
    Int base, index;
    UChar scale;
    Long displacement;
} memory_operand;

/* Fills in the operand of a HIDDEN_ACCESS. */
treatment decode(const UChar *code, UInt length, memory_operand *operand);

#endif
