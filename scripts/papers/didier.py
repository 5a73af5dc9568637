"""Didier et al.'s tables for a CPU without IFMA, and the choice of tables for this CPU."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from ctexp.harness.build import present_kernels
from ctexp.scripts.papers import didier_printed as printed
from ctexp.scripts.papers import didier_timings
from ctexp.scripts.papers.didier_printed import (
    CIOS,
    CLASSIC,
    FMA_CLASSIC,
    FMA_TRUNCATED,
    KARATSUBA,
    TRUNCATED,
)
from ctexp.scripts.papers.judging import Sheet, claim, outcome
from ctexp.scripts.papers.paper import Measurements, Paper, PaperJob, table
from ctexp.scripts.papers.stored import Criterion, PaperTable, Source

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
class CountedKernel:
    name: str
    impl: str
    kernel: str
    formula: Callable[[int], Sequence[float]]  # from the digits to the counts, in _ROWS' order


def _schoolbook(multiplications: Callable[[int], int]) -> Callable[[int], Sequence[float]]:
    return lambda t: (multiplications(t), 2 * t - 2, 2 * t - 2, 2 * t - 2)


_FULL = _schoolbook(lambda t: 2 * t**2)
TABLE_2 = (
    CountedKernel("multiplication", CLASSIC, "product", _FULL),
    CountedKernel("squaring", CLASSIC, "square", _schoolbook(lambda t: t * (t + 1))),
)
TABLE_4 = (
    CountedKernel(
        "multiplication",
        KARATSUBA,
        "product",
        lambda t: (3 / 2 * t**2, 8 * t - 6, 10 * t - 7, 8 * t - 6),
    ),
    CountedKernel(
        "squaring",
        KARATSUBA,
        "square",
        lambda t: (3 / 4 * t * (t + 2), 10 * t - 1, 9 * t + 3, 7 * t + 4),
    ),
)
TABLE_5 = (
    CountedKernel("B_fma", CLASSIC, "product-add", _FULL),
    CountedKernel(
        "truncated B_fma",
        TRUNCATED,
        "product-add",
        lambda t: (t**2 + 3 / 2 * t - 1, t, t + 2, (t + 2) + (t - 1)),
    ),
)


def _counts(
    title: str, remark: str, rows: Sequence[CountedKernel], measured: Measurements
) -> PaperTable:
    sheets, outcomes = [], []
    for row in rows:
        for bits, digits in _DIGITS.items():
            job, name = PaperJob(row.impl, bits, row.kernel), f"{row.name}, {digits} digits"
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


def _gain_rows(each: printed.Printed, classic: str, truncated: str) -> printed.Printed:
    """Returns the published rows without and with truncation, under the names of our builds.

    Table 9 has no classic row, so its CIOS row stands in. CIOS does only the multiplications, which
    are one product in five or six.
    """
    before = each.rows.get(CLASSIC) or each.rows[CIOS]
    return dataclasses.replace(each, rows={classic: before, truncated: each.rows[TRUNCATED]})


def _without_ifma(classic: str, truncated: str, sizes: Sequence[int], lanes: str) -> Paper:
    operations = (printed.MULTIPLICATIONS, printed.SQUARINGS, printed.EXPONENTIATIONS)
    panels = [(_gain_rows(each, classic, truncated), bits) for each in operations for bits in sizes]

    def gain(measured: Measurements) -> PaperTable:
        sheets = [each.sheet(measured, bits, classic) for each, bits in panels]
        note = (
            f"This CPU has no IFMA. Ours are {lanes}, so only the ratios bear on the schoolbook"
            " rows of Tables 7 and 9. Times are for eight operations. The published exponentiation"
            " without truncation multiplies by CIOS."
        )
        faster = didier_timings.ordered("Truncation is faster.", truncated, classic, sheets, 0)
        return table("The gain of truncation on this CPU", note, sheets, [faster])

    counted = [row for _, _, rows in _COUNTS for row in rows]
    return Paper(
        citation=printed.CITATION,
        timed=[PaperJob(impl, bits, each.kernel) for each, bits in panels for impl in each.rows],
        tables=[*(functools.partial(_counts, *each) for each in _COUNTS), gain],
        emulated=[PaperJob(row.impl, bits, row.kernel) for row in counted for bits in _DIGITS],
        by_minima=True,
    )


ON_FMA = _without_ifma(FMA_CLASSIC, FMA_TRUNCATED, printed.SIZES, "four lanes of AVX2 doubles")
# Checking the portable lanes at 4096 bits would take minutes.
PORTABLE = _without_ifma(CLASSIC, TRUNCATED, printed.SIZES[:2], "eight lanes in plain C")


def for_this_cpu() -> Paper:
    kernels = present_kernels()
    return didier_timings.PAPER if "ifma" in kernels else ON_FMA if "fma" in kernels else PORTABLE
