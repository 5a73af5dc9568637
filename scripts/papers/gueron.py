"""Gueron's Tables 1 to 3, his choice of window, and his shortcuts."""

import functools
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from ctexp.scripts.papers.judging import (
    FASTER,
    Estimate,
    Sheet,
    Versus,
    claim,
    evidence,
    outcome,
    saves,
)
from ctexp.scripts.papers.paper import Measurements, Paper, inside, jobs, table
from ctexp.scripts.papers.stored import Criterion, PaperClaim, PaperTable, Source

SIZES = (512, 1024)
HIS_BITS = 512  # At 1024 bits he claims only the gain over OpenSSL.
KERNELS = ("mul", "sqr")

BYTES, WORDS, DWORDS = "scatter-byte-w5", "scatter-word-w5", "scatter-dword-w4"
FOLDING, ALGORITHM_2, ALGORITHM_3 = "two-step-folding", "gueron-alg2", "gueron-alg3"
OPENSSL, OPENSSL_UNPROTECTED, SLIDING = "openssl", "openssl-mont", "sliding-window"
WINDOWS = {w: f"window-w{w}" for w in range(1, 7)}
TWINS = {WINDOWS[4]: DWORDS, WINDOWS[5]: WORDS}  # one algorithm and table, built twice

# Cycles at 512 bits, on each of these processors.
Cycles = Mapping[str, tuple[int, int]]
PROCESSORS = (Source(name="Core i5-750", unit="cycles"), Source(name="Core i5-2500", unit="cycles"))
TABLE_1: Mapping[str, Cycles] = {
    "mul": {OPENSSL: (924, 594), FOLDING: (710, 453), DWORDS: (623, 423)},
    "sqr": {FOLDING: (588, 401), DWORDS: (571, 368)},
}
TABLE_2: Cycles = {
    BYTES: (675_000, 435_400),
    WORDS: (648_715, 421_422),
    DWORDS: (642_481, 411_270),
}
TABLE_3: Cycles = {
    OPENSSL_UNPROTECTED: (625_000, 413_600),
    OPENSSL: (675_000, 435_400),
    FOLDING: (399_668, 258_133),
    DWORDS: (383_280, 249_962),
}

_PRIMITIVES = {
    OPENSSL: "BN_mod_mul_montgomery",
    ALGORITHM_2: "WW-MM, Algorithm 4",
    FOLDING: "TSF-AMM, Algorithm 6",
    DWORDS: "WW-AMM, Algorithm 5",
}
_LAYOUTS = {BYTES: "w=5, bytes", WORDS: "w=5, 16-bit words", DWORDS: "w=4, 32-bit dwords"}
_WHOLE = {
    OPENSSL_UNPROTECTED: "OpenSSL, not constant-time",
    OPENSSL: "OpenSSL, constant-time",
    FOLDING: "TSF-AMM, w=5",
    DWORDS: "WW-AMM, w=4",
}
_SWEEP = {impl: f"Algorithm 7, w={w}" for w, impl in WINDOWS.items()}
_FLOWS = {
    ALGORITHM_2: "Algorithm 2, on WW-MM",
    ALGORITHM_3: "Algorithm 3, on WW-AMM",
    WORDS: "Algorithm 7, on WW-AMM",
}
_BASELINES = {
    SLIDING: "unprotected",
    DWORDS: "hides the cache line",
    "masked-scan": "hides every address",
}

_CARRIED = "The paper has figures for 512 bits only, and we extend its criteria to 1024."
_NEWER_OPENSSL = (
    "The paper's rival is OpenSSL 1.0.0d. Later releases took in this work and have their own "
    "squaring and gathering code, so the rival is no longer the same."
)
_CHEAP_TABLES = (
    "A core that runs loads out of order can overlap a retrieval with the products around it, "
    "which leaves less for a cheaper table to save."
)


def twin_gap(measured: Measurements) -> float:
    """Returns the largest relative difference in time between two builds of one algorithm.

    It can exceed what their intervals allow, so it serves as the run's own error.
    """
    gaps = [
        abs(measured.ticks(impl, bits)[0] / measured.ticks(twin, bits)[0] - 1)
        for impl, twin in TWINS.items()
        for bits in SIZES
    ]
    return float(np.nanmax([0, *gaps]))


def _sheets(
    measured: Measurements,
    baseline: str,
    labels: Mapping[str, str],
    printed: Cycles | None = None,
    kernel: str | None = None,
) -> list[Sheet]:
    quoted = [
        (source, {impl: cycles[index] for impl, cycles in printed.items()})
        for index, source in enumerate(PROCESSORS)
        if printed
    ]
    sheets = (
        measured.sheet(b, baseline, labels, quoted if b == HIS_BITS else [], kernel) for b in SIZES
    )
    margin = twin_gap(measured)
    return [replace(s, margin=margin, extension=s.bits != HIS_BITS) for s in sheets]


def products(bits: int, w: int) -> tuple[int, int]:
    """Returns the squarings and multiplications of Algorithm 7, with the two conversions."""
    k, pairs = (bits - 1) // w, 2 ** (w - 1) - 1
    return pairs + k * w, pairs + k + 2


