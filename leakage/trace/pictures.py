"""Picks out the accesses of an instruction that show its leak."""

from collections.abc import Sequence

from ctexp.harness.findings import TablePicture

_ACCESSES = 128
_LINE, _PAGE = 64, 4096
_REGION_GAP = 1 << 18  # addresses that are further apart than this are not in one table


def _regions(addresses: set[int]) -> list[range]:
    regions: list[range] = []
    for address in sorted(addresses):
        joins = regions and address - regions[-1].stop < _REGION_GAP
        regions.append(range(regions.pop().start if joins else address, address + 1))
    return regions


def near_differences(first: Sequence[int], second: Sequence[int]) -> list[list[int]]:
    """Returns both runs' accesses to the regions of memory in which they differ, as small offsets.

    One instruction, such as memcpy's, may also serve the heap while the table is on the stack.
    Several such regions are put a page apart, and each offset keeps its place in its cache line.
    """
    pairs = list(zip(first, second, strict=False))
    differing = {address for pair in pairs if pair[0] != pair[1] for address in pair}
    offsets: dict[int, int] = {}
    addresses, start = {address for pair in pairs for address in pair}, 0
    for region in _regions(addresses):
        if any(address in region for address in differing):
            shift = start - region.start // _LINE * _LINE
            offsets |= {address: address + shift for address in addresses if address in region}
            start = (region.stop + shift) // _LINE * _LINE + _PAGE
    return [[offsets[pair[side]] for pair in pairs if pair[0] in offsets] for side in (0, 1)]


def picture(first: list[int], second: list[int]) -> TablePicture | None:
    """Returns the accesses around the first difference, or None if the two runs agree."""
    pairs = enumerate(zip(first, second, strict=False))
    differs = next((index for index, (a, b) in pairs if a != b), None)
    if differs is None:
        return None
    start = max(0, differs - _ACCESSES // 8)
    shown = (side[start : start + _ACCESSES] for side in (first, second))
    return TablePicture(first_access=start, offsets=near_differences(*shown))
