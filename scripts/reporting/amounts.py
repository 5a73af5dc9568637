"""How much of a secret a leak gives away, in words."""

from collections.abc import Sequence

from ctexp.harness.assessment.leaks import Leak, Sighting
from ctexp.harness.display.residue import describe_amounts
from ctexp.harness.display.text import counted
from ctexp.harness.terms import ADDRESS_KINDS, OBSERVERS, Kind
from ctexp.leakage.trace.block import Traced


def _by_observer(counts: dict[Kind, int], first: Kind) -> list[tuple[Kind, int]]:
    """Returns each observer from `first` on that sees more bits than the one before it."""
    seen: list[tuple[Kind, int]] = []
    for observer in OBSERVERS[OBSERVERS.index(first) :]:
        if counts.get(observer, 0) > (seen[-1][1] if seen else 0):
            seen.append((observer, counts[observer]))
    return seen


def _recovered(traced: Traced, observer: Kind) -> str:
    if traced.recovered_bits is None or observer not in OBSERVERS:
        return ""
    count = traced.recovered_bits.get(observer) or "none"
    return f" From one trace of the whole call, a noise-free {observer} observer recovers {count}."


def _exposed(sightings: Sequence[Sighting]) -> str:
    """Says how many bits of the secret one place exposes.

    trace has a count for each observer only for the whole call, so those serve only if this is the
    call's one leak. For a place it counts the bits that change anything there, down to the byte of
    an address.
    """
    cell = max((each.cell for each in sightings), key=lambda cell: _is_exact(Traced.of(cell)))
    here = [each.finding for each in sightings if each.cell is cell]
    traced, found = Traced.of(cell), max(here, key=lambda each: each.exposed_bits or 0)
    if not found.exposed_bits:
        return (
            f"Flipping single bits of a random {cell.secret} did not show it, but other values did."
        )
    if traced.exposure is None:
        return ""
    about = "" if traced.exposure.exact else "About "
    of_all = f"of the {cell.secret}'s {traced.exposure.secret_bits} bits"
    kind = next((each for each in OBSERVERS if any(f.kind == each for f in here)), found.kind)
    is_only_place = len(here) == len(cell.findings) and not cell.unlisted
    if (
        kind in OBSERVERS
        and is_only_place
        and (seen := _by_observer(traced.exposed_bits or {}, kind))
    ):
        (observer, count), *finer = seen
        more = "".join(f", and {count} to a {observer} observer" for observer, count in finer)
        verb = "is" if count == 1 else "are"
        text = f"{about}{count} {of_all} {verb} exposed to a {observer} observer{more}."
        return text + _recovered(traced, observer)
    effect = "move this address by a byte or more" if kind in ADDRESS_KINDS else "change this"
    return f"{about}{found.exposed_bits} {of_all} can {effect}.{_recovered(traced, kind)}"


def _is_exact(traced: Traced) -> bool:
    return traced.exposure is not None and traced.exposure.exact


def _of_secret(sightings: Sequence[Sighting]) -> str:
    if counted_by_trace := [each for each in sightings if each.finding.exposed_bits is not None]:
        return _exposed(counted_by_trace)
    cell = sightings[0].cell
    here = [each.finding for each in sightings if each.cell is cell]
    if here[0].kind == "residue" and cell.erasure:
        return f"In all, the {cell.secret} leaves {describe_amounts(cell.erasure.bytes)}."
    if here[0].kind == "timing":
        return " ".join(f"{found.detail.rstrip('.')}." for found in here if found.detail)
    if (revealed := here[0].revealed_bits) is None:
        return ""
    if revealed == 0:
        return f"It depends on the {cell.secret} as a whole, and singles out none of its bits."
    return f"It reveals {counted(revealed, 'bit')} of a random {cell.secret}."


def amount(leak: Leak) -> str:
    """Says how much the leak gives away of each secret. Returns "" if no engine counted."""
    by_secret = ([each for each in leak.sightings if each.cell.secret == s] for s in leak.secrets)
    return " ".join(filter(None, map(_of_secret, by_secret)))
