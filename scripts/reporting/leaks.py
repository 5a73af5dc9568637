"""A place that leaks, in words: where it is, who saw it, and how much it gives away."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from ctexp.harness.assessment.evidence import is_substitute
from ctexp.harness.assessment.leaks import Leak, Sighting
from ctexp.harness.display.document import (
    Badge,
    Fold,
    Item,
    Link,
    Listing,
    Paragraph,
    Part,
    Span,
    Styled,
    labelled,
)
from ctexp.harness.display.text import anchor_for, counted, some, spans
from ctexp.harness.findings import Finding, Frame, Ranges, SeenAt
from ctexp.harness.frames import callers, describe_frame
from ctexp.harness.results import Cell
from ctexp.harness.roles import Role
from ctexp.harness.terms import NATIVE
from ctexp.scripts.reporting import accept_entries, finding_figures, witnesses
from ctexp.scripts.reporting.amounts import amount
from ctexp.scripts.reporting.attackers import KINDS, who_sees

_SHOWN_BUILDS, _SHOWN_LINES = 12, 3
_VERBS = ("decides", "each decide")
_IN_FULL = 12  # places of an implementation; the rest are listed without their evidence


def location(frame: Frame) -> str:
    return f"{frame.file}:{frame.line}" if frame.file else ""


def anchor(leak: Leak) -> str:
    """Returns the leak's anchor in the page. It stays the same while the line keeps its number."""
    place, cell = leak.place, leak.cell
    where = place.file, place.line or place.offset, leak.state, cell.claim, cell.role is Role.MODEL
    timed = (cell.secret, cell.blinding) if leak.is_timing else ()
    return anchor_for("finding", place.function, cell.impl, *where, *timed)


def with_builds(cells: Iterable[Cell]) -> str:
    """Returns a text to follow an implementation's name, such as " with gcc -O2, clang -O2"."""
    builds = list({c.coordinates.build: None for c in cells if c.coordinates.compiler})
    if not builds:
        return ""
    compilers = {str(each.cc): None for each in builds}
    levels = {f"-{each.opt}": None for each in builds}
    targets = {each.built_for or NATIVE: None for each in builds}
    is_every_combination = len(builds) == len(compilers) * len(levels) * len(targets)
    if len(builds) > 2 and is_every_combination and all(each.opt for each in builds):
        text = f" with {' and '.join(compilers)} at {', '.join(levels)}"
        return text if list(targets) == [NATIVE] else f"{text}, for {' and '.join(targets)}"
    link = "with" if builds[0].opt else "for"
    return f" {link} {some((each.compiler for each in builds), _SHOWN_BUILDS)}"


def examiner(cell: Cell) -> str:
    name = f"the timing test {cell.engine}" if cell.role is Role.TIMING else cell.engine
    how = (
        cell.coordinates.length,
        cell.blinding and f"{cell.blinding} blinded",
        is_substitute(cell) and "in another binary",
        cell.is_emulated and "emulated",
    )
    details = ", ".join(each for each in how if each)
    return f"{name} ({details})" if details else name


def _sizes(cell: Cell, finding: Finding | None) -> Ranges:
    if finding and finding.seen_at:
        return finding.seen_at.bits
    return [(cell.bits, cell.bits)] if cell.bits else []


def _by_examiner(seen: Iterable[tuple[Cell, Finding | None]]) -> str:
    sizes: defaultdict[str, Ranges] = defaultdict(list)
    for cell, finding in sorted(seen, key=lambda each: each[0].role.value):
        sizes[examiner(cell)] += _sizes(cell, finding)
    return "; ".join(f"{who} at {spans(bits)} bits" if bits else who for who, bits in sizes.items())


def answered_by(cells: Iterable[Cell]) -> str:
    """Names each engine with its sizes, such as "trace at 512 bits; prove at 1024 bits"."""
    return _by_examiner((cell, None) for cell in cells)


def _conditions(seen_at: SeenAt | None) -> Iterator[str]:
    if seen_at and seen_at.exponent_bits:
        yield f"an exponent of {seen_at.exponent_bits} bits"
    if seen_at and seen_at.operands:
        yield seen_at.operands
    if seen_at and seen_at.target:
        yield f"the CPU {seen_at.target}"


