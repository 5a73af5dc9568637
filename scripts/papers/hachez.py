"""Hachez and Quisquater's Tables 2 to 4: their model's predictions, and measurements."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ctexp.harness.numbers import limbs
from ctexp.scripts.papers.judging import FASTER, SLOWER, Sheet, Versus, claim, evidence, outcome
from ctexp.scripts.papers.paper import Measurements, Paper, jobs, table
from ctexp.scripts.papers.stored import (
    INCREASE,
    ClaimOutcome,
    Criterion,
    PaperClaim,
    PaperTable,
    Source,
)

SIZES = (512, 768, 1024, 2048)
STANDARD, HACHEZ, WALTER, LEAKY = "always-subtract", "hachez", "walter", "conditional-subtract"
EXTRA_WORDS = {HACHEZ: 1, WALTER: 2}

# Per cent more time than the standard version, by size: this paper's, then Walter's.
Increases = Mapping[int, tuple[float, float]]
TABLE_2: Increases = {512: (8.5, 17.7), 768: (5.6, 11.7), 1024: (4.2, 8.8), 2048: (2.1, 4.4)}
TABLE_3: Increases = {512: (6.3, 17.6), 768: (4.3, 11.9), 1024: (3.3, 9), 2048: (1.6, 4.5)}
TABLE_4: Increases = {512: (10.9, 24), 768: (7.3, 15.9), 1024: (5.5, 11.9), 2048: (2.7, 5.9)}

_LABELS = {
    STANDARD: "the standard version",
    HACHEZ: "one extra word",
    WALTER: "two extra words",
    LEAKY: "branches, and so leaks",
}
_MODEL_SLACK = 1 / 3  # of the predicted increase; Table 3 is up to 26% below Table 2
_SUBTRACTION = (
    "The model prices the final subtraction at one addition a word, and has no loads, stores or "
    "loop control. On this CPU those may weigh as much as an extra word does."
)


@dataclass(frozen=True)
class Model:
    """The costs of section 4.1 and Table 1, in clock cycles."""

    add: int
    multiply: int
    multiply_zero: int  # by an extra word, which is nearly always zero

    def increase(self, words: int, extra: int) -> float:
        """Returns by how many per cent `extra` words in place of the subtraction slow a product."""
        step = 2 * (self.add + self.multiply) * words + self.add + 2 * self.multiply
        standard = (step + self.add) * words
        longer = (step + 2 * (self.add + self.multiply_zero) * extra) * (words + extra)
        return 100 * (longer / standard - 1)

    def column(self, words: int) -> dict[str, float]:
        extras = {impl: self.increase(words, extra) for impl, extra in EXTRA_WORDS.items()}
        return {STANDARD: 0.0} | extras


ARM7M = Model(add=1, multiply=6, multiply_zero=2)
UNIFORM = Model(add=1, multiply=1, multiply_zero=1)


def _sheets(
    measured: Measurements, name: str, printed: Increases, model: Model, kernel: str | None
) -> list[Sheet]:
    sources = (
        Source(name=name, unit=INCREASE),
        Source(name="model, 32-bit words", unit=INCREASE, published=False),
        Source(name="model, 64-bit words", unit=INCREASE, published=False),
    )
    sheets = []
    for bits in SIZES:
        published = dict(zip((STANDARD, HACHEZ, WALTER), (0, *printed[bits]), strict=True))
        columns = (published, model.column(bits // 32), model.column(limbs(bits)))
        quoted = list(zip(sources, columns, strict=True))
        sheets.append(measured.sheet(bits, STANDARD, _LABELS, quoted, kernel))
    return sheets


def _subtraction(sheet: Sheet) -> str | None:
    standard, hachez, walter = (sheet.ours[impl] for impl in (STANDARD, HACHEZ, WALTER))
    return evidence(
        "The second extra word adds {:+.1%} to the standard time, and the first adds {:+.1%} net "
        "of the subtraction that it replaces.",
        (walter - hachez) / standard,
        hachez / standard - 1,
    )


def _order(sheets: Sequence[Sheet]) -> list[PaperClaim]:
    return [
        Versus(HACHEZ, WALTER, sheets, FASTER).claim(
            "One extra word is faster than Walter's two.",
            "An even number of words may suit the compiled loops better than an odd one.",
        ),
        Versus(HACHEZ, STANDARD, sheets, SLOWER).claim(
            "It remains slower than the standard version.", _SUBTRACTION, _subtraction
        ),
    ]


def _predicts(sheets: Sequence[Sheet], model: Model, conjecture: str) -> list[PaperClaim]:
    def near(bits: int, extra: int) -> Criterion:
        share = model.increase(limbs(bits), extra) / 100
        return Criterion(low=1 + share * (1 - _MODEL_SLACK), high=1 + share * (1 + _MODEL_SLACK))

    return [
        claim(
            f"The model predicts the increase of {impl} (for 64-bit words, to within a third).",
            f"{impl} over {STANDARD}",
            (
                outcome(
                    sheet.title,
                    sheet.ratio(impl, STANDARD),
                    near(sheet.bits, extra),
                    evidence=_subtraction(sheet) if impl == HACHEZ else None,
                    extension=True,  # The paper predicts for 32-bit words, and names no tolerance.
                )
                for sheet in sheets
            ),
            conjecture,
        )
        for impl, extra in EXTRA_WORDS.items()
    ]


def table_2(measured: Measurements) -> PaperTable:
    sheets = _sheets(measured, "published prediction", TABLE_2, ARM7M, "mul")
    early = f"The ARM7M multiplies a zero word faster, and x86-64 does not. {_SUBTRACTION}"
    note = (
        "The model has an addition at 1 cycle, and a multiplication at 6, or 2 by a zero word. The "
        "paper's words have 32 bits and ours 64, which doubles the weight of an extra one."
    )
    claims = _order(sheets) + _predicts(sheets, ARM7M, early)
    return table("Table 2: a multiplication, by the ARM7M model", note, sheets, claims)


def table_3(measured: Measurements) -> PaperTable:
    sheets = _sheets(measured, "measured on an ARM7M", TABLE_3, ARM7M, None)
    small, large = sheets[0], sheets[-1]
    shrinks = claim(
        "The increase shrinks as the modulus grows.",
        f"the ratio to {STANDARD} at {large.bits} bits over that at {small.bits}",
        (
            outcome(
                impl,
                large.ratio(impl, STANDARD) / small.ratio(impl, STANDARD),
                FASTER,
                [(100 + TABLE_3[large.bits][index]) / (100 + TABLE_3[small.bits][index])],
            )
            for index, impl in enumerate(EXTRA_WORDS)
        ),
        "The subtraction that is saved may weigh most at the smallest size.",
    )
    note = (
        "All rows square and multiply for every bit, in C. The model is Table 2's, for one "
        "multiplication, as the paper compares them."
    )
    return table("Table 3: an exponentiation", note, sheets, [*_order(sheets), shrinks])


def table_4(measured: Measurements) -> PaperTable:
    sheets = _sheets(measured, "published prediction", TABLE_4, UNIFORM, "mul")
    note = "Every addition and multiplication takes one cycle. The measurements are Table 2's."

    def beats_arm7m(sheet: Sheet) -> ClaimOutcome:
        more = ARM7M.column(limbs(sheet.bits))
        criterion = Criterion(high=(100 + more[HACHEZ]) / (100 + more[WALTER]))
        return outcome(sheet.title, sheet.ratio(HACHEZ, WALTER), criterion)

    gain = claim(
        "A constant-time multiplier gains more over Walter's version than the ARM7M's does.",
        f"{HACHEZ} over {WALTER}, held to the ARM7M model for as many words",
        map(beats_arm7m, sheets),
        "Costs that do not grow with the words may dilute the gain.",
    )
    claims = [gain, *_predicts(sheets, UNIFORM, _SUBTRACTION)]
    return table("Table 4: a multiplication, by the uniform model", note, sheets, claims)


PAPER = Paper(
    citation="Hachez and Quisquater, Montgomery Exponentiation with no Final Subtractions (2000)",
    timed=jobs(_LABELS, SIZES, (None, "mul")),
    tables=(table_2, table_3, table_4),
)
