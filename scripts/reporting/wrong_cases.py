"""The numbers of a wrong result, in a sentence that stays readable when they are large."""

import contextlib
from collections.abc import Iterator

from ctexp.harness.check.block import Checked, Smallest
from ctexp.harness.check.calls import Call, Lane, Placement
from ctexp.harness.display.document import Fold, Listing, Paragraph, Part, labelled
from ctexp.harness.display.text import counted
from ctexp.harness.results import Cell

_MAX_DECIMAL = 1 << 17
_WHOLE_DIGITS, _END_DIGITS = 32, 12  # Longer hex numbers are cut to this many digits at each end.
_MAX_TERMS = 4
_PLACES: dict[Placement, str] = {
    "start": "at the start of a page",
    "misaligned": "no more aligned than ctexp.h promises",
}


def _as_powers(value: int) -> str | None:
    """Writes the value in a form such as "2^512 - 2^64 + 1", or returns None if that is long."""
    terms: list[tuple[str, str]] = []
    while abs(value) >= _MAX_DECIMAL and len(terms) < _MAX_TERMS:
        power = (3 * abs(value) // 2).bit_length() - 1  # the nearest
        terms.append(("+" if value > 0 else "-", f"2^{power}"))
        value -= (1 if value > 0 else -1) << power
    if value:
        terms.append(("+" if value > 0 else "-", str(abs(value))))
    text = " ".join(word for term in terms for word in term).removeprefix("+ ")
    return text if len(terms) <= _MAX_TERMS else None


def number(value: int) -> str:
    if value < _MAX_DECIMAL:
        return str(value)
    if value.bit_length() > 32 and (powers := _as_powers(value)):
        return powers
    digits = f"{value:x}"
    is_whole = len(digits) <= _WHOLE_DIGITS
    return f"0x{digits}" if is_whole else f"0x{digits[:_END_DIGITS]}…{digits[-_END_DIGITS:]}"


def _factor(value: int) -> str:
    return f"({text})" if "^" in (text := number(value)) else text


def _power(lane: Lane) -> str:
    return f"{_factor(lane.base)}^{_factor(lane.exponent)} mod {_factor(lane.modulus)}"


def _wrong_result(lane: Lane, result: int) -> str:
    text = f"{_power(lane)} should be {number(lane.expected)}, but is {number(result)}."
    error = result - lane.expected
    if lane.modulus and error % lane.modulus == 0:
        return f"{text} It is not fully reduced."
    if min(result, lane.expected) < _MAX_DECIMAL:
        return text
    if abs(error) < _MAX_DECIMAL or _as_powers(abs(error)):
        return f"{text} That is too {'large' if error > 0 else 'small'} by {number(abs(error))}."
    if "…" not in text:
        return text
    changed = result ^ lane.expected
    low, high = ((changed & -changed).bit_length() - 1) // 64, (changed.bit_length() - 1) // 64
    return f"{text} They differ in {f'limb {low}' if low == high else f'limbs {low} to {high}'}."


def _circumstances(smallest: Smallest, calls: list[Call]) -> Iterator[str]:
    *earlier, last = calls
    length = (
        "" if smallest.fails_in == "prepare" else f", and exponent_bits is {last.exponent_bits}"
    )
    yield f"The modulus has {last.bits} bits{length}."
    others = "the same input" if len(last.lanes) == 1 else "other inputs"
    if smallest.lane is not None:
        yield f"This is lane {smallest.lane}, and the other lanes have {others}."
    elif len(last.lanes) > 1:
        yield "This is lane 0, and the other lanes have other inputs."
    if earlier:
        is_own = all(call.context == last.context for call in earlier)
        contexts = "" if is_own else ", with a second context alive"
        yield f"It fails only after {counted(len(earlier), 'earlier call')}{contexts}."
    if place := _PLACES.get(last.arguments_at):
        yield f"The arguments are {place}."
    if place := _PLACES.get(last.context_at):
        yield f"The context and the modulus are {place}."


def _in_full(heading: str, values: dict[str, object]) -> Fold:
    return Fold([heading], [Listing(f"{name} = {value}") for name, value in values.items()])


def _of_smallest(smallest: Smallest) -> Iterator[Part]:
    calls = [call.read() for call in smallest.calls]
    index = (smallest.lane or 0) % len(calls[-1].lanes)
    lane, result = calls[-1].lanes[index], smallest.result
    if result:
        yield labelled("Wrong result", text := _wrong_result(lane, int(result, 16)))
    else:
        text = (
            f"The modulus {number(lane.modulus)}"
            if smallest.fails_in == "prepare"
            else _power(lane)
        )
        yield labelled("Smallest case", f"{text} fails in {smallest.fails_in}. {smallest.problem}")
    yield Paragraph([" ".join(_circumstances(smallest, calls))])
    if "…" in text:
        values = smallest.calls[-1].lanes[index].model_dump()
        yield _in_full("The numbers in full", values | ({"result": result} if result else {}))


def shown(cell: Cell) -> Iterator[Part]:
    """Yields the smallest failing case, or if there is none, the case that failed first."""
    block = Checked.of(cell)
    if block.smallest:
        yield from _of_smallest(block.smallest)
    elif example := block.counterexample:
        with contextlib.suppress(KeyError, ValueError):  # A crash has no result.
            texts = example["modulus"], example["base"], example["exponent"], example["expected"]
            lane = Lane(*(int(text, 16) for text in texts))
            yield labelled("Wrong result", _wrong_result(lane, int(example["result"], 16)))
        yield _in_full("The input", dict(example))
