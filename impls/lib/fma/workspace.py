"""The kernels' arguments, and the numbers in their workspace."""

WORKSPACE, RESULT, A, B = "rdi", "rsi", "rdx", "rcx"

# Where each starts, counted in numbers. kernel.h repeats the first two and the total, 15.
MODULUS = 0
NEGATED_INVERSE = 1
QUOTIENT = 2
DOUBLED = QUOTIENT  # a square is complete before its quotient starts
PRODUCT = 3  # two numbers
HALF_SUMS = (5, 6)
SPREAD = {MODULUS: 7, NEGATED_INVERSE: 11}  # up to four numbers each
