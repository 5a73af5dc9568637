"""Which findings the manifest's `[[accept]]` entries cover."""

from collections.abc import Iterator, Sequence

from ctexp.harness.findings import Finding, Frame, Step
from ctexp.harness.frames import callers
from ctexp.harness.manifest import Accept, Manifest
from ctexp.harness.terms import Kind, Secret
from ctexp.leakage.identity import bare, outline, position
from ctexp.leakage.tokens import is_part_of

# Timing has no site of its own, and the other kinds answer to other claims.
ONLY_BY_NAME: set[Kind] = {"timing", "sequence", "safe-error", "residue"}


def _is_code_of(text: str, frame: Frame, step: Step, shapes: Sequence[str]) -> bool:
    """A text names a line, or statements that have since been laid out or named differently."""
    if frame.source and bare(text) == bare(frame.source):
        return True
    return bool(step.code) and (is_part_of(step.code, text) or step.shape in filter(None, shapes))


def _is_at_its_place(entry: Accept, finding: Finding, steps: Sequence[Step]) -> bool:
    """The callers must come in order. Gaps are allowed: optimisers drop tail calls' frames."""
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
    return (
        (entry.kind == finding.kind or (entry.kind is None and finding.kind not in ONLY_BY_NAME))
        and entry.function in (finding.function, finding.alias)
        and entry.secret in (None, secret)
        and entry.input_class in (None, finding.input_class)
    )


def matches(entry: Accept, secret: str, finding: Finding, steps: Sequence[Step] = ()) -> bool:
    """`steps` is the finding's outline. By default that is read from the sources."""
    return _is_of_its_sort(entry, secret, finding) and _is_at_its_place(
        entry, finding, steps or outline(finding)
    )


def acceptance(manifest: Manifest, secret: Secret, finding: Finding) -> str | None:
    """Returns the manifest's reason for accepting a finding, were it the only one."""
    return next((each.reason for each in manifest.accept if matches(each, secret, finding)), None)


def mark_accepted(manifest: Manifest, secret: Secret, findings: Sequence[Finding]) -> list[str]:
    """Sets `accepted`, and returns notes on the entries that match more than one would think."""
    for finding in findings:
        finding.accepted = finding.outdated_entry = None
    notes = [note for entry in manifest.accept for note in _apply(entry, secret, findings)]
    for finding in (each for each in findings if each.accepted):
        finding.outdated_entry = None
    return notes


def _has_more_loops(entry: Accept, finding: Finding) -> bool:
    return entry.loops is not None and sum(step.loops for step in outline(finding)) > entry.loops


def _apply(entry: Accept, secret: Secret, findings: Sequence[Finding]) -> Iterator[str]:
    matched = [found for found in findings if matches(entry, secret, found)]
    for found in () if matched else (f for f in findings if _is_of_its_sort(entry, secret, f)):
        found.outdated_entry = entry.reason
    count = len({position(found) for found in matched})
    allowed = entry.sites or (1 if entry.source is not None or entry.via else None)
    if allowed is not None and count > allowed:
        yield (
            f"The accept entry for {entry.function} is for {allowed} and matches {count} sites,"
            " so it accepts none."
        )
        return
    if allowed is None and count > 1:
        yield (
            f"The accept entry for {entry.function} covers {count} sites, and would cover more."
            " Limit it with `source`, `via` or `sites`."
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
