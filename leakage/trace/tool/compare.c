/* Walks the reference and the latest trace side by side, and lists the sites that differ. */
#include "tool.h"

#include "pub_tool_hashtable.h"

typedef struct listed {
    struct listed *next;
    UWord key;
    trace_difference *difference;
} listed;

typedef struct {
    trace_summary *summary;
    trace_difference *differences;
    SizeT count, capacity;
    VgHashTable *by_site;
} report;

/* An unaligned access can reach into the next line while it starts in the same one. */
static unsigned long coarsest_difference(ULong a, ULong b, UInt size) {
    ULong bits = (a ^ b) | ((a + size - 1) ^ (b + size - 1));
    return bits >= 4096 ? SEEN_PAGE : bits >= 64 ? SEEN_LINE : bits >= 4 ? SEEN_BANK : SEEN_BYTE;
}

/* Lists an instruction once for each caller, so that two uses of memcmp stay apart. */
static void note(report *r, Long position, unsigned long seen) {
    Addr instruction = site_of(reference.events[position])->address;
    unsigned long caller;
    align_callers(position, &caller, 1);
    Bool is_address = seen != SEEN_BRANCH && seen != SEEN_DIV;
    UWord key = (instruction * 2 + is_address) ^ caller << 24;

    listed *known = VG_(HT_lookup)(r->by_site, key);
    if (known != NULL) {
        known->difference->seen = seen < known->difference->seen ? seen : known->difference->seen;
    } else if (r->count == r->capacity) {
        r->summary->status = TRACE_LOST;
    } else {
        trace_difference *difference = &r->differences[r->count++];
        difference->seen = seen;
        difference->stack[0] = instruction;
        align_callers(position, difference->stack + 1, TRACE_STACK_DEPTH - 1);
        known = VG_(malloc)("ctexp.listed", sizeof *known);
        *known = (listed){NULL, key, difference};
        VG_(HT_add_node)(r->by_site, known);
    }
}

/* Returns whether the traces stayed aligned to their ends. They cannot after a signal, a longjmp
 * past the branch, or another thread's turn. */
static Bool walk(report *r) {
    Long i = 0, j = 0;
    while (i < reference.length && j < latest.length) {
        const event a = reference.events[i], b = latest.events[j];
        if (a != b) {
            const site *s = site_of(a);
            if (s != site_of(b)) {
                return False;
            }
            if (s->kind == SITE_ACCESS) {
                note(r, i, coarsest_difference(a & VALUE_MASK, b & VALUE_MASK, s->size));
            } else if (s->kind == SITE_OPERAND) {
                note(r, i, SEEN_DIV);
            } else {
                note(r, i, SEEN_BRANCH);
                align_rejoin(&i, &j);
                continue;
            }
        }
        i++;
        j++;
    }
    return i == reference.length && j == latest.length;
}

SizeT compare_traces(void *buffer, SizeT capacity) {
    trace_summary *summary = buffer;
    report r = {
        .summary = summary,
        .differences = (trace_difference *)(summary + 1),
        .capacity = (capacity - sizeof *summary) / sizeof(trace_difference),
        .by_site = VG_(HT_construct)("ctexp.differences"),
    };
    *summary = (trace_summary){.status = TRACE_COMPLETE, .events = (ULong)latest.length};
    align_restart();
    if (latest.overflowed) {
        summary->status = TRACE_TOO_LONG;
    } else if (!walk(&r)) {
        summary->status = TRACE_LOST;
    }
    VG_(HT_destruct)(r.by_site, VG_(free));
    return sizeof *summary + r.count * sizeof(trace_difference);
}
