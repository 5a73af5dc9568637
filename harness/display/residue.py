"""The words for secrets that are left behind."""

from collections.abc import Mapping, Sequence

from ctexp.harness.display.document import Badge
from ctexp.harness.display.text import at_sizes, counted, some
from ctexp.harness.display.verdicts import for_one
from ctexp.harness.findings import Residue
from ctexp.harness.results import Cell
from ctexp.harness.terms import Storage

PLACES: dict[Storage, str] = {
    "stack": "the dead stack",
    "registers": "the registers",
    "static": "static data",
    "context": "the context",
    "heap": "the heap",
}
_NAMED_REGISTERS = 6


def describe_amounts(counts: Mapping[Storage, int]) -> str:
    """Returns a text such as `64 bytes in the dead stack, 8 bytes in the registers`."""
    return ", ".join(
        f"{counted(count, 'byte')} in {PLACES[place]}" for place, count in counts.items()
    )


def describe_residue(residue: Residue) -> str:
    """Returns a sentence to show with the line that was the last to write the residue."""
    place = PLACES[residue.place]
    if residue.registers:
        place += f" ({some(residue.registers, _NAMED_REGISTERS)})"
    amount = counted(residue.bytes, "byte")
    return f"This line was the last to write {amount} left in {place} after {residue.after}."


def erasure_verdict(cells: Sequence[Cell], is_claimed: bool) -> Badge:
    """Returns the verdict on erasure, from the prover's cells for one secret of one build."""
    seen = [cell.erasure for cell in cells if cell.erasure]
    if most := max((sum(each.bytes.values()) for each in seen), default=0):
        if any(found.breaks_claim for each in seen for found in each.findings):
            return Badge("broken", f"BREAKS CLAIM: {counted(most, 'byte')}")
        if not is_claimed:
            return Badge("allowed", counted(most, "byte"))
    is_partial = is_claimed and sum(each.claimed for each in seen) < len(cells)
    if not seen or any(each.doubt for each in seen) or is_partial:
        return Badge("inconclusive", "no proof") if is_claimed else Badge("skipped", "not examined")
    if most:
        return Badge("accepted", f"{counted(most, 'byte')}, accepted")
    if not is_claimed:
        return Badge("pass", "none found, and not claimed")
    fixed = dict.fromkeys(name for cell in cells for name in cell.block.fixed_operands())
    left = dict.fromkeys(what for cell in cells for what in cell.block.left_out())
    is_for_all = any(cell.is_for_all_sizes for cell in cells)
    text = "erased" + ("" if is_for_all else at_sizes((cell.bits for cell in cells), ""))
    text += f", but not for all {' or '.join(left)}" if left else ""
    text += f" ({for_one(list(fixed))})" if fixed else ""
    return Badge("partly" if fixed or left else "proved", text)