def seen_by(leak: Leak) -> str:
    """Names the engines and sizes that saw the leak, and any special input that it takes."""
    text = _by_examiner((each.cell, each.finding) for each in leak.sightings)
    needs = [" and ".join(_conditions(each.finding.seen_at)) for each in leak.sightings]
    return f"{text}, for example with {needs[0]}" if all(needs) else text


def claims_of(leak: Leak) -> str:
    """Returns the claims that the leak bears on, such as "exponent, base: constant-time"."""
    if leak.kinds == ["residue"]:
        return f"erases {', '.join(leak.secrets)}"
    claim = f"[{leak.cell.engine}]" if leak.cell.role is Role.MODEL else leak.cell.claim
    return f"{', '.join(leak.secrets)}: {claim}"


def headline(leak: Leak) -> list[Span]:
    """Says what the secret decides, and where. What is not confirmed gets a "may"."""
    secrets, kind, doubted = leak.secrets, leak.main_kind, ""
    if leak.confirmation:
        kind, others = leak.confirmation.finding.kind, leak.unconfirmed_secrets
        secrets = [secret for secret in secrets if secret not in others]
        doubted = f" So may the {' and the '.join(others)}." if others else ""
    verbs = ("may decide", "may each decide") if leak.confirmed is False else _VERBS
    what = f": the {' and the '.join(secrets)} {verbs[len(secrets) > 1]} {KINDS[kind].meaning}, in "
    return [
        Badge(leak.state, ", ".join(leak.kinds)),
        what,
        Link(describe_frame(leak.place), anchor(leak)),
        f".{doubted}",
    ]


def _frames(label: str, further: str, frames: Iterable[Frame]) -> Iterator[Part]:
    """Yields a line for each frame. The label `further` keeps them from reading as one stack."""
    distinct = list({describe_frame(frame): frame for frame in frames}.values())
    for frame in distinct[:_SHOWN_LINES]:
        source: list[Span] = [": ", Styled(frame.source, "code")] if frame.source else []
        yield Paragraph([f"{label} {describe_frame(frame)}", *source])
        label = further
    if len(distinct) > _SHOWN_LINES:
        yield Paragraph([f"{label} {counted(len(distinct) - _SHOWN_LINES, 'more place')}."])


def _outdated_entry(leak: Leak) -> Iterator[Part]:
    if seen := next((it for it in leak.sightings if it.fails and it.finding.outdated_entry), None):
        text = (
            f"An accept entry for {seen.finding.function} no longer matches any site. If this is"
            " the site that you reviewed, replace the entry with:"
        )
        yield Paragraph([text])
        yield Listing(accept_entries.replacement(seen.cell, seen.finding, leak.cells))


def where(leak: Leak) -> Iterator[Part]:
    """Yields the headline, the user's line, the code around it, and the confirming inputs.

    The code around it is what the line calls, if the leak lies deeper, and the lines that call it.
    If no inputs confirm the leak, it says why.
    """
    yield Paragraph(headline(leak))
    if leak.place.source:
        yield Listing(leak.place.source)
    elif leak.finding.detail and not leak.is_timing:
        yield Listing(leak.finding.detail)
    remarks = (each.finding.remark for each in leak.sightings if each.fails)
    yield from (Paragraph([text]) for text in dict.fromkeys(remarks) if text)
    # If the line fails the run, show only the calls that do. Another may have been accepted.
    found = [each.finding for each in leak.deciding]
    inner = [each for each in found if describe_frame(each) != describe_frame(leak.place)]
    yield from _frames("It leaks inside", "It also leaks inside", inner)
    direct = (each for each in found if describe_frame(each) == describe_frame(leak.place))
    calls = (frame for each in direct for frame in callers(each)[:1])
    yield from _frames("Called from", "Also called from", calls)
    yield from witnesses.confirmation(leak)
    yield from _outdated_entry(leak)


def with_stack(leak: Leak) -> list[Part]:
    """Returns the parts of `where`, and the whole stack if those do not name all its calls.

    If there is only one caller and its source is unknown, only the stack names it.
    """
    frames, caller = leak.finding.stack, callers(leak.finding)[:1]
    if len(frames) <= 1 + len(caller):
        return list(where(leak))
    repeated = [Paragraph([f"Called from {describe_frame(each)}"]) for each in caller]
    parts = [part for part in where(leak) if part not in repeated]
    is_alone = (
        len({describe_frame(it) for each in leak.deciding for it in callers(each.finding)[:1]}) == 1
    )
    return [
        *(parts if is_alone else where(leak)),
        labelled("Stack", " ← ".join(map(describe_frame, frames))),
    ]


