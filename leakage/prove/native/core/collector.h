/* Frees the blocks of Go's heap to which nothing points.
 *
 * No program can notice that, so it may happen at any time. The purpose is that a call or a loop
 * which leaves only garbage ends in the state in which it began. */
#pragma once

#include "core/machine.h"

/* Looks only at the blocks that were allocated in the innermost epoch. A pointer to one of those
 * can only be in a register or in a cell that the epoch wrote, so this adds nothing to a summary's
 * key. */
void collect_garbage(Machine &machine);
