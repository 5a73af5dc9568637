"""The figures of Didier et al.'s Tables 6 to 11, and how to set ours beside them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ctexp.scripts.papers.judging import Sheet
from ctexp.scripts.papers.paper import Measurements, PaperJob
from ctexp.scripts.papers.stored import Source

CITATION = (
    "Didier, El Mrabet, Glandus and Robert, Truncated multiplication and batch software SIMD "
    "AVX512 implementation for faster Montgomery multiplications and modular exponentiation (2024)"
)
SIZES = (1024, 2048, 4096)

CLASSIC, CIOS, TRUNCATED = "didier-classic", "didier-cios", "didier-truncated"
KARATSUBA, TRUNCATED_KARATSUBA = "didier-karatsuba", "didier-karatsuba-truncated"
X4, X4_CIOS = "didier-x4", "didier-x4-cios"
FMA_CLASSIC, FMA_TRUNCATED = "fma-classic", "fma-truncated"
MPN, GMP, OPENSSL, OPENSSL_X2 = "didier-gmp", "gmp", "openssl", "openssl-x2"

LABELS = {
    CLASSIC: "schoolbook, Algorithm 3",
    CIOS: "schoolbook, Algorithms 3 and 4",
    TRUNCATED: "schoolbook, truncated",
    KARATSUBA: "Karatsuba, Algorithm 3",
    TRUNCATED_KARATSUBA: "Karatsuba, truncated",
    X4: "256-bit registers, truncated",
    X4_CIOS: "256-bit registers, Algorithms 3 and 4",
    FMA_CLASSIC: "Algorithm 3",
    FMA_TRUNCATED: "truncated",
    MPN: "GMP's mpn functions",
    GMP: "mpn_sec_powm",
    OPENSSL: "OpenSSL, one at a time",
    OPENSSL_X2: "BN_mod_exp_mont_consttime_x2",
}
_SOURCE = Source(name="Core i7-1165G7", unit="cycles")


@dataclass(frozen=True)
class Printed:
    """One operation's figures for a batch. None marks a size that the paper did not implement."""

    kernel: str | None
    sizes: Sequence[int]
    rows: Mapping[str, Sequence[float | None]]
    batch: int = 8
    cycles: int = 1  # how many cycles one unit of the figures is

    def at(self, bits: int) -> dict[str, float]:
        column = {impl: row[self.sizes.index(bits)] for impl, row in self.rows.items()}
        return {impl: self.cycles * figure for impl, figure in column.items() if figure}

    def jobs(self) -> list[PaperJob]:
        return [PaperJob(impl, bits, self.kernel) for bits in self.sizes for impl in self.at(bits)]

    def sheet(self, measured: Measurements, bits: int, baseline: str) -> Sheet:
        figures = self.at(bits)
        labels = {impl: LABELS[impl] for impl in figures}
        ours = {impl: self.batch * measured.ticks(impl, bits, self.kernel) for impl in labels}
        title = f"{self.kernel}, {bits} bits" if self.kernel else f"{bits} bits"
        return Sheet(title, bits, baseline, labels, ours, [(_SOURCE, figures)])

    def sheets(self, measured: Measurements, baseline: str) -> list[Sheet]:
        return [self.sheet(measured, bits, baseline) for bits in self.sizes]


PRODUCTS = Printed(
    "product",
    (256, 512, *SIZES),
    {
        MPN: (574, 1526, 5213, 16361, 50099),
        CLASSIC: (61, 223, 890, 4076, 16326),
        KARATSUBA: (None, 258, 849, 3054, 10367),
    },
)
SQUARES = Printed(
    "square",
    PRODUCTS.sizes,
    {
        MPN: (376, 967, 2994, 9871, 31322),
        CLASSIC: (49, 149, 501, 1898, 8923),
        KARATSUBA: (None, 220, 622, 1964, 6882),
    },
)
MULTIPLICATIONS = Printed(
    "mul",
    SIZES,
    {
        MPN: (9862, 35497, 120342),
        OPENSSL: (7949, 29928, 116898),
        CLASSIC: (2276, 8696, 38609),
        CIOS: (2162, 8936, 42730),
        TRUNCATED: (1847, 7306, 30492),
        KARATSUBA: (2423, 8400, 34628),
        TRUNCATED_KARATSUBA: (None, 7286, 27594),
    },
)
SQUARINGS = Printed(
    "sqr",
    SIZES,
    {
        MPN: (8358, 30465, 101373),
        CLASSIC: (1885, 7154, 32107),
        TRUNCATED: (1439, 5548, 23413),
        KARATSUBA: (2191, 7330, 28841),
        TRUNCATED_KARATSUBA: (None, 6202, 23736),
    },
)
# Table 8's caption says thousands of cycles. Its rows say cycles, as "negligible" requires.
EXPAND = Printed("expand", SIZES, {TRUNCATED: (1165, 2411, 4790)})
CONTRACT = Printed("contract", SIZES, {TRUNCATED: (1726, 3274, 6505)})
EXPONENTIATIONS = Printed(
    None,
    SIZES,
    {
        GMP: (11333, 81288, 614637),
        OPENSSL: (8313, 58445, 434359),
        OPENSSL_X2: (3648, 21674, 442533),
        CIOS: (2589, 19678, 177095),
        TRUNCATED: (2090, 15736, 131753),
        KARATSUBA: (None, 19717, 144567),
        TRUNCATED_KARATSUBA: (None, 17124, 129015),
    },
    cycles=1000,
)
REGISTERS = Printed(
    None,
    SIZES[:2],
    {CIOS: (325, 2401), TRUNCATED: (263, 1965), X4_CIOS: (419, 2918), X4: (301, 2583)},
    batch=1,
    cycles=1000,
)
FOUR_LANES = Printed(
    None,
    SIZES[:2],
    {OPENSSL_X2: (1824, 10837), X4_CIOS: (1678, 11632), X4: (1203, 10290)},
    batch=4,
    cycles=1000,
)
