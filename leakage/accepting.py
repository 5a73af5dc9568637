"""Decides which findings the manifest's `[[accept]]` entries cover."""

from collections.abc import Iterator, Sequence

from ctexp.harness.findings import Finding, Frame, Step
from ctexp.harness.frames import callers
from ctexp.harness.manifest import Accept, Manifest
from ctexp.harness.terms import Kind, Secret
from ctexp.leakage.identity import bare, outline, position
from ctexp.leakage.tokens import is_part_of

# An entry accepts these kinds only if its `kind` names them. A timing leak has no site of its own,
# and the other kinds break other claims than the usual one about branches and addresses.
ONLY_BY_NAME: set[Kind] = {"timing", "sequence", "safe-error", "residue"}


def _is_code_of(text: str, frame: Frame, step: Step, shapes: Sequence[str]) -> bool:
    """Says whether `text`, from an entry's `source` or `via`, describes the code at a frame.

    It does if it is the frame's line, or if it contains the frame's statements in any layout. A
    matching hash in `shapes` is enough too, so that the user can rename variables.
    """
    if frame.source and bare(text) == bare(frame.source):
        return True
    return bool(step.code) and (is_part_of(step.code, text) or step.shape in filter(None, shapes))


def _is_at_its_place(entry: Accept, finding: Finding, steps: Sequence[Step]) -> bool:
    """Says whether the finding matches the entry's `source` and `via`.

    The callers in `via` must appear in that order, but others may lie between them. An entry thus
    does not depend on whether the optimiser drops the frame of a tail call.
    """
    own_shape, shapes = entry.shapes[:1], entry.shapes[1:]
    if entry.source is not None and not _is_code_of(entry.source, finding, steps[0], own_shape):
        return False
    outer = zip(callers(finding), steps[1:], strict=False)
    return all(
        any(
            text == frame.function or _is_code_of(text, frame, step, shapes[index : index + 1])
            for frame, step in outer
        )
        for index, text in enumerate(entry.via)
    )


def _is_of_its_sort(entry: Accept, secret: str, finding: Finding) -> bool:
    """Says whether the finding has the entry's kind, function, secret and class of input."""
    return (
        (entry.kind == finding.kind or (entry.kind is None and finding.kind not in ONLY_BY_NAME))
        and entry.function in (finding.function, finding.alias)
        and entry.secret in (None, secret)
        and entry.input_class in (None, finding.input_class)
    )


def matches(entry: Accept, secret: str, finding: Finding, steps: Sequence[Step] = ()) -> bool:
    """Says whether an entry describes a finding, apart from its limits on sites and loops.

    `steps` is the finding's `identity.outline`. By default that is read from the sources.
    """
    return _is_of_its_sort(entry, secret, finding) and _is_at_its_place(
        entry, finding, steps or outline(finding)
    )


def acceptance(manifest: Manifest, secret: Secret, finding: Finding) -> str | None:
    """Returns the reason of the first entry that matches a finding, or None.

    Unlike `mark_accepted`, it does not apply an entry's `sites`, `loops` or `in_loop`.
    """
    return next((each.reason for each in manifest.accept if matches(each, secret, finding)), None)


def mark_accepted(manifest: Manifest, secret: Secret, findings: Sequence[Finding]) -> list[str]:
    """Sets `accepted` and `outdated_entry` on each finding, and returns notes for the user.

    A note says that an entry matches more than was probably meant.
    """
    for finding in findings:
        finding.accepted = finding.outdated_entry = None
    notes = [note for entry in manifest.accept for note in _apply(entry, secret, findings)]
    for finding in (each for each in findings if each.accepted):
        finding.outdated_entry = None
    return notes


def _has_more_loops(entry: Accept, finding: Finding) -> bool:
    return entry.loops is not None and sum(step.loops for step in outline(finding)) > entry.loops


def _apply(entry: Accept, secret: Secret, findings: Sequence[Finding]) -> Iterator[str]:
    """Accepts the findings that one entry covers, and yields the notes on that entry.

    If the entry matches nothing, its code has probably been edited. The findings that would match
    but for `source` and `via` then get it as their `outdated_entry`.
    """
    matched = [found for found in findings if matches(entry, secret, found)]
    for found in () if matched else (f for f in findings if _is_of_its_sort(entry, secret, f)):
        found.outdated_entry = entry.reason
    count = len({position(found) for found in matched})
    allowed = entry.sites or (1 if entry.source is not None or entry.via else None)
    if allowed is not None and count > allowed:
        yield (
            f"The accept entry for {entry.function} matches {count} sites but allows only"
            f" {allowed}, so it accepts none. Review them, and then set `sites` or narrow `via`."
        )
        return
    if allowed is None and count > 1:
        yield (
            f"The accept entry for {entry.function} covers {count} sites, and would also cover"
            " any that you add later. Limit it with `source`, `via` or `sites`."
        )
    moved = {position(found) for found in matched if found.in_loop and not entry.in_loop}
    if moved:
        yield (
            f"The accept entry for {entry.function} is for a site outside the loop over the"
            " exponent, but a longer exponent now makes it run more often."
        )
    deeper = {position(found) for found in matched if _has_more_loops(entry, found)} - moved
    if deeper:
        yield (
            f"The accept entry for {entry.function} has `loops = {entry.loops}`, but there are now"
            " more loops around its site."
        )
    for found in (found for found in matched if position(found) not in moved | deeper):
        found.accepted = found.accepted or entry.reason
