/* A Valgrind tool that records what a call executes and touches, and compares two such traces.
 *
 * This folder links Valgrind's core, and so is under the GNU General Public License, version 2 or
 * later (see COPYING). It is shipped as source, built on the user's machine, and run as a process.
 */
#ifndef CTEXP_TRACE_TOOL_H
#define CTEXP_TRACE_TOOL_H

#include "pub_tool_basics.h"

#include "pub_tool_libcassert.h"
#include "pub_tool_libcbase.h"
#include "pub_tool_mallocfree.h"
#include "pub_tool_tooliface.h"
#include "pub_tool_xarray.h"

#include "../protocol.h"

/* An event is a site's number above a 40-bit value. Valgrind keeps its client below 2^38. */
typedef ULong event;
#define VALUE_BITS 40
#define VALUE_MASK ((1ULL << VALUE_BITS) - 1)

typedef enum {
    SITE_ACCESS,  /* the value is an address */
    SITE_OPERAND, /* 32 bits of a division's operand */
    SITE_BRANCH,  /* a condition, or an indirect jump's target */
    SITE_CALL,    /* the target */
    SITE_RETURN,  /* the target */
} site_kind;

/* One of the events that an instruction produces. */
typedef struct {
    Addr address;
    site_kind kind;
    UInt size; /* of an access */

    /* Working state of align.c. */
    UInt path_index;
    struct {
        UInt search;
        Long position;
    } visit[2];
} site;

#define GOLDEN_RATIO 0x9E3779B97F4A7C15UL

static inline UWord mix(UWord hash, UWord value) {
    hash = (hash ^ value) * GOLDEN_RATIO;
    return hash ^ hash >> 29;
}

/* store.c */

/* The events of one thread. It can be read once it is finished. */
typedef struct {
    Long length;
    UWord digest; /* the same for equal traces */
    XArray *pieces;

    struct chunk *open; /* the events since the last cut */
    UWord rolling;

    const event *window; /* the chunk that was read last */
    Long window_start, window_end;
} trace;

/* Counts the bytes that are added to the store. */
extern SizeT store_growth;

void store_init(void);
trace *trace_new(void);
void trace_append(trace *t, const event *next, const event *end);
void trace_finish(trace *t);
void trace_delete(trace *t);
/* Moves the window to the chunk that has the position. */
void trace_seek(trace *t, Long position);

/* Two traces that share a chunk give the same pointers into it. */
static inline const event *event_at(trace *t, Long position) {
    if (position < t->window_start || position >= t->window_end) {
        trace_seek(t, position);
    }
    return &t->window[position - t->window_start];
}

/* record.c */

/* What was recorded between a start and a stop. */
typedef struct {
    XArray *traces; /* of trace *: the threads that were there, then new ones as they began */
    Bool overflowed;
} recording;

extern site *sites;
extern recording kept, last;

static inline Word thread_count(const recording *r) {
    return VG_(sizeXA)(r->traces);
}

static inline trace *thread_trace(const recording *r, Word index) {
    return *(trace **)VG_(indexXA)(r->traces, index);
}

/* Instrumented code appends at the cursor, and calls record_flush once it is past the limit.
 * There is room for one more block's events beyond the limit. */
extern event *record_cursor, *record_limit;

void record_init(void);
/* Returns the number of the `ordinal`-th site of an instruction, the same in every translation. */
UInt record_site(Addr address, UInt ordinal, site_kind kind, UInt size);
void record_flush(void);
/* The recording overflows once it has added `capacity` bytes to the store. */
void record_start(SizeT capacity);
void record_stop(void);
void record_pause(void);
void record_resume(void);
void record_keep_as_reference(void);
trace_summary record_summary(const recording *r);
Bool record_is_active(void);
void record_thread_begins(ThreadId parent, ThreadId child);
void record_thread_runs(ThreadId thread, ULong blocks);
void record_thread_ends(ThreadId thread);
/* These two tell heap.c of a block. They first flush the staged events, whose addresses must be
 * renamed by the blocks as they were. */
void record_allocated(ThreadId thread, Addr start, SizeT size);
void record_freed(Addr start, SizeT size);

static inline site *site_of(event e) {
    return &sites[e >> VALUE_BITS];
}

/* heap.c, which knows nothing of traces */

void heap_init(void);
void heap_new_run(void);
/* `ordinal` names the thread in the same way in every run. */
void heap_add(ThreadId thread, Word ordinal, Addr start, SizeT size);
void heap_remove(Addr start, SizeT size);
Bool heap_is_empty(void);
/* Returns the address as every run sees it. One outside all blocks stays as it is. */
Addr heap_renamed(Addr address);

/* instrument.c */

IRSB *instrument(VgCallbackClosure *closure, IRSB *in, const VexGuestLayout *layout,
                 const VexGuestExtents *extents, const VexArchInfo *host, IRType guest_word,
                 IRType host_word);

/* align.c */

void align_init(void);
/* Names the two traces that the next calls are about. */
void align_restart(trace *new_reference, trace *new_latest);
/* Writes the calls that are open at `position` of the reference, innermost first, then zeros.
 * Positions may not decrease between restarts. */
void align_callers(Long position, unsigned long *callers, Int count);
/* Returns a hash of the calls that are open at `position`. */
UWord align_route(Long position);
/* The events at the two positions are one branch that went two ways. Moves both to where the
 * traces next run the same code in the same call and the same turn of every loop. */
void align_rejoin(Long *in_reference, Long *in_latest);

/* watch.c */

void watch_init(void);
void watch_points(const trace_point *chosen, SizeT count);
/* Returns the bytes that it wrote. What does not fit is left out. */
SizeT watch_list(trace_sighting *buffer, SizeT capacity);

/* compare.c */

/* `thread` is the one that started the recordings. */
SizeT compare_recordings(ThreadId thread, void *buffer, SizeT capacity);

#endif
