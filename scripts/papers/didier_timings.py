"""Didier et al.'s Tables 6 to 11, which need a CPU with AVX-512 IFMA to mean anything."""

from collections.abc import Iterable, Sequence

from ctexp.scripts.papers import didier_printed as printed
from ctexp.scripts.papers.didier_printed import (
    CIOS,
    CLASSIC,
    KARATSUBA,
    MPN,
    OPENSSL,
    OPENSSL_X2,
    TRUNCATED,
    TRUNCATED_KARATSUBA,
    X4,
    X4_CIOS,
)
from ctexp.scripts.papers.judging import (
    FASTER,
    SLOWER,
    Sheet,
    claim,
    evidence,
    judge,
    outcome,
    summarise,
)
from ctexp.scripts.papers.paper import Measurements, Paper, table
from ctexp.scripts.papers.stored import Criterion, PaperClaim, PaperTable

_OTHER_CODE = "The code is ours and the CPU may not be theirs; either can move the balance."
_BASELINES = "The libraries may be newer than theirs, and suit this CPU better."
_NEGLIGIBLE = 0.01
# BN_mod_exp_mont_consttime_x2, "the pair", takes about 0.4 of the time of two single calls if it
# uses IFMA, as in the paper, and the same time if it does not.
_VECTORISED = Criterion(high=0.65)


def _times_faster(factor: float) -> Criterion:
    return Criterion(high=round(1 / factor, 4))


def _having(sheets: Iterable[Sheet], impl: str) -> list[Sheet]:
    return [sheet for sheet in sheets if impl in sheet.labels]


def _speedups(
    statement: str, impl: str, other: str, wanted: Iterable[tuple[Sheet, float]]
) -> PaperClaim:
    found = (sheet.compare(impl, other, _times_faster(factor)) for sheet, factor in wanted)
    return claim(statement, f"{impl} over {other}", found, _BASELINES)


def _over_the_pair(
    statement: str, impl: str, wanted: Iterable[tuple[Sheet, float]], measured: Measurements
) -> PaperClaim:
    """Returns a claim of a gain over OpenSSL's pair, undecided wherever the pair uses no IFMA.

    The paper compares with OpenSSL's IFMA code, which 3.0 has at 1024 bits only. At other sizes the
    pair is two ordinary calls, and a gain over those says nothing about the claim.
    """
    found = []
    for sheet, factor in wanted:
        each = sheet.compare(impl, OPENSSL_X2, _times_faster(factor))
        pair = measured.ticks(OPENSSL_X2, sheet.bits) / measured.ticks(OPENSSL, sheet.bits)
        if each.ratio and judge(summarise(pair), _VECTORISED) != "holds":
            each.verdict = "undecided"
            each.evidence = evidence(
                "OpenSSL's pair takes {:.2f} of the time of two single calls, so this release"
                " shows no IFMA code at this size.",
                pair,
            )
        found.append(each)
    return claim(statement, f"{impl} over {OPENSSL_X2}", found, _BASELINES)


def ordered(
    statement: str, impl: str, other: str, sheets: Sequence[Sheet], first: int
) -> PaperClaim:
    """Claims that `impl` is the faster from `first` bits up, and the slower below."""
    found = (
        sheet.compare(impl, other, FASTER if sheet.bits >= first else SLOWER)
        for sheet in _having(sheets, impl)
    )
    return claim(statement, f"{impl} over {other}", found, _OTHER_CODE)


def _truncation_claims(sheets: Sequence[Sheet], schoolbook: str) -> list[PaperClaim]:
    pairs = {"schoolbook": (TRUNCATED, schoolbook), "Karatsuba": (TRUNCATED_KARATSUBA, KARATSUBA)}
    return [
        ordered(f"Truncation is faster with the {name} product.", *pair, sheets, 0)
        for name, pair in pairs.items()
        if _having(sheets, pair[0])
    ]


def table_6(measured: Measurements) -> PaperTable:
    products, squares = (each.sheets(measured, MPN) for each in (printed.PRODUCTS, printed.SQUARES))

    def better(sheet: Sheet) -> str:
        figures = sheet.quoted[0][1]
        return min(figures, key=figures.__getitem__)

    gmp = claim(
        "The batch is 5 to 9 times faster than GMP.",
        f"the paper's faster row over {MPN}",
        (sheet.compare(better(sheet), MPN, _times_faster(5)) for sheet in products + squares),
        "Our sizes are whole limbs, so GMP's numbers are one limb shorter than in the paper.",
    )
    claims = [
        gmp,
        ordered("Karatsuba multiplies faster from 1024 bits.", KARATSUBA, CLASSIC, products, 1024),
        ordered("Karatsuba squares faster only at 4096 bits.", KARATSUBA, CLASSIC, squares, 4096),
    ]
    note = "The sizes have 5, 10, 20, 40 and 80 digits, as theirs of 260 to 4154 bits have."
    return table("Table 6: eight products", note, products + squares, claims)


