/* Remains are what a dead stack frame or a clobbered register still holds. They matter for erasure.
 *
 * To the code, such bytes are uninitialised. But if Machine::keeps_remains is set, they also keep
 * the taint of the secrets that they held, until something overwrites them. They go through forks
 * and summaries like all other contents.
 *
 * A merge adds no secret's taint to a value (see path.h). So once a secret has decided a branch,
 * the remains of every unknown value count as that secret's. An uninitialised value is exempt while
 * it is only moved, or every saved register would count. But what is computed from one may also
 * hold bits that the branch chose, so Machine::use gives it the secret's taint. */
#pragma once

#include "core/front_end.h"

constexpr Taint MAY_BE_SECRET = SECRET | UNMODELLED;

/* This taint marks the dead bytes of a realigned stack that were written, and so have replaced
 * whatever its parent had there. It also marks a register that the C library may have used since a
 * secret decided a branch. */
constexpr Taint OVERWRITTEN = 128;

/* These two return the taints that a value leaves behind, given the secrets that have decided a
 * branch. The second returns a taint for each byte. */
inline Taint remains_of(const Word &value, Taint branched) {
    Taint taint = whole_taint(value.taint);
    bool varies = value.unknown != 0 && (taint & UNINITIALISED) == 0;
    return (taint & MAY_BE_SECRET) | (varies ? branched : PUBLIC);
}
u64 remains_of(const Content &content, Taint branched);

/* Returns the remains of a value that is lost now. If it is a register's value on entry, the
 * summary's key gets only these remains, and not the whole value. */
inline Taint give_up(Machine &machine, const Word &value) {
    machine.echo_given_up[value.echo] = true;
    return remains_of(value, machine.report.branched);
}

/* Returns the content of a cell that is lost before its path can be merged with any other. After a
 * secret branch even a known value may tell which arm ran, so all but zeros get those secrets. */
Content lost_on_one_path(const Machine &machine, Content content);

/* Says whether a cell of a stack holds nothing that the code may use. */
inline bool is_unused(const Content &content) {
    return (content.writer & DEAD) != 0 ||
           (content.writer == NO_WRITER && alike(content, NEVER_WRITTEN));
}

/* Says whether the writer of that content must not be lost: it may be secret, or tell which way a
 * secret branch went. The answer is always no unless Writers::tracks_all is set. */
bool must_name_writer(const Machine &machine, const Content &content);

/* Returns the writer, without the flag DEAD, of a cell that may hold either content. */
Writer writer_of_either(Machine &machine, const Content &a, const Content &b);

/* Turns what a cell of a stack holds into its remains. */
void bury(Machine &machine, Cell &cell);

/* Buries the word that a pop has just read. */
void bury_popped(Machine &machine, const Word &at, const Word &value);

/* Moves the remains of a realigned stack that is about to be closed into its parent, at every
 * distance that the two can have. `cells` are those of the child that were written. */
void bury_in_parent(Machine &machine, Base child, const std::vector<Cell *> &cells);

/* Leaves the remains of the preserved registers below the stack pointer, where the real allocator
 * may save them. After a secret branch, that stack counts as written even if they hold no secret.
 */
void spill_below_stack(Machine &machine, const Convention &convention);

/* These two add the remains to `merged`, which covers `a` and `b`. `are_arms` says that those come
 * from two sides of a branch, and not from two turns of a loop. */
Word with_remains(const Machine &machine, Word merged, const Word &a, const Word &b, bool are_arms);
Content with_remains(Machine &machine, Content merged, const Content &a, const Content &b,
                     bool are_arms);

/* Sets Instruction::outputs by a trial run of the instruction, unless its rule throws. */
void learn_outputs(Machine &machine, Instruction &instruction);
