/* A sight is what an observer sees of one instruction of the concrete machine. */
#pragma once

#include "core/front_end.h"

/* The form says what `values` holds. confirmation.py puts each form into words. */
struct Sight {
    enum Form : u8 {
        Taken,    /* whether a branch is taken */
        Target,   /* where a jump goes */
        Address,  /* the address of an access, and the offset of its last byte if known */
        Division, /* the dividend's low word, the divisor, and the dividend's high word */
        Operand,  /* an operand of a floating-point division or root */
        Mask,
        Repeats,  /* how often a string instruction repeats */
        Reads,    /* how many bytes a string function reads */
        Matches,  /* how many leading bytes of a comparison are equal, and its length */
        Size,     /* the size of an allocation */
        StackTop, /* the stack pointer after an allocation on the stack */
        Passes,   /* the bytes of an argument, or their hash if over 8, and their number */
        Unknown,
    };

    Form form;
    std::array<u64, 3> values;
};

/* An instruction may have several sights, such as one for each element of a vector. */
using Sights = std::vector<Sight>;

/* Each architecture defines these three. They are called before the instruction runs, and add no
 * sight where they cannot tell. They must not be called for the model of a function. */
void see_addresses(const Instruction &instruction, Machine &machine, Sights &sights);
void see_division(const Instruction &instruction, Machine &machine, Sights &sights);
void see_mask(const Instruction &instruction, Machine &machine, Sights &sights);
