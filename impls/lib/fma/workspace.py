"""The kernels' arguments, and the numbers in their workspace."""

WORKSPACE, RESULT, A, B = "rdi", "rsi", "rdx", "rcx"

# Where each item starts in the workspace, counted in numbers. kernel.h repeats the first two and
# the last.
MODULUS = 0
NEGATED_INVERSE = 1
QUOTIENT = 2
DOUBLED = QUOTIENT  # a square is complete before its quotient starts
PRODUCT = 3  # two numbers
HALF_SUMS = (5, 6)
# One for a whole fold and one for a shorter one. Kernels with folds do not need HALF_SUMS.
TABLE_SURPLUS = HALF_SUMS
DIGIT_SURPLUS = 7
PADDED = {MODULUS: 8, NEGATED_INVERSE: 10}  # two numbers each
CONSTANT_SURPLUS = {NEGATED_INVERSE: 12, MODULUS: 13}  # one number, and two
FOLD_TABLE = 15  # a number for each row