def advice(leak: Leak, is_counted: bool = True) -> Iterator[Paragraph]:
    """Yields who can see the leak, how much it gives away and, if it fails the run, its cure.

    The first two are left out if no inputs were found that confirm the leak.
    """
    is_real = leak.confirmed is not False
    if is_real:
        yield labelled("Who can see it", who_sees(leak.kinds))
    if is_real and is_counted and ((text := amount(leak)) or leak.state == "broken"):
        yield labelled("How much", text or "Not counted. The engine trace counts exposed bits.")
    is_of_fixture = leak.is_timing and leak.cell.bits is None  # Its finding says what to do.
    if leak.state == "broken" and not is_of_fixture:
        label = "The usual cure" if is_real else "If it is real, the usual cure"
        yield labelled(label, KINDS[leak.main_kind].cure)


def _inputs(heading: str, sighting: Sighting) -> Iterator[Fold]:
    if witness := sighting.finding.witness:
        listed = witnesses.in_full(witness, sighting.cell.secret or "")
        yield Fold([Styled(heading, "small")], [*listed])


def evidence(leak: Leak) -> Iterator[Part]:
    """Yields what only the HTML page shows: the two inputs in full, and a picture of the leak."""
    pictured = next((each for each in leak.sightings if each.finding.picture), None)
    shown = leak.confirmation or next((it for it in leak.sightings if it.finding.witness), None)
    if shown and shown is not pictured:
        yield from _inputs("Two inputs that show it", shown)
    if pictured and pictured.finding.picture:
        yield finding_figures.gallery(pictured.finding.picture, pictured.cell.secret or "")
        yield from _inputs("The two inputs of the picture", pictured)


def omitted_from(leaks: Sequence[Leak]) -> str:
    """Returns a warning if the engines may have found more places than these, or else ""."""
    cells = [cell for leak in leaks for cell in leak.cells]
    texts = []
    if most := max((cell.unlisted or 0 for cell in cells), default=0):
        texts.append(f"An engine found {counted(most, 'more site')} than the report lists.")
    if any(cell.partial and cell.findings for cell in cells):
        texts.append("An engine stopped early, so there may be more.")
    return " ".join(texts)


def _standing(leak: Leak) -> str:
    verb = "Accepted" if leak.state == "accepted" else "Allowed"
    return f"{verb} in {leak.cell.impl}{with_builds(leak.cells)} ({claims_of(leak)})."


def _item(leak: Leak, in_full: bool) -> Item:
    parts = list(where(leak))
    if reason := leak.finding.accepted:
        parts.append(labelled("Accepted", reason))
    if in_full:
        parts += advice(leak)
    parts.append(Paragraph([Styled(f"{_standing(leak)} Seen by {seen_by(leak)}.", "small")]))
    if in_full:
        parts += [*evidence(leak), *([Listing(leak.cell.again)] if leak.cell.again else [])]
    return Item(parts, anchor(leak))


def one_line(leak: Leak) -> Paragraph:
    source: list[Span] = [" ", Styled(leak.place.source, "code")] if leak.place.source else []
    reason = f"Accepted: {leak.finding.accepted}" if leak.finding.accepted else ""
    texts = witnesses.briefly(leak), f"Seen by {seen_by(leak)}.", amount(leak), reason
    rest = " ".join(filter(None, texts))
    return Paragraph([*headline(leak), *source, f" {rest}"])


def tolerated(leaks: Iterable[Leak]) -> dict[str, list[Leak]]:
    """Groups the leaks that do not fail the run by implementation."""
    groups: defaultdict[str, list[Leak]] = defaultdict(list)
    for leak in (leak for leak in leaks if leak.state != "broken"):
        groups[leak.cell.impl].append(leak)
    return groups


def fold_anchor(impl: str) -> str:
    return anchor_for("findings", impl)


def fold(impl: str, leaks: Sequence[Leak]) -> Fold:
    left_out = omitted_from(leaks)
    heading: list[Span] = [Styled(impl, "strong"), f": {counted(len(leaks), 'place')}. {left_out}"]
    items = [_item(leak, in_full=index < _IN_FULL) for index, leak in enumerate(leaks)]
    return Fold(heading, items, anchor=fold_anchor(impl))
