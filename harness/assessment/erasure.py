"""What a run shows about the secrets that a build leaves in memory and registers."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator

from ctexp.harness.assessment.evidence import ANSWERED, is_proof, lacks_proof
from ctexp.harness.display.text import at_sizes
from ctexp.harness.results import Cell, Results
from ctexp.harness.roles import Role
from ctexp.harness.terms import SECRETS

_UNCLAIMED = "It was examined before the manifest made that claim."


def bears_on_erasure(cell: Cell) -> bool:
    """Says whether the cell could show residue: it is a prover's, at a size that is supported."""
    return cell.role is Role.PROOF and cell.skip_cause != "size"


def largest_residue(cells: Iterable[Cell]) -> Cell | None:
    """Returns the cell in which the most bytes are left, if any are."""
    left = [(sum(cell.erasure.bytes.values()), cell) for cell in cells if cell.erasure]
    count, cell = max(left, key=lambda each: each[0], default=(0, None))
    return cell if count else None


def _why_undecided(cell: Cell) -> str | None:
    """Returns why the cell leaves a claim of erasure open, or None if it settles it.

    A merged run may have cells from before the claim was made.
    """
    if cell.erasure:
        return cell.erasure.doubt if cell.erasure.claimed else _UNCLAIMED
    return (cell.reason if lacks_proof(cell) else None) or _UNCLAIMED


def undecided_claims(results: Results) -> Iterator[str]:
    """Yields a message for each claim of erasure that the prover left open.

    No other engine can settle such a claim.
    """
    sizes: defaultdict[tuple[str, str, str], list[int | None]] = defaultdict(list)
    for cell in filter(bears_on_erasure, results.cells):
        info = results.impls.get(cell.impl)
        is_claimed = info is not None and cell.secret in (info.erases or ())
        is_open = not cell.breaks_claim and (cell.verdict in ANSWERED or lacks_proof(cell))
        if is_claimed and is_open and (why := _why_undecided(cell)):
            sizes[cell.impl, str(cell.secret), why].append(cell.bits)
    for (impl, secret, why), bits in sizes.items():
        yield (
            f"{impl} claims to erase the {secret}, but that could not be proved{at_sizes(bits)}."
            f" {why} No test can stand in for this proof. Remove what prevents it, or take the"
            f" {secret} out of `erases`."
        )


def _shortfall(cell: Cell) -> str | None:
    erasure = cell.erasure
    if erasure and erasure.bytes:
        return "fails: something is left behind"
    if erasure is None or erasure.doubt:
        return "was not examined to the end"
    if not (erasure.claimed and is_proof(cell)):
        return "is not claimed with `erases`, so it was examined for only one exponent length"
    if fixed := cell.block.fixed_operands():
        return f"is proved for only one value of the {' and of the '.join(fixed)}"
    if left := cell.block.left_out():
        return f"is not proved for all {' and '.join(left)}"
    return None


def shortfalls(cells: Iterable[Cell], secrets: Collection[str] = SECRETS) -> Iterator[str]:
    """Yields each reason why the cells of one build do not prove that it erases those secrets.

    Residue counts even if it is accepted. Only the sizes that the cells are about are considered.
    """
    proofs = list(filter(bears_on_erasure, cells))
    for secret in secrets:
        texts = [_shortfall(cell) for cell in proofs if cell.secret == secret]
        for text in dict.fromkeys(filter(None, texts or ["was not examined"])):
            yield f"The erasure of the {secret} {text}."
