"""The part of a report about proofs: the scope of each, and the notes that qualify it."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from ctexp.harness.assessment.evidence import is_proof
from ctexp.harness.assessment.rows import Row
from ctexp.harness.assessment.standing import Standing
from ctexp.harness.display.document import (
    Badge,
    Fold,
    Paragraph,
    Part,
    Section,
    Span,
    Table,
    labelled,
    words,
)
from ctexp.harness.display.ranking import Ranking
from ctexp.harness.display.text import some, spans
from ctexp.harness.display.verdicts import Caveat, for_one
from ctexp.harness.machine import MACHINE, TARGETS
from ctexp.harness.results import Cell
from ctexp.leakage.prove.block import OTHER_CPUS, Proof, Proved
from ctexp.leakage.prove.x86_64 import doit

_READING = (
    "The prover interprets the machine code of the timed binary with the operands unknown, for any"
    " number of contexts and calls. It starts with some sizes and exponent lengths, and searches"
    " for others at which the code takes another path. Sizes that were only found to run the same"
    " code as a proved one have a column of their own."
)
_SCOPE = ("Sizes interpreted", "Sizes that run the same code", "Sizes left out", "Other CPUs")
_NAMED_FUNCTIONS = 40


def _proofs(cells: Sequence[Cell]) -> list[tuple[Cell, Proof]]:
    return [(cell, proof) for cell in cells if (proof := Proved.of(cell).proof)]


def _verdict(ranking: Ranking, cell: Cell, proof: Proof) -> Badge:
    if not is_proof(cell):
        text = f"no proof: {proof.obstacle.cause if proof.obstacle else proof.dispatch}"
    else:
        kinds = ", ".join(sorted({found.kind for found in cell.findings}))
        strength = str(ranking.assessment.evidence(cell).strength)
        limits = (for_one(proof.concrete), kinds and f"but for its findings ({kinds})")
        text = ", ".join(filter(None, (strength, *limits)))
    return Badge(ranking.verdict(cell).state, text)


def _sizes(proofs: Sequence[Proof]) -> list[str]:
    """Returns the sizes that were interpreted, that run the same code, and that were left out."""
    extents = [proof.sizes for proof in proofs if proof.sizes]
    own = [(proof.bits, proof.bits) for proof in proofs if proof.bits]
    return [
        spans([*own, *(each for extent in extents for each in extent.proved)]),
        spans(each for extent in extents for each in extent.same_code),
        spans(each for extent in extents for each in extent.left),
    ]


def _rows(ranking: Ranking, row: Row) -> Iterator[list[Span]]:
    """Yields the table's rows for one build. Secrets and sizes with one verdict share a row."""
    proofs: defaultdict[tuple[str, Badge], list[Proof]] = defaultdict(list)
    for cell, proof in _proofs(row.cells):
        proofs[str(cell.secret), _verdict(ranking, cell, proof)].append(proof)
    secrets: defaultdict[tuple[Span, ...], list[str]] = defaultdict(list)
    for (secret, verdict), each in proofs.items():
        cpus = ", ".join(sorted({name for proof in each for name in proof.cpus}))
        secrets[verdict, *_sizes(each), cpus].append(secret)
    for entries, names in secrets.items():
        yield [row.label, ", ".join(names), *entries]


def _unreached(row: Row) -> list[str]:
    """Returns the functions that none of the build's proofs reached."""
    lists = [set(proof.unreached) for _, proof in _proofs(row.cells)]
    return sorted(set.intersection(*lists)) if lists else []


def sections(ranking: Ranking) -> Iterator[Section]:
    if not (rows := [each for row in ranking.rows for each in _rows(ranking, row)]):
        return
    models = {proof.model: None for _, proof in _proofs(ranking.results.cells)}
    parts: list[Part] = [Paragraph([" ".join([_READING, *models])])]
    parts.append(Table(words("Implementation", "Secret", "Verdict", *_SCOPE), rows))
    unreached = ((row.label, _unreached(row)) for row in ranking.rows)
    if lists := [labelled(label, some(it, _NAMED_FUNCTIONS)) for label, it in unreached if it]:
        parts.append(Fold(["The functions that no proof reached"], lists))
    yield Section("proofs", "Proofs", parts)


def _fixed_operands(ranking: Ranking, row: Row, standing: Standing) -> Iterator[Caveat]:
    if not (fixed := standing.fixed_operands()):
        return
    yield Caveat(
        "Partly proved means that the proof holds only for fixed values of the operands in"
        " brackets. With other values, the secret may leak"
    )
    modulus = ranking.assessment.standings(row).get("modulus")
    if "modulus" in fixed and modulus and modulus.leaking_kinds:
        yield Caveat("Its modulus leaks, so it is unfit for RSA with secret primes")


def _instructions(proofs: Sequence[Proof]) -> Iterator[Caveat]:
    """Yields notes on instructions that read a secret, and whose time the CPU's maker does not
    promise to be constant, or only under a condition."""
    assumed = "These instructions are assumed to take constant time, but"
    if names := {name for proof in proofs for name in proof.outside_doit}:
        yield Caveat(f"{assumed} Intel does not promise that (DOIT)", sorted(names))
    if names := {name for proof in proofs for name in proof.outside_dit or ()}:
        yield Caveat(f"{assumed} Arm does not promise that (DIT)", sorted(names))
    if names := {name for proof in proofs for name in proof.instructions} & doit.NEED_MXCSR:
        yield Caveat(
            "On some Intel CPUs, these instructions take constant time only if the code sets MXCSR"
            " to 0x1FBF, which a proof does not check",
            sorted(names),
        )


def _other_cpus(ranking: Ranking, row: Row, proofs: Sequence[Proof]) -> Iterator[Caveat]:
    if any(proof.runtime == "go" for proof in proofs):
        yield Caveat("Go's scheduler and collector went unexamined")
    if any(OTHER_CPUS in proof.unseen for proof in proofs):
        yield Caveat(
            "The library detects the CPU while it loads, in a way that the prover cannot change. So"
            " its code for other CPUs was not examined"
        )
    elif any(proof.asks_cpu for proof in proofs):
        own = (other for other in ranking.rows if other.impl == row.impl)
        seen = {cell.target for other in own for cell in other.cells if is_proof(cell)}
        seen |= {name for proof in proofs for name in proof.cpus}
        machine = TARGETS.get(row.cells[0].target or "", MACHINE)
        if left := [name for name in machine.targets if name not in seen]:
            yield Caveat(
                "It chooses code by the CPU, and its code for other CPUs was not examined. Add"
                f" --target {','.join(left)}"
            )
        elif len(machine.targets) == 1:
            yield Caveat("It chooses code by the CPU, and its code for other CPUs was not examined")


def caveats(ranking: Ranking, row: Row, standing: Standing) -> Iterator[Caveat]:
    if not (proofs := [proof for cell, proof in _proofs(standing.cells) if is_proof(cell)]):
        return
    yield from _fixed_operands(ranking, row, standing)
    yield from _instructions(proofs)
    yield from _other_cpus(ranking, row, proofs)
    if _unreached(row) and not any(each.is_for_all_sizes for each in standing.known):
        yield Caveat(
            "No proof reached some of its functions, which report.html lists under Proofs. To reach"
            " code for another size, use --bits, and for another CPU, --target"
        )
