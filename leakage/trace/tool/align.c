/* Finds where two traces meet again after a branch went two ways.
 *
 * They meet at the first site that both reach in the branch's own call, and in the same turn of
 * every loop around it. A match in another turn would blame each later array index.
 *
 * Loops are found without a control-flow graph. The *path* is the sites from the start of the call
 * to the branch, with every finished cycle erased. A trace that comes back to a site on the path
 * has started a new turn of a loop around the branch, and the earlier that site lies on the path,
 * the further out the loop. So each trace walks on until it meets the other's footprints, or stops
 * at the path. If both stop, the one at the inner loop has turns left that the other never made:
 * it walks on, as far as the next loop out.
 */
#include "tool.h"

enum { RETURNED = -1, WALKING = 0x7FFFFFFF };

typedef struct {
    Addr call;
    Word path_start;
    UWord outer_route;
} frame;

static trace *reference, *latest;

/* The state of the reference just before position `followed`. */
static site **path; /* for all open calls */
static Word path_length, path_room;
static XArray *frames; /* of frame */
static Word path_start;
static UWord route; /* a hash of the open calls */
static Long followed;

static UInt search;

void align_init(void) {
    frames = VG_(newXA)(VG_(malloc), "ctexp.frames", VG_(free), sizeof(frame));
}

static void shorten(XArray *array, Word length) {
    VG_(dropTailXA)(array, VG_(sizeXA)(array) - length);
}

void align_restart(trace *new_reference, trace *new_latest) {
    reference = new_reference;
    latest = new_latest;
    path_length = 0;
    shorten(frames, 0);
    path_start = 0;
    route = 0;
    followed = 0;
}

static Bool on_path(const site *s) {
    return s->path_index >= path_start && s->path_index < path_length && path[s->path_index] == s;
}

/* This runs for nearly every event, so the path is a plain array: an XArray would take most of a
 * comparison's time. */
static void extend_path(site *s) {
    if (path_length == path_room) {
        path_room = 2 * path_room + 1024;
        path = VG_(realloc)("ctexp.path", path, (SizeT)path_room * sizeof(site *));
    }
    s->path_index = (UInt)path_length;
    path[path_length++] = s;
}

static void return_from_call(void) {
    Word open = VG_(sizeXA)(frames);
    path_length = path_start;
    if (open > 0) {
        const frame *innermost = VG_(indexXA)(frames, open - 1);
        path_start = innermost->path_start;
        route = innermost->outer_route;
        shorten(frames, open - 1);
    }
}

/* Equal traces never need the path, so it is brought up to date only on demand. */
static void follow_reference(Long position) {
    for (; followed < position; followed++) {
        site *s = site_of(*event_at(reference, followed));
        if (on_path(s)) {
            path_length = s->path_index + 1;
        } else {
            extend_path(s);
        }
        if (s->kind == SITE_CALL) {
            VG_(addToXA)(frames, &(frame){s->address, path_start, route});
            route = mix(route, s->address);
            path_start = path_length;
        } else if (s->kind == SITE_RETURN) {
            return_from_call();
        }
    }
}

UWord align_route(Long position) {
    follow_reference(position);
    return route;
}

void align_callers(Long position, unsigned long *callers, Int count) {
    follow_reference(position);
    Word open = VG_(sizeXA)(frames);
    for (Int i = 0; i < count; i++) {
        callers[i] = i < open ? ((frame *)VG_(indexXA)(frames, open - 1 - i))->call : 0;
    }
}

typedef struct {
    trace *trace;
    Long position;   /* of the next event */
    Word stopped_at; /* an index into the path, RETURNED or WALKING */
    Word passes;     /* sites at this index of the path or later do not stop it */
} walker;

/* Returns the position after the return that matches an open call. */
static Long skip_call(trace *t, Long position) {
    for (Int open = 1; open > 0 && position < t->length; position++) {
        site_kind kind = site_of(*event_at(t, position))->kind;
        open += (kind == SITE_CALL) - (kind == SITE_RETURN);
    }
    return position;
}

/* Advances the walker by one event, skipping over calls. Returns the event's site if the other
 * walker has been there, and else NULL. */
static const site *step(walker *w, Int side) {
    if (w->position == w->trace->length) {
        w->stopped_at = RETURNED;
        return NULL;
    }
    site *s = site_of(*event_at(w->trace, w->position));
    if (s->visit[side].search != search) {
        s->visit[side].search = search;
        s->visit[side].position = w->position;
    }
    w->position++;
    if (s->kind == SITE_CALL) {
        w->position = skip_call(w->trace, w->position);
    }
    if (s->kind == SITE_RETURN) {
        w->stopped_at = RETURNED;
    } else if (on_path(s) && s->path_index < w->passes) {
        w->stopped_at = s->path_index;
    }
    return s->visit[1 - side].search == search ? s : NULL;
}

/* Returns where the branch at `position` runs next, or -1 if its call reaches another branch or
 * returns first. */
static Long next_turn(trace *t, Long position) {
    const site *branch = site_of(*event_at(t, position++));
    while (position < t->length) {
        const site *s = site_of(*event_at(t, position));
        if (s->kind == SITE_BRANCH || s->kind == SITE_RETURN) {
            return s == branch ? position : -1;
        }
        position = s->kind == SITE_CALL ? skip_call(t, position + 1) : position + 1;
    }
    return -1;
}

/* Handles a branch that ends a loop with no other branch in it. If the trace repeats that branch
 * until it gives the event `leaving`, moves *position there and returns True. The path is not used
 * here, since it cannot tell such a loop from an outer one that starts at the same site. */
static Bool finish_loop(trace *t, Long *position, event leaving) {
    Long turn = *position;
    while (turn >= 0 && *event_at(t, turn) != leaving) {
        turn = next_turn(t, turn);
    }
    *position = turn >= 0 ? turn : *position;
    return turn >= 0;
}

void align_rejoin(Long *in_reference, Long *in_latest) {
    if (site_of(*event_at(reference, *in_reference))->kind == SITE_CALL) { /* to two functions */
        *in_reference = skip_call(reference, *in_reference + 1);
        *in_latest = skip_call(latest, *in_latest + 1);
        return;
    }
    if (finish_loop(reference, in_reference, *event_at(latest, *in_latest)) ||
        finish_loop(latest, in_latest, *event_at(reference, *in_reference))) {
        return;
    }
    follow_reference(*in_reference + 1);
    search++;
    walker walkers[2] = {
        {reference, *in_reference + 1, WALKING, WALKING},
        {latest, *in_latest + 1, WALKING, WALKING},
    };
    while (walkers[0].stopped_at != RETURNED || walkers[1].stopped_at != RETURNED) {
        if (walkers[0].stopped_at != WALKING && walkers[1].stopped_at != WALKING) {
            walker *inner = &walkers[walkers[1].stopped_at > walkers[0].stopped_at];
            inner->passes = inner->stopped_at;
            inner->stopped_at = WALKING;
        }
        for (Int side = 0; side < 2; side++) {
            const site *met =
                walkers[side].stopped_at == WALKING ? step(&walkers[side], side) : NULL;
            if (met != NULL) {
                *in_reference = met->visit[0].position;
                *in_latest = met->visit[1].position;
                return;
            }
        }
    }
    *in_reference = walkers[0].position;
    *in_latest = walkers[1].position;
}