def table_7(measured: Measurements) -> PaperTable:
    multiplications = printed.MULTIPLICATIONS.sheets(measured, CLASSIC)
    sheets = multiplications + printed.SQUARINGS.sheets(measured, CLASSIC)
    openssl = claim(
        "The best multiplication is more than 4 times faster than OpenSSL's.",
        f"the paper's fastest row over {OPENSSL}",
        (
            sheet.compare(best, OPENSSL, _times_faster(4))
            for sheet, best in zip(
                multiplications, (TRUNCATED, TRUNCATED_KARATSUBA, TRUNCATED_KARATSUBA), strict=True
            )
        ),
        _BASELINES,
    )
    note = "Each operation takes the result of the one before."
    claims = [*_truncation_claims(sheets, CLASSIC), openssl]
    return table("Table 7: eight Montgomery products", note, sheets, claims)


def table_8(measured: Measurements) -> PaperTable:
    expand, contract = (
        each.sheets(measured, TRUNCATED) for each in (printed.EXPAND, printed.CONTRACT)
    )
    whole = printed.EXPONENTIATIONS.sheets(measured, TRUNCATED)
    negligible = claim(
        "The conversions' cost is negligible (below 1%).",
        "expand and contract over an exponentiation",
        (
            outcome(
                call.title,
                (into.ours[TRUNCATED] + back.ours[TRUNCATED]) / call.ours[TRUNCATED],
                Criterion(high=_NEGLIGIBLE),
            )
            for into, back, call in zip(expand, contract, whole, strict=True)
        ),
        _OTHER_CODE,
    )
    note = "Between eight arrays of limbs and one of word-sliced digits."
    return table("Table 8: conversions", note, expand + contract, [negligible])


def table_9(measured: Measurements) -> PaperTable:
    sheets = printed.EXPONENTIATIONS.sheets(measured, OPENSSL)
    claims = [
        *_truncation_claims(sheets, CIOS),
        ordered(
            "Karatsuba is better only at 4096 bits.", TRUNCATED_KARATSUBA, TRUNCATED, sheets, 4096
        ),
        _speedups(
            "The truncated schoolbook is 3.98, 3.71 and 3.30 times faster than OpenSSL.",
            TRUNCATED,
            OPENSSL,
            zip(sheets, (3.98, 3.71, 3.30), strict=True),
        ),
        _over_the_pair(
            "It is 1.75 and 1.38 times faster than OpenSSL's two at a time.",
            TRUNCATED,
            zip(sheets, (1.75, 1.38), strict=False),
            measured,
        ),
    ]
    note = "Conversions are included, and the work on the modulus is not, except in gmp."
    return table("Table 9: eight exponentiations", note, sheets, claims)


def table_10(measured: Measurements) -> PaperTable:
    sheets = printed.REGISTERS.sheets(measured, X4)
    claims = [
        ordered(f"512-bit registers are faster, {name}.", *pair, sheets, 0)
        for name, pair in (("with CIOS", (CIOS, X4_CIOS)), ("with truncation", (TRUNCATED, X4)))
    ]
    note = "A batch's time, divided by its eight or four lanes."
    return table("Table 10: one exponentiation, by register", note, sheets, claims)


def table_11(measured: Measurements) -> PaperTable:
    sheets = printed.FOUR_LANES.sheets(measured, OPENSSL_X2)
    gain = _over_the_pair(
        "Four truncated lanes are 1.51 and 1.05 times faster than OpenSSL's two.",
        X4,
        zip(sheets, (1.51, 1.05), strict=True),
        measured,
    )
    note = "OpenSSL uses IFMA on 256-bit registers too, if its release has that code for the size."
    return table("Table 11: four exponentiations", note, sheets, [gain])


_PRINTED = (
    printed.PRODUCTS,
    printed.SQUARES,
    printed.MULTIPLICATIONS,
    printed.SQUARINGS,
    printed.EXPAND,
    printed.CONTRACT,
    printed.EXPONENTIATIONS,
    printed.REGISTERS,
    printed.FOUR_LANES,
)
PAPER = Paper(
    citation=printed.CITATION,
    timed=list(dict.fromkeys(job for each in _PRINTED for job in each.jobs())),
    tables=(table_6, table_7, table_8, table_9, table_10, table_11),
    by_minima=True,
)
