"""The kernels that are built, as tuned on Zen 5. A size between two of them uses the larger."""

from shape import Shape

# For each number of digits n, the digits h of a fold. A fold's table has h n digits, and two tables
# must fit the L1 cache.
_FOLDS = {
    **{n: n for n in (3, 5, 8, 10, 12, 15, 20, 24, 25, 28, 30, 32, 36, 40, 44)},
    **dict.fromkeys((48, 50, 56, 60, 64), 24),
    **dict.fromkeys((72, 79, 88, 99), 16),
    **dict.fromkeys((119, 139, 158, 198, 237, 276, 316), 8),
}

# For each width K of a strip, the numbers of digits that use it. A strip of under eight digits has
# too few independent sums to keep the multipliers busy, but can still beat padding to a wider one.
_STRIPS = {
    2: (2,),
    3: (3,),
    5: (5, 15, 25),
    6: (12,),
    8: (8,),
    9: (18, 36, 45),
    10: (10, 20, 30, 40, 50, 60, 70, 80, 90, 100, 120, 140, 160, 200, 240, 280, 320),
}

SPREAD = [Shape(n, 4 if n <= 10 else 5, fold=h) for n, h in _FOLDS.items()]
SLICED = [
    Shape(n, 4 if n <= 12 else 5 if n < 40 else 6, strip=k)
    for n, k in sorted((n, k) for k, served in _STRIPS.items() for n in served)
]
