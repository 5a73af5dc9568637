"""Didier et al.: their timings on a CPU with IFMA, and elsewhere what can be had without one."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from ctexp.harness import host
from ctexp.scripts.papers import didier_printed as printed
from ctexp.scripts.papers import didier_timings
from ctexp.scripts.papers.didier_printed import (
    CIOS,
    CLASSIC,
    KARATSUBA,
    TRUNCATED,
    TRUNCATED_KARATSUBA,
)
from ctexp.scripts.papers.judging import Sheet, claim, outcome
from ctexp.scripts.papers.paper import Job, Measurements, Paper, table
from ctexp.scripts.papers.tables import Criterion, Source, Table

_IFMA = {"avx512f", "avx512vl", "avx512ifma"}
_MADD = "VPMADD52"
_ROWS = {
    _MADD: "vpmadd52luq and vpmadd52huq",
    "shifts": "vector shifts",
    "additions": "vector additions and subtractions",
    "maskings": "vector logic",
    "all": "with loads, copies and loop control",
}
_FORMULA = Source(name="the paper's formula", unit="instructions")
_EXACT = Criterion(low=0.999, high=1.001)
_DIGITS = {1024: 20, 2048: 40}  # Table 4's formulas are for one level of Karatsuba


@dataclass(frozen=True)
class Counted:
    name: str
    impl: str
    kernel: str
    formula: Callable[[int], Sequence[float]]  # from t52, in the order of _ROWS


def _schoolbook(multiplications: Callable[[int], int]) -> Callable[[int], Sequence[float]]:
    return lambda t: (multiplications(t), 2 * t - 2, 2 * t - 2, 2 * t - 2)


_FULL = _schoolbook(lambda t: 2 * t**2)
TABLE_2 = (
    Counted("multiplication", CLASSIC, "product", _FULL),
    Counted("squaring", CLASSIC, "square", _schoolbook(lambda t: t * (t + 1))),
)
TABLE_4 = (
    Counted(
        "multiplication",
        KARATSUBA,
        "product",
        lambda t: (3 / 2 * t**2, 8 * t - 6, 10 * t - 7, 8 * t - 6),
    ),
    Counted(
        "squaring",
        KARATSUBA,
        "square",
        lambda t: (3 / 4 * t * (t + 2), 10 * t - 1, 9 * t + 3, 7 * t + 4),
    ),
)
TABLE_5 = (
    Counted("B_fma", CLASSIC, "product-add", _FULL),
    Counted(
        "truncated B_fma",
        TRUNCATED,
        "product-add",
        lambda t: (t**2 + 3 / 2 * t - 1, t, t + 2, (t + 2) + (t - 1)),
    ),
)


def _counts(title: str, remark: str, rows: Sequence[Counted], measured: Measurements) -> Table:
    sheets, outcomes = [], []
    for row in rows:
        for bits, digits in _DIGITS.items():
            job, name = Job(row.impl, bits, row.kernel), f"{row.name}, {digits} digits"
            ours = {kind: measured.instructions(job, kind) for kind in _ROWS}
            formula = dict(zip(_ROWS, row.formula(digits), strict=False))
            sheets.append(Sheet(name, bits, _MADD, _ROWS, ours, [(_FORMULA, formula)]))
            outcomes.append(outcome(name, ours[_MADD] / formula[_MADD], _EXACT))
    agrees = claim(
        "The formula gives the number of VPMADD52.",
        "the count over the formula",
        outcomes,
        "A formula that is too low may be a misprint.",
    )
    note = f"Executed by our IFMA build under the Bochs emulator, which shows no speed. {remark}"
    return table(title, note, sheets, [agrees], unit="instructions")


_COUNTS = (
    ("Table 2: schoolbook products", "Ours also adds two sums for each column.", TABLE_2),
    ("Table 4: Karatsuba products", "Ours carries once, after combining the three.", TABLE_4),
    (
        "Table 5: the step T + q N",
        "Theorem 2 keeps t² + 2t − 1 half products, which is t/2 more than the table has. Its ORs "
        "are among the maskings here; ours rounds instead.",
        TABLE_5,
    ),
)

# Table 9's row without truncation multiplies by CIOS, which is one product in five or six.
_WHOLE = dataclasses.replace(
    printed.EXPONENTIATIONS,
    rows={**printed.EXPONENTIATIONS.rows, CLASSIC: printed.EXPONENTIATIONS.rows[CIOS]},
)


def _without_ifma(sizes: Sequence[int], impls: Sequence[str]) -> Paper:
    panels = [
        (each, bits, [impl for impl in impls if impl in each.at(bits)])
        for each in (printed.MULTIPLICATIONS, printed.SQUARINGS, _WHOLE)
        for bits in sizes
    ]

    def gain(measured: Measurements) -> Table:
        sheets = [each.sheet(measured, bits, CLASSIC, rows) for each, bits, rows in panels]
        note = (
            "This CPU has no IFMA. These are the eight portable lanes, one scalar multiplication "
            "at a time, so only the ratios bear on Tables 7 and 9. The published exponentiation "
            f"beside {CLASSIC} multiplies by CIOS."
        )
        claims = didier_timings.truncation_claims(sheets, CLASSIC)
        return table("The gain of truncation on this CPU", note, sheets, claims)

    counted = [row for _, _, rows in _COUNTS for row in rows]
    return Paper(
        citation=printed.CITATION,
        timed=[Job(impl, bits, each.kernel) for each, bits, rows in panels for impl in rows],
        tables=[*(functools.partial(_counts, *each) for each in _COUNTS), gain],
        emulated=[Job(row.impl, bits, row.kernel) for row in counted for bits in _DIGITS],
        by_minima=True,
    )


# Checking the portable lanes at 4096 bits would alone use up the quick profile.
WITHOUT_IFMA = dataclasses.replace(
    _without_ifma(printed.SIZES, (CLASSIC, TRUNCATED, KARATSUBA, TRUNCATED_KARATSUBA)),
    quick=_without_ifma(printed.SIZES[:2], (CLASSIC, TRUNCATED)),
)
PAPER = didier_timings.PAPER if host.cpu_features() >= _IFMA else WITHOUT_IFMA