def _arithmetic(measured: Measurements, bits: int, w: int, impl: str = DWORDS) -> Estimate:
    """Returns the ticks that Algorithm 7's products alone would take with `impl`'s kernels."""
    squarings, multiplications = products(bits, w)
    mul, sqr = (measured.ticks(impl, bits, kernel) for kernel in KERNELS)
    return squarings * sqr + multiplications * mul


def _beyond_products(measured: Measurements, bits: int, windows: Mapping[str, int]) -> str | None:
    parts = [f"{impl} {{:,.0f}} and {{:,.0f}}" for impl in windows]
    values: list[Estimate] = []
    for impl, w in windows.items():
        arithmetic = _arithmetic(measured, bits, w)
        values += [arithmetic, measured.ticks(impl, bits) - arithmetic]
    lead = "Ticks in Algorithm 7's products at the kernels' times, and ticks left over: "
    return evidence(lead + "; ".join(parts) + ".", *values)


def _kernels_against(measured: Measurements, bits: int, rival: str) -> str | None:
    ratios = (measured.ticks(DWORDS, bits, k) / measured.ticks(rival, bits, k) for k in KERNELS)
    sentence = f"Alone, WW-AMM's mul takes {{:.3f}} and its sqr {{:.3f}} of the time of {rival}'s."
    return evidence(sentence, *ratios)


def _inside_openssl(measured: Measurements, bits: int) -> str | None:
    return evidence(
        "OpenSSL's exponentiation takes {:.3f} of the time that the products for w=5 would take "
        "through BN_mod_mul_montgomery, and {:.3f} of what they take on WW-AMM.",
        *(
            measured.ticks(OPENSSL, bits) / _arithmetic(measured, bits, 5, impl)
            for impl in (OPENSSL, DWORDS)
        ),
    )


def table_1(measured: Measurements) -> PaperTable:
    mul, sqr = (_sheets(measured, DWORDS, _PRIMITIVES, TABLE_1[k], k) for k in KERNELS)
    pairs = zip(TABLE_1["sqr"][DWORDS], TABLE_1["mul"][DWORDS], strict=True)
    printed = {HIS_BITS: [square / product for square, product in pairs]}
    squaring = (
        outcome(
            f"{s.bits} bits",
            s.ours[DWORDS] / m.ours[DWORDS],
            FASTER,
            printed.get(s.bits, []),
            margin=s.margin,
            extension=s.extension,
        )
        for m, s in zip(mul, sqr, strict=True)
    )
    claims = [
        Versus(DWORDS, FOLDING, mul + sqr, FASTER).claim(
            "WW-AMM is faster than two-step folding.",
            "Folding has fewer dependent reduction steps, which a wide core may reward.",
        ),
        Versus(DWORDS, OPENSSL, mul, FASTER).claim(
            "WW-AMM is faster than OpenSSL's multiplication.", _NEWER_OPENSSL
        ),
        Versus(DWORDS, ALGORITHM_2, mul + sqr, FASTER).claim(
            "The simpler condition makes AMM faster than MM (section 4).",
            "The comparison with m is short enough for code placement to outweigh it.",
        ),
        claim(
            "A squaring is faster than a multiplication.",
            "WW-AMM's sqr over its mul",
            squaring,
            "Doubling the cross products may cost what leaving half of them out saves.",
        ),
    ]
    note = f"One product, each waiting for the one before. {_CARRIED}"
    return table("Table 1: multiplication and squaring", note, mul + sqr, claims)


def _outside_openssl(measured: Measurements, bits: int, impl: str, other: str) -> str | None:
    alone = measured.ticks(impl, bits)
    return evidence(
        f"Outside OpenSSL, {impl} takes {{:.3f}} of the time of {other}. Two of its"
        " exponentiations are {:.0%} of a signature.",
        alone / measured.ticks(other, bits),
        2 * alone / measured.ticks(inside(impl), bits),
    )


def table_2(measured: Measurements) -> PaperTable:
    labels = {inside(impl): label for impl, label in _LAYOUTS.items()}
    printed = {inside(impl): cycles for impl, cycles in TABLE_2.items()}
    sheets = _sheets(measured, inside(BYTES), labels, printed)

    def layouts(statement: str, impl: str, other: str, criterion: Criterion) -> PaperClaim:
        return Versus(inside(impl), inside(other), sheets, criterion).claim(
            statement, _CHEAP_TABLES, lambda it: _outside_openssl(measured, it.bits, impl, other)
        )

    claims = [
        layouts("Scattering words is faster than scattering bytes.", WORDS, BYTES, FASTER),
        layouts("Dwords with w=4 are faster than words with w=5.", DWORDS, WORDS, FASTER),
        layouts("Dwords with w=4 save at least 4.8% over bytes.", DWORDS, BYTES, saves(4.8)),
    ]
    note = (
        "As in the paper, the three tables run inside OpenSSL. Its figures are for one "
        "exponentiation. Ours are for an RSA signature through the provider, which is two of them "
        f"on WW-AMM, with blinding and a check. {_CARRIED}"
    )
    return table("Table 2: storing and retrieving the powers", note, sheets, claims)


