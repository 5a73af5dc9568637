"""Decides which findings break an implementation's claims, and makes the cell of a leak."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from ctexp.harness.assessment.claims import FORBIDDEN
from ctexp.harness.build import Build
from ctexp.harness.engine import Question, make_cell
from ctexp.harness.errors import UnsupportedSize
from ctexp.harness.findings import Finding
from ctexp.harness.results import MAX_FINDINGS, Cell
from ctexp.harness.terms import Secret
from ctexp.leakage import identity
from ctexp.leakage.accepting import mark_accepted


def require_secret_bits(question: Question) -> Secret:
    assert question.secret is not None
    if question.secret == "modulus" and question.bits == 2:
        raise UnsupportedSize("A modulus of 2 bits has no secret bit.")
    return question.secret


def describe_findings(findings: Sequence[Finding], secret: Secret) -> str:
    kinds = Counter(finding.kind for finding in findings)
    counted = ", ".join(f"{count} {kind}" for kind, count in sorted(kinds.items()))
    sites = "1 site depends" if len(findings) == 1 else f"{len(findings)} sites depend"
    return f"{sites} on the {secret}: {counted}."


def _ranked(findings: Sequence[Finding]) -> list[Finding]:
    """Sorts the findings, with those that break the claim first.

    Within each half, the worst finding of every line comes before any line's further callers.
    """
    leading, further, lines = list[Finding](), list[Finding](), set[object]()
    for found in sorted(findings, key=lambda found: found.gives_away, reverse=True):
        line = found.breaks_claim, found.kind, found.file, found.line or found.detail
        (further if line in lines else leading).append(found)
        lines.add(line)
    return sorted([*leading, *further], key=lambda found: not found.breaks_claim)


def _listed(findings: Sequence[Finding]) -> list[Finding]:
    """Returns the first MAX_FINDINGS by rank, and beyond those one of each function and kind."""
    listed, seen = list[Finding](), set[object]()
    for rank, found in enumerate(_ranked(findings)):
        if rank < MAX_FINDINGS or (found.function, found.kind) not in seen:
            listed.append(found)
        seen.add((found.function, found.kind))
    return listed


def judge(build: Build, secret: Secret, findings: Sequence[Finding]) -> list[str]:
    """Sets `breaks_claim`, `accepted` and `site` on each finding.

    Returns the notes on the manifest's accept entries.
    """
    manifest = build.impl.manifest
    in_model = {kind for kind, claimed in manifest.ops.by_kind().items() if claimed}
    forbidden = FORBIDDEN[manifest.claims.of(secret)] | in_model
    notes = mark_accepted(manifest, secret, findings)
    for finding in findings:
        finding.breaks_claim = finding.kind in forbidden and finding.accepted is None
        finding.site = identity.fingerprint(finding)
    return notes


def leak_cell(
    question: Question,
    build: Build,
    reason: str,
    findings: Sequence[Finding],
    doubt: str | None = None,
    judged: Sequence[str] | None = None,
    **details: Any,
) -> Cell:
    """Judges every finding, and returns a cell that lists those which `_listed` chooses.

    `doubt` says why there may be more findings than these. If none of these breaks the claim, the
    verdict is then `inconclusive`, so that allowed findings cannot hide an open question. A caller
    that has already run `judge` on groups of the findings passes its notes as `judged`.
    """
    assert question.secret is not None
    notes = judge(build, question.secret, findings) if judged is None else judged
    kept = _listed(findings)
    cell = make_cell(question, build.info, "leak", reason, findings=kept, **details)
    identity.record_sites(cell, findings)
    cell.notes = [*cell.notes, *notes]
    cell.breaks_claim = any(finding.breaks_claim for finding in findings)
    cell.unlisted = len(findings) - len(kept) or None
    cell.partial = bool(doubt) or None
    if doubt and not cell.breaks_claim and cell.claim != "none":
        cell.verdict, cell.reason = "inconclusive", doubt
    elif doubt:
        cell.notes.append(doubt)
    return cell
