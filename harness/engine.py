"""What an engine is asked, and what it answers."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

from ctexp.harness.again import step
from ctexp.harness.build import Build, Target
from ctexp.harness.errors import Misbehaved, NotInstalled, Unavailable, UnsupportedSize, WrongResult
from ctexp.harness.options import Options
from ctexp.harness.results import Block, BuildInfo, Cell
from ctexp.harness.terms import Blinding, Secret, Verdict

EXPECTED_FAILURES = (Misbehaved, Unavailable, UnsupportedSize, WrongResult)
ALL_SIZES = 0  # The `bits` of a question about all sizes. In its cell, `bits` is None.


@dataclass(frozen=True)
class Question:
    """What one cell is to answer."""

    target: Target
    engine: str
    bits: int
    secret: Secret | None
    seed: int
    blinding: Blinding | None = None
    exponent_bits: int | None = None  # None leaves the lengths to the engine

    def length(self, usual: int | None = None) -> int:
        """Returns the exponent length to use where an engine would usually take `usual`.

        --exponent-bits overrides it, and otherwise max_exponent_bits limits it. By default `usual`
        is the size of the modulus.
        """
        usual = usual or self.bits
        return self.exponent_bits or min(
            usual, self.target.impl.manifest.max_exponent_bits or usual
        )

    def lengths(self, usual: Iterable[int]) -> list[int]:
        return list(dict.fromkeys(map(self.length, usual)))

    def declines(self, length: int) -> UnsupportedSize | None:
        limit = self.target.impl.manifest.max_exponent_bits
        if limit is None or length <= limit:
            return None
        return UnsupportedSize(
            f"It takes exponents of up to {limit} bits, but this cell needs {length} bits.",
            exponent_bits=limit if length == (self.exponent_bits or self.bits) else None,
        )


@dataclass
class Answer:
    cell: Cell
    files: dict[str, bytes] = field(default_factory=dict)  # raw samples, by their relative path


def make_cell(
    question: Question,
    info: BuildInfo,
    verdict: Verdict,
    reason: str,
    block: Block | None = None,
    **details: Any,
) -> Cell:
    """Returns the question's cell. `block` has the engine's own keys, and `details` common ones."""
    impl = question.target.impl
    again = Options(impls=[impl.argument], seed=question.seed).but(
        cc=question.target.cc if impl.takes_cc else None,
        opt=question.target.opt if impl.takes_opt else None,
        target=info.target,
        bits=question.bits or None,
        engines=question.engine,
        exponent_bits=question.exponent_bits,
        secrets=question.secret,
        blinding=question.blinding,
    )
    cell = Cell(
        impl=impl.name,
        bits=question.bits or None,
        engine=question.engine,
        secret=question.secret,
        blinding=question.blinding,
        exponent_bits=question.exponent_bits,
        build=info,
        verdict=verdict,
        reason=reason,
        claim=impl.manifest.claims.of(question.secret) if question.secret else None,
        again=again.command(),
        **details,
    )
    cell.put(block or Block())
    limit = impl.manifest.max_exponent_bits
    if limit and not question.exponent_bits and verdict in ("pass", "leak"):
        cell.notes = [
            *cell.notes,
            f"No exponent was longer than {limit} bits, the manifest's max_exponent_bits.",
        ]
    return cell


def failure_cell(question: Question, info: BuildInfo, failure: Exception, **details: Any) -> Cell:
    """Returns the cell that reports one of EXPECTED_FAILURES."""
    if isinstance(failure, Unavailable | UnsupportedSize):
        cause = "tool" if isinstance(failure, Unavailable) else "size"
        cell = make_cell(question, info, "skipped", str(failure), skip_cause=cause)
        if isinstance(failure, NotInstalled):
            cell.next_step = step(cell, "Install it, and run again.")
        elif isinstance(failure, UnsupportedSize) and (length := failure.exponent_bits):
            text = f"Choose a length that it takes, with --exponent-bits {length}."
            cell.next_step = step(cell, text, exponent_bits=length)
        return cell
    verdict: Verdict = "wrong" if isinstance(failure, WrongResult) else "error"
    return make_cell(question, info, verdict, f"{failure}.", **details)


def answer_safely(question: Question, build: Build, engine: Callable[[], Answer]) -> Answer:
    try:
        return engine()
    except EXPECTED_FAILURES as failure:
        return Answer(failure_cell(question, build.info, failure))