def table_3(measured: Measurements) -> PaperTable:
    sheets = _sheets(measured, OPENSSL, _WHOLE, TABLE_3)
    both_his = [replace(sheet, extension=False) for sheet in sheets]
    gains = {512: saves(43 - 2), 1024: saves(40 - 2)}
    claims = [
        claim(
            "WW-AMM is about 43% faster than OpenSSL at 512 bits, and about 40% at 1024.",
            f"{DWORDS} over {OPENSSL}",
            (
                s.compare(DWORDS, OPENSSL, gains[s.bits], _inside_openssl(measured, s.bits))
                for s in both_his
            ),
            _NEWER_OPENSSL,
        ),
        Versus(DWORDS, FOLDING, sheets, saves(3)).claim(
            "It is at least 3% faster than two-step folding.",
            "The paper compares two authors' code, so tuning may be part of its gap.",
            lambda sheet: _kernels_against(measured, sheet.bits, FOLDING),
        ),
        Versus(OPENSSL_UNPROTECTED, OPENSSL, sheets, Criterion(low=0.925, high=0.955)).claim(
            "Doing without OpenSSL's mitigation saves 5 to 7%.",
            "OpenSSL's two functions no longer share their arithmetic, so they differ by more "
            "than the mitigation.",
        ),
    ]
    note = f"OpenSSL is the installed release, and the paper's is 1.0.0d. {_CARRIED}"
    return table("Table 3: whole exponentiations", note, sheets, claims)


def window_sweep(measured: Measurements) -> PaperTable:
    sheets = _sheets(measured, WINDOWS[4], _SWEEP)
    others = [impl for w, impl in WINDOWS.items() if w != 4]
    outcomes = (
        outcome(
            sheet.title,
            functools.reduce(np.maximum, (sheet.ratio(WINDOWS[4], impl) for impl in others)),
            FASTER,
            evidence=_beyond_products(measured, sheet.bits, {WINDOWS[w]: w for w in (4, 5, 6)}),
            margin=sheet.margin,
            extension=sheet.extension,
        )
        for sheet in sheets
    )
    wins = claim("w=4 is the best window.", "w=4 over the best other", outcomes, _CHEAP_TABLES)
    note = (
        "Each window scatters its table in the widest pieces that keep to the cache lines. The "
        "paper has no such table, and claims w=4 for 512 bits only. We ask the same at 1024 bits."
    )
    return table("Window sweep: w from 1 to 6", note, sheets, [wins])


def shortcuts(measured: Measurements) -> PaperTable:
    sheets = _sheets(measured, ALGORITHM_3, _FLOWS)
    claims = [
        Versus(WORDS, ALGORITHM_3, sheets, FASTER).claim(
            "Algorithm 7's shortcuts make it faster than Algorithm 3.",
            "They save only 1 or 2% of the products, which code placement can outweigh.",
        ),
        Versus(ALGORITHM_3, ALGORITHM_2, sheets, FASTER).claim(
            "Algorithm 3, on AMM, is faster than Algorithm 2, on MM.",
            "The comparison with m may overlap with the next product.",
            lambda sheet: _kernels_against(measured, sheet.bits, ALGORITHM_2),
        ),
    ]
    note = "All three have w=5 and scatter words. The paper gives no figures."
    return table("Algorithms 2, 3 and 7: the shortcuts", note, sheets, claims)


def unprotected_baseline(measured: Measurements) -> PaperTable:
    sheets = [replace(s, extension=True) for s in _sheets(measured, SLIDING, _BASELINES)]
    costs = Versus(SLIDING, DWORDS, sheets, FASTER).claim(
        "Protection costs time: a sliding window is faster.",
        "Scanning the exponent bit by bit may cost what the fewer products save.",
    )
    note = (
        "The paper has no sliding window. Ours shows the price of protection on one arithmetic, "
        "which Table 3's OpenSSL rows may not share."
    )
    return table("Sliding window: the unprotected baseline", note, sheets, [costs])


def control(measured: Measurements) -> PaperTable:
    sheets = [
        sheet
        for impl, twin in TWINS.items()
        for sheet in _sheets(measured, twin, dict.fromkeys((twin, impl), _LAYOUTS[twin]))
    ]
    note = (
        "Each pair is the same algorithm on the same table in two binaries, so its ratio should be "
        f"1. The largest departure, {twin_gap(measured):.1%}, is the ± that widens the interval of "
        "every verdict above."
    )
    return table("Control: one algorithm built twice", note, sheets, [])


PAPER = Paper(
    citation="Gueron, Efficient Software Implementations of Modular Exponentiation (2011)",
    timed=[
        *jobs(_LAYOUTS | _WHOLE | _SWEEP | _FLOWS | _BASELINES, SIZES),
        *jobs(_PRIMITIVES, SIZES, KERNELS),
    ],
    signing=jobs(_LAYOUTS, SIZES),
    tables=(table_1, table_2, table_3, window_sweep, shortcuts, unprotected_baseline, control),
    guerons_counts=True,
)
