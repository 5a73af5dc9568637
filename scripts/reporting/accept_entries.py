"""Writes the `[[accept]]` entries that would cover a run's findings, and nothing more."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence

from ctexp.harness.display.text import printable
from ctexp.harness.findings import Finding, Step
from ctexp.harness.frames import callers, is_ctexps
from ctexp.harness.manifest import Accept
from ctexp.harness.results import Cell, Results
from ctexp.harness.terms import ADDRESS_KINDS, SECRETS
from ctexp.leakage.accepting import matches
from ctexp.leakage.identity import fingerprint, position

_GLUE = "harness/projects/glue/"


def _outline(cell: Cell, found: Finding) -> list[Step]:
    """Returns the code of the site and of its callers as the run saw it.

    The sources may have changed since. Earlier releases stored no outline, so their lines serve.
    """
    lines = (
        Step(function=frame.function, code="" if is_ctexps(frame) else frame.source or "")
        for frame in (found, *callers(found))
    )
    return (cell.outlines or {}).get(found.site or "") or list(lines)


def _matches(entry: Accept, cell: Cell, found: Finding) -> bool:
    return cell.secret is not None and matches(entry, cell.secret, found, _outline(cell, found))


def _narrowest(cell: Cell, found: Finding) -> Accept:
    """Returns an entry for this site alone.

    It names the innermost caller, and as many more as it takes to tell the site from the others on
    its line.
    """
    own, *outer = _outline(cell, found)
    # The glue's names are not the user's, and change with the compiler.
    via = [
        step.model_copy(update={"function": frame.function})
        for frame, step in zip(callers(found), outer, strict=True)
        if not (frame.file or "").startswith(_GLUE)
    ]
    entry = Accept(
        function=found.function,
        reason="?",
        kind=None if found.kind in (*ADDRESS_KINDS, "address") else found.kind,  # engines differ
        secret=next((each for each in SECRETS if each == cell.secret), None),
        input_class=found.input_class,
        source=own.code or None,
    )
    others = [each for each in cell.findings if fingerprint(each) != fingerprint(found)]
    for depth in range(1, len(via) + 1):
        entry.via = [step.code or step.function for step in via[:depth]]
        if not any(_matches(entry, cell, other) for other in others):
            break
    shapes = [step.shape for step in (own, *via[: len(entry.via)])]
    entry.shapes = shapes if any(shapes) else []
    return entry


def _limit(entry: Accept, cells: Sequence[Cell]) -> None:
    """Limits the entry to as many sites as it matches now, and to the loops that they are in."""
    matched = [[f for f in c.findings if _matches(entry, c, f)] for c in cells]
    if entry.kind != "timing":
        entry.sites = max(len(set(map(position, findings))) for findings in matched)
    outlines = [_outline(c, f) for c, found in zip(cells, matched, strict=True) for f in found]
    if any(step.shape for steps in outlines for step in steps):
        entry.loops = max(sum(step.loops for step in steps) for steps in outlines)
    known = [f.in_loop for findings in matched for f in findings if f.in_loop is not None]
    entry.in_loop = any(known) or not known


def _toml(value: object) -> str:
    """Returns the value in TOML. JSON's strings and lists are valid there, but for DEL."""
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")


def _lines(entry: Accept) -> list[str]:
    keys = entry.model_dump(exclude_defaults=True, exclude={"reason"})
    return ["[[accept]]", *(f"{key} = {_toml(value)}" for key, value in keys.items())]


def replacement(cell: Cell, found: Finding, cells: Sequence[Cell]) -> str:
    """Returns the entry to use in place of the finding's `outdated_entry`.

    `cells` are those that have the finding's site.
    """
    _limit(entry := _narrowest(cell, found), cells)
    return "\n".join([*_lines(entry), f"reason = {_toml(found.outdated_entry)}"])


def _text(entry: Accept, impl: str, found: Finding) -> str:
    where = f"{found.file}:{found.line}" if found.file else found.detail
    title = printable(f"# {impl}: {found.kind}, {where}").replace("\n", " ")
    reason = 'reason = "" # Say why this is harmless. An empty reason is refused.'
    return "\n".join([title, *_lines(entry), reason])


def entries(results: Results, function: str | None) -> Iterator[str]:
    """Yields entries for the findings that break a claim, or for all findings in `function`."""
    by_impl: defaultdict[str, list[Cell]] = defaultdict(list)
    for cell in (cell for cell in results.cells if cell.secret):
        by_impl[cell.impl].append(cell)
    for impl, cells in by_impl.items():
        written: list[Accept] = []
        for cell, found in [(each, f) for each in cells for f in each.findings]:
            wanted = found.function == function if function else found.breaks_claim
            if wanted and not any(_matches(each, cell, found) for each in written):
                written.append(entry := _narrowest(cell, found))
                _limit(entry, cells)
                yield _text(entry, impl, found)
