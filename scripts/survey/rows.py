"""The survey's tables as data, which is also their machine-readable form."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Literal

from pydantic import BaseModel

from ctexp.harness.assessment.evidence import ANSWERED, is_proof, is_substitute
from ctexp.harness.bench.block import Speed
from ctexp.harness.display.verdicts import qualifiers
from ctexp.harness.results import Cell, Results
from ctexp.harness.terms import Storage
from ctexp.leakage.prove.block import Proved
from ctexp.leakage.trace.block import Traced
from ctexp.scripts.survey.examining import SHORT_EXPONENT
from ctexp.scripts.survey.findings import Scope, scope_of, sightings
from ctexp.scripts.survey.rsa.rows import RsaSurvey
from ctexp.scripts.survey.subjects import Subject

Evidence = Literal[
    "proved", "proved but for findings", "leaks", "tested", "not examined", "wrong result"
]


class Point(BaseModel):
    """One size with one length of exponent."""

    bits: int
    exponent_bits: int
    evidence: Evidence
    qualifier: str = ""
    speedup: float | None = None
    residue: dict[Storage, int] | None = None  # bytes of the exponent left behind, if known


class Found(BaseModel):
    function: str
    kind: str
    engines: list[str]
    confirmed: bool
    breaks_claim: bool
    short: bool  # seen with the short exponent
    full: bool


class Exposed(BaseModel):
    """The bits exposed to an observer of every branch and address, estimated from a sample."""

    bits: int
    exponent_bits: int
    exposed: int


class LibraryRow(BaseModel):
    subject: Subject
    version: str | None = None
    absent: str | None = None  # why it was not examined
    measured: str | None = None  # the date and CPU, if they differ from the other rows'
    points: list[Point] = []
    found: list[Found] = []
    exposed: Exposed | None = None


class Survey(BaseModel):
    date: str
    cpu: str
    system: str
    seed: int
    sizes: list[int]
    reference: str | None
    rows: list[LibraryRow]
    rsa: RsaSurvey | None = None


def evidence(cells: Sequence[Cell]) -> Evidence:
    """Sums up the leakage engines' cells for one size and length of exponent."""
    leaks = any(cell.verdict == "leak" for cell in cells)
    proofs = list(filter(is_proof, cells))
    # A proof without findings does not count if another engine has found a leak.
    if proofs and (proofs[0].findings or not leaks):
        return "proved but for findings" if leaks else "proved"
    tested = any(cell.verdict in ANSWERED and not is_substitute(cell) for cell in cells)
    return "leaks" if leaks else "tested" if tested else "not examined"


def _limits(cells: Sequence[Cell]) -> Iterator[str]:
    """Yields what the proof or test does not cover."""
    for cell in filter(is_proof, cells):
        yield from qualifiers(cell)
        if (proof := Proved.of(cell).proof) and proof.runtime:
            yield "without the scheduler and the collector"
    if evidence(cells) == "tested" and any(cell.other_cpu for cell in cells):
        yield "on the CPU that Valgrind shows"


def _point(cells: Sequence[Cell], scope: Scope) -> Point:
    here = [cell for cell in cells if scope_of(cell) == scope]
    examining = [cell for cell in here if cell.secret]
    wrong = any(cell.verdict == "wrong" and cell.bits == scope[0] for cell in cells)
    speedups = (Speed.of(cell).speedup for cell in here)
    known = (c.erasure for c in here if c.erasure and c.erasure.state != "unknown")
    return Point(
        bits=scope[0],
        exponent_bits=scope[1],
        evidence="wrong result" if wrong else evidence(examining),
        qualifier=", ".join(_limits(examining)),
        speedup=next((round(each.ratio, 2) for each in speedups if each), None),
        residue=next((each.bytes for each in known), None),
    )


def _version(subject: Subject, cells: Sequence[Cell]) -> str | None:
    build = next(cell.build for cell in cells if cell.build)
    if subject.library is None:
        return build.cc_version
    return next((it.version for it in build.libraries or () if it.name == subject.library), None)


def _exposed(cells: Sequence[Cell]) -> Exposed | None:
    for cell in sorted(cells, key=scope_of):
        if counts := Traced.of(cell).exposed_bits:
            bits, length = scope_of(cell)
            return Exposed(bits=bits, exponent_bits=length, exposed=max(counts.values()))
    return None


def _row(subject: Subject, cells: Sequence[Cell], sizes: Sequence[int]) -> LibraryRow:
    scopes = [(bits, SHORT_EXPONENT) for bits in sizes] + [(bits, bits) for bits in sizes]
    found = [
        Found(
            function=each.function,
            kind=each.kind,
            engines=sorted(each.engines),
            confirmed=each.confirmed,
            breaks_claim=each.breaks_claim,
            short=any(length != bits for bits, length in each.scopes),
            full=any(length == bits for bits, length in each.scopes),
        )
        for each in sightings(cells)
    ]
    return LibraryRow(
        subject=subject,
        version=_version(subject, cells),
        points=[_point(cells, scope) for scope in scopes],
        found=found,
        exposed=_exposed(cells),
    )


def summarise(
    subjects: Sequence[Subject], results: Results, absent: Mapping[str, str], sizes: Sequence[int]
) -> Survey:
    speedups = (Speed.of(cell).speedup for cell in results.cells)
    return Survey(
        date=results.run.started.partition("T")[0],
        cpu=results.host.cpu,
        system=results.host.system,
        seed=results.run.seed,
        sizes=list(sizes),
        reference=next((each.reference for each in speedups if each), None),
        rows=[
            LibraryRow(subject=subject, absent=absent[subject.impl])
            if subject.impl in absent
            else _row(subject, [c for c in results.cells if c.impl == subject.impl], sizes)
            for subject in subjects
        ],
    )
