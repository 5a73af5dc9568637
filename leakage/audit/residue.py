"""Makes the findings of `--erasure`.

There is one for each line that left secret bytes, and for each place where it left them: the stack,
the heap, static memory or the registers.
"""

from collections import Counter
from collections.abc import Iterable, Sequence

from ctexp.harness.display.residue import describe_residue
from ctexp.harness.findings import Erasure, Finding, Residue
from ctexp.harness.frames import describe_frame
from ctexp.leakage import identity, sites
from ctexp.leakage.audit.auditor import Message
from ctexp.leakage.audit.stacks import Stacks

# The moments at which native/follow/erasure.cpp looks for residue, as words that follow "after".
_MOMENTS = {
    "main": "main",
    "exit": "the program's exit",
    "check": "the calls before the check",
    "free": "free",
    "realloc": "realloc",
    "munmap": "the memory was unmapped",
}
_MARKED = " It marked them as secret, and nothing has overwritten them."


def _after(left: Message, stacks: Stacks) -> str:
    moment = _MOMENTS[left["moment"]]
    if left["moment"] in ("main", "exit"):
        return moment
    seen = sites.reached_at(stacks.entries(left["seen"]["stack"]))
    return f"{moment} in {describe_frame(seen)}"


def findings(judged: Iterable[tuple[str | None, Message]], stacks: Stacks) -> list[Finding]:
    """Returns the findings, those with the most bytes first.

    `judged` holds what each instruction left, paired with the reason for accepting it or None. A
    line's finding is accepted only if all its instructions are.
    """
    merged: dict[object, tuple[Finding, Residue]] = {}
    marks: set[object] = set()
    for accepted, left in judged:
        fresh = sites.finding_in("residue", stacks.entries(left["stack"]))
        key: object = left["place"], identity.position(fresh)
        if key not in merged:
            fresh.accepted = accepted
            merged[key] = fresh, Residue(place=left["place"], bytes=0, after=_after(left, stacks))
        found, residue = merged[key]
        found.accepted = accepted and found.accepted
        residue.bytes += left["bytes"]
        residue.registers = sorted({*(residue.registers or ()), *left["registers"]}) or None
        if left["is_marked"]:
            marks.add(key)
    for key, (found, residue) in merged.items():
        found.residue, found.breaks_claim = residue, found.accepted is None
        found.remark = describe_residue(residue) + (_MARKED if key in marks else "")
    ranked = sorted(merged.values(), key=lambda each: -each[1].bytes)
    return [found for found, _ in ranked]


def erasure_of(found: Sequence[Finding], doubt: str | None) -> Erasure:
    """Sums up the residue. `doubt` says why the program was not followed to its end, if so."""
    counts = Counter[str]()
    for residue in (each.residue for each in found if each.residue):
        counts[residue.place] += residue.bytes
    state = "left" if counts else "unknown" if doubt else "erased"
    return Erasure(claimed=True, state=state, bytes=dict(counts), doubt=doubt)
