"""The two inputs that confirm a leak, and what each did."""

import re
from collections.abc import Iterator

from ctexp.harness.assessment.leaks import Leak, Sighting
from ctexp.harness.display.document import Listing, Part, labelled
from ctexp.harness.display.text import counted, joined
from ctexp.harness.findings import Witness
from ctexp.harness.frames import describe_frame

_HEX = re.compile("(?P<prefix>0x|)(?P<digits>[0-9a-f]+)")  # An audit may have words instead.
_WHOLE_DIGITS = 32  # A longer number is shortened.
_END_DIGITS, _NEAR_DIGITS = 8, 4
_SMALL_DIGITS = 4  # An operand as short as that was chosen, and so is worth naming.


def shortened(first: str, second: str) -> list[str]:
    """Shortens two long hex numbers to their ends and the first place at which they differ."""
    numbers = [found for each in (first, second) if (found := _HEX.fullmatch(each))]
    width = max((len(each["digits"]) for each in numbers), default=0)
    padded = [each["digits"].zfill(width) for each in numbers]
    at = next((i for i in range(width) if padded[0][i] != padded[-1][i]), 0)
    kept = {*range(_END_DIGITS), *range(at - _NEAR_DIGITS, at + _NEAR_DIGITS)}
    kept |= set(range(width - _END_DIGITS, width))

    def short(text: str) -> str:
        if not (found := _HEX.fullmatch(text)) or len(found["digits"]) <= _WHOLE_DIGITS:
            return text
        digits = enumerate(found["digits"].zfill(width))
        return found["prefix"] + "...".join(
            "".join(d if i in kept else " " for i, d in digits).split()
        )

    return [short(first), short(second)]


def _differing(witness: Witness) -> list[tuple[str, str, str]]:
    """Returns the name and both values of each lane or marked range in which the inputs differ."""
    first, second = witness.inputs[0], witness.inputs[-1]
    lanes = ((name, zip(first[name], second.get(name, ()), strict=False)) for name in first)
    return [(name, a, b) for name, pairs in lanes for a, b in pairs if a != b]


def _lines(witness: Witness) -> list[str]:
    if not (witness.inputs and (differing := _differing(witness))):
        return []
    name, *values = differing[0]
    did = [f": {each}" for each in witness.did or ()] or ["", ""]
    return [f"{name} {it}{what}" for it, what in zip(shortened(*values), did, strict=False)]


def _conditions(sighting: Sighting, witness: Witness) -> Iterator[str]:
    if bits := witness.bits or sighting.cell.bits:
        yield f"a {bits}-bit modulus"
    if witness.exponent_bits:
        yield f"an exponent of {counted(witness.exponent_bits, 'bit')}"
    for name, lanes in witness.inputs[0].items() if not witness.marks else ():
        if name != sighting.cell.secret and len(lanes[0]) <= len("0x") + _SMALL_DIGITS:
            yield f"{name} {lanes[0]}"
    if witness.target:
        yield f"the CPU {witness.target}"
    if witness.earlier:
        yield counted(len(witness.earlier), "earlier call")


def _opening(sighting: Sighting, witness: Witness) -> str:
    text = "Two real runs differ here"
    text += f", on visit {witness.visit:,} to this instruction." if witness.visit else "."
    if witness.inputs and (conditions := [*_conditions(sighting, witness)]):
        text += f" Both have {joined(conditions)}."
    if witness.inputs and (count := len(_differing(witness))) > 1:
        parts = "marked secrets" if witness.marks else "lanes"
        text += f" They differ in {count} {parts}, of which this is the first:"
    return text


def _reason(leak: Leak) -> str:
    reasons = (each.finding.why_unconfirmed for each in leak.deciding)
    return next(filter(None, reasons), "No two inputs were found that differ here.")


def confirmation(leak: Leak) -> Iterator[Part]:
    """Yields the inputs that confirm the leak, or why none do, if any engine looked for them."""
    if (sighting := leak.confirmation) and (witness := sighting.finding.witness):
        yield labelled("Confirmed", _opening(sighting, witness))
        yield from map(Listing, _lines(witness))
    elif leak.confirmed is False:
        yield labelled("Not confirmed", _reason(leak))


def briefly(leak: Leak) -> str:
    if leak.confirmation and (witness := leak.confirmation.finding.witness):
        lines = _lines(witness)
        return f"Confirmed ({'; '.join(lines)})." if lines else "Confirmed."
    return f"Not confirmed: {_reason(leak)}" if leak.confirmed is False else ""


def in_full(witness: Witness, secret: str) -> Iterator[Listing]:
    first, second = (witness.inputs[0], witness.inputs[-1]) if witness.inputs else ({}, {})
    marks = {mark.name: mark for mark in witness.marks or ()}
    for name, lanes in first.items():
        if (mark := marks.get(name)) and mark.file:
            yield Listing(f"{name} is marked in {describe_frame(mark)}")
        varies = name == secret or name in marks
        yield Listing(f"{name}{' A' if varies else ''} = {', '.join(lanes)}")
        if varies:
            yield Listing(f"{name} B = {', '.join(second.get(name, []))}")
    if witness.exponent_bits:
        yield Listing(f"exponent_bits = {witness.exponent_bits}")
