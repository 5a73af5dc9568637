/* Models the stack without knowing its address.
 *
 * Code that rounds its stack pointer down gets a new region, a child of the stack that it was on.
 * The child has the new alignment, and its distance from the parent stays unknown, so one pass
 * covers every placement. The two cannot overlap: while the child is open, the parent ends at the
 * lowest byte that the routine had written, and the child ends where it could reach that byte. */
#pragma once

#include "core/machine.h"

/* A leaf function may keep buffers this far below the stack pointer, and align them by hand. */
constexpr i64 RED_ZONE_BYTES = 128;

/* Returns a region for the stack of a thread. Its top is at offset 0. */
Base add_stack(Memory &memory, u64 alignment);

bool is_stack(Memory &memory, Base base);

/* Says whether one known place on a stack is below another. */
bool is_deeper(const Word &a, const Word &b);

/* If `pointer & mask` makes an aligned frame on the stack, returns it as a pointer into a child.
 * Returns nothing if the `and` has another purpose. */
std::optional<Word> realign_stack(Machine &machine, const Word &pointer, const Word &mask,
                                  bool is_stack_pointer);

/* Gives the region that the stack pointer is in all the room below it, and closes its children. */
void follow_stack_pointer(Machine &machine);

/* Says whether a cell lies in the unused part of a stack, given the stack pointer. */
bool is_below_stack(Memory &memory, const Cell &cell, const Word &top);

/* After a return, forgets all that the routine left below the stack pointer. */
void forget_frame(Machine &machine);

/* Says whether one of a routine's writes can be ignored after `forget_frame`, because the cell is
 * below the stack pointer and was uninitialised before too. */
bool leaves_no_trace(Machine &machine, const Journal::Entry &write);

/* Throws Split if the stack pointer has a few unknown bits, and Stop if it has many. */
void require_known_stack(Machine &machine);
