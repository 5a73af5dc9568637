"""What an audit's reports say of one program: what was proved, and what the proof rests on."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import PurePath

from ctexp.harness.assessment.leaks import Leak
from ctexp.harness.display.document import (
    Item,
    Paragraph,
    Part,
    Span,
    Styled,
    Table,
    labelled,
    numbers,
    words,
)
from ctexp.harness.display.residue import describe_amounts
from ctexp.harness.display.text import counted, some
from ctexp.harness.findings import Frame
from ctexp.harness.frames import callers
from ctexp.harness.results import Cell
from ctexp.leakage.audit.block import Annotation, Audit
from ctexp.scripts.reporting import leaks

_SHOWN_ENTRIES = 5
_SCOPE = (
    "This holds for every value of the marked bytes that gives the same declassified values{}, with"
    " this run's arguments, input and placement in memory. Code that the run did not reach is not"
    " covered."
)
_ERASURE_SCOPE = "A declassified result may remain in memory."


def _place(frame: Frame, folder: str = "") -> str:
    return " at ".join(filter(None, (frame.function, leaks.location(frame).removeprefix(folder))))


def _by_line(annotations: Sequence[Annotation]) -> list[list[Annotation]]:
    """Groups annotations by their line and its caller, since libraries annotate in a helper."""
    groups: defaultdict[object, list[Annotation]] = defaultdict(list)
    for each in annotations:
        groups[tuple(map(_place, (each, *callers(each)[:1])))].append(each)
    return list(groups.values())


def _amount(annotations: Sequence[Annotation]) -> str:
    if not annotations:
        return "nothing"
    total = sum(each.bytes for each in annotations)
    return f"{counted(total, 'byte')} in {counted(len(_by_line(annotations)), 'place')}"


def _common_folder(groups: Sequence[Sequence[Annotation]]) -> str:
    """Returns the folder that holds all the places, with its last slash, or "" if none does."""
    files = [it.file for first, *_ in groups for it in (first, *callers(first)[:1]) if it.file]
    folders = PurePath(files[0]).parents[:-1] if files else ()
    return next((f"{it}/" for it in folders if all(f.startswith(f"{it}/") for f in files)), "")


def _table(opening: str, annotations: Sequence[Annotation], with_secret: bool) -> Iterator[Part]:
    """Yields the annotations as a table. Long texts come last, as they may run off the page."""
    groups = _by_line(annotations)
    folder = _common_folder(groups)

    def row(group: Sequence[Annotation]) -> list[Span]:
        first = group[0]
        sizes = [max(each.largest for each in group), sum(each.times for each in group)]
        sizes.append(sum(each.bytes for each in group))
        sizes += [sum(each.secret_bytes for each in group)] if with_secret else []
        return [
            _place(first, folder),
            *(f"{size:,}" for size in sizes),
            Styled(first.source, "code") if first.source else "",
            "".join(_place(frame, folder) for frame in callers(first)[:1]),
        ]

    counts = numbers("Size", "Times", "In all", *["Secret"] * with_secret)
    legend = " Size is the most bytes in one call."
    legend += " Secret is how many of the bytes in all were still secret." * with_secret
    yield Paragraph([opening, legend, f" The files are in {folder}." if folder else ""])
    yield Table(words("Place") + counts + words("Line", "Called from"), list(map(row, groups)))


def marks(audit: Audit) -> Iterator[Part]:
    if audit.marks:
        opening = "These bytes were secret, and so was all that was computed from them."
        yield from _table(opening, audit.marks, with_secret=False)
    else:
        yield Paragraph(["The program marked nothing."])


def declassifications(audit: Audit) -> Iterator[Part]:
    if audit.declassifications:
        opening = "The proof takes these values as public. Check that each one may be."
        yield from _table(opening, audit.declassifications, with_secret=True)
    else:
        yield Paragraph(["The program declassified nothing."])


def accepted(found: Sequence[Leak]) -> Iterator[Part]:
    if found:
        yield Paragraph(["These depend on a secret too. They are the exceptions to any proof."])
    for leak in found:
        reasons = dict.fromkeys(each.finding.accepted or "" for each in leak.sightings)
        parts = [*leaks.with_stack(leak), labelled("Accepted", " ".join(reasons))]
        yield Item(parts, leaks.anchor(leak))


def unused(audit: Audit) -> Iterator[Part]:
    if audit.unused_suppressions:
        yield Paragraph(["These entries matched no site of this run."])
        yield Table(words("Entry"), [[each] for each in audit.unused_suppressions])


def _unlisted(audit: Audit) -> Iterator[Paragraph]:
    lists = {"Intel's DOIT list": audit.outside_doit, "Arm's DIT list": audit.outside_dit}
    for title, names in lists.items():
        if names:
            text = f"{', '.join(names)}. Their time may depend on it, which no proof rules out."
            yield labelled(f"Outside {title}, and given a secret", text)
        elif names is not None and audit.instructions:
            yield Paragraph([f"Every instruction that computed with a secret is on {title}."])


def _has_sites(cell: Cell) -> bool:
    return any(found.residue is None for found in cell.findings)


def _erasure(cell: Cell, audit: Audit) -> Iterator[Paragraph]:
    if (erasure := cell.erasure) is None:
        return
    if erasure.state == "unknown":
        yield labelled("Erasure", "Not proved, though no residue was seen.")
        return
    text = f"Left behind: {describe_amounts(erasure.bytes)}." if erasure.bytes else ""
    checks = len(_by_line(audit.erasure_checks or ()))
    where = f"at the end or at {counted(checks, 'check')}" if checks else "at the end"
    if audit.complete:
        nothing = "Nothing else" if text else "Nothing"
        unseen = ", but for what follows from the sites" if _has_sites(cell) else ""
        text += f" {nothing} that depends on a secret is left {where}{unseen}. {_ERASURE_SCOPE}"
    yield labelled("Erasure", text.strip())


def verdict(cell: Cell, audit: Audit) -> Iterator[Part]:
    """Yields the verdict and what it rests on. Failures and open questions are told elsewhere."""
    if cell.verdict in ("pass", "leak"):
        same_path = " and behaves at each site as this run's did" if _has_sites(cell) else ""
        scope = [_SCOPE.format(same_path)] if audit.complete else []
        yield Paragraph([" ".join([cell.reason or "", *scope, *cell.notes])])
        if audit.doubt:
            yield labelled("There may be more", f"{audit.doubt} {cell.next_step or ''}")
    yield from _erasure(cell, audit)
    yield labelled("CPU", f"{audit.cpu}.")
    yield labelled("Marked", f"{_amount(audit.marks)}.")
    yield labelled("Declassified", f"{_amount(audit.declassifications)}.")
    yield from _unlisted(audit)
    if audit.unused_suppressions:
        yield labelled("Unused suppressions", f"{some(audit.unused_suppressions, _SHOWN_ENTRIES)}.")


def surroundings(cell: Cell, audit: Audit) -> Iterator[Part]:
    if (build := cell.build) is None:
        return
    yield labelled("The CPU's features", " ".join(audit.features) or "only the basic ones")
    yield labelled("Random bytes", "secret" if audit.secret_random else "public, unless marked")
    if build.environment:
        yield labelled("Environment variables that it may read", ", ".join(build.environment))
    rows: list[list[Span]] = [[cell.impl, Styled(build.sha256 or "", "code")]]
    rows += ([each.label, Styled(each.sha256, "code")] for each in build.libraries or ())
    yield Table(words("File", "SHA-256"), rows)
