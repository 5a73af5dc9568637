/* Holds traces in little memory, without loss.
 *
 * An exponentiation repeats a few multiplications on a few buffers, so its trace repeats too. It is
 * cut into chunks where a hash of the last 64 events has a rare value, which happens at the same
 * places in every repetition. Equal chunks are stored once, for all traces.
 */
#include "tool.h"

#include "pub_tool_hashtable.h"

enum { MIN_CHUNK = 64, LONG_CHUNK = 1536, MAX_CHUNK = 4096 };

typedef struct chunk {
    struct chunk *next;
    UWord key;
    Long users, length;
    event events[];
} chunk;

typedef struct {
    Long start;
    chunk *chunk;
} piece;

SizeT store_growth;
static VgHashTable *chunks;

void store_init(void) {
    chunks = VG_(HT_construct)("ctexp.chunks");
}

static SizeT chunk_bytes(Long length) {
    return sizeof(chunk) + (SizeT)length * sizeof(event);
}

static Word chunks_differ(const void *first, const void *second) {
    const chunk *a = first, *b = second;
    if (a->length != b->length) {
        return True;
    }
    event difference = 0;
    for (Long i = 0; i < a->length; i++) {
        difference |= a->events[i] ^ b->events[i];
    }
    return difference != 0;
}

trace *trace_new(void) {
    trace *t = VG_(calloc)("ctexp.trace", 1, sizeof *t);
    t->pieces = VG_(newXA)(VG_(malloc), "ctexp.pieces", VG_(free), sizeof(piece));
    t->open = VG_(malloc)("ctexp.open", chunk_bytes(MAX_CHUNK));
    *t->open = (chunk){0};
    return t;
}

static void cut(trace *t) {
    chunk *stored = VG_(HT_gen_lookup)(chunks, t->open, chunks_differ);
    if (stored == NULL) {
        const SizeT bytes = chunk_bytes(t->open->length);
        stored = VG_(memcpy)(VG_(malloc)("ctexp.chunk", bytes), t->open, bytes);
        VG_(HT_add_node)(chunks, stored);
        store_growth += bytes;
    }
    stored->users++;
    VG_(addToXA)(t->pieces, &(piece){t->length, stored});
    store_growth += sizeof(piece);
    t->length += stored->length;
    t->digest = mix(t->digest, stored->key);
    t->rolling = 0;
    *t->open = (chunk){0};
}

/* Says whether the open chunk ends here. A short loop may never give the hash a rare value, and
 * cuts by length alone would fall at another place in each turn. So once a chunk is long, a less
 * rare value ends it too. */
static inline Bool is_cut(UWord rolling, Long length) {
    if (rolling >> 59 != 0) {
        return length == MAX_CHUNK;
    }
    return length >= (rolling >> 55 == 0 ? MIN_CHUNK : LONG_CHUNK);
}

void trace_append(trace *t, const event *next, const event *end) {
    while (next < end) {
        UWord rolling = t->rolling, key = t->open->key;
        Long length = t->open->length;
        event *events = t->open->events;
        Bool full = False;
        while (next < end && !full) {
            rolling = 2 * rolling + *next * GOLDEN_RATIO;
            key += rolling;
            events[length++] = *next++;
            full = is_cut(rolling, length);
        }
        t->rolling = rolling;
        t->open->key = key;
        t->open->length = length;
        if (full) {
            cut(t);
        }
    }
}

void trace_finish(trace *t) {
    if (t->open->length > 0) {
        cut(t);
    }
    VG_(free)(t->open);
    t->open = NULL;
}

static Word other_chunk(const void *first, const void *second) {
    return first != second;
}

void trace_delete(trace *t) {
    for (Word i = 0; i < VG_(sizeXA)(t->pieces); i++) {
        chunk *c = ((piece *)VG_(indexXA)(t->pieces, i))->chunk;
        if (--c->users == 0) {
            VG_(free)(VG_(HT_gen_remove)(chunks, c, other_chunk));
        }
    }
    VG_(deleteXA)(t->pieces);
    VG_(free)(t);
}

void trace_seek(trace *t, Long position) {
    tl_assert(position >= 0 && position < t->length);
    const piece *pieces = VG_(indexXA)(t->pieces, 0);
    Word low = 0, high = VG_(sizeXA)(t->pieces);
    while (high - low > 1) {
        const Word middle = (low + high) / 2;
        *(pieces[middle].start <= position ? &low : &high) = middle;
    }
    t->window = pieces[low].chunk->events;
    t->window_start = pieces[low].start;
    t->window_end = t->window_start + pieces[low].chunk->length;
}
