"""The rule that holds findings against an implementation's claims."""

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


def _listed(findings: Sequence[Finding]) -> list[Finding]:
    """A line's other callers come last. One of each function and kind is kept, past the limit."""
    findings = sorted(findings, key=lambda found: found.gives_away, reverse=True)
    lines = {(f.breaks_claim, f.kind, f.file, f.line or f.detail): id(f) for f in findings[::-1]}
    leading = set(lines.values())
    ranked = sorted(findings, key=lambda found: (not found.breaks_claim, id(found) not in leading))
    firsts = {(found.function, found.kind): id(found) for found in reversed(ranked)}.values()
    wanted = {*firsts, *map(id, ranked[:MAX_FINDINGS])}
    return [found for found in ranked if id(found) in wanted]


def judge(build: Build, secret: Secret, findings: Sequence[Finding]) -> list[str]:
    """Marks those that break the claim or are accepted, and returns notes on the accept entries."""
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
    """Judges every finding, and keeps the first MAX_FINDINGS, those that break the claim first.

    `doubt` says why there may be more. Allowed findings must not hide it. A caller that has used
    `judge` on them in groups gives its notes as `judged`.
    """
    assert question.secret is not None
    notes = judge(build, question.secret, findings) if judged is None else judged
    kept = _listed(findings)
    cell = make_cell(question, build.info, "leak", reason, findings=kept, **details)
    identity.record_sites(cell, findings)
    cell.notes = [*cell.notes, *notes]
    cell.breaks_claim = any(finding.breaks_claim for finding in findings)
    if len(findings) > len(kept):
        cell.unlisted = len(findings) - len(kept)
        cell.notes.append(f"Findings that are not listed: {cell.unlisted}.")
    cell.partial = bool(doubt) or None
    if doubt and not cell.breaks_claim and cell.claim != "none":
        cell.verdict, cell.reason = "inconclusive", doubt
    elif doubt:
        cell.notes.append(doubt)
    return cell
