/* Labels mark pointers that a secret has chosen, but whose distance from one another is public.
 *
 * A loop over a secretly chosen row of a table ends when `row + i` meets `row + n`. Judged by known
 * bits alone, that would be a secret branch. So the instruction that computes `row` gives it a
 * label (see word.h), which survives plain moves and the addition of a constant.
 *
 * A label belongs to one instruction under one chain of calls. It is removed from all older values
 * when that instruction makes another pointer, and when its function returns. So a function's
 * summary never holds a label that its key did not have. */
#pragma once

#include "core/machine.h"

/* Returns the label to add to the value's base, or 0 if it gets none, as when it is not a pointer.
 * An instruction that makes several pointers tells them apart by `which`. */
[[gnu::cold]] Base new_label(Machine &machine, Word value, unsigned which);

HOT bool may_need_label(const Word &value) {
    bool may_point = value.base != ABSOLUTE || value.most() - (u64{1} << 32) < u64{1} << 48;
    return (value.taint & SECRET) != 0 && may_point && !has_label(value);
}

/* Returns a computed value, with a label if it is a secretly chosen pointer. The caller must not
 * hold a labelled Word across this call, since that label may go stale. */
HOT Word labelled(Machine &machine, Word value) {
    if (may_need_label(value)) {
        value.base += new_label(machine, value, 0);
    }
    return value;
}

/* Labels the secretly chosen pointers in those registers. This is used for the arguments and the
 * result of a call, which may have been chosen by instructions that give no label. */
template <typename Slots> void label_registers(Machine &machine, const Slots &slots) {
    for (unsigned slot : slots) {
        if (may_need_label(machine.registers[slot])) {
            if (Base label = new_label(machine, machine.registers[slot], slot)) {
                machine.registers[slot] = machine.get(slot);
                machine.registers[slot].base += label;
            }
        }
    }
}

/* Removes the labels that the current function has given from all values. */
void drop_labels(Machine &machine);

/* Chooses between two values like `choose`. A secret choice between pointers into two objects gives
 * a number, which keeps the bits that are known of both addresses. */
Word choose_address(Machine &machine, const Word &condition, const Word &if_set,
                    const Word &if_clear);

/* Labels the four flags of a comparison if a is sure to be at most b, both signed and unsigned.
 * "Below or equal" is then known to hold, although "below" and "equal" may each be unknown. */
HOT void label_if_at_most(const Word &a, const Word &b, unsigned width,
                          std::initializer_list<Word *> flags) {
    if ((a.unknown | b.unknown) != 0 && (a.base | b.base) == ABSOLUTE && a.most() <= b.bits &&
        b.most() >> (width - 1) == 0) {
        for (Word *flag : flags) {
            flag->base = AT_MOST;
        }
    }
}

/* Says whether these flags are all still those of such a comparison. */
template <typename... Slots> HOT bool say_at_most(Machine &machine, Slots... slots) {
    return ((machine.use_as_term(machine.registers[slots]).base == AT_MOST) && ...);
}
