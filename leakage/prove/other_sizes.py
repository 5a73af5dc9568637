"""Finds the sizes whose contexts leave something in shared memory that a proof has not seen.

One proof adds contexts of other sizes only near its own size, and only if its own calls change
shared memory that they read. So a proof for 2048 bits cannot know of a flag that only a context of
8192 bits sets. The proof for 8192 bits does, and this module compares the two.
"""

from collections import defaultdict
from collections.abc import Iterable

from ctexp.leakage.prove.outcome import Outcome, SharedWrite


def disturbing_sizes(outcome: Outcome, others: Iterable[tuple[int, Outcome]]) -> tuple[int, ...]:
    """Returns the `Scope.other_bits` with which to repeat a proof, or nothing if it stands.

    `others` are sizes with their outcomes, all from the same loading of the library. For each cell
    of memory that the proof read, the result has the least and the greatest size that leave a new
    value there.
    """
    seen: defaultdict[int, list[SharedWrite]] = defaultdict(list)
    for write in outcome.shared_writes:
        seen[write.cell].append(write)
    writers: defaultdict[int, set[int]] = defaultdict(set)
    for bits, other in others:
        for write in other.shared_writes:
            if write.cell in outcome.shared_reads and not any(
                each.covers(write) for each in seen[write.cell]
            ):
                writers[write.cell].add(bits)
    return tuple(sorted({end(sizes) for sizes in writers.values() for end in (min, max)}))
