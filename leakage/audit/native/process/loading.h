/* Loads a program, as Linux does for execve. */
#pragma once

#include "process/command.h"
#include "process/space.h"

struct Start {
    u64 instruction, stack_pointer;
    Range stack;
};

/* Maps the program, its interpreter and its stack. Throws std::runtime_error if it cannot. */
Start load_program(const Command &command, AddressSpace &space);
